"""What every translator does with strings, whatever runs its model. Imports no Keras."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from zoo.data import Tokenizer, tasks
from zoo.decoding.options import IMPOSSIBLE, DecodingOptions
from zoo.errors import ZooError
from zoo.inference.batching import Job
from zoo.inference.segments import segment
from zoo.inference.settings import TextOptions
from zoo.progress import progress_bar
from zoo.validation import check_text

logger = logging.getLogger(__name__)

# Lines are sorted into batches this many at a time, which bounds memory on a long file.
CHUNK_LINES = 4096


class Translation(NamedTuple):
    """An output and its score. `complete` is False if the length limit ended it."""

    text: str
    score: float
    complete: bool = True


class TextTranslator:
    """Splits, tokenises, and joins again. A subclass settles the options and runs the search."""

    verb = "translate"

    def __init__(
        self, tokenizer: Tokenizer, max_length: int, end_id: int, causal: bool, task: str | None
    ) -> None:
        self.tokenizer = tokenizer
        self._max_length = max_length
        self._end_id = end_id
        self._causal = causal
        self.task = task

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
        texts = [texts] if isinstance(texts, str) else texts
        return list(self.stream(texts, target_prefix, **options))

    def stream(
        self,
        texts: Iterable[str],
        target_prefix: str | Sequence[str] | None = None,
        chunk_size: int | None = None,
        **options: Any,
    ) -> Iterator[list[Translation]]:
        """As `search`, for input of any size: it holds only `chunk_size` texts at a time."""
        run, decoding = self._options(options)
        if target_prefix is None or isinstance(target_prefix, str):
            prefixes: Iterable[str] = itertools.repeat(target_prefix or "")
        else:
            texts, prefixes = list(texts), target_prefix
            if len(texts) != len(target_prefix):
                raise ZooError(f"got {len(texts)} texts but {len(target_prefix)} target prefixes")
        lines = zip(itertools.count(1), texts, prefixes)
        while chunk := list(itertools.islice(lines, chunk_size or CHUNK_LINES)):
            yield from self._translate(chunk, run, decoding)

    def _options(self, changes: dict[str, Any]) -> tuple[TextOptions, DecodingOptions]:
        raise NotImplementedError

    def _generate(self, job: Job, run: TextOptions) -> Iterable[tuple[int, Sequence[Any]]]:
        """Each row's number, and its hypotheses' tokens, lengths, scores and `at_limit`."""
        raise NotImplementedError

    def _check_prefix(self, prefix: str) -> None:
        if prefix and self.task == "parsing":
            raise ZooError("a parser takes no prefix: its whole input goes into the tree")
        if len(self.tokenizer.encode(prefix)) + 2 > self._max_length:
            raise ZooError(f"the prefix fills all of the model's {self._max_length} tokens")

    def _translate(
        self, lines: list[tuple[int, str, str]], run: TextOptions, decoding: DecodingOptions
    ) -> Iterator[list[Translation]]:
        lead = self.tokenizer.encode(run.prefix)
        sources, prefixes, places, counts = [], [], [], []
        for number, text, target_prefix in lines:
            check_text(text, f"line {number}")
            forced = self._forced_ids(target_prefix, decoding)
            pieces = self._pieces(number, text, self._max_length - len(lead) - 1)
            counts.append(len(pieces))
            for part, piece in enumerate(pieces):
                sources.append([*lead, *piece, self._end_id])
                prefixes.append([] if part else forced)
                places.append((number, part))

        def noise(row: int) -> np.ndarray:
            # Seeded by the line, so that its samples depend on no batch, and repeated lines differ.
            random = np.random.default_rng(
                None if decoding.seed is None else [decoding.seed, *places[row]]
            )
            return random.random((decoding.n_best, self._max_length), "float32")

        found: dict[int, list[Translation]] = {}
        search = dataclasses.replace(decoding, seed=None)  # A new seed must not compile anew.
        with progress_bar(run.progress) as bar:
            results = self._generate(Job(sources, search, prefixes, noise), run)
            for row, hypotheses in bar.track(results, len(sources), description="Decoding"):
                found[row] = self._read(hypotheses)
        in_order = (found[row] for row in range(len(sources)))
        for count in counts:
            yield _join(list(itertools.islice(in_order, count)))

    def _pieces(self, number: int, text: str, room: int) -> list[list[int]]:
        if self.task is None:
            return segment(text, self.tokenizer, room)
        # Pieces of a question or of a tree would make no sense.
        ids = self.tokenizer.encode(tasks.as_source(self.task, text))
        if len(ids) > room:
            raise ZooError(
                f"line {number} has {len(ids)} tokens, over the model's {room}; shorten it"
            )
        return [ids] if ids else []

    def _forced_ids(self, target_prefix: str, decoding: DecodingOptions) -> list[int]:
        check_text(target_prefix, "target_prefix")
        ids = self.tokenizer.encode(target_prefix)
        if ids and (not self._causal or self.task == "parsing"):
            raise ZooError("target_prefix does not apply to a parallel or CTC model, or a parser")
        if len(ids) > (decoding.max_length or self._max_length - 1):
            raise ZooError(
                f"the target prefix is longer than an output may be: {target_prefix!r:.40}"
            )
        if self.tokenizer.unknown_id in ids:
            raise ZooError(f"the model cannot write a character in {target_prefix!r:.40}")
        return ids

    def _read(self, found: Sequence[Any]) -> list[Translation]:
        return [
            Translation(self.tokenizer.decode(tokens[:length]), float(score), not at_limit)
            for rank, (tokens, length, score, at_limit) in enumerate(zip(*found, strict=True))
            if rank == 0 or score > IMPOSSIBLE / 2
        ]


def warn_of_cuts(results: Iterable[list[Translation]]) -> Iterator[list[Translation]]:
    """Passes results on, for a caller that will show their text alone."""
    for number, found in enumerate(results, start=1):
        if not found[0].complete:
            logger.warning(f"line {number}: the output stops at the length limit; see max_length")
        yield found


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
