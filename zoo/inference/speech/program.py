"""The programs of a speech recogniser, each over one window of audio."""

import functools

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.mask_predict import slot_numbers
from zoo.decoding.methods.base import Memory
from zoo.decoding.program import Row, Search
from zoo.decoding.request import DecodeRequest
from zoo.inference.programs import SequencePrograms


class SpeechPrograms(SequencePrograms):
    """A search finds no tokens in true silence. With alignment heads, a detailed one also gives
    `token_log_probs`, and `match` `[tokens, frames]`: how well each frame suits each token."""

    def _decode(self, name: Search, inputs: Row, memory: Memory, request: DecodeRequest) -> Row:
        decode = functools.partial(super()._decode, name, inputs, memory)
        found = self.processor.prompter.search(decode, self.model, memory, request, name)
        if name.detailed and self.processor.prompter.heads(self.model.config):
            found |= self._details(found, memory, inputs["lengths"])
        if name.detailed and self.model.config.writes_frames:
            found |= self.model.decoder.timed(memory)
        silent = _is_silent(inputs["source"], inputs["lengths"])[:, None]
        lengths = ops.where(silent, 0, found["lengths"])
        return found | {"lengths": lengths, "at_limit": found["at_limit"] & ~silent}

    def _details(self, found: Row, memory: Memory, samples: Tensor) -> Row:
        tokens, lengths = found["tokens"][:, 0], found["lengths"][:, :1]
        if backend.shapes_can_change(tokens):
            tokens = tokens[:, : ops.max(lengths) + 1]
        heads = self.processor.prompter.heads(self.model.config)
        log_probs, weights = self.model.decoder.aligned(memory, found["prompt"], tokens, heads)

        # Each head's weights over the real frames, as standard scores among the real tokens.
        heard = slot_numbers(memory.mask) * self.processor.frame_samples < samples[:, None]
        weights *= ops.cast(heard, "float32")[:, None]
        weights /= ops.maximum(ops.sum(weights, axis=3, keepdims=True), 1e-20)
        real = ops.cast(slot_numbers(tokens) <= lengths, "float32")[..., None]
        share = real / ops.sum(real, axis=1, keepdims=True)
        weights -= ops.sum(weights * share, axis=2, keepdims=True)
        spread = ops.sqrt(ops.sum(ops.square(weights) * share, axis=2, keepdims=True))
        return {"match": ops.mean(weights / (spread + 1e-10), axis=0), "token_log_probs": log_probs}


def _is_silent(waveforms: Tensor, lengths: Tensor) -> Tensor:
    """Whether no sample of a clip differs from the next by as much as a third of a 16-bit step."""
    steps = ops.abs(waveforms[:, 1:] - waveforms[:, :-1])
    real = slot_numbers(steps) + 1 < lengths[:, None]
    return ops.max(ops.where(real, steps, 0.0), axis=1) < 1e-5
