"""Live captions over a WebSocket: 16-bit PCM goes in, and words come back once they are certain."""

import asyncio
import contextlib
import dataclasses
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from zoo._core.errors import ZooError
from zoo._core.words import space_between
from zoo.inference.speech.transcript import Segment
from zoo.serving.errors import Refusal, as_refusal
from zoo.serving.fields import Parameters, json_object
from zoo.serving.jobs import Cancelled, current_job
from zoo.serving.limits import IDLE_SECONDS
from zoo.serving.service import service_of

router = APIRouter()

_BACKLOG_SECONDS = 30  # of audio that may wait for the model. Past it, the client is slowed down.
# WebSocket close codes, from RFC 6455 and its registry.
_NORMAL, _REFUSED, _FAILED, _RESTARTING = 1000, 1008, 1011, 1012


class Settings(Parameters):
    """A session's first message."""

    model: str
    sample_rate: int = 16_000
    language: str | None = None
    prompt: str | None = None
    task: Literal["transcribe", "translate"] = "transcribe"


@router.websocket("/v1/audio/live")
async def live(socket: WebSocket) -> None:
    await socket.accept()
    try:
        await _Session(socket).run()
    except (WebSocketDisconnect, Cancelled):
        pass
    except Exception as error:
        refusal = as_refusal(error)
        with contextlib.suppress(WebSocketDisconnect):
            await socket.send_json({"type": "error", "message": str(refusal)})
            await socket.close(_FAILED if refusal.status >= 500 else _REFUSED)


class _Session:
    """One task receives audio while another feeds it to the model, so a model that falls behind
    gets larger blocks, and catches up."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._service, self._job = socket, service_of(socket), current_job()
        self._audio = bytearray()  # received, but not yet fed
        self._has_audio, self._has_room = asyncio.Event(), asyncio.Event()
        self._text = ""

    async def run(self) -> None:
        settings = await self._read_settings()
        transcriber = self._service.pipeline(settings.model, "transcribe")
        options = settings.model_dump(exclude={"model"})
        transcription = await self._job.run(lambda: transcriber.live(**options))
        await self._socket.send_json({"type": "ready"})
        receiving = asyncio.create_task(self._receive_audio(settings.sample_rate))
        closing = asyncio.create_task(self._service.queue.closing.wait())
        for task in (receiving, closing):
            task.add_done_callback(lambda _: self._has_audio.set())
        try:
            while not (receiving.done() or closing.done()):
                await self._has_audio.wait()
                await self._feed(transcription)
        finally:
            is_finished = receiving.done()
            closing.cancel()
            receiving.cancel()
        # Whatever has ended the audio, the client gets the words of all that it sent.
        self._job.check()
        await self._feed(transcription)
        await self._send(await self._job.run(transcription.finish))
        if is_finished and (problem := receiving.result()):
            raise problem
        await self._socket.send_json({"type": "done", "text": self._text})
        await self._socket.close(_NORMAL if is_finished else _RESTARTING)

    async def _read_settings(self) -> Settings:
        message = await self._receive()
        if isinstance(message, bytes) or self._socket.query_params:
            raise ZooError('send the settings in the first message, such as {"model": "NAME"}')
        fields = json_object(message)
        if not self._service.is_authorized(self._socket, fields.pop("api_key", None)):
            raise Refusal(401, "the API key is missing or wrong; send it as api_key")
        return Settings.of(fields)

    async def _receive(self) -> str | bytes:
        try:
            async with asyncio.timeout(IDLE_SECONDS):
                message = await self._socket.receive()
        except TimeoutError:
            raise ZooError(f"no message came for {IDLE_SECONDS} s") from None
        if message["type"] == "websocket.disconnect":
            self._job.is_cancelled = True
            raise Cancelled
        return message["text"] if message.get("bytes") is None else message["bytes"]

    async def _receive_audio(self, sample_rate: int) -> Exception | None:
        """Receives until the client finishes. Returns any error that ends the audio before that."""
        samples = 0.0
        try:
            while isinstance(message := await self._receive(), bytes):
                samples += len(message) / 2
                self._service.limits.check_seconds(samples / sample_rate)
                self._audio += message
                self._has_audio.set()
                if len(self._audio) > 2 * sample_rate * _BACKLOG_SECONDS:
                    self._has_room.clear()
                    await self._has_room.wait()
            if json_object(message) != {"type": "finish"}:
                raise ZooError('after the settings, send only audio, and then {"type": "finish"}')
        except (ZooError, Cancelled) as error:
            return error
        return None

    async def _feed(self, transcription: Any) -> None:
        size = len(self._audio) // 2 * 2  # A message may end in the middle of a sample.
        samples = np.frombuffer(self._audio[:size], "<i2")
        del self._audio[:size]
        self._has_audio.clear()
        self._has_room.set()
        if size:
            await self._send(await self._job.run(transcription.feed, samples))

    async def _send(self, segments: list[Segment]) -> None:
        self._job.check()
        while self._job.logged:
            await self._socket.send_json({"type": "warning", "message": self._job.logged.pop(0)})
        for segment in segments:
            delta = space_between(self._text, segment.text) + segment.text
            self._text += delta
            event = {"type": "segment", "delta": delta} | dataclasses.asdict(segment)
            await self._socket.send_json(event)
