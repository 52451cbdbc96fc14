"""Reads the files in which published checkpoints keep their vocabularies."""

import base64
import importlib
import re
from collections.abc import Collection, Iterator, Sequence

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.lazy import lazy_import
from zoo._core.validation import Fields
from zoo.data.tokenizers.languages import with_languages
from zoo.data.tokenizers.mapped_pieces import MappedPieces
from zoo.data.tokenizers.sentence_pieces import Tokenizer, parsed
from zoo.pretrained.families.generation import read_settings
from zoo.pretrained.folder import Folder

tokenizers = lazy_import("tokenizers")

SPECIAL = ("<s>", "<pad>", "</s>", "<unk>")
_MAX_TOKENS = 2**20
_BUILT_IN = re.compile(r"<pad>|</?s>|<unk>|<mask>|▁?<extra_id_\d+>|<unused \d+>")


def unused(token: int) -> str:
    """Returns a name for an id that no piece has."""
    return f"<unused {token}>"


def in_order(ids: dict[str, int], special: Collection[str]) -> list[str]:
    """Lists the pieces by id, for a `MappedPieces`. A NUL marks special pieces and unused ids."""
    if not ids or not all(isinstance(x, int) and 0 <= x < _MAX_TOKENS for x in ids.values()):
        raise ZooError("its vocabulary does not give each piece a number")
    pieces = ["\0"] * (max(ids.values()) + 1)
    for piece, token in ids.items():
        if piece != unused(token):
            pieces[token] = "\0" + piece if piece in special else piece
    return pieces


def token_of(name: str, ids: dict[str, int]) -> int:
    if name not in ids:
        raise ZooError(f"its vocabulary lacks {name}")
    return ids[name]


def ids_in(json_file: Fields) -> tuple[dict[str, int], set[str]]:
    """Returns each piece's id in a `tokenizer.json`, and the set of its special pieces."""
    vocabulary = json_file.section("model").values.get("vocab")
    added = _added(json_file)
    if isinstance(vocabulary, list):
        entries = json_file.section("model").need("vocab", list[list])
        vocabulary = {entry[0]: token for token, entry in enumerate(entries) if entry}
    else:
        vocabulary = json_file.section("model").need("vocab", dict[str, int])
    ids = vocabulary | {x.need("content", str): x.need("id") for x in added}
    return ids, {x.need("content", str) for x in added if x.get("special", False)}


def added_words(json_file: Fields) -> set[str]:
    return {x.need("content", str) for x in _added(json_file) if not x.get("special", False)}


def added_tokens(folder: Folder) -> dict[str, int]:
    """Returns the id of each token that was added to the vocabulary, whichever file lists them."""
    if folder.has("tokenizer.json"):
        entries = _added(folder.fields("tokenizer.json"))
        return {x.need("content", str): x.need("id") for x in entries}
    settings = folder.fields("tokenizer_config.json", optional=True)
    if (listed := settings.section("added_tokens_decoder")).values:
        if not all(map(str.isdecimal, listed.values)):
            raise ZooError(f"added_tokens_decoder in {listed.file} does not number its tokens")
        return {listed.section(x).need("content", str): int(x) for x in listed.values}
    oldest = folder.fields("added_tokens.json", optional=True)
    return {name: oldest.need(name) for name in oldest.values}


def own_tokens(folder: Folder, codes: Collection[str] = ()) -> dict[str, int]:
    """Returns the tokens that a fine-tune added, other than language `codes`. Each is text to us,
    even if transformers calls it special: users type such tokens as `<hl>` and `<sep>`."""
    added = added_tokens(folder).items()
    return {name: x for name, x in added if name not in codes and not _BUILT_IN.fullmatch(name)}


def with_own_tokens(proto: bytes, folder: Folder) -> Tokenizer:
    """Returns the tokenizer of a checkpoint whose ids are those of its SentencePiece model."""
    if not (own := own_tokens(folder)):
        return Tokenizer(proto)
    model = parsed(proto)
    known = {entry.piece for entry in model.pieces}
    names = in_order(added_tokens(folder), ())  # T5's sentinels come before the new tokens.
    for token in range(len(known), max(own.values()) + 1):
        is_new = names[token] != "\0" and names[token] not in known
        entry = model.pieces.add(piece=names[token] if is_new else unused(token))
        entry.type = entry.CONTROL
    for name, token in own.items():
        if (entry := model.pieces[token]).piece != name:
            raise ZooError(f"its tokenizer's files disagree on the id of {name!r}")
        entry.type = entry.USER_DEFINED
    tokenizer = Tokenizer(model.SerializeToString())
    tokenizer.separate_ids = sorted(own.values())
    return tokenizer


def byte_pairs_json(folder: Folder, special: Sequence[str]) -> Fields:
    """Reads a checkpoint's `tokenizer.json`, or builds it from `vocab.json` and `merges.txt`."""
    older = ("vocab.json", "merges.txt")
    if folder.has("tokenizer.json") or not all(map(folder.has, older)):
        return folder.fields("tokenizer.json")
    try:
        built = tokenizers.ByteLevelBPETokenizer(*(str(folder.path / name) for name in older))
    except Exception:  # The library raises nothing narrower.
        raise ZooError("vocab.json and merges.txt do not make a tokenizer") from None
    built.add_special_tokens([tokenizers.AddedToken(x, lstrip=x == "<mask>") for x in special])
    added = added_tokens(folder)
    built.add_tokens(sorted(added.keys() - special, key=added.__getitem__))
    if any(built.token_to_id(name) != token for name, token in added.items()):
        raise ZooError("its added tokens do not follow those of vocab.json")
    return Fields.parse(built.to_str().encode(), "vocab.json")


def as_sentence_pieces(json_file: Fields) -> bytes:
    """Rebuilds the SentencePiece model that a `tokenizer.json` came from, with the file's ids."""
    schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2").ModelProto
    source = json_file.section("model")
    model, kinds = schema(), schema.SentencePiece
    if "Metaspace" not in str(json_file.values.get("pre_tokenizer")):
        raise UnsupportedError(f"{json_file.file} was not made from a SentencePiece model")
    ids, special = ids_in(json_file)
    words = added_words(json_file)
    is_unigram = isinstance(source.values["vocab"], list)
    scores = dict(source.values["vocab"]) if is_unigram else {}
    model.trainer_spec.model_type = 1 if is_unigram else 2
    model.trainer_spec.byte_fallback = "<0x00>" in ids
    for token, piece in enumerate(in_order(ids, ())):
        if model.trainer_spec.byte_fallback and piece.startswith("<0x"):
            kind = kinds.BYTE
        elif piece in words:
            kind = kinds.USER_DEFINED
        elif piece == "<unk>":
            kind = kinds.UNKNOWN
        else:
            kind = kinds.CONTROL if piece in special | {"\0"} else kinds.NORMAL
        name = unused(token) if piece == "\0" else piece
        score = scores.get(piece, -token)  # In BPE, pieces with lower ids merge first.
        model.pieces.add(piece=name, score=score, type=kind)
    for step in _steps(json_file.section("normalizer")):
        if table := step.get("precompiled_charsmap", ""):
            model.normalizer_spec.precompiled_charsmap = base64.b64decode(table)
    return model.SerializeToString()


def fairseq_vocabulary(folder: Folder, codes: Sequence[str]) -> tuple[dict[str, int], bytes]:
    """Returns the ids and the SentencePiece model. Its pieces start at id 4, and `codes` follow."""
    name = "sentencepiece.bpe.model"
    if folder.has("tokenizer.json"):
        json_file = folder.fields("tokenizer.json")
        is_original = folder.has(name) and added_words(json_file) <= {"<mask>", *codes}
        ids, _ = ids_in(json_file)
        return ids, folder.read(name) if is_original else as_sentence_pieces(json_file)
    folder.read(name)  # This downloads the file, or reports that it is missing.
    model = Tokenizer.load(folder.path / name)
    pieces = [*SPECIAL, *map(model.piece, range(3, model.size)), *codes, "<mask>"]
    return {piece: token for token, piece in enumerate(pieces)}, model.proto


def multilingual(
    folder: Folder, hf_config: Fields, ids: dict[str, int], splitter: bytes, codes: dict[str, str]
) -> MappedPieces:
    """Returns a tokenizer that starts each source and target with a language token. `codes` maps
    each language's code to its piece."""
    settings = folder.fields("tokenizer_config.json", optional=True)
    if settings.get("legacy_behaviour", False):
        raise UnsupportedError("its tokenizer puts the language last (legacy_behaviour)")
    languages = {code: token_of(piece, ids) for code, piece in codes.items()}
    own = own_tokens(folder, codes.values())
    pieces = in_order(ids | own, {*SPECIAL, "<mask>", *codes.values()})
    ends = (token_of(x, ids) for x in ("<unk>", "</s>"))
    tokenizer = MappedPieces.of(
        pieces,
        splitter,
        *ends,
        languages=languages,
        told=["source", "target"],
        separate_ids=sorted(own.values()),
    )
    forced = read_settings(folder, hf_config).get("forced_bos_token_id", None, int)
    target = next((x for x in languages if languages[x] == forced), settings.get("tgt_lang", ""))
    # transformers writes down a source language that nobody chose, so it counts only with a target.
    source = settings.get("src_lang", "") if settings.get("tgt_lang", "") else ""
    return with_languages(tokenizer, *(x if x in languages else None for x in (source, target)))


def _added(json_file: Fields) -> list[Fields]:
    return [Fields(x, json_file.file) for x in json_file.get("added_tokens", [], list[dict])]


def _steps(normalizer: Fields) -> Iterator[Fields]:
    yield normalizer
    for step in normalizer.get("normalizers", [], list[dict]):
        yield from _steps(Fields(step, normalizer.file))
