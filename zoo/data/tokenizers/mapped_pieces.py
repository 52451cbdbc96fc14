"""A vocabulary that numbers pieces in its own way, whatever splits the text into them."""

import base64
import functools
import json
import unicodedata
from collections.abc import Sequence
from typing import Any

import sentencepiece

from zoo._core.errors import ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.base import TextTokenizer
from zoo.data.tokenizers.sentence_pieces import Tokenizer


class MappedPieces(TextTokenizer):
    """Given as the bytes of a `pieces.json`.

    Attributes:
        pieces: each token's text. A special token's starts with NUL, so no text is taken for it.
        splitter: a SentencePiece model's bytes; without any, each character is a piece.
    """

    file_name = "pieces.json"
    target: "MappedPieces | None" = None

    def __init__(self, proto: bytes) -> None:
        self.proto, described = proto, Fields.parse(proto, self.file_name)
        self.languages: dict[str, int] = described.get("languages", {}, dict[str, int])
        self.told: list[str] = described.get("told", [], list[str])
        self.spoken: dict[str, str] = described.get("spoken", {}, dict[str, str])
        self._read(described)
        if (target := described.section("target")).values:
            own = described.values | target.values | {"target": None}
            self.target = MappedPieces(json.dumps(own).encode())

    @classmethod
    def of(
        cls, pieces: Sequence[str], splitter: bytes, unknown_id: int, end_id: int, **more: Any
    ) -> "MappedPieces":
        """`more` may have a `target` that is a `side`, and the attributes about languages."""
        described = side(pieces, splitter) | {"unknown_id": unknown_id, "end_id": end_id} | more
        return cls(json.dumps(described).encode())

    @functools.cached_property
    def unseen_ids(self) -> frozenset[int]:
        return frozenset([self.unknown_id])

    def encode(self, text: str) -> list[int]:
        return self.encode_all([text])[0]

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        split = (self._split(text) for text in texts)
        return [[self._ids.get(piece, self.unknown_id) for piece in pieces] for pieces in split]

    def with_characters(self, characters: Sequence[str]) -> "MappedPieces":
        def grown(old: MappedPieces) -> dict[str, Any]:
            pieces = [*old.pieces, *(x for x in characters if x not in old.pieces)]
            splitter = old.splitter and Tokenizer(old.splitter).with_characters(characters).proto
            return side(pieces, splitter)

        described, target = json.loads(self.proto), target_side(self)
        if target is not self:
            described["target"] |= grown(target)
        if target.pieces == self.pieces:  # Otherwise the source has a table of its own.
            described |= grown(self)
        changed = MappedPieces(json.dumps(described).encode())
        changed.source_start, changed.target_start = self.source_start, self.target_start
        return changed

    def decode(self, ids: Sequence[int], unknown: str = "") -> str:
        spelt = (
            unknown if i == self.unknown_id else self.spellings[i] for i in ids if i < self.size
        )
        return "".join(spelt).strip(" ")

    def piece(self, token: int) -> str:
        return self.pieces[token].removeprefix("\0")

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

    def _split(self, text: str) -> list[str]:
        if self.splitter:
            return self._splitter.encode(text, out_type=str)
        # Such vocabularies have one letter case and no punctuation, and transcripts have both.
        forms = (
            next((y for y in (x, x.upper(), x.lower()) if y in self._ids), _without_punctuation(x))
            for x in unicodedata.normalize("NFC", text).replace("\u2019", "'")
        )
        return list("▁".join("".join(forms).split()))


def side(pieces: Sequence[str], splitter: bytes) -> dict[str, Any]:
    return {"pieces": list(pieces), "splitter": base64.b64encode(splitter).decode()}


def target_side(tokenizer: Any) -> Any:
    return tokenizer.target or tokenizer


def _without_punctuation(character: str) -> str:
    return " " if unicodedata.category(character)[0] == "P" else character
