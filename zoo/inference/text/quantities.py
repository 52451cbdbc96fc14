"""Finds the numbers, currencies and units of a sentence that its translation has lost or changed.

A translation may write them its own way: 1,500.5 as 1.500,5, 3 as "drei", 11 pm as 23 Uhr, and $5
as 5 Dollar. It may not convert them, since models change "miles" to "km" and keep the number.

`zoo/export/graph/caveats.py` must flag every pair in which this finds a loss. It wants the same
numbers and units but forgives less, so a new excuse here is safe, and a new demand needs its twin.
"""

import collections
import dataclasses
import functools
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import regex

from zoo._core.words import LETTER
from zoo.inference.text import quantity_words as words

_TOKEN = regex.compile(words.TOKEN)
_MINUS = regex.compile(words.MINUS)
_THOUSANDS = regex.compile(r"[.,](?=[0-9]{3}\b)")
_PLAIN_NUMBER = regex.compile(r"[0-9]{1,3}(?:,[0-9]{3})*(?:\.[0-9]+)?|[0-9]+\.[0-9]+")
_TIME_OF_DAY = regex.compile(r"\s?(?:(?P<half>[ap])\.?m|uhr|h|heures?|o'clock)(?!\pL)")
_TWELVE_HOUR_TIME = regex.compile(
    r"(?P<hour>1[012]|0?[1-9])(?:[:.](?P<minutes>[0-9]{2}))? ?(?i:(?P<half>[ap])\.?m)(?!\pL)"
    r"(?:(?<=\..)\.(?=,| \p{Ll}))?"  # The last point of "p.m." may also end the sentence.
)
_MYRIADS = regex.compile(r"[万萬億亿兆千만억조천]")  # These count in ten thousands: 50,000 is 5万.
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")
_EVERYWHERE_ALIKE = ("dollar", "euro")  # in languages with the Latin alphabet
_RANGE = regex.compile(r"\s*(?:[-\u2013]|\pL{1,4})\s*")  # what lies inside "$10 to $25"
_LETTERS_BEFORE, _LETTERS_AFTER = regex.compile(f"(?r){LETTER}*"), regex.compile(f"{LETTER}*")
_SHORTEST_STEM = 4  # letters, for a number or a unit to count inside a longer word


class Languages(NamedTuple):
    source: str
    target: str | None  # None if the model does not say


class Loss(NamedTuple):
    """A lost quantity's `text` in the source, and how it should be `written` in the translation."""

    text: str
    written: str


@dataclasses.dataclass
class _Quantity:
    """A number in digits or in words, with the tokens of its units in order."""

    number: regex.Match
    units: list[regex.Match]

    @property
    def has_digits(self) -> bool:
        return _is_digits(self.number[0])

    @property
    def span(self) -> tuple[int, int]:
        tokens = [self.number, *self.units]
        return min(x.start() for x in tokens), max(x.end() for x in tokens)


def losses(source: str, output: str, languages: Languages) -> list[Loss]:
    """Returns each quantity of `source` that does not come through whole in `output`."""
    quantities = list(_quantities(_folded(source), languages.source))
    if not quantities:
        return []
    comparison = _Comparison(source, output, languages)
    lost, previous = [], None
    for quantity, has_number in zip(quantities, comparison.numbers(quantities), strict=True):
        if not comparison.has_units(quantity, previous):
            lost.append(_whole(source, quantity, languages))
        elif not has_number:
            lost.append(_whole(source, _Quantity(quantity.number, []), languages))
        previous = quantity
    return lost


def added_units(source: str, output: str, languages: Languages) -> set[str]:
    """Returns the units that `output` gives its numbers, and that `source` does not mention."""
    meanings = words.target_units(languages.target)
    mentioned = {meanings.get(token) for token in _TOKEN.findall(_folded(source))}
    language = languages.target if languages.target in words.LANGUAGES else None
    quantities = _quantities(_folded(output), language)
    return {meanings[unit[0]] for x in quantities for unit in x.units} - mentioned


def _quantities(text: str, language: str | None) -> Iterator[_Quantity]:
    meanings = words.source_units(language)
    tokens = [x for x in _TOKEN.finditer(text) if x[0] not in words.FILLERS]
    taken = 0  # The tokens before this index belong to earlier quantities.
    for i, token in enumerate(tokens):
        has_digits = _is_digits(token[0])
        # A word for one is mostly an article, as in "ein Pfund".
        if i < taken or not (has_digits or words.SPELT_NUMBERS.get(token[0], "1") != "1"):
            continue
        units = []
        if has_digits and i > taken and meanings.get(tokens[i - 1][0]) in words.CURRENCIES:
            units.append(tokens[i - 1])
        taken = i + 1
        while taken < len(tokens) and (unit := meanings.get(tokens[taken][0])):
            if _opens_next_quantity(tokens, taken):
                break
            units.append(tokens[taken])
            taken += 1
            if unit not in words.SCALES and unit != "degree":
                break
        if has_digits or units:
            yield _Quantity(token, units)


def _opens_next_quantity(tokens: list[regex.Match], i: int) -> bool:
    """Whether token `i` is a sign that touches the next number, as in "in 2013 $5"."""
    if i + 1 == len(tokens) or words.source_units(None).get(tokens[i][0]) not in words.CURRENCIES:
        return False
    return _is_digits(tokens[i + 1][0]) and tokens[i].end() == tokens[i + 1].start()


class _Comparison:
    """What a translation offers. Each number or unit in it can answer for one of the source's."""

    def __init__(self, source: str, output: str, languages: Languages) -> None:
        self._source, self._output = _folded(source), _folded(output)
        self._languages = languages
        self._knows_words = languages.target in words.LANGUAGES
        tokens = list(_TOKEN.finditer(self._output))
        self._offered = collections.Counter(_offers(tokens, languages.target))
        self._minuses = len(regex.findall(r"[-\u2212\u2013] ?[0-9]|m[io]i?n[uo]?s", self._output))
        self._has_new_number = bool(_numbers_in(self._output) - _numbers_in(self._source))
        self._has_new_unit = bool(added_units(source, output, languages))

    def numbers(self, quantities: list[_Quantity]) -> list[bool]:
        """Says whether each number came through. Exact matches go first, or a loose reading of one
        number could take what answers for another."""
        is_exact = [not x.has_digits or self._take([_value(x.number[0])]) for x in quantities]
        return [
            (exact or self._has_other_form(quantity)) and self._has_sign(quantity.number)
            for quantity, exact in zip(quantities, is_exact, strict=True)
        ]

    def has_units(self, quantity: _Quantity, previous: _Quantity | None) -> bool:
        meanings = words.source_units(self._languages.source)
        units = {meanings[token[0]]: token[0] for token in quantity.units}
        if units.keys() & words.TEMPERATURES:
            units.pop("degree", None)
        if previous and _RANGE.fullmatch(self._source, previous.span[1], quantity.span[0]):
            for token in previous.units:  # A range may name its unit once.
                units.pop(meanings[token[0]], None)
        found = [self._has_unit(quantity, unit, word) for unit, word in units.items()]
        return all(found)

    def _has_unit(self, quantity: _Quantity, unit: str, word: str) -> bool:
        if self._take([unit]) or (word == "m" and self._take(["million"])):
            return True
        if unit in words.SCALES and self._in_full(quantity) in self._offered:
            return True
        is_latin = not _OTHER_SCRIPT.search(self._output)
        is_recognisable = self._knows_words or (is_latin and unit in _EVERYWHERE_ALIKE)
        is_often_rephrased = unit in words.DURATIONS or word in words.AMBIGUOUS
        if is_recognisable and quantity.has_digits and not is_often_rephrased:
            return False
        # Its absence proves nothing, so it counts as lost only if another unit took its place.
        return not self._has_new_unit

    def _has_other_form(self, quantity: _Quantity) -> bool:
        value = _value(quantity.number[0])
        if any(map(self._take, self._other_forms(quantity))):
            return True
        if _MYRIADS.search(self._source + self._output):
            return value.replace(".", "").strip("0") in regex.sub("[^0-9]", "", self._output)
        may_be_spelt = value in words.SPELT_NUMBERS.values() and not self._knows_words
        return may_be_spelt and not self._has_new_number

    def _other_forms(self, quantity: _Quantity) -> Iterator[list[str]]:
        """Yields each list of numbers that may stand for the quantity's."""
        number, source = quantity.number, self._source
        yield [_trimmed(_value(number[0]))]
        yield [self._in_full(quantity)]
        if parts := _clock_or_date(number):
            yield parts
            if len(parts) == 3 and self._names_month(parts[1]):
                yield parts[::2]
            if len(parts) <= 2 and len(parts[0]) <= 2:  # The other clock is twelve hours off.
                time = _TIME_OF_DAY.match(source, number.end())
                hour, half = int(parts[0]), time and time["half"]
                other = _on_24_hour_clock(hour, half) if half else (hour - 1) % 12 + 1
                yield [str(other), *parts[1:]]
        if regex.match(r"(?:19|20)[0-9]0(?:'?s|er)", source, pos=number.start()):
            yield [number[0][2:]]  # the 1990s, as the nineties
        if regex.match(r"(?<=[0-9][-\u2013/]|['\u2019])[0-9]{2}\b", source, pos=number.start()):
            yield from ([century + number[0]] for century in ("19", "20"))  # 2013-14, as 2013-2014
        is_in_date = regex.match(r"(?<=[0-9][-/])|[0-9]+/[0-9]", source, pos=number.start())
        if is_in_date and self._names_month(number[0]):
            yield []  # 9/11, as 11. September
        spaced = r"(?<![0-9])[0-9]{1,3}(?:[\pZ'\u2019][0-9]{3})+(?![0-9])(?:[.,][0-9]+)?"
        for group in regex.finditer(spaced, source):
            whole = _value(regex.sub(r"[\pZ'\u2019]", "", group[0]))
            if group.start() <= number.start() < group.end() and whole in self._offered:
                yield []  # It is one of the groups in 10 000, which the output has as one number.

    def _names_month(self, number: str) -> bool:
        is_month = regex.fullmatch("0?[1-9]|1[012]", number)
        return bool(
            is_month and regex.search(rf"\b(?:{words.MONTHS[int(number) - 1]})", self._output)
        )

    def _in_full(self, quantity: _Quantity) -> str:
        """Returns 1500000 for "1.5 million"."""
        meanings = words.source_units(self._languages.source)
        value = _value(quantity.number[0])
        for token in quantity.units:
            if (scale := words.SCALES.get(meanings[token[0]])) and _is_decimal(value):
                return _trimmed(f"{Decimal(value) * scale:f}")
        return value

    def _has_sign(self, number: regex.Match) -> bool:
        if not _is_negative(number):
            return True
        self._minuses -= 1
        return self._minuses >= 0

    def _take(self, wanted: list[str]) -> bool:
        needed = collections.Counter(wanted)
        if any(self._offered[key] < count for key, count in needed.items()):
            return False
        self._offered.subtract(needed)
        return True


def _offers(tokens: list[regex.Match], language: str | None) -> Iterator[str]:
    """Yields each number and unit that a translation's tokens may be read as."""
    meanings = {**words.SPELT_NUMBERS, **words.target_units(language)}
    grouped = ""  # the digits so far of a number such as 10 000 000
    for i, token in enumerate(tokens):
        text, word = token.string, token[0]
        if not _is_digits(word):
            stems = [word] if word in meanings else _stems().findall(word)
            yield from (meanings[stem] for stem in stems)
            continue
        value = _value(word)
        yield from dict.fromkeys([value, _trimmed(value), *_clock_or_date(token)])
        follows_digits = regex.match(
            r"(?<=[0-9][\pZ'\u2019])[0-9]{3}(?![0-9])", text, pos=token.start()
        )
        grouped = f"{grouped},{word}" if follows_digits else word
        if follows_digits:
            yield _value(grouped)
        scale = i + 1 < len(tokens) and words.SCALES.get(meanings.get(tokens[i + 1][0], ""))
        if scale and _is_decimal(value):
            yield _trimmed(f"{Decimal(value) * scale:f}")


@functools.cache
def _stems() -> regex.Pattern:
    """Matches the numbers and units inside words, such as "zehnjährige" and "Quadratmeilen"."""
    known = [x for x in (*words.SPELT_NUMBERS, *words.target_units(None)) if x.isalpha()]
    stems = sorted((x for x in known if len(x) >= _SHORTEST_STEM), key=len, reverse=True)
    return regex.compile("|".join(stems))


def _numbers_in(text: str) -> set[str]:
    tokens = _TOKEN.findall(text)
    numbers = {_value(x) if _is_digits(x) else words.SPELT_NUMBERS.get(x, "1") for x in tokens}
    return numbers - {"1"}


def _clock_or_date(number: regex.Match) -> list[str]:
    """Returns the parts of a time, a date or a score, without a time's 00; or else nothing."""
    parts = _value(number[0]).split(".")
    is_time = ":" in number[0] or _TIME_OF_DAY.match(number.string, number.end())
    if is_time and len(parts) == 2 and parts[1] == "00":
        del parts[1]
    return [_trimmed(part) for part in parts] if is_time or len(parts) > 2 else []


def _on_24_hour_clock(hour: int, half: str) -> int:
    return hour % 12 + (12 if half == "p" else 0)


def _whole(source: str, quantity: _Quantity, languages: Languages) -> Loss:
    """Returns the loss of `quantity`, with any letters that touch it, as in A4."""
    time = _TWELVE_HOUR_TIME.match(source, quantity.number.start())
    if time and languages.source == "en":  # German has "3 am Montag".
        if languages.target not in words.LANGUAGES or languages.target == "en":
            return Loss(time[0], time[0])
        hour = _on_24_hour_clock(int(time["hour"]), time["half"].lower())
        return Loss(time[0], f"{hour}:{time['minutes'] or '00'}")
    start, end = quantity.span
    if not quantity.has_digits:  # The model is left to translate a number in words.
        start = min(quantity.number.end() + 1, quantity.units[0].start())
    elif start == quantity.number.start() and _is_negative(quantity.number):
        start -= 1
    first = _LETTERS_BEFORE.match(source, 0, start).start()  # type: ignore[union-attr]
    last = _LETTERS_AFTER.match(source, end).end()  # type: ignore[union-attr]
    text = source[first:last]
    if languages.target not in words.LANGUAGES or (first, last) != (start, end):
        return Loss(text, text)
    return Loss(text, _localised(source, quantity, (start, end), languages))


def _localised(
    source: str, quantity: _Quantity, span: tuple[int, int], languages: Languages
) -> str:
    """Writes the `span` of a quantity with the target language's separators and words."""
    assert languages.target
    meanings, number = words.source_units(languages.source), quantity.number
    changes = {}
    if quantity.has_digits and (languages.source == "en") != (languages.target == "en"):
        swapped = source[slice(*number.span())].translate(str.maketrans(",.", ".,"))
        english = number[0] if languages.source == "en" else swapped
        # A bare 3.5 may be a version or a section, which keeps its point.
        is_amount = quantity.units or "," in english or languages.target == "en"
        if languages.source in words.LANGUAGES and is_amount and _PLAIN_NUMBER.fullmatch(english):
            is_french = languages.target == "fr"
            changes[number.span()] = swapped.replace(".", "\xa0") if is_french else swapped
    symbols = words.source_units("")
    is_plural = number[0] != "1"
    end = number.end()
    for token in quantity.units:
        if token[0] not in symbols and token.start() >= end:
            filler = token.string[end : token.start()].strip(" -")
            name = words.unit_name(meanings[token[0]], languages.target, is_plural, filler)
            changes[end, token.end()] = f" {name}"
            is_plural = True  # one million dollars
        end = max(end, token.end())
    parts, done = [], span[0]
    for (start, end), written in sorted(changes.items()):
        parts += [source[done:start], written]
        done = end
    return ("".join(parts) + source[done : span[1]]).lstrip()


def _folded(text: str) -> str:
    """Returns `text` in small letters and ASCII digits, with each character at the same offset."""
    small = text.replace("\u0130", "i").lower()
    return regex.sub(r"[^\D0-9]", lambda x: str(unicodedata.digit(x[0], 0)), small)


def _value(number: str) -> str:
    """Returns the digits without thousands separators, and with a point for any other separator."""
    return regex.sub("[,:]", ".", _THOUSANDS.sub("", number))


def _trimmed(value: str) -> str:
    """Drops the zeros that change nothing: those of 08 and 2.50, but not those of 0.125 or 007."""
    if value.count(".") == 1:
        return value.rstrip("0").removesuffix(".")
    return value.removeprefix("0") if len(value) == 2 else value


def _is_digits(token: str) -> bool:
    return token[0] in "0123456789"


def _is_decimal(value: str) -> bool:
    return _is_digits(value) and value.count(".") <= 1


def _is_negative(number: regex.Match) -> bool:
    start = number.start()
    minus = _MINUS.search(number.string, max(start - 2, 0), start + 1)
    return bool(minus and minus.end() == start + 1)
