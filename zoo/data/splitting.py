"""Holds examples out for validation, so that nothing which is held out is also trained on.

A run with checkpoints of format version 1 held out `by_row`: it kept equal examples apart, and did
not bound the size of a group. It must resume so, or it would validate on rows that it trained on.
"""

import hashlib
import itertools
import random
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from zoo._core.errors import ZooError

Item = TypeVar("Item")


def content_keys(texts: Iterable[str]) -> np.ndarray:
    """A number for each text, which texts share if only case, spaces or encoding parts them."""
    plain = ("".join(unicodedata.normalize("NFC", text).casefold().split()) for text in texts)
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in plain)
    return np.fromiter(map(int.from_bytes, digests), "uint64")


def held_rows(
    groups: Sequence[Any] | np.ndarray, seed: int, file: str, by_row: bool = False
) -> np.ndarray:
    """Marks about a twentieth of the rows, up to about 1000. Those of one group stay together."""
    names, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(names) < 2:
        raise ZooError(f"{file}: too few different examples to hold some out; give --valid")
    share = min(1 / 20, 1000 / len(groups))
    chosen = random.Random(seed).sample(range(len(names)), max(round(len(names) * share), 1))
    if not by_row:  # One large group must not take most of the data with it.
        chosen.sort(key=lambda x: sizes[x])
        fitting = np.cumsum(sizes[chosen]) <= 3 * share * len(groups)
        chosen = chosen[: fitting.sum()] or [min(chosen[0], int(sizes.argmin()), key=sizes.item)]
    return np.isin(group_of, chosen)


def hold_out(
    items: Sequence[Item],
    groups: Sequence[Any] | np.ndarray,
    seed: int,
    file: str,
    by_row: bool = False,
) -> tuple[list[Item], list[Item]]:
    """The rest, and the `held_rows`."""
    held = held_rows(groups, seed, file, by_row)
    return list(itertools.compress(items, ~held)), list(itertools.compress(items, held))
