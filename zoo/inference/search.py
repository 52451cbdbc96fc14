"""Runs a model's search program on rows, and reads its hypotheses. Every pipeline searches here."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from zoo.data.processors.base import Processor
from zoo.data.processors.prompter import Output
from zoo.decoding.options import IMPOSSIBLE
from zoo.decoding.program import Row, Search
from zoo.inference.engine import Engine, RunOptions
from zoo.inference.pipeline import Pipeline

AT_LIMIT = "the output stops at the length limit; see max_length"


def search_rows(
    engine: Engine,
    processor: Processor,
    search: Search,
    rows: Sequence[Row],
    run: RunOptions,
    places: Sequence[Sequence[int]] | None = None,
) -> list[list[Output]]:
    """Returns each row's hypotheses, best first.

    With a seed, a row's samples depend only on the seed and on the row's entry in `places`, such as
    its line number, never on its batch. Without `places`, all rows get the same random numbers.
    """
    options = search.options
    if options.samples:
        shape = (options.n_best, processor.config.max_length)
        places = places or [()] * len(rows)
        seeds = [None if options.seed is None else [options.seed, *place] for place in places]
        rows = [
            row | {"noise": np.random.default_rng(seed).random(shape, "float32")}
            for row, seed in zip(rows, seeds, strict=True)
        ]
    # The seed is in the noise by now. In the program's key it would force a new compilation.
    key = dataclasses.replace(search, options=dataclasses.replace(options, seed=None))
    results = engine.run(key, rows, run) if rows else []
    return [_read_hypotheses(result, processor, options.length_penalty) for result in results]


def best_outputs(
    pipeline: Pipeline, search: Search, rows: Sequence[Row], run: RunOptions, retry: bool = True
) -> list[Output]:
    """Returns the best hypothesis for each row, after any temperature fallback if `retry`."""
    found = search_rows(pipeline.engine, pipeline.stored.processor, search, rows, run)
    outputs = [hypotheses[0] for hypotheses in found]
    return with_fallback(pipeline, search, rows, run, outputs) if retry else outputs


def with_fallback(
    pipeline: Pipeline, search: Search, rows: Sequence[Row], run: RunOptions, outputs: list[Output]
) -> list[Output]:
    """Temperature fallback: lets the model's prompter replace poor `outputs` by sampled ones."""

    def sample(indices: list[int], temperature: float) -> list[Output]:
        sampling = search.options.override(temperature=temperature, seed=0)
        sampled_search = dataclasses.replace(search, options=sampling, drafted=False)
        return best_outputs(pipeline, sampled_search, [rows[i] for i in indices], run)

    prompter = pipeline.stored.processor.prompter
    return outputs if search.options.samples else prompter.with_fallback(outputs, sample)


def _read_hypotheses(result: Row, processor: Processor, length_penalty: float) -> list[Output]:
    prompt = list(map(int, result.get("prompt", processor.prompt())))
    outputs = []
    for rank, score in enumerate(result["scores"].tolist()):
        if rank and score <= IMPOSSIBLE / 2:  # The search found fewer than were asked for.
            continue
        tokens = result["tokens"][rank, : result["lengths"][rank]].tolist()
        log_prob = score * (len(tokens) + 1) ** (length_penalty - 1)
        text = processor.decode(tokens)
        at_limit = bool(result["at_limit"][rank])
        outputs.append(Output(tokens, text, score, log_prob, at_limit, prompt, result))
    return outputs
