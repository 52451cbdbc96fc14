"""Words and the spaces between them, in scripts that have such spaces and in those that do not."""

from collections.abc import Iterable

import regex

_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc"
# The scripts that put no spaces between words, as the inside of a regex character class.
UNSPACED = rf"{_CJK}\p{{Thai}}\p{{Lao}}\p{{Myanmar}}\p{{Khmer}}"
_OPENING, _CLOSING = r"\p{Ps}\p{Pi}", r"\p{Po}\p{Pe}\p{Pf}"
_OPENINGS = rf"[{_OPENING}]{{0,8}}"  # bounded, since it is tried at every character
# Where no spaces mark the words, each character counts as one, with its punctuation.
WORD = regex.compile(
    rf"{_OPENINGS}(?=[{UNSPACED}])\X[{_CLOSING}\u30fc]*"
    rf"|(?:(?!{_OPENINGS}[{UNSPACED}])\S)+(?:\s[?!:;\u00bb]+(?!\S))?"
)
CJK = regex.compile(rf"[{_CJK}\p{{Hangul}}]")
LETTER = rf"(?:(?![{UNSPACED}])[\w\p{{No}}])"  # a letter or digit of a script with spaces
_FLAG = r"\p{Regional_Indicator}{1,2}"  # `\X` would count back to the start of a run of flags.
UNIT = regex.compile(rf"{LETTER}+|{_FLAG}|(?=\S)\X")  # a word without its punctuation, or one sign
# (*SKIP) resumes a failed search after the run of signs, which would otherwise take quadratic time.
SENTENCE_END = regex.compile(rf"[\p{{Sentence_Terminal}}\u2026][{_CLOSING}]*+(*SKIP)$")
CLAUSE_END = regex.compile(r"[\p{Terminal_Punctuation}\u2026\u2013\u2014][\p{Pe}\p{Pf}\"']*$")
_TAKES_NO_SPACE = regex.compile(rf"[{_CJK}\u3000-\u303f\uff01-\uff60]")


def one_line(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())


def space_between(before: str, after: str) -> str:
    """Returns the separator for two texts: a space, or nothing next to Chinese or Japanese."""
    edges = before[-1:] + after[:1]
    return "" if len(edges) < 2 or _TAKES_NO_SPACE.search(edges) else " "


def join(texts: Iterable[str]) -> str:
    parts = [""]
    for text in filter(None, texts):
        parts += [space_between(parts[-1], text), text]
    return "".join(parts)
