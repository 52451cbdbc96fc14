"""The programs of a speech recogniser, each over one window of audio."""

import functools

from zoo._core.ops import Tensor, backend, ops
from zoo.decoding.mask_predict import slot_numbers
from zoo.decoding.methods.base import Memory
from zoo.decoding.program import Row, Search
from zoo.decoding.request import DecodeRequest
from zoo.inference.programs import SequencePrograms


class SpeechPrograms(SequencePrograms):
    """A search returns no tokens for digital silence. With alignment heads, a detailed search also
    returns `token_log_probs`, and `match` `[tokens, frames]`, the normalised cross-attention."""

    def _decode(self, key: Search, inputs: Row, memory: Memory, request: DecodeRequest) -> Row:
        decode = functools.partial(super()._decode, key, inputs, memory)
        result = self.processor.prompter.search(decode, self.model, memory, request, key)
        if key.detailed and self.processor.prompter.heads(self.model.config):
            result |= self._details(result, memory, inputs["lengths"])
        if key.detailed and self.model.config.is_encoder_only:
            result |= self.model.decoder.timed(memory)
        if key.detailed and self.model.config.counts_tokens:
            result["counts"] = self.model.decoder.counts(memory)
        silent = _is_silent(inputs["source"], inputs["lengths"])[:, None]
        lengths = ops.where(silent, 0, result["lengths"])
        return result | {"lengths": lengths, "at_limit": result["at_limit"] & ~silent}

    def _details(self, result: Row, memory: Memory, samples: Tensor) -> Row:
        tokens, lengths = result["tokens"][:, 0], result["lengths"][:, :1]
        if backend.shapes_can_change(tokens):
            tokens = tokens[:, : ops.max(lengths) + 1]
        heads = self.processor.prompter.heads(self.model.config)
        log_probs, weights = self.model.decoder.aligned(memory, result["prompt"], tokens, heads)

        # Renormalise each head over the unpadded frames, then standardise over the unpadded tokens.
        real_frames = slot_numbers(memory.mask) * self.processor.frame_samples < samples[:, None]
        weights *= ops.cast(real_frames, "float32")[:, None]
        weights /= ops.maximum(ops.sum(weights, axis=3, keepdims=True), 1e-20)
        real_tokens = ops.cast(slot_numbers(tokens) <= lengths, "float32")[..., None]
        share = real_tokens / ops.sum(real_tokens, axis=1, keepdims=True)
        weights -= ops.sum(weights * share, axis=2, keepdims=True)
        spread = ops.sqrt(ops.sum(ops.square(weights) * share, axis=2, keepdims=True))
        return {"match": ops.mean(weights / (spread + 1e-10), axis=0), "token_log_probs": log_probs}


def _is_silent(waveforms: Tensor, lengths: Tensor) -> Tensor:
    """Whether each clip's consecutive samples all differ by under a third of a 16-bit step."""
    steps = ops.abs(waveforms[:, 1:] - waveforms[:, :-1])
    real = slot_numbers(steps) + 1 < lengths[:, None]
    return ops.max(ops.where(real, steps, 0.0), axis=1) < 1e-5
