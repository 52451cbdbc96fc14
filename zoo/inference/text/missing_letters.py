"""Puts in the letters that a model's vocabulary lacks, as T5's lacks Ä, Ö, œ and Ș.

The model learnt to write its unknown token for any of them. Each letter that the target language
allows in that place has a stand-in which the model can write, such as ö for Ö. The model scores the
text with each stand-in, and the likeliest decides. Where no letter fits, the gap stays marked.
"""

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
_CAPITAL = r"(?<![\pL\pN])_\pL|(?<=\p{Lu})_(?!\p{Ll})"
_SENTENCE_START = r"(?<=(?:^|[.!?:«“\"(])[^\pL\pN]*)"
_LETTERS = {
    "de": (Letter("Ä", ["ä"], "ae", _CAPITAL), Letter("Ö", ["ö"], "oe", _CAPITAL)),
    "fr": (
        Letter("À", ["à"], "a", rf"{_SENTENCE_START}_ [\pL\pN]|(?<=\p{{Lu}}[ J'])_(?!\pL)"),
        Letter("Â", ["â"], "a", rf"(?=_(?i:[gmnpt]))(?:{_CAPITAL})"),
        Letter("Ç", ["ç"], "c", rf"(?=_(?i:[aouà']))(?:{_CAPITAL})"),
        Letter("È", ["è"], "e", rf"(?=_(?i:[^\PLaeiou]))(?:{_CAPITAL})"),
        Letter("Ê", ["ê"], "e", rf"(?=_(?i:[clmnpqtv]))(?:{_CAPITAL})"),
        Letter("Ô", ["ô"], "o", rf"(?=_(?i:[lmnpt]))(?:{_CAPITAL})"),
        Letter("Œ", ["oe", "Oe"], "oe", rf"{_SENTENCE_START}_(?:u|il|d|n|so)|_(?:U|IL)"),
        Letter("œ", ["oe"], "oe", rf"(?!{_SENTENCE_START})(?:_(?:u|il)|(?<!\pL)_[dnse]|(?<=f)_t)"),
        Letter("ë", ["e", "è"], "e", r"(?<=(?i:[ao]|gu))_"),
        Letter("ï", ["i", "î"], "i", r"(?<=(?i:[aoéu]))_"),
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
    """A `letter` for a `gap`, and the `row` that scores one of its stand-ins there."""

    gap: tuple[int, int]  # the index of the text, and of the character
    letter: str
    row: Row


def mended(outputs: Sequence[Written], score: Callable[[list[Row]], list[float]]) -> list[str]:
    """Returns the texts with their gaps filled. `score` gives each row's log-probability."""
    chosen: dict[tuple[int, int], str] = {}
    trials: list[_Trial] = []
    for index, output in enumerate(outputs):
        for place, letters in _candidates(output):
            if len(letters) == 1:
                chosen[index, place] = letters[0].letter
            else:
                trials += _trials(output, (index, place), letters)
    scores = score([trial.row for trial in trials]) if trials else []
    for _, trial in sorted(zip(scores, trials, strict=True), key=lambda scored: scored[0]):
        chosen[trial.gap] = trial.letter  # The likeliest comes last.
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
    # The other decoders cannot score the start of a text.
    if not missing or processor.config.decoder != "autoregressive":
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


def _letter_in_source(output: Written, place: int) -> str | None:
    """If the gap's word is a name that the source has too, returns the source's letter there."""
    before = regex.search(rf"[\pL{UNKNOWN}]*$", output.text[:place])[0]
    after = regex.match(rf"[\pL{UNKNOWN}]*", output.text[place + 1 :])[0]
    if len((before + after).replace(UNKNOWN, "")) + 1 < _SHORTEST_NAME:
        return None
    word = rf"{before}(\pL){after}".replace(UNKNOWN, r"(?:\pL)")
    source = output.processor.tokenizer.decode(output.source)
    match = regex.search(rf"(?<!\pL)(?=\p{{Lu}}){word}(?!\pL)", source)
    return match[1] if match else None


def _trials(output: Written, gap: tuple[int, int], letters: list[Letter]) -> Iterator[_Trial]:
    processor, source, text = output
    place = gap[1]
    # What comes after the next word says little about this one, and would take time to score.
    after = regex.match(r"\S*\s*\S*", text[place + 1 :])[0]
    for letter in letters:
        for stand_in in letter.stand_ins:
            # The mark itself would be encoded as "??". A missing letter gives the unknown token.
            spelt = (text[:place] + stand_in + after).replace(UNKNOWN, letter.letter)
            ids = processor.target_tokenizer.encode(spelt)
            target = [*processor.prompt()[1:], *ids][: processor.config.max_length]
            yield _Trial(gap, letter.letter, processor.row(source) | {"target": target})
