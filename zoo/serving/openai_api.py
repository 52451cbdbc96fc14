"""OpenAI's audio API: transcriptions, translations into English, and the list of models."""

import json
import math
import zlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, Literal

import pydantic
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse

from zoo._core.errors import ZooError
from zoo._core.words import space_between
from zoo.data.language_codes import english_name
from zoo.inference.speech.transcript import Segment, Transcript, text_pieces
from zoo.serving.errors import Refusal, as_refusal, openai_error
from zoo.serving.fields import Parameters, Upload, read_fields
from zoo.serving.jobs import Cancelled, current_job, run_for
from zoo.serving.limits import Limits
from zoo.serving.recordings import checked_seconds
from zoo.serving.service import Service, service_of

router = APIRouter()

_HEADER_BYTES = 3000  # of warnings. nginx refuses a reply whose headers pass 4 kB.


class TranslationParameters(Parameters):
    file: Upload
    model: str
    prompt: str | None = None
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    temperature: float = pydantic.Field(0.0, ge=0, le=1)


class TranscriptionParameters(TranslationParameters):
    language: str | None = None
    timestamp_granularities: Sequence[Literal["word", "segment"]] = ()
    stream: bool = False
    chunking_strategy: Literal["auto"] = "auto"  # The pipeline always cuts at pauses.


class _Transcription:
    """One request's recording. `transcript` and `seconds` are set as `segments` is read."""

    transcript: Transcript
    seconds: float

    def __init__(self, service: Service, given: TranscriptionParameters, task: str) -> None:
        self._transcriber = service.pipeline(given.model, "transcribe")
        self._limits: Limits = service.limits
        self._given, self._task = given, task

    def segments(self) -> Iterator[Segment]:
        given, job = self._given, current_job()
        job.fraction = 0.0
        self.seconds = checked_seconds(given.file.content, self._limits)
        results = self._transcriber.stream(
            [given.file.content],
            with_segments=True,
            task=self._task,
            language=given.language,
            prompt=given.prompt,
            temperature=given.temperature or None,  # 0 asks for the usual search.
            timestamps=given.response_format not in ("json", "text"),
            word_timestamps="word" in given.timestamp_granularities,
        )
        for result in results:
            if isinstance(result, ZooError):
                raise result
            if isinstance(result, Segment):
                job.fraction = min(result.end / self.seconds, 1.0)
                yield result
            else:
                self.transcript = result

    def response(self) -> Response:
        for _ in self.segments():
            pass
        transcript, form = self.transcript, self._given.response_format
        headers = {"X-Warnings": _header(transcript.warnings)} if transcript.warnings else {}
        if form == "text":
            return PlainTextResponse(transcript.text + "\n", headers=headers)
        if form in ("srt", "vtt"):
            cues = transcript.to_srt() if form == "srt" else transcript.to_vtt()
            return PlainTextResponse(cues, headers=headers)
        body = self._outcome()
        if self._task == "transcribe":
            body["usage"] = {"type": "duration", "seconds": math.ceil(self.seconds)}
        details = self._details() if form == "verbose_json" else {}
        return JSONResponse(body | details, headers=headers)

    def events(self) -> Iterator[dict[str, object]]:
        for piece in text_pieces(self.segments()):
            yield {"type": "transcript.text.delta", "delta": piece}
        yield {"type": "transcript.text.done"} | self._outcome()

    def _outcome(self) -> dict[str, Any]:
        transcript = self.transcript
        return {
            "text": transcript.text,
            "warnings": transcript.warnings,
            "damaged": transcript.damaged,
        }

    def _details(self) -> dict[str, Any]:
        segments = self.transcript.segments
        language = "en" if self._task == "translate" else self.transcript.language
        details = {
            "task": self._task,
            "language": english_name(language or "unknown").lower(),
            "duration": round(self.seconds, 2),
        }
        granularities = self._given.timestamp_granularities or ["segment"]
        if "segment" in granularities:
            details["segments"] = [self._segment(*numbered) for numbered in enumerate(segments)]
        if "word" in granularities:
            words = (word for segment in segments for word in segment.words)
            details["words"] = [{"word": x.text, "start": x.start, "end": x.end} for x in words]
        return details

    def _segment(self, number: int, segment: Segment) -> dict[str, object]:
        encoded = segment.text.encode()
        return {
            "id": number,
            "start": segment.start,
            "end": segment.end,
            "text": space_between("a", segment.text) + segment.text,  # Clients concatenate these.
            "tokens": self._transcriber.tokenizer.encode(segment.text),
            "avg_logprob": log_confidence(segment),
            "compression_ratio": len(encoded) / len(zlib.compress(encoded)),
            "temperature": self._given.temperature,
            # Typed clients need these two. The pipeline has already dropped what is not speech.
            "seek": 0,
            "no_speech_prob": 0.0,
        }


def log_confidence(segment: Segment) -> float:
    """Returns the mean log-probability of its tokens. A confidence is rounded to three places."""
    return math.log(segment.confidence or 0.0005)


@router.post("/v1/audio/transcriptions")
async def transcriptions(request: Request) -> Response:
    service = service_of(request)
    given = TranscriptionParameters.of(await read_fields(request, service.limits.upload_bytes))
    if given.timestamp_granularities and given.response_format != "verbose_json":
        message = "timestamp_granularities needs the response_format verbose_json"
        raise Refusal(400, message, "timestamp_granularities")
    if given.stream and given.response_format not in ("json", "text"):
        raise Refusal(400, "stream needs the response_format json or text", "stream")
    transcription = _Transcription(service, given, "transcribe")
    if not given.stream:
        return await run_for(request, transcription.response)
    events = transcription.events()
    # The reply starts only with the first event, so that a bad request gets its own status.
    first = await run_for(request, next, events)
    return StreamingResponse(_server_sent(first, events), media_type="text/event-stream")


@router.post("/v1/audio/translations")
async def translations(request: Request) -> Response:
    service = service_of(request)
    given = TranslationParameters.of(await read_fields(request, service.limits.upload_bytes))
    transcription = _Transcription(service, TranscriptionParameters.of(dict(given)), "translate")
    return await run_for(request, transcription.response)


@router.get("/v1/models")
async def models(request: Request) -> Response:
    service = service_of(request)
    records = [model_record(service, name) for name in service.pipelines]
    return JSONResponse({"object": "list", "data": records})


def model_record(service: Service, name: str) -> dict[str, object]:
    """Returns OpenAI's description of a model, with our own `verb` and spoken `languages`."""
    pipeline = service.pipelines[name]
    record = {"id": name, "object": "model", "created": service.started, "owned_by": "zoo"}
    record["verb"] = pipeline.verb
    if pipeline.verb == "transcribe":
        codes = pipeline.stored.processor.prompter.codes
        record["languages"] = [{"code": code, "name": english_name(code)} for code in codes]
    return record


async def _server_sent(event: Any, later: Iterator[Any]) -> AsyncIterator[str]:
    while event:
        yield f"data: {json.dumps(event)}\n\n"
        try:
            event = await current_job().run(next, later, None)
        except Cancelled:
            return
        except Exception as error:  # The generator has ended, so this event is the last.
            event = openai_error(as_refusal(error))
    yield "data: [DONE]\n\n"


def _header(warnings: list[str]) -> str:
    """Returns a JSON list, in ASCII, of as many `warnings` as fit, and then a count of the rest."""
    shown: list[str] = []
    for warning in warnings:
        if len(json.dumps([*shown, warning])) > _HEADER_BYTES:
            shown.append(f"and {len(warnings) - len(shown)} more, which the json format lists")
            break
        shown.append(warning)
    return json.dumps(shown)
