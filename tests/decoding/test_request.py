"""The parts of a request, together, against uncached passes of the same model."""

import numpy as np
import pytest
from keras import ops

from tests.support import toy_ids, toy_model
from zoo._core import backend
from zoo.decoding import rules
from zoo.decoding.options import IMPOSSIBLE, DecodingOptions
from zoo.decoding.request import DecodeRequest
from zoo.decoding.search import RowRule
from zoo.decoding.verify import WINDOW, Drafter

ROWS, LIMIT = 9, 7
RANDOM = np.random.default_rng(0)
INPUTS = {
    "source": toy_ids(ROWS, 6),
    "prompt": RANDOM.integers(3, 12, (ROWS, 3), "int32"),
    "prefix": RANDOM.choice([-1, 7], (ROWS, 1)).astype("int32"),
    "banned": RANDOM.integers(8, 12, ROWS, "int32"),
}
BONUS = RANDOM.normal(size=12).astype("float32")


def bans_its_own(log_probs, tokens, index, banned, limits):
    return ops.where(ops.equal(ops.arange(12), banned[:, None, None]), IMPOSSIBLE, log_probs)


def with_bonus(step, cache, paths):
    def scored(tokens, cache, index):
        logits, cache = step(tokens, cache, index)
        return logits + BONUS, cache

    return scored, cache


def repeats_the_last(state, tokens, position):
    last = backend.gather_rows(tokens, ops.clip(position - 1, 0, LIMIT)[:, None])
    return ops.repeat(last, WINDOW, axis=1), state


def by_hand(model, bonus):
    """Greedy search, with a whole pass over the prompt and the output for each token."""
    read, memory = INPUTS["prompt"], model.encoder(INPUTS["source"])
    for index in range(LIMIT):
        logits = np.array(model.embedding(model.decoder(read, memory), reverse=True))[:, -1] + bonus
        logits[:, [0, 1, 5]] = logits[np.arange(ROWS), INPUTS["banned"]] = -np.inf
        forced = INPUTS["prefix"][:, 0] if index == 0 else -1
        read = np.c_[read, np.where(forced >= 0, forced, logits.argmax(1))].astype("int32")
    return [row[: [*row, 2].index(2)] for row in read[:, 3:].tolist()]


@pytest.mark.parametrize(
    ("scorers", "drafts", "xla"),
    [([], False, False), ([with_bonus], True, False), ([with_bonus] * 2, False, True)],
)
def test_a_prompt_a_prefix_rules_scorers_and_a_drafter_combine(scorers, drafts, xla):
    model = toy_model(seed=3, num_decoder_layers=1, scale_embedding=False, positions="learned")

    def search(inputs):
        prompt = ops.reshape(inputs["prompt"], (-1, 3))
        request = DecodeRequest(prompt, inputs["prefix"], rules=(rules.suppress([5]),))
        request = request.plus(rules=[RowRule(bans_its_own, inputs["banned"])], scorers=scorers)
        if drafts:
            request = request.plus(drafter=Drafter(repeats_the_last, prompt))
        options = DecodingOptions(max_length=LIMIT)
        return model.decoder.generate(model.encoder(inputs["source"]), options, request)

    found = backend.compile_function(search, model.variables, xla)(INPUTS)
    outputs = [x[:n].tolist() for x, n in zip(found.tokens[:, 0], found.lengths[:, 0], strict=True)]
    assert outputs == by_hand(model, len(scorers) * BONUS)
    assert len(set(map(tuple, outputs))) > 2
