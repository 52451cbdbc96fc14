"""The programs of a speech recogniser, each over one window of audio."""

import functools

from keras import ops

from zoo import backend
from zoo.backend import Tensor
from zoo.decoding.parallel import slot_numbers
from zoo.decoding.request import DecodeRequest
from zoo.layers.capture import capture
from zoo.models.encoder import Memory
from zoo.models.losses import label_log_probs
from zoo.programs.sequence import SequencePrograms
from zoo.runtime.program import Row, Search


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
        model, prompt, states = self.model, found["prompt"], []
        tokens, lengths, lead = found["tokens"][:, 0], found["lengths"][:, :1], prompt.shape[1] - 1
        if backend.shapes_can_change(tokens):
            tokens = tokens[:, : ops.max(lengths) + 1]
        read = ops.concatenate([prompt, tokens[:, :-1]], axis=1)
        layers = capture(model, lambda: states.append(model.decoder(read, memory)))["cross"]
        logits = model.embedding(states[0][:, lead:], reverse=True)

        # Each head's weights over the real frames, as standard scores among the real tokens.
        heads = self.processor.prompter.heads(model.config)
        weights = ops.stack([layers[layer][:, head, lead:] for layer, head in heads])
        heard = slot_numbers(memory.mask) * self.processor.frame_samples < samples[:, None]
        weights = ops.cast(weights, "float32") * ops.cast(heard, "float32")[:, None]
        weights /= ops.maximum(ops.sum(weights, axis=3, keepdims=True), 1e-20)
        real = ops.cast(slot_numbers(tokens) <= lengths, "float32")[..., None]
        share = real / ops.sum(real, axis=1, keepdims=True)
        weights -= ops.sum(weights * share, axis=2, keepdims=True)
        spread = ops.sqrt(ops.sum(ops.square(weights) * share, axis=2, keepdims=True))
        return {
            "match": ops.mean(weights / (spread + 1e-10), axis=0),
            "token_log_probs": label_log_probs(ops.log_softmax(logits), tokens),
        }


def _is_silent(waveforms: Tensor, lengths: Tensor) -> Tensor:
    """Whether each clip is constant, to within less than one step of 16 bits."""
    steps = ops.abs(waveforms[:, 1:] - waveforms[:, :-1])
    real = slot_numbers(steps) + 1 < lengths[:, None]
    return ops.max(ops.where(real, steps, 0.0), axis=1) < 1e-5
