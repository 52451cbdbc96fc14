"""Decoding algorithms, as pure functions of tensors. They see a step function, never a model.

Start with `DecodingOptions` to change how a loaded model searches, or with `greedy_search` and
`beam_search` to search a model of your own.

A step function is `step(tokens [rows, n], cache, index) -> (logits [rows, n, vocabulary], cache)`.
The beams of one input are adjacent rows, and each tensor in the KV cache has the rows on axis 0.

A rule (a logits processor) is `rule(log_probs [batch, beams, vocabulary], tokens [batch, beams,
length], index)`, where `index` counts the tokens chosen so far. It returns `log_probs` with
`IMPOSSIBLE` for the tokens that it forbids. The `methods` package connects these to models.
"""

from zoo.decoding.beam import beam_search
from zoo.decoding.greedy import greedy_search, sample
from zoo.decoding.mask_predict import best_path, mask_predict
from zoo.decoding.options import IMPOSSIBLE, DecodingOptions
from zoo.decoding.rules import min_length, no_repeat_ngram, renormalise, suppress, suppress_first
from zoo.decoding.search import Constraints, Hypotheses

__all__ = [
    "IMPOSSIBLE",
    "Constraints",
    "DecodingOptions",
    "Hypotheses",
    "beam_search",
    "best_path",
    "greedy_search",
    "mask_predict",
    "min_length",
    "no_repeat_ngram",
    "renormalise",
    "sample",
    "suppress",
    "suppress_first",
]
