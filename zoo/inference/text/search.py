"""Runs a text model's search on pieces of text that already fit the model."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import regex

from zoo._core.words import LETTER
from zoo.data.processors.prompter import Output
from zoo.data.processors.text import TextProcessor
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Attend, Row, Score, Search
from zoo.inference.drafts import DraftStats, drafted
from zoo.inference.engine import Engine
from zoo.inference.pipeline import Pipeline
from zoo.inference.search import AT_LIMIT, search_rows
from zoo.inference.text import missing_letters

if TYPE_CHECKING:
    from zoo.inference.text.translator import TextOptions
_MOST_BANS = 12  # searches of one row, each of which bans another spelling of a banned word


class _Fields(NamedTuple):
    text: str
    score: float
    complete: bool = True


class Translation(_Fields):
    """One result of `Translator.search`: the tuple `(text, score, complete)`.

    `complete` is False if the length limit ended the text. The attributes below are not items of
    the tuple.

    Attributes:
        warnings: what may be missing or wrong.
        tokens_per_pass: with a draft, the mean number of tokens accepted in a decoder pass.
        confidence: the mean log-probability of a token, in the sentence where that is lowest.

    Example:
        >>> import zoo
        >>> best, second = zoo.load("multi30k-en-de").search("A dog runs.", n_best=2)[0]
        >>> best.text, best.complete, best.score > second.score
        ('Ein Hund rennt.', True, True)
    """

    warnings: tuple[str, ...] = ()
    tokens_per_pass: float | None = None
    confidence: float = 0.0


def joined_translation(text: str, parts: Sequence[Output]) -> Translation:
    """Returns the `Translation` of a `text` made of these outputs, with their mean score."""
    score = sum(part.score for part in parts) / max(len(parts), 1)
    translation = Translation(text, score, all(part.complete for part in parts))
    stats = DraftStats().plus(*(DraftStats.of(part.details) for part in parts))
    translation.tokens_per_pass = stats.tokens_per_pass
    translation.confidence = min((part.log_prob for part in parts), default=0.0)
    return translation


class TextRequest(NamedTuple):
    processor: TextProcessor
    ids: list[int]
    forced: list[int]  # the target prefix
    place: tuple[int, int]  # the numbers of the line and of its piece, which seed sampling
    draft: list[int] | None = None


@dataclasses.dataclass(frozen=True)
class Searcher:
    """Searches for the outputs of `TextRequest`s, with one call's options."""

    engine: Engine
    decoding: DecodingOptions
    run: "TextOptions"
    banned: regex.Pattern | None  # matches what no output may contain
    helper: Pipeline | None = None  # a draft model with another vocabulary
    # Gets the first request's tokens so far, provided that no later step can change them.
    watcher: Callable[[list[int]], None] | None = None
    # If given, collects each request whose output is part of an answer, with that output.
    kept: list[tuple[TextRequest, Output]] | None = None

    def __call__(self, requests: Sequence[TextRequest]) -> list[list[Output]]:
        """Returns each request's outputs, best first.

        Banning tokens up front would also rule out longer words that start alike, and miss other
        spellings. So a row is searched again only if it wrote a banned word, without the token that
        began that word.
        """
        requests = self._with_drafts(requests, self.helper) if self.helper else requests
        rows = [self._row(request) for request in requests]
        is_drafted = any(request.draft is not None for request in requests)
        results: list[list[Output]] = [[] for _ in rows]
        waiting = list(range(len(rows)))
        is_watched = bool(self.watcher and self.decoding.paths == 1 and not self.banned)
        if is_watched:
            self.engine.programs.watcher = self.watcher
        search = Search(self.decoding, drafted=is_drafted, watched=is_watched)
        for attempt in range(_MOST_BANS):
            if not waiting:
                break
            batch = [rows[i] for i in waiting]
            prefixed = any(row["prefix"] for row in batch)
            search = dataclasses.replace(search, prefixed=prefixed, banning=attempt > 0)
            places = [requests[i].place for i in waiting]
            found = search_rows(self.engine, requests[0].processor, search, batch, self.run, places)
            found = self._mended([requests[i] for i in waiting], found)
            for i, outputs in zip(waiting, found, strict=True):
                results[i] = outputs
            to_ban = {i: self._tokens_to_ban(requests[i], results[i]) for i in waiting}
            waiting = [i for i in waiting if to_ban[i]]
            for i in waiting:
                rows[i]["banned"] += to_ban[i]
        return results

    def keep(self, request: TextRequest, output: Output) -> None:
        """Reports that `output` goes into the best answer, unlike one that a retry replaced."""
        if self.kept is not None:
            self.kept.append((request, output))

    def faults(self, text: str, complete: bool) -> Iterator[str]:
        """Yields a warning if the output was cut short, or still contains a banned word."""
        if not complete:
            yield AT_LIMIT
        if self.banned and (word := self.banned.search(text)):
            yield f"the output still holds {word[0]!r}"

    def attention(self, pairs: Sequence[tuple[TextRequest, Output]]) -> list[np.ndarray | None]:
        """Returns each pair's cross-attention `[2 * layers, output tokens, source tokens]` or None.

        Some layers attend most to a word's source one step after writing it (Chen et al. 2020), so
        each layer's weights are given both at that token's step and at the next.
        """
        has_attention = pairs and self.engine.shows_attention
        if not has_attention or pairs[0][0].processor.config.is_language_model:
            return [None] * len(pairs)
        rows = [x.processor.row(x.ids) | {"target": x.processor.framed(y.tokens)} for x, y in pairs]
        attended = self.engine.run(Attend(), rows, self.run)
        results: list[np.ndarray | None] = []
        for (request, output), row in zip(pairs, attended, strict=True):
            lead, prompt_length = len(request.processor.lead), len(request.processor.prompt()[1:])
            weights = row["attention"][..., lead : lead + len(request.ids)]
            slots = np.flatnonzero(row["writes"])[prompt_length:]
            now = np.resize(slots, len(output.tokens))
            later = slots[1:] if len(slots) > len(now) else now
            results.append(np.concatenate([weights[:, now], weights[:, later]]))
        return results

    def _mended(self, requests: list[TextRequest], found: list[list[Output]]) -> list[list[Output]]:
        """Returns the outputs with the letters that the model cannot write put in their texts."""
        if not self.engine.can_score:
            return found
        if "prefix" not in self.engine.programs.model.decoder.takes:
            return found  # Only a left-to-right decoder can score the start of a text.

        def score(rows: list[Row]) -> list[float]:
            return [float(x["scores"]) for x in self.engine.run(Score(0.0), rows, self.run)]

        written = [
            missing_letters.Written(request.processor, request.ids, output.text)
            for request, outputs in zip(requests, found, strict=True)
            for output in outputs
        ]
        texts = iter(missing_letters.mended(written, score))
        return [[output._replace(text=next(texts)) for output in outputs] for outputs in found]

    def _with_drafts(self, requests: Sequence[TextRequest], helper: Pipeline) -> list[TextRequest]:
        processor = helper.stored.processor
        texts = (x.processor.tokenizer.decode(x.ids) for x in requests)
        # A source that is too long for the draft model is truncated, which costs only speed.
        rows = [processor.row(processor.ids(text)[: processor.room]) for text in texts]
        drafts = drafted(helper, rows, self.run, requests[0].processor) if rows else []
        return [x._replace(draft=draft) for x, draft in zip(requests, drafts, strict=True)]

    def _row(self, request: TextRequest) -> Row:
        row = request.processor.row(request.ids)
        return row | {"prefix": request.forced, "draft": request.draft or []}

    def _tokens_to_ban(self, request: TextRequest, outputs: list[Output]) -> list[int]:
        """Returns the first token of each banned word, or of a banned phrase's last word."""
        if not self.banned:
            return []
        to_ban = []
        for tokens, text, *_ in outputs:
            for match in self.banned.finditer(text):
                start = match.end() - len(match[0].split()[-1])
                ends = (len(request.processor.decode(tokens[: i + 1])) for i in range(len(tokens)))
                to_ban.append(next(x for x, end in zip(tokens, ends, strict=True) if end > start))
        return to_ban


def banning(words: Sequence[str]) -> regex.Pattern | None:
    """Returns a pattern that matches any of `words` as whole words, in any letter case."""
    choices = "|".join(r"\s+".join(map(regex.escape, word.split())) for word in words)
    return regex.compile(rf"(?<!{LETTER})(?:{choices})(?!{LETTER})", regex.I) if words else None
