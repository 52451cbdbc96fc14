"""Constituency trees in the Penn Treebank's brackets, and as a model writes them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zoo._core.errors import ZooError

_TOKEN = re.compile(r"\(\s*[^\s()]*|\)|[^\s()]+")
_WRAPPERS = ("", "ROOT", "TOP")


class Bracket(NamedTuple):
    """A constituent over the words from `start` up to `end`."""

    label: str
    start: int
    end: int


class Tree(NamedTuple):
    """A constituency tree, whose `brackets` are in the order in which they open."""

    words: list[str]
    brackets: list[Bracket]

    def __str__(self) -> str:
        parts = list(self.words)
        for label, start, end in reversed(self.brackets):
            parts[start] = f"({label} {parts[start]}"
            parts[end - 1] += ")"
        return " ".join(parts)

    def leaves(self) -> dict[int, Bracket]:
        """Returns each innermost bracket that spans one word, by its index in `brackets`."""
        inner = [*self.brackets[1:], None]
        return {
            place: bracket
            for place, (bracket, after) in enumerate(zip(self.brackets, inner, strict=True))
            if bracket.end - bracket.start == 1 and (after is None or after.start >= bracket.end)
        }

    def simplified(self, tagged: bool) -> "Tree":
        """Returns the tree without what bracket F1 ignores: part-of-speech tags if it is `tagged`,
        function tags, empty elements, and a wrapper at the root."""
        tags = {index: x for index, x in self.leaves().items() if tagged or x.label == "-NONE-"}
        empty = {bracket.start for bracket in tags.values() if bracket.label == "-NONE-"}
        words, new_index = [], [0]
        for index, word in enumerate(self.words):
            if index not in empty:
                words.append(word)
            new_index.append(len(words))
        brackets = [
            Bracket(re.sub(r"(?<=.)[-=].*", "", label), new_index[start], new_index[end])
            for index, (label, start, end) in enumerate(self.brackets)
            if index not in tags and label not in _WRAPPERS and new_index[start] < new_index[end]
        ]
        if not brackets or brackets[0][1:] != (0, len(words)):
            brackets.insert(0, Bracket("ROOT", 0, len(words)))  # One bracket must hold the rest.
        return Tree(words, brackets)


def read_trees(lines: Iterable[str], name: str) -> Iterator[tuple[int, Tree]]:
    """Yields each tree with its first line's number. A tree may span several indented lines."""
    tree = Tree([], [])
    unclosed: list[int] = []  # indices into `tree.brackets`
    first = 0
    for number, line in enumerate(lines, start=1):
        if unclosed and line.startswith("("):
            break
        for token in _TOKEN.findall(line):
            if token[0] == "(":
                first = first if unclosed else number
                unclosed.append(len(tree.brackets))
                tree.brackets.append(Bracket(token[1:].strip(), len(tree.words), 0))
            elif not unclosed:
                raise ZooError(f"{name}:{number}: {token!r:.30} stands outside any tree")
            elif token != ")":
                tree.words.append(token)
            else:
                label, start, _ = tree.brackets[unclosed[-1]]
                if start == len(tree.words):
                    raise ZooError(f"{name}:{number}: the bracket ({label:.30} holds no word")
                tree.brackets[unclosed.pop()] = Bracket(label, start, len(tree.words))
                if not unclosed:
                    yield first, tree
                    tree = Tree([], [])
    if unclosed:
        raise ZooError(f"{name}:{first}: this tree lacks {len(unclosed)} closing bracket(s)")
