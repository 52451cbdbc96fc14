"""Sequence-level distillation (Kim and Rush 2016): a teacher's outputs replace the targets.

A teacher says each thing one way, which a decoder that chooses all its tokens at once needs.
"""

import contextlib
import dataclasses
import hashlib
import json
import logging
from pathlib import Path

from zoo.data import Corpus
from zoo.files import cache_folder, write_atomically
from zoo.inference import TextModel, Translator
from zoo.inference.engine import use_xla
from zoo.progress import progress_bar

logger = logging.getLogger(__name__)

CHUNK_LINES = 1024


def distil(teacher: TextModel, corpus: Corpus) -> Corpus:
    """The corpus with the teacher's translations as targets.

    Each chunk is cached under a hash of the teacher and its lines, so an interrupted run resumes,
    and a changed teacher or corpus is never answered with stale text.
    """
    sources = corpus.sources
    translator = Translator(teacher, engine="xla" if use_xla("auto", len(sources), 32) else "graph")
    fingerprint = _fingerprint(teacher)
    folder = cache_folder() / "distilled"
    logger.info(f"Distilling {len(sources):,} lines, cached in {folder}")
    targets: list[str] = []
    reused = cut = 0
    with progress_bar() as bar:
        task = bar.add_task("Distilling", total=len(sources))
        for start in range(0, len(sources), CHUNK_LINES):
            chunk = sources[start : start + CHUNK_LINES]
            path = (
                folder
                / f"{hashlib.sha256(json.dumps([fingerprint, chunk]).encode()).hexdigest()}.json"
            )
            outputs = _cached(path, len(chunk))
            if outputs is None:
                found = translator.search(chunk)
                outputs = [best.text if best.complete else None for best, *_ in found]
                write_atomically(path, json.dumps(outputs).encode())
            else:
                reused += len(chunk)
            # An output that ran into the length limit is no translation: the original is better.
            originals = corpus.pairs[start : start + CHUNK_LINES]
            targets += [
                pair.target if x is None else x for pair, x in zip(originals, outputs, strict=True)
            ]
            cut += outputs.count(None)
            bar.advance(task, len(chunk))
    logger.info(
        f"{reused:,} lines came from the cache; "
        f"{cut:,} that the teacher did not finish keep their targets"
    )
    pairs = [pair._replace(target=x) for pair, x in zip(corpus.pairs, targets, strict=True)]
    return Corpus(corpus.name, pairs)


def _fingerprint(teacher: TextModel) -> str:
    settings = [teacher.model.architecture(), dataclasses.asdict(teacher.decoding), teacher.prefix]
    digest = hashlib.sha256(repr(settings).encode() + teacher.tokenizer.proto)
    for weight in teacher.model.weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()


def _cached(path: Path, count: int) -> list[str | None] | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        outputs = json.loads(path.read_bytes())
        if isinstance(outputs, list) and len(outputs) == count:
            return outputs
    return None
