"""A multilingual model is told its languages by the tokens that start each source and target.

Until a language is chosen, the unknown token holds its place.
"""

import copy
import difflib
import json
from typing import Any

from zoo._core.errors import ZooError

SIDES = ("source", "target")
_STARTS = ("source_start", "target_start")


def starts(tokenizer: Any) -> dict[str, str]:
    """For each side whose language the model must be told, the attribute that tells it."""
    told = tokenizer.told
    return {side: start for side, start in zip(told, _STARTS, strict=False) if side}


def chosen(tokenizer: Any, side: str) -> str | None:
    if start := starts(tokenizer).get(side):
        codes = (
            x for x, token in tokenizer.languages.items() if token in getattr(tokenizer, start)
        )
        return next(codes, None)
    return tokenizer.spoken.get(side)


def with_languages(tokenizer: Any, source: str | None = None, target: str | None = None) -> Any:
    """None changes nothing."""
    changed = copy.copy(tokenizer)
    for side, code in zip(SIDES, (source, target), strict=True):
        if start := starts(tokenizer).get(side):
            token = _token(tokenizer, side, code) if code else tokenizer.unknown_id
            setattr(changed, start, (not code and getattr(tokenizer, start)) or [token])
        elif code and code.lower() != (chosen(tokenizer, side) or "").lower():
            only = chosen(tokenizer, side)
            which = f"its {side} is always {only}" if only else "it cannot be told one"
            raise ZooError(f"{side}_language does not apply to this model: {which}")
    return changed


def unchosen(tokenizer: Any) -> list[str]:
    return [side for side in starts(tokenizer) if not chosen(tokenizer, side)]


def check_chosen(tokenizer: Any) -> None:
    if sides := unchosen(tokenizer):
        flags = " and ".join(f"--{side}_language" for side in sides)
        raise ZooError(
            f"this model needs {flags}; it knows: {' '.join(sorted(tokenizer.languages))}"
        )


def _token(tokenizer: Any, side: str, code: str) -> int:
    known = {name.lower(): name for name in tokenizer.languages}
    if (wanted := code.strip("<>_ ").lower().replace("-", "_")) in known:
        return tokenizer.languages[known[wanted]]

    def nearness(name: str) -> tuple[bool, float]:
        return name[:2] == wanted[:2], difflib.SequenceMatcher(None, name, wanted).ratio()

    nearest = ", ".join(known[name] for name in sorted(known, key=nearness, reverse=True)[:5])
    raise ZooError(f"unknown {side}_language {code!r}; the nearest codes are {nearest}")


def without_choice(tokenizer: Any) -> Any:
    """For a student, which learns just the languages that its teacher was told."""
    spoken = {side: code for side in SIDES if (code := chosen(tokenizer, side))}
    described = json.loads(tokenizer.proto) | {"told": [], "spoken": spoken}
    return type(tokenizer)(json.dumps(described).encode())
