"""Pairs the words of a text with the words that were heard, at a cost that grows with their number.

Phrases that both sides share are anchors, which cut the problem into short pieces (Moreno et al.
1998). Each piece is aligned letter by letter, so a misheard name still finds its place, and it does
not matter where either side puts its spaces. A passage that only one side has is skipped at a fixed
cost, however long it is.
"""

import bisect
import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_CONTEXT = 10  # letters that must be equal on each side of an anchor
_CANDIDATES = 8  # A repeated phrase is tried against this many earlier and later repeats.
_PIECE = 400  # letters from one anchor to the next
_REACH = 3 * _PIECE  # Letters further than this from any anchor are taken to have no partner.
_LONGEST_PAIR = 30  # words

# The scores of an alignment.
_MATCH, _MISMATCH = 10, -10
_OPTIONAL_MATCH = 1  # too little for a label to take letters from the word after it
_GAP = -10  # for a letter without a partner
_SPLITTING = -1  # more, if that gap lies inside a word of the other side
_SKIP = -40  # for a passage without a partner
_MID_PHRASE = -30  # more, for each side and each end of that passage that is not at a break


class Term(NamedTuple):
    """A word of either side, as matching sees it.

    Attributes:
        letters: from `spoken_letters`. Punctuation has none.
        after_break: it follows a pause, or starts a sentence or a line.
        optional: it costs nothing to leave it out.
    """

    letters: str
    after_break: bool
    optional: bool = False


def pairs(text: Sequence[Term], heard: Sequence[Term]) -> Iterator[tuple[range, range]]:
    """Yields, in order, the shortest runs of words in `text` and `heard` that face each other."""
    cuts = [(0, 0), *_anchors(text, heard), (len(text), len(heard))]
    for (text_start, heard_start), (text_stop, heard_stop) in itertools.pairwise(cuts):
        rows = _Letters(text, range(text_start, text_stop))
        columns = _Letters(heard, range(heard_start, heard_stop))
        for start, stop in _steps(rows, columns):
            pair = rows.words_in(start[0], stop[0]), columns.words_in(start[1], stop[1])
            if all(0 < len(words) <= _LONGEST_PAIR for words in pair):
                yield pair


def _anchors(text: Sequence[Term], heard: Sequence[Term]) -> list[tuple[int, int]]:
    """Returns the places, as a word of each side, at which the alignment is cut into pieces."""
    text_offsets, heard_offsets = _offsets(text), _offsets(heard)
    in_text, in_heard = _phrases(text), _phrases(heard)
    repeats = {}  # how often each candidate's phrase occurs
    for phrase, text_places in in_text.items():
        heard_places = in_heard.get(phrase, [])
        for rank, i in enumerate(text_places):
            near = rank * len(heard_places) // len(text_places)
            for j in heard_places[max(near - _CANDIDATES, 0) : near + _CANDIDATES + 1]:
                repeats[i, j] = len(text_places) + len(heard_places)
    pieces = itertools.groupby(
        _longest_chain(list(repeats)),
        lambda place: (text_offsets[place[0]] // _PIECE, heard_offsets[place[1]] // _PIECE),
    )
    return [min(places, key=repeats.__getitem__) for _, places in pieces]


def _offsets(terms: Sequence[Term]) -> list[int]:
    """Returns the number of letters before each word, and then their total."""
    return list(itertools.accumulate((len(term.letters) for term in terms), initial=0))


def _phrases(terms: Sequence[Term]) -> dict[str, list[int]]:
    """Indexes the words by the letters around their starts."""
    required = [term._replace(letters="") if term.optional else term for term in terms]
    letters = "".join(term.letters for term in required)
    places = collections.defaultdict(list)
    for index, offset in enumerate(_offsets(required)[:-1]):
        if required[index].letters and _CONTEXT <= offset <= len(letters) - _CONTEXT:
            places[letters[offset - _CONTEXT : offset + _CONTEXT]].append(index)
    return places


def _longest_chain(places: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the most places that rise on both sides: a longest increasing subsequence."""
    ends: list[tuple[int, int]] = []  # the lowest last place of a chain of each length
    previous = {}
    for place in sorted(places, key=lambda place: (place[0], -place[1])):
        length = bisect.bisect_left(ends, place[1], key=lambda end: end[1])
        previous[place] = ends[length - 1] if length else None
        ends[length : length + 1] = [place]
    chain = ends[-1:]
    while chain and (before := previous[chain[-1]]):
        chain.append(before)
    return chain[::-1]


class _Letters:
    """One side of a piece. A position is a number of letters, so there is one more than letters.

    Attributes:
        codes, optional: of each letter.
        edges: the positions between words, including both ends.
        edge_scores: for starting or ending a skip at each of the `edges`.
        splitting: the extra score, at each position, of a gap in the other side.
    """

    def __init__(self, terms: Sequence[Term], words: range) -> None:
        offsets = _offsets(terms[words.start : words.stop])
        self._words = [
            index
            for index, offset in zip(words, offsets, strict=False)
            if terms[index].letters and min(offset, offsets[-1] - offset) <= _REACH
        ]
        kept = [terms[index] for index in self._words]
        self.codes = np.array([ord(letter) for term in kept for letter in term.letters], "int32")
        self.optional = np.array([term.optional for term in kept for _ in term.letters], bool)
        self.edges = _offsets(kept)
        breaks = [term.after_break for term in kept] + [words.stop == len(terms)]
        self.edge_scores = np.where(breaks, 0, _MID_PHRASE)
        self.splitting = np.full(len(self.codes) + 1, _SPLITTING)
        self.splitting[self.edges] = 0

    def words_in(self, start: int, stop: int) -> range:
        """Returns the words between two of the `edges`."""
        first, last = (bisect.bisect_left(self.edges, position) for position in (start, stop))
        return range(self._words[first], self._words[last - 1] + 1) if first < last else range(0)


_Cell = tuple[int, int]  # a position in the text's letters, and one in those heard


class _Table:
    """The best score of an alignment up to each `_Cell`, by dynamic programming."""

    def __init__(self, rows: _Letters, columns: _Letters) -> None:
        self._rows, self._columns = rows, columns
        self._matches = np.where(rows.optional, _OPTIONAL_MATCH, _MATCH)
        self._gaps = np.where(rows.optional, 0, _GAP)
        self._scores = scores = np.zeros((len(rows.splitting), len(columns.splitting)), "int32")
        positions, edges = np.arange(scores.shape[1]), np.array(columns.edges)
        row_edge_scores = dict(zip(rows.edges, rows.edge_scores, strict=True))
        skipping = np.full(len(edges), -np.inf)  # the best skip that has started, by column edge
        for i, row in enumerate(scores):
            # Gaps along a row all cost the same, so a running maximum replaces the loop over it.
            ramp = positions * (_GAP + rows.splitting[i])
            if i:
                above = scores[i - 1]
                equal = columns.codes == rows.codes[i - 1]
                diagonal = above[:-1] + np.where(equal, self._matches[i - 1], _MISMATCH)
                row[:] = above + self._gaps[i - 1] + columns.splitting
                row[1:] = np.maximum(row[1:], diagonal)
            else:
                row[:] = ramp
            row[:] = np.maximum.accumulate(row - ramp) + ramp
            if i in row_edge_scores:
                edge_scores = row_edge_scores[i] + columns.edge_scores
                skipping = np.maximum(skipping, np.maximum.accumulate(row[edges] + edge_scores))
                row[edges] = np.maximum(row[edges], skipping + _SKIP + edge_scores)
                row[:] = np.maximum.accumulate(row - ramp) + ramp

    def step_back(self, i: int, j: int) -> _Cell | None:
        """Returns the cell before this one on its best path, or None if a skip leads here."""
        rows, columns, scores = self._rows, self._columns, self._scores
        if i and j:
            gain = self._matches[i - 1] if rows.codes[i - 1] == columns.codes[j - 1] else _MISMATCH
            if scores[i, j] == scores[i - 1, j - 1] + gain:
                return i - 1, j - 1
        if i and scores[i, j] == scores[i - 1, j] + self._gaps[i - 1] + columns.splitting[j]:
            return i - 1, j
        if j and scores[i, j] == scores[i, j - 1] + _GAP + rows.splitting[i]:
            return i, j - 1
        return None

    def skip_back(self, i: int, j: int) -> _Cell:
        """Returns the cell at which the best skip to this one starts."""
        rows, columns = self._rows, self._columns
        height, width = bisect.bisect(rows.edges, i), bisect.bisect(columns.edges, j)
        starts = self._scores[np.ix_(rows.edges[:height], columns.edges[:width])]
        starts = starts + rows.edge_scores[:height, None] + columns.edge_scores[:width]
        row, column = divmod(int(starts.argmax()), width)
        return rows.edges[row], columns.edges[column]


def _steps(rows: _Letters, columns: _Letters) -> list[tuple[_Cell, _Cell]]:
    """Cuts the best path wherever both sides are between words. Returns the parts but the skips."""
    table, steps = _Table(rows, columns), []
    cell = stop = (len(rows.codes), len(columns.codes))
    while cell != (0, 0):
        if (before := table.step_back(*cell)) is None:
            cell = stop = table.skip_back(*cell)
            continue
        cell = before
        if rows.splitting[cell[0]] == columns.splitting[cell[1]] == 0:
            steps.append((cell, stop))
            stop = cell
    return steps[::-1]
