"""Word alignments from cross-attention, and their error rate against gold alignments."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo.explain.explanation import Explanation
from zoo.explain.part import Part, chosen_heads

Links = set[tuple[int, int]]


class Reading(NamedTuple):
    """Selects the attention weights that an alignment is read from.

    `later` uses the decoder step that reads a target word, not the earlier step that predicts it.
    Some layers attend most to the word's source at that later step (Chen et al. 2020). `layer` and
    `head` count from 0, and a `head` of None averages all heads.

    Example:
        See `zoo.explain.align`.
    """

    layer: int
    later: bool = False
    head: int | None = None


def align(explanation: Explanation, reading: Reading | None = None) -> str:
    """Returns Pharaoh links: `i-j` links source word i to target word j, counting from 0.

    Without a `reading`, `choose_reading` picks one for this `explanation`.

    Example:
        >>> import zoo
        >>> from zoo import explain
        >>> explainer = explain.Explainer(zoo.load("multi30k-en-de"))
        >>> explanations = [explainer("A dog runs."), explainer("A man sleeps.")]
        >>> reading = explain.choose_reading(explanations)  # or explain.Reading(layer=1)
        >>> links = [explain.align(explanation, reading) for explanation in explanations]
    """
    rows, columns = _own_words(explanation)
    best = _weights(explanation, reading or choose_reading([explanation])).argmax(axis=1)
    part = _only_part(explanation)
    prefix_words = max(part.source.word_of[: part.case.removable.argmax()], default=-1) + 1
    sources = columns[best] - prefix_words
    return " ".join(f"{i}-{j}" for i, j in zip(sources, rows, strict=True))


def readings(explanation: Explanation, layer: int | None, head: int | None) -> list[Reading]:
    """Lists the candidate readings. A None `layer` allows any, and a None `head` averages all."""
    part = _only_part(explanation)
    layers = range(len(part.attention["cross"])) if layer is None else [layer]
    steps = (False, True) if part.read != part.target else (False,)
    return [Reading(*choice, head) for choice in itertools.product(layers, steps)]


def choose_reading(
    explanations: Sequence[Explanation], layer: int | None = None, head: int | None = None
) -> Reading:
    """Returns the best reading for these `explanations`, restricted to `layer` and `head` if given.

    No gold links are needed. A reading scores well if its links lead to the source words that
    occlusion finds important, and are also the strongest links as seen from the source side.

    Example:
        See `zoo.explain.align`.
    """

    def merit(reading: Reading) -> float:
        agreement, mutual = [], []
        for explanation in explanations:
            occlusion = explanation.map("occlusion").weights[np.ix_(*_own_words(explanation))]
            occlusion, weights = occlusion.clip(1e-9), _weights(explanation, reading)
            rows, best = np.arange(len(weights)), weights.argmax(axis=1)
            agreement += list(occlusion[rows, best] / occlusion.sum(axis=1))
            mutual += list(weights.argmax(axis=0)[best] == rows)
        return float(np.mean(agreement) * np.mean(mutual))

    return max(readings(explanations[0], layer, head), key=merit)


def _weights(explanation: Explanation, reading: Reading) -> np.ndarray:
    part = _only_part(explanation)
    weights = chosen_heads(part.attention["cross"], reading.layer, reading.head)
    weights = np.roll(weights.mean(axis=(0, 1)), -reading.later, axis=0)
    return part.merged(weights, "cross")[np.ix_(*_own_words(explanation))]


def _own_words(explanation: Explanation) -> tuple[np.ndarray, np.ndarray]:
    """Returns the target's and the source's word indices, without the prefix and end tokens."""
    part = _only_part(explanation)
    rows = np.array(part.target.word_of)[part.case.tokens != part.passes.model.config.end_id]
    return np.unique(rows), np.unique(np.array(part.source.word_of)[part.case.removable])


def _only_part(explanation: Explanation) -> Part:
    """Returns the part whose words are those of the two texts, which the links count."""
    part, *others = explanation.parts
    if explanation.audio is not None or part.readout is not None:
        raise ZooError("alignment is between two texts; for speech see --word_timestamps")
    if others or explanation.is_rewritten:
        raise ZooError("to align several sentences, or text with markup, give the target too")
    return part


def alignment_error_rate(found: Sequence[str], gold: Sequence[str], gold_from: int = 0) -> float:
    """Returns Och and Ney's AER, in percent, of the `found` lines of Pharaoh links.

    In `gold`, `i-j` is sure, `ipj` or `i?j` is possible, and words count from `gold_from`.

    Example:
        >>> from zoo import explain
        >>> explain.alignment_error_rate(["0-0 1-2"], gold=["0-0 1-1"])
        50.0
    """
    if len(found) != len(gold):
        raise ZooError(f"got {len(found)} alignments but {len(gold)} gold ones")
    hits = size = 0
    for found_line, gold_line in zip(found, gold, strict=True):
        links, _ = parse_links(found_line)
        sure, possible = parse_links(gold_line, gold_from)
        hits += len(links & sure) + len(links & possible)
        size += len(links) + len(sure)
    return 100 * (1 - hits / size) if size else 0.0


def parse_links(line: str, first: int = 0) -> tuple[Links, Links]:
    """Returns the sure links and all links, counting from 0. The `line` counts from `first`."""
    sure, every = set(), set()
    for text in line.split():
        if not (link := re.fullmatch(r"(\d{1,9})([-pP?])(\d{1,9})", text)):
            raise ZooError(f"{text!r:.40} is not a link such as 0-1 or 0p1")
        pair = int(link[1]) - first, int(link[3]) - first
        every.add(pair)
        if link[2] == "-":
            sure.add(pair)
    return sure, every
