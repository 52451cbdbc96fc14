"""The units along a map's side, and how they merge into words."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

BEGIN, END = "<s>", "</s>"


class Axis(NamedTuple):
    """Each token's label, each word's, and the word that each token is part of."""

    tokens: list[str]
    words: list[str]
    word_of: list[int]

    @classmethod
    def of(cls, *labels: str) -> "Axis":
        """Units that are their own words."""
        return cls(list(labels), list(labels), list(range(len(labels))))

    def then(self, other: "Axis") -> "Axis":
        later = [len(self.words) + word for word in other.word_of]
        return Axis(self.tokens + other.tokens, self.words + other.words, self.word_of + later)

    def labels(self, words: bool) -> list[str]:
        return self.words if words else self.tokens


def from_text(text: str, tokenizer: Any) -> tuple[list[int], Axis]:
    """The ids and their axis. Words are what spaces part, as an alignment counts them."""
    words = text.split()
    parts = [tokenizer.encode(word) for word in re.findall(r"\s*\S+(?:\s+$)?", text)]
    ids = [token for part in parts for token in part]
    word_of = [word for word, part in enumerate(parts) for _ in part]
    return ids, Axis(list(map(tokenizer.piece, ids)), words, word_of)


def from_ids(ids: Sequence[int], tokenizer: Any) -> Axis:
    pieces = [tokenizer.piece(token) if token < tokenizer.size else "" for token in ids]
    words: list[list[int]] = []
    word_of = []
    for token, piece in zip(ids, pieces, strict=True):
        if not words or (piece.startswith(("▁", "\n")) and tokenizer.decode(words[-1])):
            words.append([])
        words[-1].append(token)
        word_of.append(len(words) - 1)
    return Axis(pieces, list(map(tokenizer.decode, words)), word_of)


def pooling(group_of: Sequence[int] | np.ndarray, groups: int, mean: bool = False) -> np.ndarray:
    """`[members, groups]`: multiplying by it sums, or averages, each group's members."""
    matrix = np.equal.outer(group_of, np.arange(groups)).astype("float32")
    return matrix / np.maximum(matrix.sum(axis=0), 1) if mean else matrix
