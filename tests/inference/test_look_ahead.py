"""Looking ahead, with a stand-in decoder whose state depends on every token in its cache."""

import numpy as np
import pytest

from zoo.config import ModelConfig
from zoo.inference.litert.look_ahead import looking_ahead, pays

VOCABULARY, END, STEPS = 50, 0, 60


def state_after(tokens):
    return np.random.default_rng(tokens).normal(size=(1, 1, VOCABULARY))


def search(seed, wrong_guesses, overruled):
    """Checks every step's logits, and returns how many tokens the decoder read."""
    random, cache, reads = np.random.default_rng(seed), [], []

    def read(tokens, cache, index):
        cache[index:] = [tokens.item()]
        reads.append(index)
        return state_after(cache)

    def guess(state):
        return random.integers(VOCABULARY) if random.random() < wrong_guesses else state.argmax()

    step, tokens = looking_ahead(read, guess, lambda states: states, END), [seed]
    for index in range(STEPS):
        logits, _ = step(np.array([tokens[-1:]]), cache, np.array(index))
        assert np.array_equal(logits, state_after(tokens))
        tokens.append(int(logits.argmin() if random.random() < overruled else logits.argmax()))
    return len(reads)


@pytest.mark.parametrize(("wrong_guesses", "overruled"), [(0, 0), (0.2, 0), (0, 0.2), (1, 0.5)])
def test_each_step_has_the_logits_of_the_tokens_that_the_search_chose(wrong_guesses, overruled):
    assert all(search(seed, wrong_guesses, overruled) >= STEPS for seed in range(10))


def test_a_search_that_always_overrules_the_model_wastes_only_the_first_guesses():
    assert search(1, wrong_guesses=0, overruled=1) <= STEPS + 10


@pytest.mark.parametrize(
    ("vocabulary_size", "hidden_dim", "layers", "wanted"),
    [(32_128, 512, 6, True), (50_265, 1024, 12, False), (8000, 256, 2, False)],
    ids=["t5-small", "bart-large", "a table that fits in the cache"],
)
def test_only_a_large_share_of_the_weights_repays_it(vocabulary_size, hidden_dim, layers, wanted):
    sizes = {"hidden_dim": hidden_dim, "intermediate_dim": 4 * hidden_dim}
    config = ModelConfig(vocabulary_size=vocabulary_size, num_decoder_layers=layers, **sizes)
    assert pays(config) == wanted
