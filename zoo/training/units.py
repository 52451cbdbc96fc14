"""Splits text into the words and characters that metrics count, in any script."""

from collections.abc import Sequence

import regex

from zoo._core.words import UNSPACED

# In a script with no spaces between words, each character counts as a word.
_WORD = regex.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_NEEDLESS_SPACE = regex.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def characters(text: str) -> str:
    """Returns `text` without the spaces next to characters of scripts that use none."""
    return _NEEDLESS_SPACE.sub("", text)


def bleu_tokenizer(references: Sequence[str]) -> str:
    """Picks sacreBLEU's tokenizer. The usual 13a takes a Chinese or Japanese clause as a word."""
    text = "".join(references[:1000])
    unspaced = len(regex.findall(f"[{UNSPACED}]", text))
    if 3 * unspaced <= len(text):
        return "13a"
    return "zh" if len(regex.findall(r"\p{Han}", text)) > 0.95 * unspaced else "char"
