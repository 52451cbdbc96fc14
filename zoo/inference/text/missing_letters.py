"""Puts in the letters that a model's vocabulary lacks, as T5's lacks Ä, Ö, œ and Ș.

The model learnt to write its unknown token for any of them. Each letter that the target language
allows in that place has a stand-in which the model can write, such as ö for Ö. The model scores the
text with each stand-in, the vocabulary scores the word, and the likeliest letter is put in. Where
no letter fits, the gap stays marked.
"""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex

from zoo.data.processors.text import UNKNOWN, TextProcessor
from zoo.decoding.program import Row

_MOST_GAPS = 16  # in a sentence; one with more is in a script that the model cannot write at all
_SHORTEST_NAME = 4  # letters; a shorter word may equal one of the source's by chance


class Letter(NamedTuple):
    """A letter that may be missing.

    Attributes:
        stand_ins: spellings that the model can write, and has seen in the same words.
        plain: the letters that English may have in its place, in a name or a related word.
        place: a pattern for where it may stand, in which `_` is the letter.
    """

    letter: str
    stand_ins: Sequence[str]
    plain: str
    place: str


# A capital starts a word, or stands in a word of capitals.
_CAPITAL = r"(?<![\pL\pN])_(?!\p{Lu}\p{Ll})\pL|(?<=\p{Lu})_(?![^\P{Ll}ß])"
_SENTENCE_START = r"(?<=(?:^|[.!?:«“\"(])[^\pL\pN]*)"
# Few German words start with Ö: öde, öffnen, Öhr, Öko, Öl, Önologie, örtlich, Öse, Österreich.
_AFTER_OE = r"(?=_(?:\P{Ll}|ß|$|d|ff|hr|k|l|no|r[et]|s|tz|z))"
_LETTERS = {
    "de": (
        Letter("Ä", ["ä", "Ae"], "ae", _CAPITAL),
        Letter("Ö", ["ö", "Oe"], "oe", rf"{_AFTER_OE}(?:{_CAPITAL})"),
    ),
    "fr": (
        Letter("À", ["à"], "a", rf"{_SENTENCE_START}_ [\pL\pN]|(?<=\p{{Lu}}[ J'])_(?!\pL)"),
        Letter("Â", ["â"], "a", rf"(?=_(?i:[gmnpt]))(?:{_CAPITAL})"),
        Letter("Ç", ["ç"], "c", rf"(?=_(?i:[aouà']))(?:{_CAPITAL})"),
        Letter("È", ["è"], "e", rf"(?=_(?i:[^\PLaeiou]))(?:{_CAPITAL})"),
        Letter("Ê", ["ê"], "e", rf"(?=_(?i:[clmnpqtv]))(?:{_CAPITAL})"),
        Letter("Ô", ["ô"], "o", rf"(?=_(?i:[lmnpt]))(?:{_CAPITAL})"),
        Letter("Œ", ["oe"], "oe", rf"{_SENTENCE_START}_(?:u|il|d|n|so)|_(?:U|IL)"),
        Letter("œ", ["oe"], "oe", rf"(?!{_SENTENCE_START})(?:_(?:u|il)|(?<!\pL)_[dnse]|(?<=f)_t)"),
        Letter("ë", ["e"], "e", r"(?<=(?i:[ao]|gu))_"),
        Letter("ï", ["i"], "i", r"(?<=(?i:[aoéu]))_(?!l(?:le)?s?\b)"),  # unlike Noël or Joëlle
    ),
    "ro": (
        Letter("Ă", ["ă"], "a", _CAPITAL),
        Letter("Â", ["â"], "a", r"(?<=\p{Lu})_\p{Lu}"),
        Letter("Ș", ["ș", "ş"], "s", _CAPITAL),
        Letter("Ț", ["ț", "ţ"], "t", _CAPITAL),
    ),
}


class Written(NamedTuple):
    """The `text` that a model wrote for the tokens `source`."""

    processor: TextProcessor
    source: list[int]
    text: str


class _Trial(NamedTuple):
    """A `letter` for a `gap`, a row to score for each stand-in, and the vocabulary's score."""

    gap: tuple[int, int]  # the index of the text, and of the character
    letter: str
    rows: list[Row]
    spelling_log_prob: float


def mended(outputs: Sequence[Written], score: Callable[[list[Row]], list[float]]) -> list[str]:
    """Returns the texts with their gaps filled. `score` gives each row's log-probability."""
    chosen: dict[tuple[int, int], str] = {}
    trials: list[_Trial] = []
    for index, output in enumerate(outputs):
        for place, letters in _candidates(output):
            if len(letters) == 1:
                chosen[index, place] = letters[0].letter
            else:
                trials += [_trial(output, (index, place), letter) for letter in letters]
    log_probs = iter(score([row for trial in trials for row in trial.rows]) if trials else [])
    best: dict[tuple[int, int], float] = {}
    for trial in trials:
        merit = statistics.fmean(next(log_probs) for _ in trial.rows) + trial.spelling_log_prob
        if merit > best.get(trial.gap, -math.inf):
            best[trial.gap], chosen[trial.gap] = merit, trial.letter
    texts = [output.text for output in outputs]
    for (index, place), letter in chosen.items():
        texts[index] = texts[index][:place] + letter + texts[index][place + 1 :]
    return texts


def _candidates(output: Written) -> Iterator[tuple[int, list[Letter]]]:
    """Yields the index of each gap that some letter fits, and those letters."""
    processor, _, text = output
    if not (0 < text.count(UNKNOWN) <= _MOST_GAPS and processor.is_prose):
        return
    tokenizer = processor.target_tokenizer
    alphabet = _LETTERS.get(processor.target_language or "", ())
    missing = [x for x in alphabet if tokenizer.unknown_id in tokenizer.encode(x.letter)]
    if not missing:
        return
    for gap in regex.finditer(UNKNOWN, text):
        place = gap.start()
        letters = [x for x in missing if _fits(x, text, place)]
        if in_source := _letter_in_source(output, place):
            # The model may be adding an accent of a third language, as in Škoda for Skoda.
            letters = [x for x in letters if in_source.lower() in x.plain]
            letters = letters or [Letter(in_source, (), "", "")]
        if letters:
            yield place, letters


def _fits(letter: Letter, text: str, place: int) -> bool:
    pattern = regex.compile(letter.place.replace("_", UNKNOWN))
    before, after = text[:place], text[place + 1 :]
    # The other gaps count as letters, so that two in one word do not rule each other out.
    filled = UNKNOWN.join(side.replace(UNKNOWN, letter.letter) for side in (before, after))
    return pattern.match(filled, place) is not None


def _word_around(text: str, place: int) -> tuple[str, str]:
    """Returns the letters of the gap's word that come before it, and those after it."""
    before = regex.match(rf"(?r)[\pL{UNKNOWN}]*", text[:place])[0]
    return before, regex.match(rf"[\pL{UNKNOWN}]*", text[place + 1 :])[0]


def _letter_in_source(output: Written, place: int) -> str | None:
    """If the gap's word is a name that the source has too, returns the source's letter there."""
    before, after = _word_around(output.text, place)
    if len((before + after).replace(UNKNOWN, "")) + 1 < _SHORTEST_NAME:
        return None
    word = rf"{before}(\pL){after}".replace(UNKNOWN, r"\pL")
    source = output.processor.tokenizer.decode(output.source)
    match = regex.search(rf"(?<!\pL)(?=\p{{Lu}}){word}(?!\pL)", source)
    return match[1] if match else None


def _trial(output: Written, gap: tuple[int, int], letter: Letter) -> _Trial:
    processor, source, text = output
    tokenizer, place = processor.target_tokenizer, gap[1]
    before, after = _word_around(text, place)
    earlier = text[: place - len(before)]
    # What comes after the next word says little about this one, and would take time to score.
    later = regex.match(r"\S*\s*\S*", text[place + 1 + len(after) :])[0]
    if regex.search(r"\p{Lu}", before[1:] + after):  # The model has seen few words in capitals.
        before, after = before.lower(), after.lower()

    def spelt(*parts: str) -> str:
        # Another gap's mark would be encoded as "??". A missing letter gives the unknown token.
        return "".join(parts).replace(UNKNOWN, letter.letter)

    rows = []
    for stand_in in letter.stand_ins:
        ids = tokenizer.encode(spelt(earlier, before, stand_in, after, later))
        target = [*processor.prompt()[1:], *ids][: processor.config.max_length]
        rows.append(processor.row(source) | {"target": target})
    spelling = tokenizer.spelling_log_prob(spelt(before, letter.stand_ins[0], after))
    return _Trial(gap, letter.letter, rows, spelling)
