"""Reads the files in which published checkpoints keep their SentencePiece vocabularies."""

import base64
import importlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.languages import with_languages
from zoo.data.tokenizers.mapped_pieces import MappedPieces
from zoo.pretrained.folder import Folder

SPECIAL = ("<s>", "<pad>", "</s>", "<unk>")
_MOST_TOKENS = 2**20


def in_order(ids: dict[str, int], special: Collection[str]) -> list[str]:
    """The `pieces` of a `MappedPieces`."""
    if not ids or not all(isinstance(x, int) and 0 <= x < _MOST_TOKENS for x in ids.values()):
        raise ZooError("its vocabulary does not give each piece a number")
    pieces = ["\0"] * (max(ids.values()) + 1)
    for piece, token in ids.items():
        pieces[token] = "\0" * (piece in special) + piece
    return pieces


def token_of(name: str, ids: dict[str, int]) -> int:
    if name not in ids:
        raise ZooError(f"its vocabulary lacks {name}")
    return ids[name]


def ids_in(described: Fields) -> tuple[dict[str, int], set[str]]:
    """Of a `tokenizer.json`: each piece's token, and which pieces are special."""
    vocabulary, added = described.section("model").values.get("vocab"), _added(described)
    if isinstance(vocabulary, list):
        entries = described.section("model").need("vocab", list[list])
        vocabulary = {entry[0]: token for token, entry in enumerate(entries) if entry}
    else:
        vocabulary = described.section("model").need("vocab", dict[str, int])
    ids = vocabulary | {x.need("content", str): x.need("id") for x in added}
    return ids, {x.need("content", str) for x in added if x.get("special", False)}


def added_words(described: Fields) -> set[str]:
    return {x.need("content", str) for x in _added(described) if not x.get("special", False)}


def as_sentence_pieces(described: Fields) -> bytes:
    """A `tokenizer.json` that was made from a SentencePiece model, as that model, with its ids."""
    schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2").ModelProto
    theirs, model, kinds = described.section("model"), schema(), schema.SentencePiece
    if "Metaspace" not in str(described.values.get("pre_tokenizer")):
        raise UnsupportedError(f"{described.file} was not made from a SentencePiece model")
    (ids, special), words = ids_in(described), added_words(described)
    is_unigram = isinstance(theirs.values["vocab"], list)
    scores = dict(theirs.values["vocab"]) if is_unigram else {}
    model.trainer_spec.model_type = 1 if is_unigram else 2
    model.trainer_spec.byte_fallback = "<0x00>" in ids
    for token, piece in enumerate(in_order(ids, ())):
        kind = kinds.CONTROL if piece in special | {"\0"} else kinds.NORMAL
        kind = kinds.USER_DEFINED if piece in words else kinds.UNKNOWN if piece == "<unk>" else kind
        if model.trainer_spec.byte_fallback and piece.startswith("<0x"):
            kind = kinds.BYTE
        name = f"<unused {token}>" if piece == "\0" else piece
        model.pieces.add(
            piece=name, score=scores.get(piece, -token), type=kind
        )  # Early ones merge first.
    for step in _steps(described.section("normalizer")):
        if table := step.get("precompiled_charsmap", ""):
            model.normalizer_spec.precompiled_charsmap = base64.b64decode(table)
    return model.SerializeToString()


def fairseq_vocabulary(folder: Folder, codes: Sequence[str]) -> tuple[dict[str, int], bytes]:
    """The ids and the splitter, where `codes` follow SentencePiece's pieces, which start at 4."""
    name = "sentencepiece.bpe.model"
    if folder.has("tokenizer.json"):
        described = folder.fields("tokenizer.json")
        is_original = folder.has(name) and added_words(described) <= {"<mask>", *codes}
        return ids_in(described)[0], folder.read(name) if is_original else as_sentence_pieces(
            described
        )
    from zoo.data.tokenizers.sentence_pieces import Tokenizer

    folder.read(name)
    own = Tokenizer.load(folder.path / name)
    pieces = [*SPECIAL, *map(own.piece, range(3, own.size)), *codes, "<mask>"]
    return {piece: token for token, piece in enumerate(pieces)}, own.proto


def multilingual(
    folder: Folder, generation: Fields, ids: dict[str, int], splitter: bytes, codes: dict[str, str]
) -> MappedPieces:
    """One whose sources and targets each start with their language. `codes` gives their pieces."""
    settings = folder.fields("tokenizer_config.json", optional=True)
    if settings.get("legacy_behaviour", False):
        raise UnsupportedError("its tokenizer puts the language last (legacy_behaviour)")
    languages = {code: token_of(piece, ids) for code, piece in codes.items()}
    pieces = in_order(ids, {*SPECIAL, "<mask>", *codes.values()})
    ends = (token_of(x, ids) for x in ("<unk>", "</s>"))
    tokenizer = MappedPieces.of(
        pieces, splitter, *ends, languages=languages, told=["source", "target"]
    )
    forced = generation.get("forced_bos_token_id", None, int)
    target = next((x for x in languages if languages[x] == forced), settings.get("tgt_lang", ""))
    # transformers writes down a source language that nobody chose, so it counts only with a target.
    source = settings.get("src_lang", "") if settings.get("tgt_lang", "") else ""
    return with_languages(tokenizer, *(x if x in languages else None for x in (source, target)))


def _added(described: Fields) -> list[Fields]:
    return [Fields(x, described.file) for x in described.get("added_tokens", [], list[dict])]


def _steps(normalizer: Fields) -> Iterator[Any]:
    yield normalizer
    for step in normalizer.get("normalizers", [], list[dict]):
        yield from _steps(Fields(step, normalizer.file))
