"""The language tokens with which a multilingual model's sources and targets start.

Until a language is chosen, the unknown token is its placeholder.
"""

import copy
import difflib
import json
import re
from typing import Any

from zoo._core.errors import ZooError
from zoo.data.language_codes import base_code, is_group, iso_code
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
        elif code and not _covers(only := chosen(tokenizer, side) or "", side, code):
            which = f"its {side} is always {only}" if only else "it cannot be told a language"
            raise ZooError(f"{side}_language does not apply to this model: {which}")
    return changed


def _covers(model_code: str, side: str, given: str) -> bool:
    """Whether a model with no language token for this `side` has the `given` language there.

    An Opus-MT model may read a list of languages, such as `cat+oci+spa`, or a group, such as `roa`.
    Its files do not list a group's members, so any known language is accepted.
    """
    if side == "source" and is_group(model_code) and iso_code(given):
        return True
    members = re.split("[+_]", model_code) if side == "source" else []
    return any(_is_named(code, given) for code in (model_code, *members))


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
    known = tokenizer.languages
    given = code.strip("<>_ ")
    wanted = _plain(given)
    # Letter case counts first, since Opus-MT may have both `pt_br` and `pt_BR`.
    for name in (given, given.replace("-", "_")):
        if name in known:
            return known[name]
    if alike := [token for name, token in known.items() if _plain(name) == wanted]:
        return max(alike)  # as an export chooses
    language, _, variant = wanted.partition("_")
    matches = [name for name in known if _is_named(name, language)]
    if variant:  # `zh-Hant` is `cmn_Hant`.
        usual = matches = [name for name in matches if _plain(name).partition("_")[2] == variant]
    else:  # A code with no script is the language's usual one. Between scripts, the user chooses.
        usual = [name for name in matches if "_" not in name] or matches
    if len(usual) == 1:
        return known[usual[0]]

    def nearness(name: str) -> tuple[bool, bool, float]:
        similarity = difflib.SequenceMatcher(None, _plain(name), wanted).ratio()
        return _is_named(name, language), _plain(name)[:2] == wanted[:2], similarity

    nearest = ", ".join(sorted(known, key=nearness, reverse=True)[:5])
    problem = "ambiguous" if matches else "unknown"
    raise ZooError(f"{problem} {side}_language {code!r}; the nearest codes are {nearest}")


def _plain(code: str) -> str:
    return code.lower().replace("-", "_")


def without_choice(tokenizer: Any) -> Any:
    """Returns a student's tokenizer, fixed to the languages that were chosen for its teacher."""
    spoken = {side: code for side in SIDES if (code := chosen(tokenizer, side))}
    described = json.loads(tokenizer.proto) | {"told": [], "spoken": spoken}
    return type(tokenizer)(json.dumps(described).encode())
