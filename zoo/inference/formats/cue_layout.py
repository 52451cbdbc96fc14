"""Shares a translated sentence among cues, wraps it, and lays word times over it."""

import bisect
import itertools
import math
from collections.abc import Sequence

from zoo._core.words import CLAUSE_END, WORD
from zoo.inference.formats.base import Inline
from zoo.inference.formats.cue_markup import Tag, Text, closers, is_a
from zoo.inference.subtitles import wrap

_CLAUSE_BONUS = 12  # characters by which a cut may miss its aim, to fall after punctuation
_SPAN_START = Inline("point", Tag("<c>", "other"))
_SPAN_END = Inline("point", Tag("</c>", "other"))


class Visible:
    """The `characters` of a text that a viewer sees, and the index of each in that text."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self.places = [i for i, x in enumerate(text) if isinstance(x, str) or x.kind == "word"]
        # An entity takes the room of one character, and no line breaks at a no-break space.
        shown = (text[place] for place in self.places)
        self.characters = "".join(x if isinstance(x, str) and x != "\xa0" else "&" for x in shown)

    def word_starts(self) -> list[int]:
        return [word.start() for word in WORD.finditer(self.characters)]

    def cut_before(self, character: int) -> int:
        """Where to cut the text so that the tags which lead into a character stay with it."""
        at = self.places[character]
        while at and is_a(self._text[at - 1], "open", "point"):
            if self._text[at - 1] is _SPAN_END:
                break
            at -= 1
        return at


def stripped(text: Text) -> Text:
    kept = [index for index, item in enumerate(text) if item != " "]
    return text[kept[0] : kept[-1] + 1] if kept else []


def distributed(text: Text, sizes: Sequence[int]) -> list[Text]:
    """Cuts `text` into pieces in proportion to `sizes`, at punctuation where there is some near."""
    visible = Visible(text)
    words = list(WORD.finditer(visible.characters))
    if len(words) < len(sizes):  # Then every cue shows the whole text.
        return [text] * len(sizes)
    bonuses = [0, *(_CLAUSE_BONUS if CLAUSE_END.search(word[0]) else 0 for word in words)]
    cuts, first = [0], 1
    for done, size in enumerate(itertools.accumulate(sizes[:-1]), start=1):
        aim = len(visible.characters) * size / sum(sizes)
        choices = range(first, len(words) - (len(sizes) - done) + 1)
        _, best = min((abs(words[i].start() - aim) - bonuses[i], i) for i in choices)
        cuts.append(visible.cut_before(words[best].start()))
        first = best + 1
    # A pair of tags that a cut divides is closed before the cut, and opened again after it.
    pairs = sorted(closers(text).items())
    pieces = []
    for start, end in itertools.pairwise([*cuts, len(text)]):
        reopened = [text[opener] for opener, closer in pairs if opener < start <= closer]
        closed = [text[closer] for opener, closer in pairs if opener < end <= closer]
        pieces.append(reopened + stripped(text[start:end]) + closed[::-1])
    return pieces


def wrapped(text: Text, width: int, least_lines: int = 1) -> Text:
    """Puts in line breaks. It makes `least_lines` if there are words enough."""
    visible = Visible(text)
    plain = visible.characters
    lines = wrap(plain, width)
    if 0 < len(lines) < least_lines:
        narrowest = max(math.ceil(len(plain) / least_lines) - 1, *map(len, WORD.findall(plain)))
        tries = (wrap(plain, narrower) for narrower in range(narrowest, width))
        lines = next((x for x in tries if len(x) <= least_lines), lines)
    starts, done = [], 0
    for line in lines:
        starts.append(plain.index(line, done))
        done = starts[-1] + len(line)
    cuts = [0, *map(visible.cut_before, starts[1:]), len(text)]
    result: Text = []
    for start, end in itertools.pairwise(cuts):
        result += ["\n", *stripped(text[start:end])]
    return result[1:]


def with_tags_laid_over(text: Text, source: Text, tags: Sequence[int]) -> Text:
    """Copies the tags at the indices `tags` of `source` into its translation, in their order.

    Each goes before the word that is as far through `text` as its own word is through `source`.
    That suits times, which must rise whatever order the translation gives the words.
    """
    if not tags:
        return text
    theirs, ours = Visible(source), Visible(text)
    word_ends = [theirs.places[word.end() - 1] for word in WORD.finditer(theirs.characters)]
    starts = ours.word_starts()
    inserted: dict[int, list[Inline]] = {}
    at = 0
    for index in tags:
        tag = source[index]
        assert isinstance(tag, Inline)
        words_before = bisect.bisect(word_ends, index)
        if words_before == len(word_ends) or not starts:
            place = len(text)
        else:
            word = min(round(words_before * len(starts) / len(word_ends)), len(starts) - 1)
            place = ours.cut_before(starts[word])
            ends_a_word = source[index + 1] == " " or tag.kind == "close"
            if ends_a_word and place and text[place - 1] == " ":
                place -= 1
        at = max(at, place)
        inserted.setdefault(at, []).append(tag)
    result: Text = []
    for index, item in enumerate(text):
        result += [*inserted.get(index, []), item]
    return [*result, *inserted.get(len(text), [])]


def with_timed_spans(text: Text) -> Text:
    """Puts `<c>` and `</c>` back around the words after each time that had them."""
    result: Text = []
    in_span = False
    for item in text:
        if in_span and isinstance(item, Inline):
            result.append(_SPAN_END)
            in_span = False
        result.append(item)
        if isinstance(item, Inline) and item.value.role == "timed span":
            result.append(_SPAN_START)
            in_span = True
    return [*result, _SPAN_END] if in_span else result
