"""Reduces a word to the letters that are spoken, so that "$21," equals "TWENTY ONE DOLLAR"."""

import functools
import unicodedata
from typing import Any

import regex

from zoo._core.lazy import lazy_import

rbnf = lazy_import("unicode_rbnf")

_LONGEST_WORD = 200  # letters; matching reads no further, which bounds its memory
_LONGEST_NUMBER = 12  # digits; a longer one is read digit by digit
_YEARS = range(1100, 2100)
_NUMBER = regex.compile(r"\d{1,3}(?:[,.'\u2019]\d{3})+(?!\d)|\d+")
_PRICE = regex.compile(r"(\p{Sc})([\d,.]+)")
# In another language these are at least about as long as what is said.
_SIGNS = str.maketrans(
    {"&": "and", "%": "percent", "+": "plus", "@": "at", "\u00b0": "degrees"}
    | {"$": "dollar", "\u20ac": "euro", "\u00a3": "pound"}
)
_AS_HIRAGANA = {code: code - 0x60 for code in range(0x30A1, 0x30F7)}
_SILENT = regex.compile(r"[^\p{L}\p{M}\p{N}]|\P{Canonical_Combining_Class=0}")
_HAN, _KANA = regex.compile(r"\p{Han}"), regex.compile(r"\p{Hiragana}")


def spoken_letters(word: str, language: str | None) -> str:
    """Returns `word` without case, accents or punctuation, and with its numbers spelt out.

    A character that stands for a syllable is repeated, so that in any script the number of letters
    tells how long a word takes to say, and how unlikely it is to match by chance.
    """
    word = unicodedata.normalize("NFKC", word[:_LONGEST_WORD])
    word = _PRICE.sub(r"\2\1", word).translate(_SIGNS)
    word = _NUMBER.sub(lambda number: _spelt_out(number[0], language or "en"), word)
    word = _SILENT.sub("", unicodedata.normalize("NFKD", word.casefold())).translate(_AS_HIRAGANA)
    return _KANA.sub(r"\g<0>" * 2, _HAN.sub(r"\g<0>" * 3, word))[:_LONGEST_WORD]


def _spelt_out(number: str, language: str) -> str:
    digits = "".join(filter(str.isdecimal, number))
    if len(digits) > _LONGEST_NUMBER or (len(digits) > 1 and int(digits[0]) == 0):
        return "".join(_spelt_out(digit, language) for digit in digits)
    purpose = rbnf.FormatPurpose.YEAR if int(digits) in _YEARS else rbnf.FormatPurpose.CARDINAL
    try:
        return _number_rules(language).format_number(int(digits), purpose).text
    except ValueError:  # CLDR has no rules for this language.
        return digits


@functools.cache
def _number_rules(language: str) -> Any:
    return rbnf.RbnfEngine.for_language(language)
