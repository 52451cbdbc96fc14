"""Sequence-level distillation (Kim and Rush 2016): a teacher's outputs replace the targets.

A teacher says each thing one way, which a decoder that chooses all its tokens at once needs.
"""

import collections
import contextlib
import copy
import dataclasses
import hashlib
import itertools
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo._core.files import cache_folder, write_atomically
from zoo._core.progress import tracked
from zoo.data.corpus import Corpus, Pair, PairFile
from zoo.inference import TextModel, Translator
from zoo.inference.engine import RunOptions
from zoo.pretrained.stored import text_settings

logger = logging.getLogger(__name__)

CHUNK_LINES = 1024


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
    engine = translator.runtime.choose_engine(RunOptions(), size)  # for the whole, not a chunk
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
