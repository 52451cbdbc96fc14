"""Whisper's part of a search: the language, the rules, and whether anybody speaks."""

from collections.abc import Callable

from keras import ops

from zoo import backend
from zoo.decoding import rules
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import normalise
from zoo.families.whisper.tokens import DETECT, DOUBTFUL, WhisperTokens
from zoo.models import Seq2Seq
from zoo.models.encoder import Memory
from zoo.runtime.program import Row, Search

_NO_SPEECH = 0.6


def search(
    tokens: WhisperTokens,
    decode: Callable[[DecodeRequest], Row],
    model: Seq2Seq,
    memory: Memory,
    request: DecodeRequest,
    name: Search,
) -> Row:
    # The language and the chance that nobody speaks are both read after the start token alone.
    prompt, end_id, first = request.prompt, model.config.end_id, tokens.first_timestamp
    assert prompt is not None
    probs = ops.softmax(model.embedding(model.decoder(prompt[:, :1], memory)[:, 0], reverse=True))
    if tokens.languages:
        ids = ops.convert_to_tensor(list(tokens.languages.values()), "int32")
        likeliest = ops.take(ids, backend.argmax(ops.take(probs, ids, axis=1)), axis=0)
        prompt = ops.where(ops.equal(prompt, DETECT), likeliest[:, None], prompt)

    timing = rules.timestamps(first, tokens.latest_first_timestamp, end_id)
    own = [
        rules.suppress([*tokens.suppress, *range(end_id + 1, first)]),
        rules.suppress_first(tokens.suppress_first),
        timing if name.timestamps else rules.suppress_from(first),
        rules.renormalise,
    ]
    found = decode(request.plus(prompt=prompt, rules=own))
    log_probs = normalise(found["scores"], found["lengths"] + 1, 1 - name.options.length_penalty)
    silent = (log_probs <= DOUBTFUL) & (probs[:, tokens.no_speech, None] > _NO_SPEECH)
    lengths, at_limit = ops.where(silent, 0, found["lengths"]), found["at_limit"] & ~silent
    return found | {"prompt": prompt, "lengths": lengths, "at_limit": at_limit}
