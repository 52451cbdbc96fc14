"""Chooses the loaded model for a pair of languages, and identifies the language of a text."""

import collections
import threading
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from zoo._core.errors import ZooError
from zoo.data import language_id
from zoo.data.language_codes import base_code, english_name
from zoo.data.tokenizers.languages import starts

SURE = 0.5  # the probability at which a text's language counts as known
_PLAUSIBLE = 0.1  # as Mandarin is for a short text that looks most like Cantonese
_NO_LANGUAGE = "zxx"  # ISO's code for what is not language, such as a URL
_SAMPLE = 4000  # characters that are enough to identify a language
_ALIASES = {"zh-hans": "zh", "zt": "zh-hant"}  # LibreTranslate has two codes for each of these.
_LOADING = threading.Lock()


class Route(NamedTuple):
    """A translator, and the options that set it to one pair of languages."""

    translator: Any
    options: dict[str, str]


class Translators:
    """The pairs that the `pipelines` translate. Where several have a pair, the first gets it.

    Attributes:
        codes: the code of each language, such as `de` or `zh-Hant`.
    """

    def __init__(self, pipelines: Mapping[str, Any]) -> None:
        self._routes: dict[str, dict[str, list[Route]]] = collections.defaultdict(dict)
        for pipeline in pipelines.values():
            for source, target, options in language_pairs(pipeline):
                self._routes[source].setdefault(target, []).append(Route(pipeline, options))
        targets = {target for routes in self._routes.values() for target in routes}
        self.codes = sorted({*self._routes, *targets})
        self._by_key = {_key(code): code for code in self.codes}

    def code(self, given: str) -> str:
        """Returns our spelling of a language's code, or raises `ZooError` if no model has it."""
        if _key(given) not in self._by_key:
            raise ZooError(f"{given:.40} is not supported; see /languages")
        return self._by_key[_key(given)]

    def targets(self, source: str) -> list[str]:
        return sorted(self._routes.get(source, ()))

    def sources(self, target: str) -> list[str]:
        return [source for source, routes in self._routes.items() if target in routes]

    def route(self, source: str, target: str, translator: Any = None) -> Route:
        """Returns the route for a pair, through `translator` if that is given."""
        for route in self._routes.get(source, {}).get(target, ()):
            if translator in (None, route.translator):
                return route
        raise ZooError(
            f"{language_name(target)} ({target}) is not available as a target language from "
            f"{language_name(source)} ({source})"
        )


def language_name(code: str) -> str:
    base, _, script = code.partition("-")
    return english_name(base) + (f" ({script})" if script else "")


def language_pairs(pipeline: Any) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Yields each source and target that a pipeline is known to translate, with their options."""
    if pipeline.verb != "translate":
        return
    if pipeline.stored.language_pairs:
        for source, target in pipeline.stored.language_pairs:
            yield source, target, {"source_language": source, "target_language": target}
        return
    processor = pipeline.stored.processor
    targets = _choices(pipeline.tokenizer, "target", processor.target_language)
    for source, told in _choices(pipeline.tokenizer, "source", processor.language).items():
        yield from ((source, x, told | options) for x, options in targets.items() if x != source)


def _choices(tokenizer: Any, side: str, fixed: str | None) -> dict[str, dict[str, str]]:
    """Maps the code of each language on one side to the option that chooses it. A code keeps its
    script only if the model has the language in several."""
    if side not in starts(tokenizer):
        return {fixed: {}} if fixed else {}
    counts = collections.Counter(map(base_code, tokenizer.languages))
    choices = {}
    for own_code in tokenizer.languages:
        base, script = base_code(own_code), own_code.partition("_")[2]
        code = f"{base}-{script}" if script and counts[base] > 1 else base
        choices[code] = {f"{side}_language": own_code}
    return choices


def _key(code: str) -> str:
    return _ALIASES.get(code.lower(), code.lower())


class Guess(NamedTuple):
    language: str
    probability: float


def identify(text: str, expected: Collection[str], target: str | None = None) -> Guess:
    """Returns the language of `text`. A few words can look like any language, so an unexpected one
    must be `SURE`; otherwise this returns the likeliest `expected` one, with its low probability.
    The `target` language needs only to be the likeliest."""
    if not any(map(str.isalpha, text)):
        return Guess(next(iter(expected), "en"), 0.0)
    with _LOADING:
        identifier = language_id.identifier()
    codes = {_key(code): code for code in expected}
    ranked = identifier.rank(text[:_SAMPLE])
    guesses = [Guess(codes.get(x, x), p) for x, p in ranked if x != _NO_LANGUAGE]
    best = guesses[0]
    fallback = next((guess for guess in guesses if guess.language in expected), best)
    is_clear = best.probability >= SURE and fallback.probability < _PLAUSIBLE
    return best if is_clear or best.language == target else fallback
