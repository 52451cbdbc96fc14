"""Runs a text model's search on pieces of text that it takes whole."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from zoo._core.words import LETTER
from zoo.data.processors.prompter import Output
from zoo.data.processors.text import TextProcessor
from zoo.decoding.program import Attend, Row, Search
from zoo.inference.drafts import DraftStats, drafted
from zoo.inference.engine import Engine
from zoo.inference.pipeline import Pipeline
from zoo.inference.search import search_rows

_MOST_BANS = 12  # rounds of ruling out a way to spell a banned word


class _Fields(NamedTuple):
    text: str
    score: float
    complete: bool = True


class Translation(_Fields):
    """An output and its score. `complete` is False if the length limit ended it.

    Attributes:
        warnings: all that may be missing or wrong. It is no member of the tuple.
        tokens_per_pass: with a draft, how many tokens each of the model's passes gained.
    """

    warnings: tuple[str, ...] = ()
    tokens_per_pass: float | None = None


def joined_translation(text: str, parts: Sequence[Output]) -> Translation:
    """The result whose `text` is made of these outputs. Its score is the mean of theirs."""
    score = sum(part.score for part in parts) / max(len(parts), 1)
    translation = Translation(text, score, all(part.complete for part in parts))
    stats = DraftStats().plus(*(DraftStats.of(part.details) for part in parts))
    translation.tokens_per_pass = stats.tokens_per_pass
    return translation


class TextRequest(NamedTuple):
    processor: TextProcessor
    ids: list[int]
    forced: list[int]  # how the output must start
    place: tuple[int, int]  # the line and its piece, which seed a sample
    draft: list[int] | None = None


@dataclasses.dataclass(frozen=True)
class Searcher:
    """`banned` matches what no output may hold. `helper` drafts through its text. `watcher`
    is told of the first request's tokens so far, where no later step can take them back."""

    engine: Engine
    decoding: Any
    run: Any
    banned: regex.Pattern | None
    helper: Pipeline | None = None
    watcher: Callable[[list[int]], None] | None = None

    def __call__(self, requests: Sequence[TextRequest]) -> list[list[Output]]:
        """Each request's outputs, best first.

        A ban on tokens would also rule out every longer word that starts alike, and miss other
        spellings. So only a row that has written a banned word is searched again, without the token
        that began it.
        """
        requests = self._with_drafts(requests, self.helper) if self.helper else requests
        rows, is_drafted = (
            list(map(self._row, requests)),
            any(x.draft is not None for x in requests),
        )
        results: list[list[Output]] = [[] for _ in rows]
        waiting = list(range(len(rows)))
        if is_watched := bool(self.watcher and self.decoding.paths == 1 and not self.banned):
            self.engine.programs.watcher = self.watcher
        for attempt in range(_MOST_BANS):
            if not waiting:
                break
            own = [rows[i] for i in waiting]
            search = Search(
                self.decoding,
                any(x["prefix"] for x in own),
                banning=bool(attempt),
                drafted=is_drafted,
                watched=is_watched,
            )
            places = [requests[i].place for i in waiting]
            found = search_rows(self.engine, requests[0].processor, search, own, self.run, places)
            for i, outputs in zip(waiting, found, strict=True):
                results[i] = outputs
            culprits = {i: self._culprits(requests[i], results[i]) for i in waiting}
            for i in (waiting := [i for i in waiting if culprits[i]]):
                rows[i]["banned"] += culprits[i]
        return results

    def faults(self, text: str, complete: bool) -> Iterator[str]:
        """A warning for each way in which the search fell short of what was asked."""
        if not complete:
            yield "the output stops at the length limit; see max_length"
        if self.banned and (word := self.banned.search(text)):
            yield f"the output still holds {word[0]!r}"

    def attention(self, pairs: Sequence[tuple[TextRequest, Output]]) -> list[np.ndarray | None]:
        """For each, `[readings, output tokens, the request's own tokens]`, if the engine has it.

        Some layers look hardest at a word's source a step after writing it (Chen et al. 2020), so
        each layer gives two readings.
        """
        if (
            not (pairs and self.engine.shows_attention)
            or pairs[0][0].processor.config.is_language_model
        ):
            return [None] * len(pairs)
        rows = [x.processor.row(x.ids) | {"target": x.processor.framed(y.tokens)} for x, y in pairs]
        results: list[np.ndarray | None] = []
        for (request, found), row in zip(
            pairs, self.engine.run(Attend(), rows, self.run), strict=True
        ):
            lead, given = len(request.processor.lead), len(request.processor.prompt()[1:])
            weights = row["attention"][..., lead : lead + len(request.ids)]
            slots = np.flatnonzero(row["writes"])[given:]
            now = np.resize(slots, len(found.tokens))
            later = slots[1:] if len(slots) > len(now) else now
            results.append(np.concatenate([weights[:, now], weights[:, later]]))
        return results

    def _with_drafts(self, requests: Sequence[TextRequest], helper: Pipeline) -> list[TextRequest]:
        own = helper.stored.processor
        texts = (x.processor.tokenizer.decode(x.ids) for x in requests)
        # A draft of the start alone costs only time.
        rows = [own.row(own.ids(text)[: own.room]) for text in texts]
        drafts = drafted(helper, rows, self.run, requests[0].processor) if rows else []
        return [x._replace(draft=draft) for x, draft in zip(requests, drafts, strict=True)]

    def _row(self, request: TextRequest) -> Row:
        row = request.processor.row(request.ids)
        return row | {"prefix": request.forced, "draft": request.draft or []}

    def _culprits(self, request: TextRequest, outputs: list[Output]) -> list[int]:
        """The token that begins each banned word, or the last word of each banned phrase."""
        culprits = []
        for tokens, text, *_ in outputs if self.banned else ():
            for match in self.banned.finditer(text):  # type: ignore[union-attr]
                start = match.end() - len(match[0].split()[-1])
                sizes = (len(request.processor.decode(tokens[: i + 1])) for i in range(len(tokens)))
                culprits.append(
                    next(x for x, size in zip(tokens, sizes, strict=True) if size > start)
                )
        return culprits


def banning(words: Sequence[str]) -> regex.Pattern | None:
    """Matches each of these as whole words, in any letter case."""
    choices = "|".join(r"\s+".join(map(regex.escape, word.split())) for word in words)
    return regex.compile(rf"(?<!{LETTER})(?:{choices})(?!{LETTER})", regex.I) if words else None
