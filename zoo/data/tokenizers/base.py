"""What every tokenizer offers, so that no caller needs to ask which kind it has."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from zoo._core.errors import ZooError


class BaseTokenizer:
    """What a model folder stores of any tokenizer.

    Attributes:
        file_name, proto: the name of its file, and that file's bytes.
        size: how many ids it has.
        end_id: that of the end token, or -1 if it knows none.
        source_start, source_end, target_start: tokens that the model reads around every source, and
            before every target.
        languages: for a multilingual model, the token of each language's code.
        told: whose language `source_start` and `target_start` hold: "source", "target" or "".
        spoken: the code of each side that has just one language, if it is known.
        target: the tokenizer of the model's outputs, if that is another one.
    """

    file_name: str
    proto: bytes
    size: int
    end_id: int = -1
    source_start: Sequence[int] = ()
    source_end: Sequence[int] = ()
    target_start: Sequence[int] = ()
    languages: Mapping[str, int] = MappingProxyType({})
    told: Sequence[str] = ()
    spoken: Mapping[str, str] = MappingProxyType({})
    target: "TextTokenizer | None" = None


class TextTokenizer(BaseTokenizer):
    """Turns text into subword ids and back, for a `Seq2Seq`.

    Attributes:
        space: goes between two texts that are encoded apart. SentencePiece adds its own.
        unknown_id: that of the unknown token, or -1 if there is none.
    """

    space = ""
    unknown_id: int

    @property
    def has_whole_words(self) -> bool:
        """Whether a word that is not a token is unknown, whatever its characters."""
        return False

    @property
    def unseen_ids(self) -> frozenset[int]:
        """The tokens that stand for characters which the model has never learnt."""
        return frozenset()

    def encode(self, text: str) -> list[int]:
        """The ids of the text alone, with no begin or end token."""
        raise NotImplementedError

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        """As `encode`, for each of the `texts`."""
        raise NotImplementedError

    def decode(self, ids: Sequence[int], unknown: str = "") -> str:
        """The text of `ids`, in which the unknown token is spelt `unknown`."""
        raise NotImplementedError

    def piece(self, token: int) -> str:
        """A token's text, which starts with `▁` if it starts a word."""
        raise NotImplementedError

    def with_pieces(self, pieces: Sequence[str], byte_fallback: bool = False) -> "TextTokenizer":
        """A tokenizer that never splits these `pieces`."""
        raise ZooError("trees and label sets need a model with a plain SentencePiece vocabulary")

    def with_characters(self, characters: Sequence[str]) -> "TextTokenizer":
        """A tokenizer that has a token for each of these `characters`."""
        raise ZooError("this model's tokenizer cannot take new characters")
