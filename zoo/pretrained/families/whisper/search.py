"""Whisper's additions to a search: language detection, logit filters and no-speech detection."""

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

_NO_SPEECH_THRESHOLD = 0.6
_STRETCH_SECONDS = 5


def search(
    tokens: WhisperTokens,
    decode: Callable[[DecodeRequest], Row],
    model: Network,
    memory: Memory,
    request: DecodeRequest,
    name: Search,
) -> Row:
    """Runs `decode` with Whisper's prompt and rules. A `detailed` search also returns `no_speech`
    and the probabilities of the `languages`; any other returns no text for a silent row. A
    `detecting` search adds `stretch_languages`, the probabilities for each few seconds."""
    prompt, config = request.prompt, model.config
    details = {}
    assert prompt is not None
    ids = ops.convert_to_tensor(list(tokens.languages.values()), "int32")
    if name.detecting:
        count = max(config.max_seconds // _STRETCH_SECONDS, 1)
        stretch = _renormalised(_after_start(tokens, model, _stretches(memory, count, config)), ids)
        details["stretch_languages"] = ops.reshape(stretch, (-1, count, ids.shape[0]))
    probs = _after_start(tokens, model, memory)
    if tokens.languages:
        details["languages"] = _renormalised(probs, ids)
        likeliest = ops.take(ids, backend.argmax(details["languages"]), axis=0)
        prompt = ops.where(ops.equal(prompt, DETECT), likeliest[:, None], prompt)

    filters = [
        rules.suppress([*tokens.suppress, *range(config.end_id + 1, config.vocabulary_size)]),
        rules.suppress_first(tokens.suppress_first),
        rules.renormalise,
    ]
    result = decode(request.plus(prompt=prompt, rules=filters)) | {"prompt": prompt}
    log_probs = normalise(result["scores"], result["lengths"] + 1, 1 - name.options.length_penalty)
    silent = (log_probs <= DOUBTFUL) & (probs[:, tokens.no_speech, None] > _NO_SPEECH_THRESHOLD)
    if name.detailed:
        return result | details | {"no_speech": silent[:, 0]}
    lengths = ops.where(silent, 0, result["lengths"])
    at_limit = result["at_limit"] & ~silent
    return result | {"lengths": lengths, "at_limit": at_limit}


def _after_start(tokens: WhisperTokens, model: Network, memory: Memory) -> Tensor:
    """Returns the probabilities after the start token, which give the language and no-speech."""
    start = ops.zeros_like(memory.mask[:, :1], "int32") + tokens.start
    return ops.softmax(model.embedding(model.decoder.read(start, memory)[:, 0], reverse=True))


def _renormalised(probs: Tensor, ids: Tensor) -> Tensor:
    chosen = ops.take(probs, ids, axis=1)
    return chosen / ops.maximum(ops.sum(chosen, axis=1, keepdims=True), 1e-30)


def _stretches(memory: Memory, count: int, config: ModelConfig) -> Memory:
    """Cuts each row into `count` rows. States are local in time, so they need no re-encoding."""
    size = config.frames(config.max_samples) // count
    states = ops.pad(memory.states, [[0, 0], [0, count * size], [0, 0]])[:, : count * size]
    mask = ops.arange(count * size, dtype="int32") < memory.lengths[:, None]
    return Memory(ops.reshape(states, (-1, size, config.hidden_dim)), ops.reshape(mask, (-1, size)))
