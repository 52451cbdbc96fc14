"""Writes our tokenizers as the files that transformers reads."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from zoo._core.errors import UnsupportedError
from zoo._core.lazy import lazy_import
from zoo.data.tokenizers.byte_pairs import BytePairTokenizer
from zoo.data.tokenizers.languages import chosen
from zoo.data.tokenizers.mapped_pieces import MappedPieces
from zoo.data.tokenizers.sentence_pieces import parsed
from zoo.pretrained.families.base import Files
from zoo.pretrained.families.vocabularies import unused

tokenizers = lazy_import("tokenizers")

# This class runs `tokenizer.json` as it stands. A family's own class takes only the vocabulary.
GENERIC = "PreTrainedTokenizerFast"
FAIRSEQ_TOKENS = {
    "bos_token": "<s>",
    "pad_token": "<pad>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
}
_PRIVATE_USE = 0xF0000  # the first of a plane of characters that no normalisation changes


def settings(class_name: str, max_length: int, **more: Any) -> dict[str, Any]:
    """Returns a `tokenizer_config.json`."""
    return {
        "tokenizer_class": class_name,
        "model_max_length": max_length,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
        **more,
    }


def names_of(pieces: Sequence[str], rows: int) -> list[str]:
    """Names each row of an embedding table, as CTranslate2 needs, given a `MappedPieces`' list."""
    padded = [*pieces, *["\0"] * (rows - len(pieces))]
    return [piece.removeprefix("\0") or unused(token) for token, piece in enumerate(padded)]


def numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: token for token, name in enumerate(names)}


def separate_entries(tokenizer: MappedPieces, names: Sequence[str]) -> dict[int, dict[str, Any]]:
    """Returns the `added_tokens_decoder` for its separate tokens, given each row's name."""
    ids = numbered(names)
    return {ids[name]: {"content": name, "special": False} for name in tokenizer.separate_tokens}


def from_byte_pairs(
    tokenizer: BytePairTokenizer, rows: int, start: Sequence[int], end: Sequence[int]
) -> Any:
    """Returns a `tokenizers.Tokenizer` that puts the tokens `start` and `end` around each text."""
    described = json.loads(tokenizer.proto) | {"truncation": None, "padding": None}
    vocabulary = described["model"]["vocab"]
    # The library would renumber an added token that the vocabulary lacks.
    vocabulary |= {x["content"]: x["id"] for x in described.get("added_tokens", [])}
    spare = {unused(token): token for token in sorted(set(range(rows)) - set(vocabulary.values()))}
    vocabulary |= spare
    made = tokenizers.Tokenizer.from_str(json.dumps(described))
    made.add_special_tokens(list(spare))
    return _framed(made, start, end)


def from_sentence_pieces(
    proto: bytes,
    pieces: Sequence[str],
    rows: int,
    start: Sequence[int],
    end: Sequence[int],
    separate_ids: Sequence[int] = (),
) -> Any:
    """Returns a `tokenizers.Tokenizer` that splits as the SentencePiece model `proto` does.

    `pieces` gives the ids, in the form of a `MappedPieces`. SentencePiece's user-defined pieces
    become ordinary ones: an added token of that library would start a new word after it. Only
    the `separate_ids` become such tokens.
    """
    model, names = parsed(proto), names_of(pieces, rows)
    spec, whole = model.trainer_spec, _user_defined(model)
    if spec.model_type not in (spec.UNIGRAM, spec.BPE):
        raise UnsupportedError("its vocabulary is of words or characters, not of subwords")
    scores = {x.piece: x.score for x in model.pieces if x.type == x.NORMAL}
    unknown = next(x.piece for x in model.pieces if x.type == x.UNKNOWN)
    metaspace = {"prepend_scheme": "always" if model.normalizer_spec.add_dummy_prefix else "never"}
    spans_words = any("▁" in piece[1:] for piece in [*scores, *whole])
    steps = [tokenizers.pre_tokenizers.Metaspace(**metaspace, split=not spans_words)]
    if spec.model_type == spec.UNIGRAM:
        scored = [(name, scores.get(name, 0.0)) for name in names]
        splitter = tokenizers.models.Unigram(scored, names.index(unknown), spec.byte_fallback)
    else:
        splitter = tokenizers.models.BPE(
            numbered(names),
            _merges(scores),
            unk_token=unknown,
            fuse_unk=True,
            byte_fallback=spec.byte_fallback,
            ignore_merges=any(len(piece) > 1 for piece in whole),  # No merges lead to these.
        )
        if whole:
            pattern = tokenizers.Regex("|".join(map(re.escape, whole)))
            steps.append(tokenizers.pre_tokenizers.Split(pattern, "isolated"))
    made = tokenizers.Tokenizer(splitter)
    made.normalizer = _normalizer(model)
    made.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(steps)
    decoders = tokenizers.decoders
    made.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace(**metaspace)])
    words = {piece for piece in pieces if not piece.startswith("\0")}
    made.add_special_tokens([name for name in names if name not in words])
    made.add_tokens([tokenizers.AddedToken(names[x], normalized=False) for x in separate_ids])
    return _framed(made, start, end)


def multilingual(stored: Any, class_name: str, unigram: bool) -> Files:
    """Returns the tokenizer files of NLLB or mBART-50, whose class is for a `unigram` model or else
    for BPE. Only that class lets a user choose a language, but it cannot hold every added token."""
    tokenizer: MappedPieces = stored.tokenizer
    config, model = stored.model.config, parsed(tokenizer.splitter)
    source, target = chosen(tokenizer, "source"), chosen(tokenizer, "target")
    has_long_tokens = any(len(piece) > 1 for piece in _user_defined(model))
    is_unigram = model.trainer_spec.model_type == model.trainer_spec.UNIGRAM
    if is_unigram != unigram or _changed_by_normalising(model) or (has_long_tokens and not unigram):
        if not source:
            raise UnsupportedError("with its added tokens it needs a fixed --source_language")
        class_name = GENERIC
    start = tokenizer.source_start if source else []
    rows = config.vocabulary_size
    made = from_sentence_pieces(
        tokenizer.splitter, tokenizer.pieces, rows, start, [config.end_id], tokenizer.separate_ids
    )
    return {
        "tokenizer.json": made.to_str().encode(),
        "sentencepiece.bpe.model": tokenizer.splitter,
        "tokenizer_config.json": settings(
            class_name,
            config.max_length,
            **FAIRSEQ_TOKENS,
            additional_special_tokens=list(tokenizer.languages),
            src_lang=source,
            tgt_lang=target,
        ),
    }


def _framed(made: Any, start: Sequence[int], end: Sequence[int]) -> Any:
    before, after = ([made.id_to_token(token) for token in ids] for ids in (start, end))
    special = dict(zip([*before, *after], [*start, *end], strict=True))
    made.post_processor = tokenizers.processors.TemplateProcessing(
        single=[*before, "$A", *after],
        pair=[*before, "$A", *after, "$B", *after],
        special_tokens=list(special.items()),
    )
    return made


def _user_defined(model: Any) -> list[str]:
    """Returns the pieces that are never split, longest first."""
    pieces = (x.piece for x in model.pieces if x.type == x.USER_DEFINED)
    return sorted(pieces, key=len, reverse=True)


def _changed_by_normalising(model: Any) -> list[str]:
    """Returns the user-defined pieces, such as `²`, that only that status keeps from changing."""
    table = model.normalizer_spec.precompiled_charsmap
    if not table:
        return []
    normalise = tokenizers.normalizers.Precompiled(table).normalize_str
    return [x for x in _user_defined(model) if "▁" not in x and normalise(x) != x]


def _normalizer(model: Any) -> Any:
    spec, normalizers = model.normalizer_spec, tokenizers.normalizers
    steps = []
    if spec.precompiled_charsmap:
        hidden = {x: chr(_PRIVATE_USE + i) for i, x in enumerate(_changed_by_normalising(model))}
        steps += [normalizers.Replace(piece, stand_in) for piece, stand_in in hidden.items()]
        steps.append(normalizers.Precompiled(spec.precompiled_charsmap))
        steps += [normalizers.Replace(stand_in, piece) for piece, stand_in in hidden.items()]
    if spec.remove_extra_whitespaces:
        steps.append(normalizers.Replace(tokenizers.Regex(r"\A +| +\z| (?= )"), ""))
    return normalizers.Sequence(steps)


def _merges(scores: Mapping[str, float]) -> list[tuple[str, str]]:
    """SentencePiece's BPE joins any two pieces that make a third, the best-scoring one first."""
    pieces = sorted(scores, key=scores.__getitem__, reverse=True)
    splits = ((piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece)))
    return [(left, right) for left, right in splits if left in scores and right in scores]
