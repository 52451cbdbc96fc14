"""The language tokens with which a multilingual model's sources and targets start.

Until a language is chosen, the unknown token is its placeholder.
"""

import copy
import difflib
import json
from typing import Any

from zoo._core.errors import ZooError
from zoo.data.language_codes import base_code, iso_code
from zoo.data.tokenizers.base import BaseTokenizer

SIDES = ("source", "target")
_STARTS = ("source_start", "target_start")


def starts(tokenizer: BaseTokenizer) -> dict[str, str]:
    """Maps each side that needs a language token to the attribute that holds the token."""
    return {side: start for side, start in zip(tokenizer.told, _STARTS, strict=False) if side}


def chosen(tokenizer: BaseTokenizer, side: str) -> str | None:
    """Returns the language code of a `side`, or None if it is unknown or not chosen yet."""
    if start := starts(tokenizer).get(side):
        tokens = getattr(tokenizer, start)
        return next((code for code, token in tokenizer.languages.items() if token in tokens), None)
    return tokenizer.spoken.get(side)


def with_languages(tokenizer: Any, source: str | None = None, target: str | None = None) -> Any:
    """Returns a copy of `tokenizer` with these languages. None leaves a side as it is."""
    changed = copy.copy(tokenizer)
    for side, code in zip(SIDES, (source, target), strict=True):
        if start := starts(tokenizer).get(side):
            if code:
                setattr(changed, start, [_token(tokenizer, side, code)])
            elif not getattr(tokenizer, start):
                setattr(changed, start, [tokenizer.unknown_id])
        elif code and not _is_named(only := chosen(tokenizer, side) or "", code):
            which = f"its {side} is always {only}" if only else "it cannot be told a language"
            raise ZooError(f"{side}_language does not apply to this model: {which}")
    return changed


def _is_named(model_code: str, given: str) -> bool:
    """Whether `given` is the model's own code, or else its language's ISO code or English name."""
    return given.lower() == model_code.lower() or iso_code(given) == base_code(model_code)


def unchosen(tokenizer: BaseTokenizer) -> list[str]:
    return [side for side in starts(tokenizer) if not chosen(tokenizer, side)]


def check_chosen(tokenizer: BaseTokenizer) -> None:
    if sides := unchosen(tokenizer):
        flags = " and ".join(f"--{side}_language" for side in sides)
        raise ZooError(
            f"this model needs {flags}; it knows: {' '.join(sorted(tokenizer.languages))}"
        )


def _token(tokenizer: BaseTokenizer, side: str, code: str) -> int:
    known = {name.lower(): name for name in tokenizer.languages}
    if (wanted := code.strip("<>_ ").lower().replace("-", "_")) in known:
        return tokenizer.languages[known[wanted]]
    matches = [name for name in known if _is_named(name, wanted)]
    # A code with no script stands for the language's usual one. Between scripts, the user chooses.
    usual = [name for name in matches if "_" not in name] or matches
    if len(usual) == 1:
        return tokenizer.languages[known[usual[0]]]

    def nearness(name: str) -> tuple[bool, bool, float]:
        similarity = difflib.SequenceMatcher(None, name, wanted).ratio()
        return name in matches, name[:2] == wanted[:2], similarity

    nearest = ", ".join(known[name] for name in sorted(known, key=nearness, reverse=True)[:5])
    problem = "ambiguous" if matches else "unknown"
    raise ZooError(f"{problem} {side}_language {code!r}; the nearest codes are {nearest}")


def without_choice(tokenizer: Any) -> Any:
    """Returns a student's tokenizer, fixed to the languages that were chosen for its teacher."""
    spoken = {side: code for side in SIDES if (code := chosen(tokenizer, side))}
    described = json.loads(tokenizer.proto) | {"told": [], "spoken": spoken}
    return type(tokenizer)(json.dumps(described).encode())
