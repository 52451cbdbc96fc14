"""The programs of a speech recogniser, each over one window of audio."""

import functools

from keras import ops

from zoo.backend import Tensor
from zoo.data.audio import SAMPLE_RATE
from zoo.decoding.parallel import count, mean_where, slot_numbers
from zoo.decoding.request import DecodeRequest
from zoo.layers.capture import capture
from zoo.models.encoder import Memory
from zoo.programs.sequence import SequencePrograms
from zoo.runtime.program import Alignment, Name, Program, Row, Search

_LOUDNESS_FRAME = SAMPLE_RATE // 20


class SpeechPrograms(SequencePrograms):
    """A search finds no tokens where nobody speaks."""

    def build(self, name: Name) -> Program:
        if not isinstance(name, Alignment):
            return super().build(name)
        inputs = self.processor.inputs | {"tokens": self.processor.token_input}
        return Program(self._alignment, inputs, self.model.variables)

    def _decode(self, name: Search, inputs: Row, memory: Memory, request: DecodeRequest) -> Row:
        decode = functools.partial(super()._decode, name, inputs, memory)
        found = self.processor.prompter.search(decode, self.model, memory, request, name)
        silent = _is_silent(inputs["source"], inputs["lengths"])[:, None]
        lengths = ops.where(silent, 0, found["lengths"])
        return found | {"lengths": lengths, "at_limit": found["at_limit"] & ~silent}

    def _alignment(self, inputs: Row) -> Row:
        memory, heads = self._memory(inputs), self.processor.prompter.alignment_heads
        layers = capture(self.model, lambda: self.model.decoder(inputs["tokens"], memory))["cross"]
        return {"weights": ops.stack([layers[layer][:, head] for layer, head in heads], axis=1)}


def _is_silent(waveforms: Tensor, lengths: Tensor) -> Tensor:
    """Whether each clip is all but nothing, or a steady hiss or hum: models make words of them."""
    # Differences, so that neither an offset nor a slow rumble counts.
    power = ops.square(waveforms[:, 1:] - waveforms[:, :-1])[..., None]
    loudness = ops.sqrt(ops.average_pool(power, _LOUDNESS_FRAME, _LOUDNESS_FRAME)[..., 0])
    real = (slot_numbers(loudness) + 1) * _LOUDNESS_FRAME < lengths[:, None]
    peak = ops.max(ops.where(real, loudness, 0.0), axis=1)
    steady = (peak < 1.3 * mean_where(loudness, real)) & (count(real) >= 10)
    return (peak < 1e-5) | steady
