"""A tokenizer whose ids come from a separate vocabulary, rather than from its splitter."""

import base64
import functools
import json
import unicodedata
from collections.abc import Sequence
from typing import Any

import sentencepiece

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.base import TextTokenizer, check_not_special
from zoo.data.tokenizers.sentence_pieces import Tokenizer


class MappedPieces(TextTokenizer):
    """Splits text into pieces, then looks up their ids. `proto` is the bytes of a `pieces.json`.

    Attributes:
        pieces: each token's text. Special tokens start with NUL, so that no input matches them.
        splitter: a SentencePiece model's bytes; without any, each character is a piece.
    """

    file_name = "pieces.json"
    target: "MappedPieces | None" = None

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        described = Fields.parse(proto, self.file_name)
        self.languages: dict[str, int] = described.get("languages", {}, dict[str, int])
        self.told: list[str] = described.get("told", [], list[str])
        self.spoken: dict[str, str] = described.get("spoken", {}, dict[str, str])
        self.separate_ids = described.get("separate_ids", [], list[int])
        self._read(described)
        if (target := described.section("target")).values:
            merged = described.values | target.values | {"target": None}
            self.target = MappedPieces(json.dumps(merged).encode())

    @classmethod
    def of(
        cls, pieces: Sequence[str], splitter: bytes, unknown_id: int, end_id: int, **more: Any
    ) -> "MappedPieces":
        """Builds a tokenizer. `more` may hold language attributes, and a `target` from `side`."""
        described = side(pieces, splitter) | {"unknown_id": unknown_id, "end_id": end_id} | more
        return cls(json.dumps(described).encode())

    @functools.cached_property
    def unseen_ids(self) -> frozenset[int]:
        return frozenset([self.unknown_id])

    def encode(self, text: str) -> list[int]:
        return self._encode_parts(text, self._look_up)

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        return list(map(self.encode, texts))

    def with_characters(self, characters: Sequence[str]) -> "MappedPieces":
        # A source that has a table of its own stays as it is.
        return self._grown(characters, source_too=target_side(self).pieces == self.pieces)

    def with_tokens(self, tokens: Sequence[str]) -> "MappedPieces":
        check_not_special(tokens, {x[1:] for x in self.pieces if x.startswith("\0")})
        return self._grown(tokens, source_too=True)

    def decode(self, ids: Sequence[int], unknown: str = "") -> str:
        known = (i for i in ids if i < self.size)
        texts = (unknown if i == self.unknown_id else self.spellings[i] for i in known)
        return "".join(texts).strip(" ")

    def piece(self, token: int) -> str:
        return self.pieces[token].removeprefix("\0")

    def _grown(self, added: Sequence[str], source_too: bool) -> "MappedPieces":
        def grown(old: MappedPieces) -> dict[str, Any]:
            known = set(old.pieces)
            pieces = [*old.pieces, *(x for x in added if x not in known)]
            return side(pieces, old.splitter and Tokenizer(old.splitter).with_pieces(added).proto)

        described = json.loads(self.proto)
        if self.target:
            described["target"] |= grown(self.target)
        if source_too:
            described |= grown(self)
        return self._handing_on(MappedPieces(json.dumps(described).encode()))

    def _read(self, described: Fields) -> None:
        self.pieces: list[str] = described.need("pieces", list[str])
        self.size = len(self.pieces)
        self.unknown_id, self.end_id = described.need("unknown_id"), described.need("end_id")
        self.spellings = ["" if x.startswith("\0") else x.replace("▁", " ") for x in self.pieces]
        self._ids = {piece: i for i, piece in enumerate(self.pieces) if self.spellings[i]}
        self._splitter = sentencepiece.SentencePieceProcessor()
        try:
            self.splitter = base64.b64decode(described.need("splitter", str))
            if self.splitter:
                self._splitter.LoadFromSerializedProto(self.splitter)
        except (RuntimeError, ValueError):
            raise ZooError("its SentencePiece model cannot be read") from None

    def _look_up(self, text: str) -> list[int]:
        return [self._ids.get(piece, self.unknown_id) for piece in self._split(text)]

    def _split(self, text: str) -> list[str]:
        if self.splitter:
            return self._splitter.encode(text, out_type=str)
        text = unicodedata.normalize("NFC", text).replace("\u2019", "'")
        return list("▁".join("".join(map(self._known_form, text)).split()))

    def _known_form(self, character: str) -> str:
        """Adapts a character to a vocabulary that has one letter case and no punctuation."""
        for form in (character, character.upper(), character.lower()):
            if form in self._ids:
                return form
        return " " if unicodedata.category(character)[0] == "P" else character


def side(pieces: Sequence[str], splitter: bytes) -> dict[str, Any]:
    return {"pieces": list(pieces), "splitter": base64.b64encode(splitter).decode()}


def target_side(tokenizer: Any) -> Any:
    return tokenizer.target or tokenizer
