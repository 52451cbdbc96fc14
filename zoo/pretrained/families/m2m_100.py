"""M2M100 and NLLB, as Hugging Face stores them. They differ only in their vocabularies."""

import re
from typing import Any

from zoo._core.errors import UnsupportedError, ZooError
from zoo._core.validation import Fields
from zoo.pretrained.families import fairseq
from zoo.pretrained.families.base import Family, card
from zoo.pretrained.families.vocabularies import fairseq_vocabulary, multilingual
from zoo.pretrained.folder import Folder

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
    generation = fairseq.generation(folder, hf_config)
    return {
        "tokenizer": multilingual(folder, generation, ids, splitter, codes),
        "decoding": fairseq.decoding(generation, forced=1),
        "mode": "prose",
        "card": _M2M100 if is_m2m100 else _NLLB,
    }


FAMILY = Family(_config, _parts, fairseq.NAMES, fairseq.tidy_sinusoidal)
