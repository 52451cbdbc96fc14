"""New source sentences for a teacher to translate, made from the old ones."""

import collections
import itertools
import random
from collections.abc import Iterator, Sequence

import numpy as np

_TRIES = 100  # for each sentence that is wanted
_SHORT_SHARE = 1 / 16  # for short sentences, and again for very short ones


def spliced(sentences: Sequence[str], count: int, seed: int) -> Iterator[str]:
    """Up to `count` new sources: mostly of a usual length, then short ones.

    A student that has seen only sentences of the usual length drops words from shorter ones.
    """
    rows = [words for x in sentences if (words := x.split())]
    shortest, longest = np.percentile(list(map(len, rows)), [2, 98])
    seen, few = set(map(" ".join, rows)), int(count * _SHORT_SHARE)

    def new(made: Iterator[list[str]], wanted: int, least: float, most: float) -> Iterator[str]:
        total = len(seen) + wanted
        for words in itertools.islice(made, _TRIES * wanted):
            if least <= len(words) <= most and (text := " ".join(words)) not in seen:
                seen.add(text)
                yield text
            if len(seen) == total:
                return

    splices = _splices(rows, random.Random(seed))
    yield from new(splices, count - 2 * few, shortest, longest)
    yield from new(splices, few, 1, shortest)
    yield from new(splices, few, 1, shortest * 2 / 3)


def _splices(rows: list[list[str]], chance: random.Random) -> Iterator[list[str]]:
    """The start of one sentence up to a word, then the rest of another from that same word."""
    places = collections.defaultdict(list)
    for words in rows:
        for place, word in enumerate(words):
            places[word].append((words, place))
    while True:
        first = chance.choice(rows)
        cut = chance.randrange(len(first))
        second, join = chance.choice(places[first[cut]])
        yield first[:cut] + second[join:]
