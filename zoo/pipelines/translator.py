"""A loaded text model, to call on strings."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from zoo.decoding.options import IMPOSSIBLE
from zoo.errors import ZooError
from zoo.pipelines.base import Pipeline
from zoo.pipelines.sentences import split_to_fit
from zoo.processors.text import TextProcessor
from zoo.runtime.base import RunOptions
from zoo.runtime.program import Row, Score, Search
from zoo.store.stored import TextModel
from zoo.validation import check_text

logger = logging.getLogger(__name__)

# Lines are sorted into batches this many at a time, which bounds memory on a long file.
CHUNK_LINES = 4096


class Translation(NamedTuple):
    """An output and its score. `complete` is False if the length limit ended it."""

    text: str
    score: float
    complete: bool = True


@dataclasses.dataclass(frozen=True)
class TextOptions(RunOptions):
    """`prefix` goes before each source, such as T5's `"summarize: "`."""

    prefix: str = ""


class Translator(Pipeline):
    """Turns texts into texts. The options are the fields of `TextOptions` and `DecodingOptions`.

    Args:
        draft: a parallel model whose output the model checks, many tokens at a step.
        rerank: an autoregressive model that chooses among the lengths that the model tried.
    """

    verb = "translate"

    def __init__(
        self,
        text_model: TextModel,
        draft: TextModel | None = None,
        rerank: TextModel | None = None,
        **options: Any,
    ) -> None:
        self.task = text_model.task
        if draft:
            greedy = text_model.decoding.override(beam_size=1, n_best=1)
            text_model = dataclasses.replace(text_model, decoding=greedy)
        run = TextOptions(prefix=text_model.prefix)
        super().__init__(text_model, run, options, drafter=draft, reranker=rerank)

    @property
    def text_model(self) -> TextModel:
        """The model with this translator's prefix and decoding."""
        return self.stored

    @overload
    def __call__(self, texts: str, **options: Any) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str], **options: Any) -> list[str]: ...
    def __call__(self, texts: str | Iterable[str], **options: Any) -> str | list[str]:
        """The best output for each text. Takes the arguments of `search`."""
        if (options.get("n_best") or 1) != 1:
            raise ZooError("a call returns one output for each text; use .search() for n_best")
        outputs = [found[0].text for found in warn_of_cuts(self.search(texts, **options))]
        return outputs[0] if isinstance(texts, str) else outputs

    def search(
        self,
        texts: str | Iterable[str],
        target_prefix: str | Sequence[str] | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """The `n_best` outputs for each text, best first.

        Each output starts with `target_prefix`: one string for all texts, or one for each.
        """
        return list(self.stream(texts, target_prefix, **options))

    def stream(
        self,
        texts: str | Iterable[str],
        target_prefix: str | Sequence[str] | None = None,
        chunk_size: int | None = None,
        **options: Any,
    ) -> Iterator[list[Translation]]:
        """As `search`, for input of any size: it holds only `chunk_size` texts at a time."""
        stored, run = self._settle(options)
        texts = _checked(texts, "line")
        if target_prefix is None or isinstance(target_prefix, str):
            prefixes: Iterable[str] = itertools.repeat(target_prefix or "")
        else:
            texts, prefixes = list(texts), target_prefix
            if len(texts) != len(target_prefix):
                raise ZooError(f"got {len(texts)} texts but {len(target_prefix)} target prefixes")
        lines = zip(itertools.count(1), texts, prefixes)
        while chunk := list(itertools.islice(lines, chunk_size or CHUNK_LINES)):
            yield from self._translate(chunk, stored, run)

    def score(self, sources: Iterable[str], targets: Iterable[str], **options: Any) -> list[float]:
        """What a search would score each target. With `length_penalty=0`, its log-probability."""
        stored, run = self._settle(options)
        sources, targets = list(_checked(sources, "pair")), list(_checked(targets, "pair"))
        if len(sources) != len(targets):
            raise ZooError(f"got {len(sources)} sources but {len(targets)} targets")
        rows, most = [], self.model.config.max_length
        for number, (source, target) in enumerate(zip(sources, targets, strict=True), start=1):
            rows.append({"source": stored.source_ids(source), "target": stored.target_ids(target)})
            if max(map(len, rows[-1].values())) > most:
                raise ZooError(f"pair {number} has more than the model's {most} tokens")
        found = self.runtime.run(Score(stored.decoding.length_penalty), rows, run)
        return [float(row["scores"]) for row in found]

    def _settle(self, changes: dict[str, Any]) -> tuple[TextModel, TextOptions]:
        stored, run = super()._settle(changes)
        stored = dataclasses.replace(stored, prefix=run.prefix)
        if run.prefix and self.task == "parsing":
            raise ZooError("a parser takes no prefix: its whole input goes into the tree")
        if stored.processor.room < 1:
            raise ZooError(
                f"the prefix fills all of the model's {self.model.config.max_length} tokens"
            )
        return stored, run

    def _translate(
        self, lines: list[tuple[int, str, str]], stored: TextModel, run: TextOptions
    ) -> Iterator[list[Translation]]:
        processor, decoding, rows, counts = stored.processor, stored.decoding, [], []
        for number, text, target_prefix in lines:
            forced, pieces = _forced_ids(stored, target_prefix), _pieces(processor, number, text)
            counts.append(len(pieces))
            for part, piece in enumerate(pieces):
                rows.append(processor.row(piece) | {"prefix": [] if part else forced})
                if decoding.samples:
                    # Seeded by the line: its samples depend on no batch, and repeated lines differ.
                    seed = None if decoding.seed is None else [decoding.seed, number, part]
                    shape = (decoding.n_best, self.model.config.max_length)
                    rows[-1]["noise"] = np.random.default_rng(seed).random(shape, "float32")
        unseeded = dataclasses.replace(decoding, seed=None)  # A new seed must not compile anew.
        search = Search(unseeded, prefixed=any(row["prefix"] for row in rows))
        found = (_read(processor, row) for row in self.runtime.run(search, rows, run))
        for count in counts:
            yield _join(list(itertools.islice(found, count)))


def warn_of_cuts(results: Iterable[list[Translation]]) -> Iterator[list[Translation]]:
    """Passes results on, for a caller that will show their text alone."""
    for number, found in enumerate(results, start=1):
        if not found[0].complete:
            logger.warning(f"line {number}: the output stops at the length limit; see max_length")
        yield found


def _checked(texts: str | Iterable[str], unit: str) -> Iterator[str]:
    """One string is one text, not a text for each of its characters."""
    for number, text in enumerate([texts] if isinstance(texts, str) else texts, start=1):
        check_text(text, f"{unit} {number}")
        yield text


def _pieces(processor: TextProcessor, number: int, text: str) -> list[list[int]]:
    ids, room = processor.ids(text), processor.room
    if len(ids) <= room:
        return [ids] if ids else []
    if processor.task:  # Pieces of a question or of a tree would make no sense.
        raise ZooError(f"line {number} has {len(ids)} tokens, over the model's {room}; shorten it")
    return split_to_fit(text, processor)


def _forced_ids(stored: TextModel, target_prefix: str) -> list[int]:
    check_text(target_prefix, "target_prefix")
    ids = stored.tokenizer.encode(target_prefix)
    if ids and stored.task == "parsing":
        raise ZooError("target_prefix does not apply to a parser")
    if len(ids) > (stored.decoding.max_length or stored.model.config.max_length - 1):
        raise ZooError(f"the target prefix is longer than an output may be: {target_prefix!r:.40}")
    if stored.tokenizer.unknown_id in ids:
        raise ZooError(f"the model cannot write a character in {target_prefix!r:.40}")
    return ids


def _read(processor: TextProcessor, found: Row) -> list[Translation]:
    hypotheses = zip(*(found[x] for x in ("tokens", "lengths", "scores", "at_limit")), strict=True)
    return [
        Translation(processor.decode(tokens[:length]), float(score), not at_limit)
        for rank, (tokens, length, score, at_limit) in enumerate(hypotheses)
        if rank == 0 or score > IMPOSSIBLE / 2
    ]


def _join(pieces: list[list[Translation]]) -> list[Translation]:
    """A paragraph's n-th best output is its sentences' n-th best, with their mean score."""
    if not pieces:
        return [Translation("", 0.0)]
    return [
        Translation(
            " ".join(part.text for part in parts if part.text),
            sum(part.score for part in parts) / len(parts),
            all(part.complete for part in parts),
        )
        for parts in zip(*pieces, strict=False)
    ]
