"""Turns `--from` and `--to` into T5's task prefix, and refuses a language that a model lacks.

A model with language tokens, such as NLLB, is told through its tokenizer instead.
"""

import logging
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.validation import check_text
from zoo.data.language_codes import (
    describe_pairs,
    iso_code,
    pair_in_prefix,
    translation_prefix,
)
from zoo.data.tokenizers.languages import SIDES, chosen, starts
from zoo.pretrained.default_translator import DEFAULT_PAIR
from zoo.pretrained.stored import TextModel

logger = logging.getLogger(__name__)

_OPTIONS = ("source_language", "target_language")


def with_languages_resolved(stored: TextModel, options: dict[str, Any]) -> dict[str, Any]:
    """Returns `options` with the languages checked, and replaced by a prefix if the model takes
    one. They are left as they are for a model whose tokenizer must judge them."""
    given = [options.get(name) or None for name in _OPTIONS]
    takes_prefix = _takes_language_prefix(stored)
    if not any(given) or starts(stored.tokenizer) or not (takes_prefix or stored.language_pairs):
        return options
    options = {name: value for name, value in options.items() if name not in _OPTIONS}
    typed_prefix = options.get("prefix") or ""
    check_text(typed_prefix, "prefix")
    current = pair_in_prefix(typed_prefix or stored.prefix) or (None, None)
    usual = stored.language_pairs[0] if stored.language_pairs else DEFAULT_PAIR
    source, target = (
        _code(stored, name, language) if language else in_prefix or default
        for name, language, in_prefix, default in zip(_OPTIONS, given, current, usual, strict=True)
    )
    if stored.language_pairs and (source, target) not in stored.language_pairs:
        raise _unknown_pair(stored, f"cannot translate {describe_pairs([(source, target)])}")
    if not takes_prefix or (source, target) == current:
        return options
    if typed_prefix:
        raise ZooError(
            f"the prefix {typed_prefix!r:.60} does not ask for "
            f"{describe_pairs([(source, target)])}; give either --prefix, or --from and --to"
        )
    if stored.mode != "by_prefix" and not stored.language_pairs and any(current):
        logger.warning(
            f"this model's own prefix is {stored.prefix!r}, so it may not translate "
            f"{describe_pairs([(source, target)])}"
        )
    return options | {"prefix": translation_prefix(source, target)}


def check_prefix(stored: TextModel, prefix: str, subject: str = "the prefix") -> None:
    """Raises `ZooError` if `prefix` asks for a pair that the model is known to lack. T5 would
    answer in another language. `subject` starts the message."""
    pair = pair_in_prefix(prefix)
    if pair and stored.language_pairs and pair not in stored.language_pairs:
        raise _unknown_pair(stored, f"{subject} asks to {prefix.strip().rstrip(':')!r:.60}")


def check_chosen_pair(stored: TextModel) -> None:
    """Raises `ZooError` if a model's language tokens ask for a pair that it is known to lack."""
    source, target = (chosen(stored.tokenizer, side) for side in SIDES)
    is_declared = starts(stored.tokenizer) and stored.language_pairs
    if is_declared and source and target and (source, target) not in stored.language_pairs:
        raise _unknown_pair(stored, f"cannot translate {describe_pairs([(source, target)])}")


def _takes_language_prefix(stored: TextModel) -> bool:
    if stored.task or stored.model.config.is_language_model:
        return False
    if stored.language_pairs:
        return len(stored.language_pairs) > 1
    return stored.mode == "by_prefix" or pair_in_prefix(stored.prefix) is not None


def _code(stored: TextModel, option: str, language: str) -> str:
    check_text(language, option)
    declared = [code for pair in stored.language_pairs for code in pair]
    if code := language if language in declared else iso_code(language):
        return code
    known = f"; this model knows {describe_pairs(stored.language_pairs)}" if declared else ""
    raise ZooError(f"unknown {option} {language!r:.40}; give an ISO 639-1 code, such as de{known}")


def _unknown_pair(stored: TextModel, problem: str) -> ZooError:
    return ZooError(
        f"{problem}: this model knows only {describe_pairs(stored.language_pairs)}; "
        "with no --model or --prefix, --from and --to choose a model for the pair"
    )
