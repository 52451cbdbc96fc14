"""M2M100 and NLLB, as Hugging Face stores them. They differ only in their vocabularies."""

import re
from typing import Any

import numpy as np

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.validation import Fields
from zoo.data.tokenizers.languages import chosen
from zoo.pretrained.families import exported_tokenizers, fairseq, generation
from zoo.pretrained.families.base import Family, Files, Writer, card
from zoo.pretrained.families.vocabularies import fairseq_vocabulary, multilingual
from zoo.pretrained.folder import Arrays, Folder

_M2M100 = card("M2M100", "A multilingual translator by Fan et al. 2021")
_NLLB = card("NLLB", "A multilingual translator by the NLLB Team 2022, for non-commercial use")
# M2M100's language codes, in the order of their ids, which follow its vocabulary.
_CODES = """
af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi
hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns
oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh
zu
"""
_NLLB_CODE = re.compile("[a-z]{3}_[A-Z][a-z]{3}")


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    return fairseq.config(hf_config) | {"sinusoids": "halves_inclusive", "first_position": 2}


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    settings = folder.fields("tokenizer_config.json", optional=True)
    is_m2m100 = folder.has("vocab.json")
    if is_m2m100:
        if settings.get("language_codes", "m2m100") != "m2m100":
            raise UnsupportedError("its language_codes are not those of M2M100")
        ids = folder.fields("vocab.json").values
        splitter = folder.read("sentencepiece.bpe.model")
        codes = {code: f"__{code}__" for code in _CODES.split()}
        ids = ids | {piece: token for token, piece in enumerate(codes.values(), len(ids))}
    else:
        names = folder.fields("special_tokens_map.json", optional=True).values | settings.values
        listed = names.get("additional_special_tokens") or names.get("extra_special_tokens")
        ids, splitter = fairseq_vocabulary(folder, _NLLB_CODE.findall(str(listed)))
        codes = {piece: piece for piece in ids if _NLLB_CODE.fullmatch(piece)}
        if not codes:
            raise ZooError("its tokenizer's files name no languages")
    config = _config(folder, hf_config)
    return {
        "tokenizer": multilingual(folder, hf_config, ids, splitter, codes),
        "decoding": generation.text_options(folder, hf_config, config, forced=1),
        "mode": "prose",
        "card": _M2M100 if is_m2m100 else _NLLB,
    }


def _claims(stored: Any) -> bool:
    return stored.model.config.sinusoids == "halves_inclusive" and bool(stored.tokenizer.told)


def _write(stored: Any, arrays: Arrays) -> Files:
    _fold_output_bias(arrays)
    if list(stored.tokenizer.languages) == _CODES.split():
        files = _write_m2m100(stored, arrays)
    else:
        files = fairseq.write(stored, arrays)
        files |= exported_tokenizers.multilingual(stored, "NllbTokenizer", unigram=False)
    del arrays["final_logits_bias"]
    return files


def _write_m2m100(stored: Any, arrays: Arrays) -> Files:
    """Their languages must follow the vocabulary, so any added tokens move in front of those."""
    tokenizer, config = stored.tokenizer, stored.model.config
    languages = list(tokenizer.languages.values())
    words = sorted(set(range(tokenizer.size)) - set(languages))
    spare = range(tokenizer.size, config.vocabulary_size)
    names = exported_tokenizers.names_of([tokenizer.pieces[x] for x in words], len(words))
    codes = dict(enumerate(map(tokenizer.piece, languages), start=len(words)))
    special = {names.index(x): x for x in exported_tokenizers.FAIRSEQ_TOKENS.values()} | codes
    added = {token: {"content": name, "special": True} for token, name in special.items()}
    settings = exported_tokenizers.settings(
        "M2M100Tokenizer",
        config.max_length,
        added_tokens_decoder=added | exported_tokenizers.separate_entries(tokenizer, names),
        additional_special_tokens=list(codes.values()),
        num_madeup_words=len(spare),
        src_lang=chosen(tokenizer, "source"),
        tgt_lang=chosen(tokenizer, "target"),
    )
    return fairseq.write(stored, arrays, [*words, *languages, *spare]) | {
        "vocab.json": exported_tokenizers.numbered(names),
        "sentencepiece.bpe.model": tokenizer.splitter,
        "tokenizer_config.json": settings,
    }


def _fold_output_bias(arrays: Arrays) -> None:
    """Moves a bias that fine-tuning has learnt into the output table, since their model has none.

    A layer norm's output is `gain * x + shift`, where `x` sums to 0. So its product with `1 / gain`
    is a constant, and adding a multiple of that vector to a token's row acts as a bias.
    """
    bias = arrays.pop("final_logits_bias", np.zeros(1))
    if not bias.any():
        return
    table: Any = arrays.get("lm_head.weight", arrays["shared.weight"])
    with np.errstate(all="ignore"):
        direction = 1 / arrays["decoder.layer_norm.weight"].astype("float64")
        direction /= direction @ arrays["decoder.layer_norm.bias"]
    # A much larger change would cost the table its precision.
    if not np.abs(bias).max() * np.abs(direction).max() < 100 * np.abs(table).max():
        raise UnsupportedError("it has learnt an output bias, which their model cannot hold")
    arrays["lm_head.weight"] = table + np.outer(bias, direction.astype("float32"))


_WRITER = Writer("M2M100ForConditionalGeneration", _claims, _write)
FAMILY = Family(_config, _parts, fairseq.NAMES, fairseq.tidy_sinusoidal, writer=_WRITER)
