"""Text to token ids and back, with SentencePiece."""

import importlib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import sentencepiece

from zoo.errors import ZooError, first_line

UNKNOWN_SURFACE = " \u2047 "  # how SentencePiece spells its unknown token
_MOST_SENTENCES = 2_000_000  # A sample this large gives the same pieces, in bounded memory.


class Tokenizer:
    """A SentencePiece model, given as the bytes of its file.

    Attributes:
        space: goes between two texts that are encoded apart. SentencePiece adds its own.
        source_start, target_start: the tokens that its model has before every such text.
    """

    file_name, space = "sentencepiece.model", ""
    source_start: Sequence[int] = ()
    target_start: Sequence[int] = ()

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self._pieces = sentencepiece.SentencePieceProcessor()
        self._pieces.LoadFromSerializedProto(proto)
        self.size: int = self._pieces.get_piece_size()
        self.unknown_id: int = self._pieces.unk_id()
        self.end_id: int = self._pieces.eos_id()

    @classmethod
    def load(cls, path: Path) -> "Tokenizer":
        try:
            return cls(path.read_bytes())
        except RuntimeError:
            raise ZooError(f"{path.name} is not a SentencePiece model") from None

    @classmethod
    def learn(
        cls, texts: Iterable[str], size: int, seed: int = 0, kind: str = "bpe"
    ) -> "Tokenizer":
        """Learns at most `size` pieces of a `kind`: `"bpe"`, `"word"` or `"char"`.

        Ids 0 to 4 are pad, begin, end, unknown and mask.
        """
        proto = io.BytesIO()
        sentencepiece.set_random_generator_seed(seed)
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=proto,
                model_type=kind,
                vocab_size=size,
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
            )
        except (RuntimeError, ValueError) as error:
            reason = first_line(error).rpartition("] ")[2]
            if "required_chars" in reason:
                reason = "the text has more different characters than that; raise --vocabulary_size"
            raise ZooError(f"cannot learn a vocabulary of {size} pieces: {reason}") from None
        return cls(proto.getvalue())

    def with_pieces(self, pieces: Sequence[str], byte_fallback: bool = False) -> "Tokenizer":
        """One that never splits these pieces. Ids stay as they are, and new ones come last.

        With `byte_fallback` it spells an unknown character in bytes.
        """
        schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2").ModelProto
        model, kinds = schema.FromString(self.proto), schema.SentencePiece
        wanted = dict.fromkeys(pieces, kinds.USER_DEFINED)
        if byte_fallback:
            model.trainer_spec.byte_fallback = True
            wanted |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
        known = {entry.piece: entry for entry in model.pieces}
        for piece, kind in wanted.items():
            (known[piece] if piece in known else model.pieces.add(piece=piece)).type = kind
        changed = Tokenizer(model.SerializeToString())
        for piece in pieces:
            if changed.encode(text := piece.lstrip("▁"))[-1:] != [changed.id_of(piece)]:
                raise ZooError(f"the label {text!r} cannot be one token; spell it more plainly")
        return changed

    def id_of(self, piece: str) -> int:
        return self._pieces.piece_to_id(piece)

    def encode(self, text: str) -> list[int]:
        """The ids of the text alone, with no begin or end token."""
        return self._pieces.encode(text)

    def encode_all(self, texts: list[str]) -> list[list[int]]:
        """As `encode`, on every core."""
        return self._pieces.encode(texts)

    def decode(self, ids: Sequence[int], unknown: str = "") -> str:
        """The unknown token is spelt `unknown`. A padded table's spare rows spell nothing."""
        kept = [int(i) for i in ids if i < self.size and (unknown or i != self.unknown_id)]
        return self._pieces.decode(kept).replace(UNKNOWN_SURFACE, unknown)

    def piece(self, token: int) -> str:
        """A token's text, which starts with `▁` if it starts a word."""
        return self._pieces.id_to_piece(token)
