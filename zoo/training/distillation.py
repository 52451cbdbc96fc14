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
from zoo.inference.pipeline import switch_to_keras
from zoo.models import ModelConfig, Seq2Seq
from zoo.models.weights import named_weights, plain_weights
from zoo.pretrained.stored import StoredModel, text_settings
from zoo.training.languages import language_options

logger = logging.getLogger(__name__)

CHUNK_LINES = 1024
_TRIES_PER_SPLICE = 100
_SHORT_SHARE = 1 / 16  # the share of short splices, and also the share of very short splices
_MAX_SENTENCES_TO_SPLICE = 200_000


def spliced(sentences: Sequence[str], count: int, seed: int) -> Iterator[str]:
    """Yields up to `count` new sources by splicing `sentences`: most of usual length, some short.

    A student that has seen only sentences of the usual length drops words from shorter ones.
    """
    rows = [sentence.split() for sentence in sentences if sentence.strip()]
    shortest, longest = np.percentile(list(map(len, rows)), [2, 98])
    seen = set(map(" ".join, rows))
    splices = _splices(rows, random.Random(seed))

    def unseen(wanted: int, min_words: float, max_words: float) -> Iterator[str]:
        total = len(seen) + wanted
        for words in itertools.islice(splices, _TRIES_PER_SPLICE * wanted):
            if min_words <= len(words) <= max_words and (text := " ".join(words)) not in seen:
                seen.add(text)
                yield text
            if len(seen) == total:
                return

    num_short = int(count * _SHORT_SHARE)
    yield from unseen(count - 2 * num_short, shortest, longest)
    yield from unseen(num_short, 1, shortest)
    yield from unseen(num_short, 1, shortest * 2 / 3)


def _splices(rows: list[list[str]], rng: random.Random) -> Iterator[list[str]]:
    """Endlessly joins the start of one sentence to the end of another, at a word they share."""
    places = collections.defaultdict(list)
    for words in rows:
        for place, word in enumerate(words):
            places[word].append((words, place))
    while True:
        first = rng.choice(rows)
        cut = rng.randrange(len(first))
        second, join = rng.choice(places[first[cut]])
        yield first[:cut] + second[join:]


def distil(
    teacher: TextModel | Translator, corpus: Corpus, original: TextModel | None = None
) -> Corpus:
    """Returns `corpus` with the translations of `teacher` as its targets, for distillation.

    Each chunk is cached under a hash of the teacher and its lines, so an interrupted run resumes,
    and a changed teacher or corpus never gets stale text. On a CPU, a teacher from `zoo.load` is
    faster, since it runs on LiteRT. Pass its Keras model as `original` to avoid loading that again
    for the hash.

    Example:
        >>> import zoo
        >>> from zoo import data, training
        >>> sources = training.with_more_sources(data.read_pairs("pairs.tsv"), "more.en")
        >>> distilled = training.distil(zoo.load("multi30k-en-de"), sources)
    """
    translator = teacher if isinstance(teacher, Translator) else Translator(teacher)
    if original and not translator.is_ensemble:
        networks = [original.model]
    else:
        on_keras = copy.copy(translator)  # The translator itself stays on LiteRT.
        switch_to_keras(on_keras)
        networks = on_keras.engine.programs.members
    fingerprint = "".join(_fingerprint(translator.stored, network) for network in networks)
    return corpus.map_parts(lambda part: _distil_part(translator, fingerprint, part))


def _distil_part(translator: Translator, fingerprint: str, corpus: Corpus) -> Corpus:
    size = len(corpus.pairs)
    counts = collections.Counter[str]()
    engine = translator.engine.choose_engine(RunOptions(), size)  # one engine for all chunks
    languages = language_options(translator.stored, corpus)
    folder = cache_folder() / "distilled"
    logger.info(f"Distilling {size:,} lines, cached in {folder}")

    def distilled(chunk: Sequence[Pair]) -> list[Pair]:
        sources = [pair.source for pair in chunk]
        inputs = [fingerprint, sources, *languages.items()]
        key = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
        outputs = _cached(folder / f"{key}.json", len(chunk))
        if outputs is None:
            results = translator.stream(sources, keep_going=True, engine=engine, **languages)
            outputs = [
                None if isinstance(found, ZooError) or not found[0].complete else found[0].text
                for found in results
            ]
            write_atomically(folder / f"{key}.json", json.dumps(outputs).encode())
        else:
            counts["reused"] += len(chunk)
        # None marks a source or an output that was too long. The original target is kept instead.
        counts["cut"] += outputs.count(None)
        return [
            pair if output is None else pair._replace(target=output)
            for pair, output in zip(chunk, outputs, strict=True)
        ]

    all_pairs = itertools.chain.from_iterable(map(distilled, corpus.chunks(CHUNK_LINES)))
    pairs = PairFile(pair for pair in tracked(all_pairs, size, "Distilling") if pair.target)
    logger.info(
        f"{counts['reused']:,} lines came from the cache; "
        f"{counts['cut']:,} that the teacher did not finish keep their targets, if they have any"
    )
    return dataclasses.replace(corpus, pairs=pairs)


def _fingerprint(teacher: TextModel, model: Seq2Seq) -> str:
    settings = [
        model.architecture(),
        dataclasses.asdict(teacher.decoding),
        text_settings(teacher),
        teacher.processor.lead,
        teacher.processor.prompt(),
    ]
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
    """Returns the `teacher`'s config with `changes`, and by default without dropout.

    A student sees its data too few times to need dropout.

    Example:
        >>> from zoo import data, training
        >>> corpus = data.read_pairs("pairs.tsv")
        >>> teacher = training.load_text_model("multi30k-en-de")
        >>> config = training.student_config(teacher, decoder="parallel")
        >>> student = training.new_text_model(corpus, config, teacher=teacher)
        >>> training.start_from(student, teacher)
        >>> student = training.with_repeats_of(student, corpus)
    """
    config = teacher.model.config
    fields = {"dropout": 0.0, "length_predictor": "counts"} | changes
    if config.is_language_model:
        raise ZooError(
            "a teacher needs an encoder, and a language model has none; use a translator"
        )
    if config.positions == "learned" and changes.get("decoder") == "ctc":
        fields["positions"] = "sinusoid"  # CTC's upsampled length would outgrow a learned table.
    return dataclasses.replace(config, **fields)


def start_from(student: StoredModel, teacher: StoredModel) -> None:
    """Copies each weight of `teacher` that has the same name and shape into `student`.

    Example:
        See `zoo.training.student_config`.
    """
    weights = named_weights(student.model)
    teacher_weights = dict(plain_weights(teacher.model))
    copied = 0
    for name, weight in weights.items():
        if name in teacher_weights and teacher_weights[name].shape == weight.shape:
            weight.assign(teacher_weights[name])
            copied += 1
    logger.info(f"{copied} of the student's {len(weights)} weights start as the teacher's")


def with_more_sources(
    corpus: Corpus, path: str | None = None, splices: int = 0, seed: int = 0
) -> Corpus:
    """Returns `corpus` with extra sources, whose empty targets `distil` will fill in.

    In a joined corpus they are added to the first part, and share its weight.

    Args:
        corpus: the pairs so far.
        path: a file with a source on each line.
        splices, seed: how many more sources to make by splicing the others, and the random seed.

    Example:
        See `zoo.training.distil`.
    """
    lines = [line for line in read_lines(path) if line.strip()] if path else []
    known = [pair.source for pair in corpus.sample(_MAX_SENTENCES_TO_SPLICE)]
    known += lines[:_MAX_SENTENCES_TO_SPLICE]
    made = list(spliced(known, splices, seed)) if splices else []
    logger.info(f"Adding {len(lines):,} untranslated sources, and {len(made):,} spliced ones")
    more = (Pair(0, source, "") for source in itertools.chain(lines, made))
    first, *others = corpus.parts
    pairs = PairFile(itertools.chain(first.pairs, more))
    return Corpus.join([dataclasses.replace(first, pairs=pairs, mode=corpus.mode), *others])
