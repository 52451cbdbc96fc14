"""Aligns a translation's words with its source's, and projects the markup onto the translation."""

import dataclasses
import html
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from zoo._core.words import SENTENCE_END, UNIT, space_between
from zoo.inference.text.markup import Mark

_SURE = 0.5  # A word with more of its weight than this inside a pair of tags goes inside them.
_SURPLUS = 0.3  # the cost of each word by which a pair of tags encloses more than in the source


def align(
    source: str,
    target: str,
    attention: np.ndarray | None = None,
    pieces: Sequence[Sequence[str]] = (),
) -> np.ndarray:
    """Returns a soft alignment `[target units, source units]`, in which each row sums to 1.

    It uses `attention` `[layers, target tokens, source tokens]` and each side's subword `pieces` if
    they are given, and otherwise only position and spelling. A unit is a word or a single sign.
    """
    columns, rows = UNIT.findall(source), UNIT.findall(target)
    if not (rows and columns):
        return np.zeros((len(rows), len(columns)))
    weights = np.exp(-8 * np.abs(np.subtract.outer(_places(rows), _places(columns))))
    if attention is not None:
        by_unit = _overlap(rows, pieces[1]) @ attention @ _overlap(columns, pieces[0]).T + 1e-9
        mutual = by_unit**2 / by_unit.sum(1, keepdims=True) / by_unit.sum(2, keepdims=True)
        # No one layer is best in every model, so each counts by how sharply it pairs words.
        weights = np.average(mutual, 0, mutual.sum(axis=(1, 2)) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    stems = [np.array([x[:5].lower() for x in side]) for side in (rows, columns)]
    weights *= 1 + (4 if attention is not None else 20) * np.equal.outer(*stems)
    for _ in range(3):  # Sinkhorn normalisation, since each word has about one partner.
        weights /= weights.sum(axis=0)
        weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _edges(parts: Sequence[str]) -> np.ndarray:
    """Returns the boundaries of the parts, as fractions of their total length."""
    sizes = np.cumsum([0, *map(len, parts)])
    return sizes / max(sizes[-1], 1)


def _places(units: Sequence[str]) -> np.ndarray:
    return (_edges(units)[:-1] + _edges(units)[1:]) / 2


def _overlap(units: Sequence[str], pieces: Sequence[str]) -> np.ndarray:
    """Returns `[units, tokens]`: the fraction of each token that lies in each unit."""
    ours = _edges(units)
    theirs = _edges([x.replace("▁", "").replace("<unk>", "?") for x in pieces])
    shared = np.minimum.outer(ours[1:], theirs[1:]) - np.maximum.outer(ours[:-1], theirs[:-1])
    return shared.clip(0) / np.diff(theirs).clip(1e-9)


@dataclasses.dataclass
class Node:
    """A pair of marks around the source's units `[start, end)`, or one mark if that is empty.

    If another sentence opens or closes the pair, `opening` or `closing` is empty.

    Attributes:
        spaces: the space, if any, before the node and after it in the source.
        replaces: the node's text replaces the words that it spans, as a glossary term's does.
    """

    start: int
    end: int
    opening: str
    closing: str = ""
    spaces: tuple[str, str] = ("", "")
    children: list["Node"] = dataclasses.field(default_factory=list)
    replaces: bool = False

    @property
    def text(self) -> str:
        return self.opening + "".join(child.text for child in self.children) + self.closing


def nested(items: Iterable[tuple[Mark, Node]], size: int) -> list[Node]:
    """Builds the tree of the marks of a sentence of `size` units, from one node for each mark."""
    stack = [("", Node(0, size, ""))]
    for mark, node in items:
        if mark.kind != "close":
            stack[-1][1].children.append(node)
            if mark.kind == "open":
                stack.append((mark.name, node))
            continue
        while len(stack) > 1 and stack[-1][0] != mark.name:
            stack.pop()[1].end = node.end
        if len(stack) == 1:  # An earlier sentence opened it.
            root = stack[0][1]
            root.children = [Node(0, 0, "", children=root.children)]
            stack.append(("", root.children[0]))
        pair = stack.pop()[1]
        pair.end, pair.closing, pair.spaces = node.end, mark.text, (pair.spaces[0], node.spaces[1])
    for _, unclosed in stack[1:]:
        unclosed.end = size
    return stack[0][1].children


def at_the_ends(nodes: list[Node], size: int) -> bool:
    """Whether every mark is at an end of the sentence, so that no alignment is needed."""
    return all({x.start, x.end} <= {0, size} and at_the_ends(x.children, size) for x in nodes)


class Placer:
    """Inserts marks into `target` by the alignment `weights`. `texts` replace its units."""

    def __init__(self, source: str, target: str, weights: np.ndarray, texts: list[str]) -> None:
        self._source, self._weights = UNIT.findall(source), weights
        self._units = UNIT.findall(target)
        self._gaps = [*UNIT.split(target.strip())[:-1], ""]  # before each unit, and after the last
        self._texts = texts
        self._before, self._after = [""] * (len(self._units) + 1), [""] * (len(self._units) + 1)

    def __call__(self, nodes: list[Node]) -> str:
        self._place(nodes, (0, len(self._source)), 0, len(self._units))
        parts = zip(self._after, self._gaps, self._before, [*self._texts, ""], strict=True)
        return "".join(map("".join, parts)).strip(" ")

    def _place(self, nodes: list[Node], whole: tuple[int, int], low: int, high: int) -> None:
        """Places `nodes` in the target's units `[low, high)`, which translate the span `whole`."""
        free = np.isin(range(len(self._units)), range(low, high))
        spans = {}
        pairs = [i for i, node in enumerate(nodes) if node.start < node.end]
        for i in sorted(pairs, key=lambda i: bool(nodes[i].opening and nodes[i].closing)):
            if span := self._span(nodes[i], whole, low, high, free):
                spans[i], free[slice(*span)] = span, False
        places = []
        for i, node in enumerate(nodes):
            gap, side = (spans[i][0], 1) if i in spans else self._gap(node, whole, low, high)
            for j, (start, end) in spans.items():
                if start < gap < end or (j < i and (gap, side) == (start, 1)):
                    gap, side = (start, 1) if i < j else (end, 0)
            places.append((gap, side, i))
        for gap, side, i in sorted(places):
            if i in spans:
                self._enclose(nodes[i], *spans[i])
            else:
                self._insert(nodes[i], gap, side)

    def _span(
        self, node: Node, whole: tuple[int, int], low: int, high: int, free: np.ndarray
    ) -> tuple[int, int] | None:
        """Returns the span of `free` target units that best aligns with the node's, if any."""
        if (node.start, node.end) == whole and low < high and free[low:high].all():
            return low, high
        gains = self._weights[:, node.start : node.end].sum(axis=1) - _SURE
        totals = np.cumsum([0.0, *np.where(free, gains, -1e6)])
        scores = totals - totals[:, None]  # [start, end]
        for edge, first, axis in ((node.start, True, scores), (node.end - 1, False, scores.T)):
            if _is_word(self._source[edge]):  # Then the span should not end on punctuation there.
                axis[1 - first :][np.flatnonzero([not _is_word(x) for x in self._units])] -= 10
        glued = [i for i in range(1, len(self._units)) if self._is_inside_a_word(i)]
        scores[glued] -= 1
        scores[:, glued] -= 1
        starts, ends = np.indices(scores.shape)
        scores -= _SURPLUS * (ends - starts - (node.end - node.start)).clip(0)
        allowed = (starts < ends) & ((starts == low) | bool(node.opening))
        allowed &= (ends == high) | bool(node.closing or node.replaces)
        scores = np.where(allowed, scores, -1e6)
        start, end = np.unravel_index(scores.argmax(), scores.shape)
        return (int(start), int(end)) if scores.max() > -1e5 else None

    def _gap(self, node: Node, whole: tuple[int, int], low: int, high: int) -> tuple[int, int]:
        """Returns the unit that a mark precedes, and 1 to attach to it or 0 to the one before."""
        if node.start < node.end and not node.closing:
            return high, 0
        if node.start <= whole[0] or low == high:
            return low, 1
        if node.start >= whole[1]:
            return high, 0
        left, right = (self._weights[low:high, node.start + i] for i in (-1, 0))
        # The mark stays with a word that it touches, or else with the better aligned neighbour.
        leads = right.max() + (not node.spaces[1]) > left.max() + (not node.spaces[0])
        gap = low + int(right.argmax() if leads else left.argmax() + 1)
        while low < gap < high and self._is_inside_a_word(gap):
            gap += -1 if leads else 1
        touches_next = gap < high and not self._gaps[gap] and not _is_word(self._units[gap])
        return gap, int(gap == low or (leads and not touches_next))

    def _enclose(self, node: Node, start: int, end: int) -> None:
        self._before[start] += node.opening
        if node.replaces:
            self._texts[start:end] = [""] * (end - start)
            self._gaps[start + 1 : end] = [""] * (end - start - 1)
        self._place(node.children, (node.start, node.end), start, end)
        self._after[end] += node.closing

    def _insert(self, node: Node, gap: int, side: int) -> None:
        text, (before, after) = node.text, node.spaces
        if not (before or after) and html.unescape(text).isspace():  # such as &nbsp;
            self._gaps[gap] = self._gaps[gap].strip() + text
            return
        if side:
            follows = self._before[gap].endswith(" ") or self._gaps[gap] or not gap
            self._before[gap] += ("" if follows else before) + text + after
            return
        if not before and SENTENCE_END.match(text) and self._texts[gap - 1] == ".":
            self._texts[gap - 1] = ""  # The model wrote "." for a sign that it lacks, such as "?".
        touches = gap < len(self._units) and not self._gaps[gap] and _is_word(self._units[gap])
        if touches and after and space_between(text, self._units[gap]):
            self._gaps[gap] = after
        self._after[gap] += before + text

    def _is_inside_a_word(self, gap: int) -> bool:
        """Whether the gap lies inside a word such as "E-Mail", "3.5" or "don't"."""
        near = range(max(gap - 2, 0), min(gap + 2, len(self._units)))
        parts = [self._gaps[i] + self._units[i] for i in near]
        at, text = len("".join(parts[: gap - near[0]])), "".join(parts)
        joints = regex.finditer(r"(?<=\w)[-'\u2019.,](?=\w)", text)
        return any(at in joint.span() for joint in joints)


def _is_word(unit: str) -> bool:
    return unit[0].isalnum()
