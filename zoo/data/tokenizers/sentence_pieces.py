"""Text to token ids and back, with SentencePiece."""

import contextlib
import functools
import importlib
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import sentencepiece

from zoo._core.errors import ZooError, first_line
from zoo.data.tokenizers.base import TextTokenizer, check_not_special

UNKNOWN_SURFACE = " \u2047 "  # how SentencePiece spells its unknown token
UNITS = {"sentencepiece": "bpe", "character": "char", "word": "word"}  # `Tokenizer.learn`'s kinds
_PRIVATE = "\ue000"
_LANGUAGE_TOKEN = r"<(source|target):([a-z]{2,3})>"
_MOST_SENTENCES = 2_000_000  # A sample this large gives the same pieces, in bounded memory.


class Tokenizer(TextTokenizer):
    """A SentencePiece model, given as `proto`, the bytes of its file.

    Example:
        >>> from zoo import data
        >>> tokenizer = data.Tokenizer.learn(["a dog runs", "a cat sleeps"], size=40)
        >>> ids = tokenizer.encode("a cat runs")
        >>> tokenizer.decode(ids)
        'a cat runs'
    """

    file_name = "sentencepiece.model"

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self._pieces = sentencepiece.SentencePieceProcessor()
        self._pieces.LoadFromSerializedProto(proto)
        self.size: int = self._pieces.get_piece_size()
        self.unknown_id: int = self._pieces.unk_id()
        self.end_id: int = self._pieces.eos_id()
        self._read_languages()

    @classmethod
    def load(cls, path: Path) -> "Tokenizer":
        """Reads the `.model` file at `path`."""
        with contextlib.suppress(RuntimeError):
            if (tokenizer := cls(path.read_bytes())).size:
                return tokenizer
        raise ZooError(f"{path.name} is not a SentencePiece model")

    @classmethod
    def learn(
        cls, texts: Iterable[str], size: int, seed: int = 0, kind: str = "bpe"
    ) -> "Tokenizer":
        """Learns at most `size` pieces of a `kind`: `"bpe"`, `"word"` or `"char"`.

        Ids 0 to 4 are pad, begin, end, unknown and mask. Runs of spaces become one, and nothing
        else is normalised. BPE uses byte fallback for unseen characters, if `size` has room for it.
        `seed` selects a sample when there are more than two million `texts`.
        """
        settings = {"model_type": kind, "vocab_size": size, "normalization_rule_name": "identity"}
        texts = list(texts)
        if kind == "bpe":
            with contextlib.suppress(ZooError):
                return cls(_trained(texts, seed, settings | {"byte_fallback": True}))
        return cls(_trained(texts, seed, settings))

    def with_pieces(self, pieces: Sequence[str], byte_fallback: bool = False) -> "Tokenizer":
        """Returns a tokenizer that never splits these `pieces`. New ids follow the existing ones.

        With `byte_fallback` it spells an unknown character in bytes.
        """
        model = parsed(self.proto)
        kinds = type(model).SentencePiece
        wanted = dict.fromkeys(pieces, kinds.USER_DEFINED)
        if byte_fallback:
            model.trainer_spec.byte_fallback = True
            wanted |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
        known = {entry.piece: entry for entry in model.pieces}
        for piece, kind in wanted.items():
            entry = known[piece] if piece in known else model.pieces.add(piece=piece)
            entry.type = kind
        changed = self._handing_on(Tokenizer(model.SerializeToString()))
        for piece in pieces:
            text = piece.lstrip("▁")
            if changed.encode(text)[-1:] != [changed.id_of(piece)]:
                raise ZooError(f"{text!r} cannot be one token; spell it more plainly")
        return changed

    def with_characters(self, characters: Sequence[str]) -> "Tokenizer":
        """Returns a tokenizer that has a token for each of these `characters`."""
        return self.with_pieces(characters)

    def with_tokens(self, tokens: Sequence[str]) -> "Tokenizer":
        entries = parsed(self.proto).pieces
        special = {x.piece for x in entries if x.type in (x.CONTROL, x.UNKNOWN, x.BYTE)}
        check_not_special(tokens, special)
        return self.with_pieces([f"▁{x}" for x in tokens] if self.has_whole_words else tokens)

    def with_special_tokens(self) -> tuple["Tokenizer", dict[str, int]]:
        """Returns a tokenizer with pad, begin and end tokens, and their ids by config field."""
        model, pieces = parsed(self.proto), self._pieces
        ids = {"pad_id": pieces.pad_id(), "begin_id": pieces.bos_id(), "end_id": pieces.eos_id()}
        spec, known = model.trainer_spec, {entry.piece for entry in model.pieces}
        for name, field in zip(ids, ("pad_piece", "bos_piece", "eos_piece"), strict=True):
            if ids[name] < 0:
                ids[name] = len(model.pieces)
                piece = getattr(spec, field)
                if piece in known:
                    piece += "_"
                setattr(spec, field, piece)
                model.pieces.add(piece=piece, type=type(model).SentencePiece.CONTROL)
        return Tokenizer(model.SerializeToString()), ids

    @property
    def has_whole_words(self) -> bool:
        spec = parsed(self.proto).trainer_spec
        return spec.model_type == spec.WORD

    @functools.cached_property
    def unseen_ids(self) -> frozenset[int]:
        """The tokens of characters that have no piece: the unknown token, and any bytes."""
        bytes_ = (self.id_of(f"<0x{byte:02X}>") for byte in range(256))
        return frozenset([self.unknown_id, *bytes_])

    def with_language_tokens(self, pairs: Sequence[tuple[str, str]]) -> "Tokenizer":
        """Returns a tokenizer whose language tokens are those of these `pairs`, and no others."""
        model = parsed(self.proto)
        wanted = {f"<source:{x}>" for x, _ in pairs} | {f"<target:{y}>" for _, y in pairs}
        for entry in model.pieces:
            is_language = entry.type == entry.CONTROL and re.fullmatch(_LANGUAGE_TOKEN, entry.piece)
            if is_language and entry.piece not in wanted:
                entry.piece = f"<unused:{self.id_of(entry.piece)}>"
            wanted.discard(entry.piece)
        for piece in sorted(wanted):
            model.pieces.add(piece=piece, type=type(model).SentencePiece.CONTROL)
        return Tokenizer(model.SerializeToString())

    def _read_languages(self) -> None:
        """Finds the language tokens. The model is told only the sides that have several."""
        sides: dict[str, dict[str, int]] = {}
        for match in sorted(re.finditer(_LANGUAGE_TOKEN.encode(), self.proto), key=re.Match.group):
            piece, side, code = (part.decode() for part in match.group(0, 1, 2))
            if self._pieces.is_control(self.id_of(piece)):
                sides.setdefault(side, {})[code] = self.id_of(piece)
        self.told = [side for side, tokens in sides.items() if len(tokens) > 1]
        self.spoken = {side: min(tokens) for side, tokens in sides.items() if len(tokens) == 1}
        self.languages = {code: x for side in self.told for code, x in sides[side].items()}

    def id_of(self, piece: str) -> int:
        """Returns the id of a `piece`, or the unknown token's id if there is no such piece."""
        return self._pieces.piece_to_id(piece)

    def encode(self, text: str) -> list[int]:
        return self._encode_parts(text, self._pieces.encode)

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        """Encodes each of the `texts`, using every core."""
        return list(map(self.encode, texts)) if self.separate_ids else self._pieces.encode(texts)

    def decode(self, ids: Sequence[int], unknown: str = "") -> str:
        """Returns the text of `ids`, with `unknown` for unknown tokens. Unused ids are skipped."""
        kept = [int(i) for i in ids if i < self.size and (unknown or i != self.unknown_id)]
        return self._pieces.decode(kept).replace(UNKNOWN_SURFACE, unknown)

    def piece(self, token: int) -> str:
        return self._pieces.id_to_piece(token)

    def spelling_log_prob(self, word: str) -> float:
        """Returns the unigram log-probability of `word`, alone or as the end of a compound."""
        # No piece joins a private character to the word, which then has no leading space.
        within = self.encode(_PRIVATE + word)[len(self.encode(_PRIVATE)) :]
        best = max(sum(map(self._pieces.get_score, ids)) for ids in (self.encode(word), within))
        return 0.0 if float(best).is_integer() else best  # BPE's scores are only ranks.


def _trained(texts: Iterable[str], seed: int, settings: dict[str, Any]) -> bytes:
    proto = io.BytesIO()
    sentencepiece.set_random_generator_seed(seed)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=proto,
            hard_vocab_limit=False,
            character_coverage=1.0,
            input_sentence_size=_MOST_SENTENCES,
            max_sentence_length=2**15,  # BPE counts positions in 16 bits.
            pad_id=0,
            bos_id=1,
            eos_id=2,
            unk_id=3,
            control_symbols=["<mask>"],
            minloglevel=2,
            **settings,
        )
    except (RuntimeError, ValueError) as error:
        reason = first_line(error).rpartition("] ")[2]
        if "required_chars" in reason:
            reason = "the text has more different characters than that; raise --vocabulary_size"
        size = settings["vocab_size"]
        raise ZooError(f"cannot learn a vocabulary of {size} pieces: {reason}") from None
    return proto.getvalue()


def parsed(proto: bytes) -> Any:
    schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2")
    return schema.ModelProto.FromString(proto)
