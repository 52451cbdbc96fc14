"""The interface of every tokenizer, so that no caller needs to ask which kind it has."""

import functools
import re
from collections.abc import Callable, Container, Mapping, Sequence
from types import MappingProxyType
from typing import TypeVar

from zoo._core.errors import ZooError

# The lists of ids that a model folder records beside the tokenizer's own file.
RECORDED_IDS = ("source_start", "source_end", "target_start", "added_ids", "separate_ids")

Changed = TypeVar("Changed", bound="BaseTokenizer")


class BaseTokenizer:
    """The attributes that every tokenizer has, and that a model folder stores.

    Attributes:
        file_name, proto: the name of its file, and that file's bytes.
        size: how many ids it has.
        end_id: the id of the end token, or -1 if there is none.
        source_start, source_end, target_start: tokens that the model reads around every source, and
            before every target.
        added_ids: the output tokens that `add_tokens` made, whose rows training must not freeze.
        separate_ids: the tokens that transformers added to a SentencePiece vocabulary. It splits a
            text at each of them, and encodes the parts as separate texts.
        languages: for a multilingual model, the token of each language's code.
        told: whose language `source_start` and `target_start` each name: "source", "target" or "".
        spoken: the language code of each side that has just one language, if it is known.
        target: the tokenizer of the model's outputs, if it is a separate one.
    """

    file_name: str
    proto: bytes
    size: int
    end_id: int = -1
    source_start: Sequence[int] = ()
    source_end: Sequence[int] = ()
    target_start: Sequence[int] = ()
    added_ids: Sequence[int] = ()
    separate_ids: Sequence[int] = ()
    languages: Mapping[str, int] = MappingProxyType({})
    told: Sequence[str] = ()
    spoken: Mapping[str, str] = MappingProxyType({})
    target: "TextTokenizer | None" = None

    def _handing_on(self, changed: Changed) -> Changed:
        """Gives a `changed` tokenizer the ids that its file does not hold."""
        vars(changed).update({name: getattr(self, name) for name in RECORDED_IDS})
        return changed


def check_not_special(tokens: Sequence[str], special: Container[str]) -> None:
    for token in tokens:
        if token in special:
            raise ZooError(f"{token!r} is one of the model's special tokens; choose another name")


class TextTokenizer(BaseTokenizer):
    """Turns text into subword ids and back, for a `Seq2Seq`.

    Attributes:
        space: goes between two texts that are encoded separately. SentencePiece adds its own.
        unknown_id: the id of the unknown token, or -1 if there is none.
    """

    space = ""
    unknown_id: int

    @property
    def has_whole_words(self) -> bool:
        """Whether this is a word-level vocabulary, in which any unlisted word is unknown."""
        return False

    @property
    def unseen_ids(self) -> frozenset[int]:
        """The tokens that stand for characters which the model never saw in training."""
        return frozenset()

    @functools.cached_property
    def separate_tokens(self) -> dict[str, int]:
        """The `separate_ids` by their text, longest first."""
        ids = {self.piece(token): token for token in self.separate_ids if 0 <= token < self.size}
        return {text: ids[text] for text in sorted(ids, key=len, reverse=True)}

    @functools.cached_property
    def separator(self) -> re.Pattern:
        """Matches any of the `separate_tokens`, in syntax that RE2 shares."""
        return re.compile(f"({'|'.join(map(re.escape, self.separate_tokens))})")

    def _encode_parts(self, text: str, encode: Callable[[str], list[int]]) -> list[int]:
        """Applies `encode` to each part of `text` between its `separate_tokens`."""
        if not self.separate_tokens:
            return encode(text)
        ids: list[int] = []
        for number, part in enumerate(self.separator.split(text)):
            ids += [self.separate_tokens[part]] if number % 2 else encode(part)
        return ids

    def encode(self, text: str) -> list[int]:
        """Returns the ids of `text`, with no begin or end token."""
        raise NotImplementedError

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        """Returns the ids of each of the `texts`."""
        raise NotImplementedError

    def decode(self, ids: Sequence[int], unknown: str = "") -> str:
        """Returns the text of `ids`, with `unknown` in place of each unknown token."""
        raise NotImplementedError

    def piece(self, token: int) -> str:
        """Returns the text of a `token`, which starts with `▁` if it starts a word."""
        raise NotImplementedError

    def spelling_log_prob(self, word: str) -> float:
        """Returns how likely the vocabulary alone finds `word`, or 0 if it cannot tell."""
        return 0.0

    def with_pieces(self, pieces: Sequence[str], byte_fallback: bool = False) -> "TextTokenizer":
        """Returns a tokenizer that never splits these `pieces`."""
        raise ZooError("trees and label sets need a model with a plain SentencePiece vocabulary")

    def with_tokens(self, tokens: Sequence[str]) -> "TextTokenizer":
        """Returns a tokenizer that reads and writes each of these `tokens` as one token."""
        raise NotImplementedError

    def with_characters(self, characters: Sequence[str]) -> "TextTokenizer":
        """Returns a tokenizer that has a token for each of these `characters`."""
        raise ZooError("this model's tokenizer cannot take new characters")
