"""Marian's translators, such as Opus-MT, as Hugging Face stores them."""

import re
from typing import Any

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.data.tokenizers.languages import with_languages
from zoo.data.tokenizers.mapped_pieces import MappedPieces, side
from zoo.pretrained.families import fairseq
from zoo.pretrained.families.base import Family, card
from zoo.pretrained.families.vocabularies import SPECIAL, in_order, token_of
from zoo.pretrained.folder import Arrays, Folder

_CARD = card("Marian", "A translator built with Marian (Junczys-Dowmunt et al. 2018)")


def _config(folder: Folder, theirs: Fields) -> dict[str, Any]:
    own = {"norm_first": False, "sinusoids": "halves", "end_id": theirs.get("eos_token_id", 0)}
    if not theirs.get("share_encoder_decoder_embeddings", True):
        own["source_vocabulary_size"] = theirs.need("vocab_size")
        own["vocabulary_size"] = theirs.get("decoder_vocab_size", theirs.need("vocab_size"))
    return fairseq.config(theirs) | own


def _parts(folder: Folder, theirs: Fields) -> dict[str, Any]:
    settings, pad_id = (
        folder.fields("tokenizer_config.json", optional=True),
        theirs.need("pad_token_id"),
    )
    source = target = folder.fields("vocab.json").values
    if settings.get("separate_vocabs", False):
        target = folder.fields("target_vocab.json").values
    if source.get("<pad>", pad_id) != pad_id or source.get("</s>") != target.get("</s>"):
        raise UnsupportedError("its vocabularies and its config do not agree on padding or the end")
    codes = {x[2:-2]: token for x, token in source.items() if re.fullmatch(">>.+<<", x)}
    special = {*SPECIAL, *(f">>{code}<<" for code in codes)}
    outputs = side(in_order(target, special), folder.read("target.spm"))
    tokenizer = MappedPieces.of(
        in_order(source, special),
        folder.read("source.spm"),
        token_of("<unk>", source),
        token_of("</s>", source),
        target=outputs | {"unknown_id": token_of("<unk>", target)},
        languages=codes,
        told=["target"] if len(codes) > 1 else [],
        spoken={x: code for x in ("source", "target") if (code := settings.get(f"{x}_lang", ""))},
    )
    decoding = fairseq.decoding(fairseq.generation(folder, theirs), 0, pad_id)
    tokenizer = with_languages(tokenizer)
    return {"tokenizer": tokenizer, "decoding": decoding, "mode": "prose", "card": _CARD}


def _tidy(arrays: Arrays) -> None:
    fairseq.tidy(arrays, learned_positions=False)


FAMILY = Family(_config, _parts, fairseq.NAMES, _tidy)
