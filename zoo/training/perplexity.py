"""A language model's perplexity: on plain text, or on the targets of pairs."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

from zoo._core.errors import ZooError
from zoo.data import Corpus
from zoo.decoding.program import Row, Score
from zoo.inference import Translator


def evaluate_perplexity(loaded: Translator, texts: Iterable[str] | Corpus) -> dict[str, Any]:
    """The perplexity for each token, and how many there were.

    Args:
        loaded: a language model; or for a `Corpus`, any text model.
        texts: a `Corpus`, whose targets are scored with their end tokens. Or texts, each scored on
            its own, from its second token on. A long one goes in windows that overlap by half.
    """
    stored = loaded.stored
    if isinstance(texts, Corpus):
        total = sum(loaded.score(texts.sources, texts.targets, length_penalty=0))
        given = len(stored.processor.prompt()[1:])  # These are forced, and not scored.
        tokens = sum(len(stored.target_ids(target)) - given for target in texts.targets)
    else:
        start, most = list(stored.tokenizer.source_start), stored.model.config.max_length
        each = (start + stored.tokenizer.encode(text) for text in texts if text.strip())
        rows = [row for ids in each for row in _windows(ids, most, max(len(start), 1))]
        if not rows:
            raise ZooError("no text has two tokens, so there is nothing to score")
        found = loaded.runtime.run(
            Score(0.0), rows, dataclasses.replace(loaded.run_options, batch_size=8)
        )
        total, tokens = sum(float(x["scores"]) for x in found), sum(len(x["target"]) for x in rows)
    return {"perplexity": math.exp(min(-total / tokens, 700)), "tokens": tokens}


def _windows(ids: list[int], most: int, given: int) -> Iterator[Row]:
    start = 0
    while given < len(ids):
        yield {"source": ids[start:given], "target": ids[given : start + most]}
        given, start = start + most, start + most - most // 2
