"""Sequence-level distillation (Kim and Rush 2016): a teacher's outputs replace the targets."""

import collections
import contextlib
import copy
import dataclasses
import hashlib
import itertools
import json
import logging
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.files import cache_folder, write_atomically
from zoo._core.progress import tracked
from zoo.data.corpus import Corpus, Pair, PairFile
from zoo.data.lines import read_lines
from zoo.inference import TextModel, Translator
from zoo.inference.engine import RunOptions
from zoo.models import ModelConfig
from zoo.models.weights import named_weights, plain_weights
from zoo.pretrained.stored import text_settings

_TRIES = 100  # for each sentence that is wanted
_SHORT_SHARE = 1 / 16  # for short sentences, and again for very short ones

logger = logging.getLogger(__name__)

CHUNK_LINES = 1024

_MOST_SPLICED_FROM = 200_000  # sentences


def spliced(sentences: Sequence[str], count: int, seed: int) -> Iterator[str]:
    """Up to `count` new sources: mostly of a usual length, then short ones.

    A student that has seen only sentences of the usual length drops words from shorter ones.
    """
    rows = [words for x in sentences if (words := x.split())]
    shortest, longest = np.percentile(list(map(len, rows)), [2, 98])
    seen, few = set(map(" ".join, rows)), int(count * _SHORT_SHARE)

    def new(made: Iterator[list[str]], wanted: int, least: float, most: float) -> Iterator[str]:
        total = len(seen) + wanted
        for words in itertools.islice(made, _TRIES * wanted):
            if least <= len(words) <= most and (text := " ".join(words)) not in seen:
                seen.add(text)
                yield text
            if len(seen) == total:
                return

    splices = _splices(rows, random.Random(seed))
    yield from new(splices, count - 2 * few, shortest, longest)
    yield from new(splices, few, 1, shortest)
    yield from new(splices, few, 1, shortest * 2 / 3)


def _splices(rows: list[list[str]], chance: random.Random) -> Iterator[list[str]]:
    """The start of one sentence up to a word, then the rest of another from that same word."""
    places = collections.defaultdict(list)
    for words in rows:
        for place, word in enumerate(words):
            places[word].append((words, place))
    while True:
        first = chance.choice(rows)
        cut = chance.randrange(len(first))
        second, join = chance.choice(places[first[cut]])
        yield first[:cut] + second[join:]


def distil(
    teacher: TextModel | Translator, corpus: Corpus, original: TextModel | None = None
) -> Corpus:
    """The `corpus` with the translations of `teacher` as targets.

    Each chunk is cached under a hash of the teacher and its lines, so an interrupted run resumes,
    and a changed teacher or corpus is never answered with stale text. On a CPU, a teacher from
    `zoo.load` is the faster, since it runs on LiteRT; its Keras model, given as
    `original`, then need not be loaded again for the hash.
    """
    size, counts = len(corpus.pairs), collections.Counter[str]()
    translator = teacher if isinstance(teacher, Translator) else Translator(teacher)
    engine = translator.engine.choose_engine(RunOptions(), size)  # for the whole, not a chunk
    # Of a copy, since asking for the Keras model moves a translator off LiteRT.
    fingerprint = _fingerprint(translator.stored, (original or copy.copy(translator)).model)
    folder = cache_folder() / "distilled"
    logger.info(f"Distilling {size:,} lines, cached in {folder}")

    def distilled(chunk: Sequence[Pair]) -> list[Pair]:
        sources = [pair.source for pair in chunk]
        key = hashlib.sha256(json.dumps([fingerprint, sources]).encode()).hexdigest()
        outputs = _cached(folder / f"{key}.json", len(chunk))
        if outputs is None:
            found = translator.search(sources, engine=engine)
            outputs = [best.text if best.complete else None for best, *_ in found]
            write_atomically(folder / f"{key}.json", json.dumps(outputs).encode())
        else:
            counts["reused"] += len(chunk)
        # An output that ran into the length limit is no translation: the original is better.
        counts["cut"] += outputs.count(None)
        return [
            pair if output is None else pair._replace(target=output)
            for pair, output in zip(chunk, outputs, strict=True)
        ]

    every = itertools.chain.from_iterable(map(distilled, corpus.chunks(CHUNK_LINES)))
    pairs = PairFile(pair for pair in tracked(every, size, "Distilling") if pair.target)
    logger.info(
        f"{counts['reused']:,} lines came from the cache; "
        f"{counts['cut']:,} that the teacher did not finish keep their targets, if they have any"
    )
    return dataclasses.replace(corpus, pairs=pairs)


def _fingerprint(teacher: TextModel, model: Any) -> str:
    settings = [
        model.architecture(),
        dataclasses.asdict(teacher.decoding),
        text_settings(teacher),
    ]
    settings += [teacher.processor.lead, teacher.processor.prompt()]
    digest = hashlib.sha256(repr(settings).encode() + teacher.tokenizer.proto)
    for weight in model.weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()


def _cached(path: Path, count: int) -> list[str | None] | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        outputs = json.loads(path.read_bytes())
        if isinstance(outputs, list) and len(outputs) == count:
            return outputs
    return None


def student_config(teacher: TextModel, **changes: Any) -> ModelConfig:
    """The teacher's own, with `changes`. A student sees its data too few times to need dropout."""
    config, fields = teacher.model.config, {"dropout": 0.0} | changes
    if config.is_language_model:
        raise ZooError("a teacher needs an encoder, and a language model has none")
    if config.positions == "learned" and changes.get("decoder") == "ctc":
        fields["positions"] = "sinusoid"  # A canvas would outgrow the table.
    return dataclasses.replace(config, **fields)


def start_from(student: TextModel, teacher: TextModel) -> None:
    """Gives the student each of the teacher's weights that has the same name and shape."""
    own, theirs, copied = named_weights(student.model), dict(plain_weights(teacher.model)), 0
    for name, weight in own.items():
        if name in theirs and theirs[name].shape == weight.shape:
            weight.assign(theirs[name])
            copied += 1
    logger.info(f"{copied} of the student's {len(own)} weights start as the teacher's")


def with_more_sources(
    corpus: Corpus, path: str | None = None, splices: int = 0, seed: int = 0
) -> Corpus:
    """Adds pairs that have no target yet, for `distil`.

    Args:
        corpus: the pairs so far.
        path: a file with a source on each line.
        splices, seed: how many more to make by splicing the others, and which.
    """
    lines = [line for line in read_lines(path) if line.strip()] if path else []
    known = [x.source for x in corpus.sample(_MOST_SPLICED_FROM)] + lines[:_MOST_SPLICED_FROM]
    made = list(spliced(known, splices, seed)) if splices else []
    logger.info(f"Adding {len(lines):,} untranslated sources, and {len(made):,} spliced ones")
    more = (Pair(0, source, "") for source in itertools.chain(lines, made))
    return dataclasses.replace(corpus, pairs=PairFile(itertools.chain(corpus.pairs, more)))
