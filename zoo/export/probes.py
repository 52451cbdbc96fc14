"""Requests that warm an export up, each with the reply that the Python model says it must get."""

import bisect
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import soundfile

from zoo.data.audio import SAMPLE_RATE
from zoo.data.audio_batches import pad_audio
from zoo.data.batches import pad
from zoo.decoding.options import DecodingOptions
from zoo.export.labels import LabelService
from zoo.export.service import AT_LIMIT, EMPTY, OK, TOKEN_IDS, Found, Service
from zoo.export.speech import SpeechService
from zoo.export.text import TextService
from zoo.inference.audio_engine import AudioEngine
from zoo.inference.batching import Job
from zoo.inference.engine import Engine

_TEXT = "Two men are playing football in a café's garden, and a dog watches them. "


class Probe(NamedTuple):
    signature: str
    inputs: dict[str, np.ndarray]
    expected: dict[str, list[Any]]  # empty for a search that samples


def make_probes(service: Service) -> Iterator[Probe]:
    """One for each signature and bucket. Each ends with an empty row, to take that path too."""
    heights, widths = service.buckets or ((2,), None)
    kind = _SAMPLES[type(service)](service)
    samples = [kind.sample(*span) for span in itertools.pairwise([0, *(widths or [kind.widest])])]
    searches = {options for _, options in service.signatures.values() if not options.samples}
    answers = {options: kind.answer(samples, options) for options in searches}
    for name, (reader, options) in service.signatures.items():
        for height, widest in itertools.product(heights, range(len(samples))):
            rows = [widest, *[0] * (height - 1)]
            forms = kind.inputs([samples[row] for row in rows])
            inputs = {spec.name: forms[spec.name] for spec in reader.inputs}
            found = [answers[options][row] for row in rows] if options in answers else []
            yield Probe(name, inputs, _reply(service, found, name == TOKEN_IDS) if found else {})


def _reply(service: Service, found: list[Found], as_ids: bool) -> dict[str, list[Any]]:
    ids: list[list[int]] = [*(row.tokens[: row.lengths].tolist() for row in found), []]
    reply: dict[str, list[Any]] = {
        "score": [*(float(row.scores) for row in found), 0.0],
        "status": [*(AT_LIMIT if row.at_limit else OK for row in found), EMPTY],
    }
    if not as_ids:
        return reply | {"text": list(map(service.decode, ids))}
    padded = pad(ids, (len(ids), service.config.max_length), service.config.pad_id)
    return reply | {"ids": padded.tolist(), "length": list(map(len, ids))}


class _TextSamples:
    def __init__(self, service: TextService) -> None:
        self.service, self.widest = service, service.config.max_length
        self.engine, self.encode = Engine(service.generator), service.tokenizer.encode

    def sample(self, above: int, width: int) -> str:
        return _text(self.encode, len(self.service.prefix) + 1, above, width)

    def answer(self, texts: Sequence[str], options: DecodingOptions) -> list[Found]:
        prefix, end = self.service.prefix, self.service.config.end_id
        sources = [[*prefix, *self.encode(text), end] for text in texts]
        found = dict(self.engine.generate(Job(sources, options), batch_size=1, xla=False))
        return [Found(*(field[0] for field in found[row])) for row in range(len(texts))]

    def inputs(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        ids: list[list[int]] = [*map(self.encode, texts), []]
        return {
            "text": _strings(texts),
            "ids": pad(ids, (len(ids), max(map(len, ids))), 0),
            "length": np.array(list(map(len, ids)), "int32"),
        }


class _LabelSamples:
    def __init__(self, service: LabelService) -> None:
        self.predictor, self.widest = service.predictor, service.config.max_length
        self.tokenizer = service.tokenizer

    def sample(self, above: int, width: int) -> str:
        def encode(text: str) -> list[Any]:
            return [piece for word in text.split() for piece in self.tokenizer.pieces(word)]

        return _text(encode, width - self.tokenizer.room(width), above, width)

    def answer(self, texts: Sequence[str], options: DecodingOptions) -> list[Found]:
        found = [prediction.probabilities for prediction in self.predictor.stream(texts)]
        return [Found(x.argmax(1), len(x), np.log(x.max(1)).mean(), False) for x in found]

    def inputs(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        return {"text": _strings(texts)}


class _AudioSamples:
    def __init__(self, service: SpeechService) -> None:
        self.service, self.widest = service, service.config.max_samples
        self.engine = AudioEngine(service.speech_model)

    def sample(self, above: int, width: int) -> np.ndarray:
        """A gliding buzz that swells like syllables, in values that 16 bits hold exactly."""
        time = np.arange(min(above + SAMPLE_RATE, width)) / SAMPLE_RATE
        phase = 2 * np.pi * 140 * time + 20 * np.sin(5 * time)
        buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
        return (np.round(4000 * buzz * np.sin(6 * time) ** 4) / 32768).astype("float32")

    def answer(self, clips: Sequence[np.ndarray], options: DecodingOptions) -> list[Found]:
        request, language = self.service.request._replace(options=options), self.service.language
        heard = [self.engine.hear_once([clip], [language], request, xla=False)[0] for clip in clips]
        return [Found(row.tokens, row.lengths, row.scores, row.at_limit) for row in heard]

    def inputs(self, clips: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        waveform, length = pad_audio(clips, (len(clips) + 1, max(map(len, clips))))
        files = np.array([*map(_wav_file, clips), b""], object)
        return {"audio": files, "waveform": waveform, "length": length}


def _wav_file(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, (samples * 32768).astype("int16"), SAMPLE_RATE, format="WAV")
    return file.getvalue()


def _text(encode: Callable[[str], Sequence[Any]], added: int, above: int, width: int) -> str:
    """Text whose source has more than `above` tokens; not many more, to be quick."""
    text, wanted = _TEXT * (above // 8 + 4), min(max(above, added) + 24, width) - added
    size = bisect.bisect(range(len(text)), wanted, key=lambda n: len(encode(text[:n])))
    return text[: max(size - 1, 1)]


def _strings(texts: Sequence[str]) -> np.ndarray:
    return np.array([text.encode() for text in (*texts, "")], object)


_SAMPLES: dict[type, Any] = {
    TextService: _TextSamples,
    LabelService: _LabelSamples,
    SpeechService: _AudioSamples,
}
