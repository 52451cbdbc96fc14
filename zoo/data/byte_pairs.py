"""The byte-level BPE tokenizer that Whisper uses."""

import json
from collections.abc import Sequence

import tokenizers

from zoo.errors import ZooError


class BytePairTokenizer:
    """Given as the bytes of a `tokenizer.json`. It offers what `Tokenizer` does.

    Attributes:
        spellings: each ordinary token's bytes. Higher ids are special, and spell nothing.
    """

    file_name = "tokenizer.json"
    unknown_id = -1  # Any text can be spelt in bytes.

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        try:
            description = json.loads(proto)
            special = {token["id"] for token in description["added_tokens"]}
            # Without its added tokens, text that looks like one stays text.
            plain = description | {"added_tokens": [], "post_processor": None}
            self._pieces = tokenizers.Tokenizer.from_str(json.dumps(plain))
            ordered = sorted(description["model"]["vocab"].items(), key=lambda item: item[1])
            byte_of = _byte_alphabet()
            self.spellings = [
                bytes(map(byte_of.__getitem__, x)) for x, i in ordered if i not in special
            ]
        except (ValueError, KeyError, TypeError):
            raise ZooError(f"{self.file_name} is not a byte-level BPE tokenizer") from None
        self.size = len(self.spellings)

    def encode(self, text: str) -> list[int]:
        """Text starts with a space, as every word does."""
        return (
            list(map(int, self._pieces.encode(" " + " ".join(text.split())).ids))
            if text.strip()
            else []
        )

    def decode(self, ids: Sequence[int]) -> str:
        spelt = b"".join(self.spellings[i] for i in ids if i < self.size)
        return b" ".join(spelt.split()).decode(errors="replace")

    def piece(self, token: int) -> str:
        spelt = self.spellings[token] if token < self.size else b""
        return spelt.decode(errors="replace").replace(" ", "▁")


def _byte_alphabet() -> dict[str, int]:
    """GPT-2's files write a visible byte as itself, and the others as characters from U+0100 on."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = sorted(set(range(256)) - set(visible))
    return {chr(b): b for b in visible} | {chr(256 + n): b for n, b in enumerate(others)}
