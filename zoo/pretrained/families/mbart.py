"""mBART-50, as Hugging Face stores it."""

from typing import Any

from zoo._core.errors import UnsupportedError
from zoo._core.validation import Fields
from zoo.pretrained.families import exported_tokenizers, fairseq, generation
from zoo.pretrained.families.base import Family, Files, Writer, card
from zoo.pretrained.families.vocabularies import fairseq_vocabulary, multilingual
from zoo.pretrained.folder import Arrays, Folder

_CARD = card("mBART-50", "A multilingual translator by Tang et al. 2020")
# The language codes, in the order of their ids, which follow the vocabulary.
_CODES = """
ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT lv_LV
my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID
ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA
ur_PK xh_ZA gl_ES sl_SI
"""


def _config(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    return fairseq.config(hf_config) | {"positions": "learned", "embedding_norm": True}


def _parts(folder: Folder, hf_config: Fields) -> dict[str, Any]:
    codes = {code: code for code in _CODES.split()}
    ids, splitter = fairseq_vocabulary(folder, list(codes))
    if ids.get("sl_SI", hf_config.need("vocab_size")) >= hf_config.need("vocab_size"):
        raise UnsupportedError("it is the mBART of 25 languages, which puts the language last")
    tokenizer = multilingual(folder, hf_config, ids, splitter, codes)
    decoding = generation.text_options(folder, hf_config, _config(folder, hf_config), forced=1)
    return {"tokenizer": tokenizer, "decoding": decoding, "mode": "prose", "card": _CARD}


def _claims(stored: Any) -> bool:
    return bool(stored.tokenizer.told) and list(stored.tokenizer.languages) == _CODES.split()


def _write(stored: Any, arrays: Arrays) -> Files:
    files = fairseq.write(stored, arrays)
    files |= exported_tokenizers.multilingual(stored, "MBart50Tokenizer", unigram=True)
    # Without this, CTranslate2 takes it for the mBART of 25 languages.
    files["config.json"]["tokenizer_class"] = files["tokenizer_config.json"]["tokenizer_class"]
    return files


_WRITER = Writer("MBartForConditionalGeneration", _claims, _write)
FAMILY = Family(_config, _parts, fairseq.NAMES, fairseq.tidy, writer=_WRITER)
