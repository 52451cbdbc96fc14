"""Holds examples out for validation."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

from zoo.errors import ZooError

Item = TypeVar("Item")


def hold_out(
    items: Sequence[Item], groups: Sequence[Any], seed: int, file: str
) -> tuple[list[Item], list[Item]]:
    """The rest, and about a twentieth, at most 1000. Items of one group stay together."""
    names = sorted(set(groups))
    if len(names) < 2:
        raise ZooError(f"{file}: too few examples to hold some out; give --valid")
    share = min(1 / 20, 1000 / len(items))
    held = set(random.Random(seed).sample(names, max(round(len(names) * share), 1)))
    kept = [item for item, group in zip(items, groups, strict=True) if group not in held]
    return kept, [item for item, group in zip(items, groups, strict=True) if group in held]
