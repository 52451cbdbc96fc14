"""Byte-level BPE, as GPT-2 introduced it."""

import functools
import itertools
import json
from collections.abc import Sequence

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.lazy import lazy_import
from zoo._core.validation import Fields
from zoo.data.tokenizers.base import TextTokenizer, check_not_special

tokenizers = lazy_import("tokenizers")


class BytePairTokenizer(TextTokenizer):
    """A byte-level BPE tokenizer, built from `proto`, the bytes of a `tokenizer.json`.

    Text that looks like a special token stays text, and a special token decodes to "". Without
    `added_words`, every token that was added to the vocabulary counts as special.
    """

    file_name = "tokenizer.json"
    space = " "

    def __init__(self, proto: bytes, added_words: bool = True) -> None:
        self.proto, self._takes_words = proto, added_words
        description = Fields.parse(proto, self.file_name)
        added = description.get("added_tokens", [], list[dict])
        words = [x for x in added if added_words and not x.get("special")]
        plain = dict.fromkeys(("post_processor", "truncation", "padding")) | {"added_tokens": words}
        try:
            # The library would renumber an added token that the vocabulary lacks.
            description.values["model"]["vocab"] |= {x["content"]: x["id"] for x in words}
            self.pieces = tokenizers.Tokenizer.from_str(json.dumps(description.values | plain))
            self.special = {x["content"]: x["id"] for x in added if x not in words}
        except Exception:  # The library raises nothing narrower.
            raise ZooError(f"{self.file_name} is not a tokenizer") from None
        if not isinstance(self.pieces.decoder, tokenizers.decoders.ByteLevel):
            raise UnsupportedError(f"{self.file_name} is not a byte-level BPE tokenizer")
        self._names = {token: name for name, token in self.special.items()}
        self.size = max(set(self.pieces.get_vocab().values()) - set(self._names), default=0) + 1
        # Any text can be spelt in bytes, so the unknown token only stands in for a removed one.
        self.unknown_id, self.end_id = (self.special.get(x, -1) for x in ("<unk>", "</s>"))

    @classmethod
    def of(cls, described: Fields) -> "BytePairTokenizer":
        return cls(json.dumps(described.values).encode())

    def encode(self, text: str) -> list[int]:
        return self.pieces.encode(text).ids

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.pieces.encode_batch(texts)]

    def decode(self, ids: Sequence[int], unknown: str = "", strip: bool = True) -> str:
        text = self.pieces.decode([int(i) for i in ids if i not in self._names])
        return text.strip(" \n") if strip else text

    def piece(self, token: int) -> str:
        return self._names.get(token) or self.pieces.decode([token]).replace(" ", "▁")

    def with_tokens(self, tokens: Sequence[str]) -> "BytePairTokenizer":
        if not self._takes_words:
            raise ZooError("this model cannot take new tokens: ids after its last mean timestamps")
        check_not_special(tokens, self.special)
        described, known = json.loads(self.proto), self.pieces.get_vocab()
        free_ids = itertools.count(max([*known.values(), *self.special.values()]) + 1)
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        for token in tokens:
            entry = {"id": known[token] if token in known else next(free_ids), "content": token}
            described.setdefault("added_tokens", []).append(entry | flags)
        return self._handing_on(BytePairTokenizer(json.dumps(described).encode()))

    @functools.cached_property
    def spellings(self) -> list[bytes]:
        """Each token's bytes, which need not be whole characters."""
        # A visible byte is written as itself, and the others as characters from U+0100 on.
        alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
        visible = [ord(x) for x in alphabet if ord(x) < 256]
        byte_of = dict(zip(alphabet, visible + sorted(set(range(256)) - set(visible)), strict=True))
        names = [
            "" if i in self._names else self.pieces.id_to_token(i) or "" for i in range(self.size)
        ]
        return [
            bytes(map(byte_of.__getitem__, name)) if set(name) <= byte_of.keys() else name.encode()
            for name in names
        ]
