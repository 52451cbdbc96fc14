"""Chooses the translator for a pair of languages, when the user names no model."""

import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from zoo._core.errors import UnavailableError, ZooError
from zoo._core.validation import check_text
from zoo.data.language_codes import Pair, base_code, describe_pairs, iso_code
from zoo.pretrained.catalogue import BUNDLED_TRANSLATOR, T5_PAIRS, T5_SMALL
from zoo.pretrained.folder import CONFIG

logger = logging.getLogger(__name__)

DEFAULT_PAIR = ("en", "de")
_MANY_LANGUAGES = "facebook/m2m100_418M"


class DefaultTranslator(NamedTuple):
    """A Hub `repository`, the `options` to load it with, and the `pair` that chose it, if any."""

    repository: str
    options: dict[str, Any]
    pair: Pair | None

    @contextlib.contextmanager
    def downloading(self) -> Iterator[None]:
        """Wraps the loading. The user asked for no download, so one is announced and explained."""
        from zoo.pretrained import hub  # slow to import

        purpose = f" for {describe_pairs([self.pair])}" if self.pair else ""
        model = f"{self.repository}, the default model{purpose}"
        if not (Path(self.repository).is_dir() or hub.is_cached(self.repository, CONFIG)):
            size = "240 MB" if self.repository == T5_SMALL else "usually about 300 MB"
            # Python shows only warnings, unless the program has set up logging.
            level = logging.INFO if logger.isEnabledFor(logging.INFO) else logging.WARNING
            logger.log(level, f"Downloading {model}, from the Hugging Face Hub ({size}, once)")
        try:
            yield
        except hub.DownloadError as error:
            if error.repository != self.repository:
                raise
            message = f"cannot download {model} ({error.reason}); {self._advice()}"
            raise UnavailableError(message) from None

    def _advice(self) -> str:
        advice = "check the network and try again, or give --model a folder that holds a copy"
        if self.pair == DEFAULT_PAIR:
            return f"{advice}. --model {BUNDLED_TRANSLATOR} is bundled, but knows only captions"
        if self.repository != T5_SMALL:
            return f"{advice}. If Opus-MT lacks this pair, try --model {_MANY_LANGUAGES}"
        return advice


def choose_translator(options: dict[str, Any]) -> DefaultTranslator:
    """Returns T5-small for the pairs that it knows, and otherwise the pair's Opus-MT model."""
    if options.get("prefix") or options.get("task"):  # Of the two, only T5 reads these.
        return DefaultTranslator(T5_SMALL, options, None)
    source = options.get("source_language") or DEFAULT_PAIR[0]
    target = options.get("target_language") or DEFAULT_PAIR[1]
    pair = _code("source_language", source), _code("target_language", target)
    if pair[0] == pair[1]:
        raise ZooError(
            f"no model translates {describe_pairs([pair])}; give both --from (default: "
            f"{DEFAULT_PAIR[0]}) and --to (default: {DEFAULT_PAIR[1]})"
        )
    repository = T5_SMALL if pair in T5_PAIRS else f"Helsinki-NLP/opus-mt-{pair[0]}-{pair[1]}"
    # The model gets the languages as they were given, so that it can refuse a script or a region.
    languages = {"source_language": source, "target_language": target}
    return DefaultTranslator(repository, options | languages, pair)


def _code(option: str, language: str) -> str:
    check_text(language, option)
    code = base_code(language)
    # Opus-MT also has languages, and groups of them, that have only a three-letter code.
    if not (iso_code(code) or re.fullmatch("[a-z]{3}", code)):
        raise ZooError(f"unknown {option} {language!r:.40}; give an ISO 639-1 code, such as fr")
    return code
