"""Whisper's part of a search: the language, the rules, and whether anybody speaks."""

from collections.abc import Callable

from zoo._core.ops import Tensor, backend, ops
from zoo.config import ModelConfig
from zoo.decoding import rules
from zoo.decoding.methods.base import Memory
from zoo.decoding.network import Network
from zoo.decoding.program import Row, Search
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import normalise
from zoo.pretrained.families.whisper.tokens import DETECT, DOUBTFUL, WhisperTokens

_NO_SPEECH = 0.6
_STRETCH_SECONDS = 5


def search(
    tokens: WhisperTokens,
    decode: Callable[[DecodeRequest], Row],
    model: Network,
    memory: Memory,
    request: DecodeRequest,
    name: Search,
) -> Row:
    """A detailed search also gives the probabilities of the `languages`, and `no_speech`; any other
    has no text where that holds. One that is detecting adds `stretch_languages`."""
    prompt, config, details = request.prompt, model.config, {}
    assert prompt is not None
    ids = ops.convert_to_tensor(list(tokens.languages.values()), "int32")
    if name.detecting:
        count = max(config.max_seconds // _STRETCH_SECONDS, 1)
        each = _among(_after_start(tokens, model, _stretches(memory, count, config)), ids)
        details["stretch_languages"] = ops.reshape(each, (-1, count, ids.shape[0]))
    probs = _after_start(tokens, model, memory)
    if tokens.languages:
        details["languages"] = _among(probs, ids)
        likeliest = ops.take(ids, backend.argmax(details["languages"]), axis=0)
        prompt = ops.where(ops.equal(prompt, DETECT), likeliest[:, None], prompt)

    own = [
        rules.suppress([*tokens.suppress, *range(config.end_id + 1, config.vocabulary_size)]),
        rules.suppress_first(tokens.suppress_first),
        rules.renormalise,
    ]
    found = decode(request.plus(prompt=prompt, rules=own)) | {"prompt": prompt}
    log_probs = normalise(found["scores"], found["lengths"] + 1, 1 - name.options.length_penalty)
    silent = (log_probs <= DOUBTFUL) & (probs[:, tokens.no_speech, None] > _NO_SPEECH)
    if name.detailed:
        return found | details | {"no_speech": silent[:, 0]}
    lengths, at_limit = ops.where(silent, 0, found["lengths"]), found["at_limit"] & ~silent
    return found | {"lengths": lengths, "at_limit": at_limit}


def _after_start(tokens: WhisperTokens, model: Network, memory: Memory) -> Tensor:
    """The language and the chance that nobody speaks are both read after the start token alone."""
    start = ops.zeros_like(memory.mask[:, :1], "int32") + tokens.start
    return ops.softmax(model.embedding(model.decoder.read(start, memory)[:, 0], reverse=True))


def _among(probs: Tensor, ids: Tensor) -> Tensor:
    own = ops.take(probs, ids, axis=1)
    return own / ops.maximum(ops.sum(own, axis=1, keepdims=True), 1e-30)


def _stretches(memory: Memory, count: int, config: ModelConfig) -> Memory:
    """Each row as `count` rows. A state tells of its own time, so one encoding serves them all."""
    size = config.frames(config.max_samples) // count
    states = ops.pad(memory.states, [[0, 0], [0, count * size], [0, 0]])[:, : count * size]
    mask = ops.arange(count * size, dtype="int32") < memory.lengths[:, None]
    return Memory(ops.reshape(states, (-1, size, config.hidden_dim)), ops.reshape(mask, (-1, size)))
