"""Speculative decoding of the output layer, for a greedy search of one row in float32.

A step for one row takes as long as reading the weights, and the output table may be half of them.
So the decoder runs ahead on tokens that it guesses from a copy of that table in int4. One product
with the true table then gives the logits of all those steps. The search sees only these true
logits, so a wrong guess costs time but changes no result.
"""

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray as Array

from zoo.config import ModelConfig
from zoo.decoding.search import Step

CANDIDATES = 16  # the tokens that the int4 copy nominates, for their true rows to choose among
_SMALLEST_TABLE = 2**23  # weights; a smaller table is read quickly from the CPU's cache
_FIRST_WINDOW, _WIDEST_WINDOW = 9, 20  # steps


def pays(config: ModelConfig) -> bool:
    """Whether the output table is large, and at least a third of the weights that a step reads."""
    width = config.hidden_dim
    table = config.vocabulary_size * width
    block = 6 * width**2 + (3 if config.gated else 2) * width * config.intermediate_dim
    is_large = table >= _SMALLEST_TABLE and 2 * table >= config.num_decoder_layers * block
    return is_large and width % 2 == 0  # XNNPACK reads int4 in pairs.


class _Ready(NamedTuple):
    """A step that has been run ahead: its input token, and its result `[1, 1, vocabulary]`."""

    token: int
    logits: Array


def looking_ahead(
    read: Callable[[Array, Any, int], Array],
    guess: Callable[[Array], int],
    to_logits: Callable[[Array], Array],
    end_id: int,
) -> Step:
    """Returns a step function for one token of one row at a time, at consecutive positions.

    Args:
        read: `read(tokens, cache, index)` returns the decoder's state, and updates the KV cache. It
            must ignore whatever the cache holds from `index` on, which wrong guesses leave there.
        guess: returns the token that probably follows a state.
        to_logits: the true output layer.
    """
    ready: collections.deque[_Ready] = collections.deque()
    window, likeliest = _FIRST_WINDOW, None

    def run_ahead(token: int, cache: Any, index: int) -> None:
        tokens, states = [token], [read(np.array([[token]]), cache, index)]
        while len(states) < window and (token := guess(states[-1])) != end_id:
            states.append(read(np.array([[token]]), cache, index + len(tokens)))
            tokens.append(token)
        logits = to_logits(np.concatenate(states))
        ready.extend(map(_Ready, tokens, logits[:, None]))

    def step(tokens: Array, cache: Any, index: Array) -> tuple[Array, Any]:
        nonlocal window, likeliest
        token = tokens.item()
        # A prefix or a grammar may overrule the model again and again, and so waste every guess.
        window = min(window + 1, _WIDEST_WINDOW) if likeliest in (None, token) else 1
        if not (ready and ready[0].token == token):
            ready.clear()
            run_ahead(token, cache, int(index))
        logits = ready.popleft().logits
        likeliest = logits.argmax()
        return logits, cache

    return step
