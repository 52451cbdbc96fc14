"""Gives the model a sentence that is in capitals in sentence case, and gives the capitals back."""

import regex

from zoo._core.words import LETTER
from zoo.data.processors.text import TextProcessor

# An export flags rows by the next three patterns, so they keep to what `regex` and RE2 share.
TWO_CAPITALS = r"\p{Lu}\p{Lu}"
# One such word shows that a text is not in capitals. iPHONE, McDONALD and 1990s are not such.
ORDINARY_WORD = r"(?:^|[^\pL\pN\pM])\p{Lu}?\p{Ll}[\p{Ll}\pM]*(?:$|[^\pL\pN\pM])"
# Nor is a unit's symbol, as in "5 km", which stays small among capitals.
UNIT_SYMBOL = r"\pN\pZ\pL?\p{Ll}\p{Ll}?(?:/\p{Ll})?(?:$|[^\pL\pN\pM])"

_FEWEST_CAPITALS = 4  # Anything shorter is likelier an acronym, such as US or IT, than a word.
_WORD = regex.compile(f"{LETTER}+")
_AFTER_APOSTROPHE = regex.compile(r"(?<=\w['\u2019])\w\w?\b")


def is_in_capitals(text: str) -> bool:
    if not regex.search(TWO_CAPITALS, text):
        return False
    if regex.search(ORDINARY_WORD, regex.sub(UNIT_SYMBOL, " ", text)):
        return False
    return sum(len(x) for x in _WORD.findall(text) if _is_capital_word(x)) >= _FEWEST_CAPITALS


class Capitals:
    """Changes the letter case of one `sentence` in capitals, and of its translation."""

    def __init__(self, sentence: str, processor: TextProcessor) -> None:
        self._processor = processor
        self._kept = {word for word in _WORD.findall(sentence) if not _is_capital_word(word)}

    def lowered(self, text: str) -> str:
        """Returns `text` with each word as it would stand in the middle of a sentence."""

        def lower(word: regex.Match) -> str:
            if not _is_capital_word(word[0]):
                return word[0]
            is_ending = _AFTER_APOSTROPHE.match(text, word.start())  # as in DON'T
            return _small(word[0]) if is_ending else self._usual_case(word[0])

        return _WORD.sub(lower, text)

    def capitalised(self, sentence: str) -> str:
        """Returns `sentence`, of the same length, with a capital at the start of its first word."""
        first = _WORD.search(sentence)
        if not first or not first[0].islower():
            return sentence
        capital = first[0][0].upper()
        if len(capital) > 1 or not self._processor.can_encode(capital):
            return sentence
        return sentence[: first.start()] + capital + sentence[first.start() + 1 :]

    def raised(self, text: str) -> str:
        """Returns `text` in capitals, but for any word that had small letters in the source."""
        return _WORD.sub(lambda x: x[0] if x[0] in self._kept else x[0].upper(), text)

    def _usual_case(self, word: str) -> str:
        """A vocabulary spells a word's usual form in the fewest tokens: dog, London, NATO."""
        processor, small = self._processor, _small(word)
        if word == "I" and processor.language == "en":
            return word
        forms = filter(processor.can_encode, (small, small.capitalize(), word))
        return min(forms, key=lambda form: len(processor.ids(form)), default=word)


def _is_capital_word(word: str) -> bool:
    """A word with a digit, such as A4, is a code. German has long had no capital for its ß."""
    return word.replace("ß", "").isupper() and not any(map(str.isdigit, word))


def _small(word: str) -> str:
    return word.replace("\u0130", "i").lower()  # Python would give the Turkish letter a second dot.
