"""Requests that warm an export up, each with the reply that the Python model says it must get."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from zoo.data.batches import pad
from zoo.data.processors.prompter import Output
from zoo.decoding.program import Search
from zoo.export.graph.base import AT_LIMIT, DEFAULT, EMPTY, OK, TOKEN_IDS, UNREAD, UNWRITTEN
from zoo.export.service import Service
from zoo.inference import Translator
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import best_outputs

# Inputs that raw and prose handling treat differently.
_TEXTS = (
    "A dog runs.  Two men talk!",
    "Best regards\nAnna",
    "SEP. 13, 1964_01_02",
    "Hello %s, see [this](a.md).",
)


class Probe(NamedTuple):
    """`pipeline_text(row)`, if given, is the text that a row must have if its status is `ok`."""

    signature: str
    inputs: dict[str, np.ndarray]
    expected: dict[str, list[Any]]  # empty for a search that samples
    pipeline_text: Callable[[int], str] | None = None


def make_probes(service: Service) -> Iterator[Probe]:
    """One for each signature and shape. Each ends with an empty row, to take that path too."""
    pipeline, processor = service.pipeline, service.processor
    heights, widths = service.shapes or ((2,), [processor.inputs["source"].longest])
    samples = [processor.sample(*span) for span in itertools.pairwise([0, *widths])]
    rows = [processor.encode(sample) | {"prompt": pipeline.prompt} for sample in samples]
    # The pipeline's own key for the search, where that suits, so that it is traced once.
    is_usual = len(pipeline.prompt) == len(processor.prompt())
    search = functools.partial(Search, prompt_length=None if is_usual else len(pipeline.prompt))
    run = RunOptions("graph", 1)
    answers = {
        options: best_outputs(pipeline, search(options), rows, run, retry=False)
        for options in {x.options for x in service.signatures.values() if not x.options.samples}
    }
    for name, (reader, options) in service.signatures.items():
        for height, widest in itertools.product(heights, range(len(samples))):
            chosen = [widest, *[0] * (height - 1)]
            arrays = reader.request([samples[i] for i in chosen])
            inputs = {spec.name: x for spec, x in zip(reader.inputs, arrays, strict=True)}
            found = [answers[options][i] for i in chosen if options in answers]
            sources = [rows[i]["source"] for i in chosen]
            reply = _reply(service, sources, found, name == TOKEN_IDS) if found else {}
            yield Probe(name, inputs, reply)
    has_one_answer = DEFAULT in service.signatures and not pipeline.stored.decoding.samples
    if isinstance(pipeline, Translator) and has_one_answer:
        yield _pipeline_probe(service, pipeline)


def _pipeline_probe(service: Service, translator: Translator) -> Probe:
    """Holds the export against the whole pipeline, where the others hold it against the search."""
    reader = service.signatures[DEFAULT].reader
    inputs = {x.name: array for x, array in zip(reader.inputs, reader.request(_TEXTS), strict=True)}

    def pipeline_text(row: int) -> str:
        ((best,),) = translator.search(_TEXTS[row], n_best=1, engine="graph")
        return best.text

    return Probe(DEFAULT, inputs, {}, pipeline_text)


def _reply(
    service: Service, sources: list[Any], found: list[Output], as_ids: bool
) -> dict[str, list[Any]]:
    def status(source: Any, output: Output) -> str:
        if output.at_limit:
            return AT_LIMIT
        unread, unwritten = service.unknown_ids
        if as_ids or not unread:
            return OK
        if np.isin(source, unread).any():
            return UNREAD
        return UNWRITTEN if unwritten in output.tokens else OK

    reply: dict[str, list[Any]] = {
        "score": [*(x.score for x in found), 0.0],
        "status": [*map(status, sources, found), EMPTY],
    }
    if not as_ids:
        return reply | {"text": [*(x.text for x in found), ""]}
    ids = [*(x.tokens for x in found), []]
    padded = pad(ids, (len(ids), service.width), service.processor.config.pad_id)
    return reply | {"ids": padded.tolist(), "length": list(map(len, ids))}
