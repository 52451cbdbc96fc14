"""New source sentences for a teacher to translate, made from the old ones."""

import collections
import random
from collections.abc import Iterator, Sequence

import numpy as np

_TRIES = 20  # for each sentence that is wanted


def spliced(sentences: Sequence[str], count: int, seed: int) -> Iterator[str]:
    """The start of one sentence up to a word, then the rest of another from that same word.

    Each is new, and of a usual length. Few sentences may give fewer than `count`.
    """
    rows, places = [x.split() for x in sentences], collections.defaultdict(list)
    for words in rows:
        for place, word in enumerate(words):
            places[word].append((words, place))
    shortest, longest = np.percentile(list(map(len, rows)), [2, 98])
    chance, seen = random.Random(seed), set(map(" ".join, rows))
    wanted = len(seen) + count
    for _ in range(_TRIES * count):
        if len(seen) == wanted:
            return
        if first := chance.choice(rows):
            cut = chance.randrange(len(first))
            second, join = chance.choice(places[first[cut]])
            words = first[:cut] + second[join:]
            if shortest <= len(words) <= longest and (text := " ".join(words)) not in seen:
                seen.add(text)
                yield text
