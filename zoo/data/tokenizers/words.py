"""Tokenizers for classifiers and taggers. Each word becomes one or more positions of ids."""

import collections
import functools
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import regex

from zoo._core.errors import ZooError
from zoo._core.lazy import lazy_import
from zoo._core.validation import Fields
from zoo.data.tokenizers.base import BaseTokenizer

tokenizers = lazy_import("tokenizers")

# An export applies these patterns too, so they must mean the same to RE2.
SHAPE_RULES = (
    (r"[\p{Ll}\p{Lo}\p{M}]+", "x"),
    (r"\p{Lu}\p{Lu}+", "XX"),
    (r"\p{Lu}", "X"),
    (r"\p{Nd}+", "d"),
)
# Punctuation, symbols, and the characters of scripts that put no spaces between words.
STANDS_ALONE = r"([\p{P}\p{S}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"
PREFIXES, SUFFIXES = (2, 3), (1, 2, 3, 4)


class Piece(NamedTuple):
    text: str
    ids: tuple[int, ...]


class WordTokenizer(BaseTokenizer):
    """A subclass defines `split`. `before` and `after` are the pieces around every input."""

    unknown: Piece
    before: tuple[Piece, ...] = ()
    after: tuple[Piece, ...] = ()

    def __init__(self) -> None:
        self.pieces = functools.lru_cache(maxsize=2**16)(lambda x: self.split(x) or [self.unknown])

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"pieces": None}  # Its cache does not pickle.

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        WordTokenizer.__init__(self)

    def split(self, word: str) -> list[Piece]:
        raise NotImplementedError

    def windows(self, words: Sequence[str], max_length: int) -> list[np.ndarray]:
        """Splits `words` evenly into the fewest sources that fit. Each is `[length, ids + 1]`,
        where the last column marks a word's first piece."""
        rows = [(*piece.ids, i == 0) for x in words for i, piece in enumerate(self.pieces(x))]
        before, after = ([(*piece.ids, False) for piece in x] for x in (self.before, self.after))
        count = -(-len(rows) // self.room(max_length))
        parts = (rows[len(rows) * i // count : len(rows) * (i + 1) // count] for i in range(count))
        return [np.array([*before, *part, *after], "int32") for part in parts]

    def room(self, max_length: int) -> int:
        return max_length - len(self.before) - len(self.after)


class WordFeatures(WordTokenizer):
    """Represents a word by its lower-cased form, its shape, its prefixes and its suffixes.

    With little data, these describe rare words better than subwords. Id 0 is padding, 1 unknown.
    """

    file_name = "words.json"

    def __init__(self, proto: bytes) -> None:
        super().__init__()
        description = Fields.parse(proto, self.file_name)
        features = description.need("features", list[str])
        self.proto, self.size = proto, len(features) + 2
        self.splits_punctuation = description.need("splits_punctuation", bool)
        self.ids = {name: i for i, name in enumerate(features, start=2)}
        self.unknown = Piece("", (1,) * len(_features("")))

    @classmethod
    def learn(cls, words: Iterable[str], size: int, splits_punctuation: bool) -> "WordFeatures":
        """Learns the commonest features of `words`, for a vocabulary of at most `size` ids."""
        if size < 3:
            raise ZooError(f"vocabulary_size must be at least 3, not {size}")
        counts = collections.Counter[str]()
        for word, count in collections.Counter(words).items():
            for part in _parts(word, splits_punctuation):
                counts.update(dict.fromkeys(_features(part), count))
        features = [name for name, _ in counts.most_common(size - 2)]
        description = {"splits_punctuation": splits_punctuation, "features": features}
        return cls(json.dumps(description, ensure_ascii=False).encode())

    def split(self, word: str) -> list[Piece]:
        return [
            Piece(part, tuple(self.ids.get(name, 1) for name in _features(part)))
            for part in _parts(word, self.splits_punctuation)
        ]


class WordPieces(WordTokenizer):
    """BERT's tokenizer, given as its `vocabulary` and settings in JSON."""

    file_name = "wordpieces.json"

    def __init__(self, proto: bytes) -> None:
        super().__init__()
        description = Fields.parse(proto, self.file_name)
        self.vocabulary = description.need("vocabulary", list[str])
        if self.vocabulary[:1] != ["[PAD]"] or {"[CLS]", "[SEP]", "[UNK]"} - set(self.vocabulary):
            raise ZooError("the vocabulary must start with [PAD], and have [CLS], [SEP] and [UNK]")
        ids = {piece: i for i, piece in enumerate(self.vocabulary)}
        self.bert = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="[UNK]"))
        uncased = description.need("lowercase", bool)
        self.bert.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=uncased)
        self.bert.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        self.proto, self.size = proto, len(self.vocabulary)
        start, end, self.unknown = (
            Piece(name, (self.vocabulary.index(name),)) for name in ("[CLS]", "[SEP]", "[UNK]")
        )
        self.before, self.after = (start,), (end,)

    def split(self, word: str) -> list[Piece]:
        return [Piece(self.vocabulary[i], (i,)) for i in self.bert.encode(word).ids]


def _parts(word: str, splits_punctuation: bool) -> list[str]:
    return regex.sub(STANDS_ALONE, r" \1 ", word).split() if splits_punctuation else [word]


def _features(word: str) -> list[str]:
    lower, shape = word.lower(), word
    for pattern, mark in SHAPE_RULES:
        shape = regex.sub(pattern, mark, shape)
    affixes = [f"{n}<{lower[:n]}" for n in PREFIXES] + [f"{n}>{lower[-n:]}" for n in SUFFIXES]
    return [f"={lower}", f"~{shape}", *affixes]
