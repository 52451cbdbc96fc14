"""Adds tokens to a model's tokenizer, and rows for them to its network."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.tokenizers.base import TextTokenizer
from zoo.data.tokenizers.mapped_pieces import target_side
from zoo.pretrained.stored import StoredModel

Stored = TypeVar("Stored", bound=StoredModel)
Spellings = dict[int, list[int]]  # for each new id, the ids that spelt its text before


def with_tokens(stored: Stored, tokens: str | Iterable[str]) -> Stored:
    """Returns a copy of the model that reads and writes each of the `tokens` as one token."""
    old = stored.tokenizer
    if not isinstance(old, TextTokenizer):
        raise ZooError(f"{stored.kind.description} cannot take new tokens")
    wanted = [x for x in _checked(tokens) if not _is_one_token(old, x)]
    if not wanted:
        return stored
    new = old.with_tokens(wanted)
    for token in wanted:
        if not _is_one_token(new, token):
            raise ZooError(f"this model's tokenizer cannot keep {token!r} as one token")
    targets = _spellings(target_side(old), target_side(new), wanted)
    new.added_ids = [*old.added_ids, *targets]
    model = _with_rows(stored.model, _spellings(old, new, wanted), targets)
    return dataclasses.replace(stored, model=model, tokenizer=new)


def _checked(tokens: str | Iterable[str]) -> list[str]:
    tokens = [tokens] if isinstance(tokens, str) else list(tokens)
    for token in tokens:
        check_text(token, "a token")
        if token.split() != [token] or "▁" in token or "\0" in token:
            raise ZooError(f"a token must be some text with no spaces, not {token!r:.40}")
    return list(dict.fromkeys(tokens))


def _is_one_token(tokenizer: TextTokenizer, text: str) -> bool:
    sides = (tokenizer, target_side(tokenizer))
    return all(len(_ids(x, text)) == 1 and x.decode(x.encode(text)) == text for x in sides)


def _ids(tokenizer: TextTokenizer, text: str) -> list[int]:
    """Returns the ids of `text`, without the space that SentencePiece puts before a word."""
    return [token for token in tokenizer.encode(text) if tokenizer.piece(token) != "▁"]


def _spellings(old: TextTokenizer, new: TextTokenizer, tokens: Sequence[str]) -> Spellings:
    before = {_ids(new, x)[0]: [i for i in _ids(old, x) if i != old.unknown_id] for x in tokens}
    return {token: ids for token, ids in before.items() if token >= old.size}


def _with_rows(model: Any, sources: Spellings, targets: Spellings) -> Any:
    from zoo.models.weights import assign_weights, plain_weights  # The model has imported Keras.

    arrays, architecture = dict(plain_weights(model)), model.architecture()
    for name, array in arrays.items():
        if name == "ctc_head.kernel":  # It has a column for each token.
            arrays[name] = _grown(array.T, targets).T
        elif name.startswith(("embedding.", "ctc_head.")):
            arrays[name] = _grown(array, targets)
        elif name.startswith("source_embedding."):
            arrays[name] = _grown(array, sources)
            architecture["config"]["source_vocabulary_size"] = len(arrays[name])
    architecture["config"]["vocabulary_size"] = len(arrays["embedding.table"])
    grown = model.from_config(architecture)
    assign_weights(grown, arrays)
    return grown


def _grown(table: np.ndarray, spellings: Spellings) -> np.ndarray:
    """Starts each new row as the mean of its old pieces' rows and the table's mean row.

    The model then reads the token roughly as it read the pieces. The token's logit is a mean of
    other logits, so it does not displace the model's best choice until training says so.
    """
    mean = table.mean(axis=0)
    extra = max(max(spellings, default=0) + 1 - len(table), 0)
    grown = np.concatenate([table, np.broadcast_to(mean, (extra, *table.shape[1:]))])
    for token, pieces in spellings.items():
        grown[token] = np.mean([mean, *table[pieces]], axis=0)
    return grown
