"""Marian's translators, such as Opus-MT, as Hugging Face stores them."""

import logging
import re
from typing import Any

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.data.tokenizers.languages import chosen, with_languages
from zoo.data.tokenizers.mapped_pieces import MappedPieces, side
from zoo.pretrained.families import exported_tokenizers, fairseq, generation
from zoo.pretrained.families.base import Family, Files, Writer, card
from zoo.pretrained.families.vocabularies import SPECIAL, in_order, own_tokens, token_of
from zoo.pretrained.folder import Arrays, Folder

logger = logging.getLogger(__name__)

_CARD = card("Marian", "A translator built with Marian (Junczys-Dowmunt et al. 2018)")


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    end_id = generation.end_id(hf_config, 0)
    fields = {"norm_first": False, "sinusoids": "halves", "end_id": end_id}
    if not hf_config.get("share_encoder_decoder_embeddings", True):
        size = fields["source_vocabulary_size"] = hf_config.need("vocab_size")
        fields["vocabulary_size"] = hf_config.get("decoder_vocab_size", size)
    return fairseq.config(hf_config) | fields


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    settings = folder.fields("tokenizer_config.json", optional=True)
    pad_id = hf_config.need("pad_token_id")
    own = own_tokens(folder)
    source = target = folder.fields("vocab.json").values | own
    if settings.get("separate_vocabs", False):
        target = folder.fields("target_vocab.json").values
    if source.get("<pad>", pad_id) != pad_id or source.get("</s>") != target.get("</s>"):
        raise UnsupportedError("its vocabularies and config disagree on the padding or end token")
    codes = {x[2:-2]: token for x, token in source.items() if re.fullmatch(">>.+<<", x)}
    special = {*SPECIAL, *(f">>{code}<<" for code in codes)}
    separate = {name: token for name, token in own.items() if name not in special}
    outputs = side(in_order(target, special), folder.read("target.spm")) | {
        "unknown_id": token_of("<unk>", target),
        "separate_ids": [target[name] for name in separate if name in target],
    }
    tokenizer = MappedPieces.of(
        in_order(source, special),
        folder.read("source.spm"),
        token_of("<unk>", source),
        token_of("</s>", source),
        target=outputs,
        separate_ids=list(separate.values()),
        languages=codes,
        told=["target"] if len(codes) > 1 else [],
        spoken={x: code for x in ("source", "target") if (code := settings.get(f"{x}_lang", ""))},
    )
    decoding = generation.text_options(folder, hf_config, _config(folder, hf_config))
    tokenizer = with_languages(tokenizer)
    return {"tokenizer": tokenizer, "decoding": decoding, "mode": "prose", "card": _CARD}


def _claims(stored: Any) -> bool:
    return stored.model.config.sinusoids == "halves" and stored.tokenizer.target is not None


def _write(stored: Any, arrays: Arrays) -> Files:
    config, source, target = stored.model.config, stored.tokenizer, stored.tokenizer.target
    if arrays["shared.weight"][config.begin_id].any():
        logger.warning(
            "CTranslate2 takes the embedding of Marian's start token to be zero, and this one "
            "is not, so its output may differ; transformers is not affected"
        )
    rows = config.vocabulary_size
    source_rows = config.source_vocabulary_size or rows
    is_separate = source.pieces != target.pieces
    order = list(range(rows))
    names = exported_tokenizers.names_of(source.pieces, source_rows)
    if not (is_separate or config.source_vocabulary_size):
        order.append(order.pop(config.pad_id))  # CTranslate2 drops the last row as the padding's.
        names = [names[token] for token in order]
    files: Files = fairseq.write(stored, arrays, order) | {
        "source.spm": source.splitter,
        "target.spm": target.splitter,
        "vocab.json": exported_tokenizers.numbered(names),
        "tokenizer_config.json": exported_tokenizers.settings(
            "MarianTokenizer",
            config.max_length,
            separate_vocabs=is_separate,
            added_tokens_decoder=exported_tokenizers.separate_entries(source, names),
            source_lang=source.spoken.get("source"),
            target_lang=source.spoken.get("target"),
        ),
    }
    if is_separate:
        target_names = exported_tokenizers.names_of(target.pieces, rows)
        files["target_vocab.json"] = exported_tokenizers.numbered(target_names)
    files["config.json"] |= {
        "vocab_size": source_rows,
        "decoder_vocab_size": rows,
        "share_encoder_decoder_embeddings": not config.source_vocabulary_size,
    }
    if source.told and (code := chosen(source, "target")):
        files["config.json"]["prefix"] = f">>{code}<< "
    return files


_WRITER = Writer("MarianMTModel", _claims, _write)
# The converter from Marian left a random `lm_head.weight` in many Opus-MT models.
FAMILY = Family(
    _config, _parts, fairseq.NAMES, fairseq.tidy_sinusoidal, writer=_WRITER, trusts_tying=True
)
