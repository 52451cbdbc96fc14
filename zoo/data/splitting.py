"""Holds out a validation set that shares no example with the training set.

Runs with checkpoints of format version 1 held out `by_row`: duplicates were not grouped, and a
group's size had no bound. They must resume that way, or they would validate on training rows.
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
    """Returns a hash of each text that ignores case, spaces and Unicode normalisation."""
    plain = ("".join(unicodedata.normalize("NFC", text).casefold().split()) for text in texts)
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in plain)
    return np.fromiter(map(int.from_bytes, digests), "uint64")


def held_rows(
    groups: Sequence[Any] | np.ndarray, seed: int, file: str, by_row: bool = False
) -> np.ndarray:
    """Marks about 5% of the rows, up to about 1000. Rows with equal `groups` stay together."""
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
    """Returns the training items and the validation items, which `held_rows` selects."""
    held = held_rows(groups, seed, file, by_row)
    return list(itertools.compress(items, ~held)), list(itertools.compress(items, held))
