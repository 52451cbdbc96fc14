import collections
import itertools

import numpy as np
import pytest

from zoo import ZooError
from zoo.data import Batches, Corpus, Tokenizer, encode_pairs
from zoo.data.batches import MAX_SHAPES
from zoo.data.corpus import Pair, PairFile
from zoo.data.examples import Example


@pytest.mark.parametrize("seed", range(3))
def test_an_epoch_holds_each_example_once_in_a_few_shapes(seed):
    lengths = np.random.default_rng(seed).geometric(0.1, (3000, 2))
    examples = [Example([i + 1] * s, [i + 1] * t) for i, (s, t) in enumerate(lengths)]
    batches = Batches(examples, 400, pad_id=0, seed=seed)
    two_epochs = list(itertools.islice(batches, 2 * batches.per_epoch))
    orders = []
    for epoch in (two_epochs[: batches.per_epoch], two_epochs[batches.per_epoch :]):
        rows = [
            row for batch in epoch for row in zip(batch["source"], batch["target"], strict=True)
        ]
        orders.append([Example(list(s[s > 0]), list(t[t > 0])) for s, t in rows if s.any()])
        assert sorted(orders[-1]) == examples
    assert orders[0] != orders[1]
    assert 1 < len({(b["source"].shape, b["target"].shape) for b in two_epochs}) <= MAX_SHAPES
    assert max(ids.size for batch in two_epochs for ids in batch.values()) <= 400


def mixed_batches(sizes, weights, seed):
    """Each source is its corpus's letter, its own number, and some filler to vary its length."""
    tokenizer = Tokenizer.learn(["a b c x 0123456789"], 30, kind="char")
    corpora = [
        Corpus(x, [Pair(i, f"{x} {i}" + " x" * (i % 20), "x") for i in range(size)], weight=weight)
        for x, size, weight in zip("abc", sizes, weights, strict=True)
    ]
    return tokenizer, Batches(encode_pairs(Corpus.join(corpora), tokenizer, 2, 99), 2000, 0, seed)


@pytest.mark.parametrize("seed", range(3))
def test_weights_set_each_corpuss_share_and_every_pair_gets_its_turn(seed):
    random = np.random.default_rng(seed)
    sizes, weights = random.integers(50, 900, 3), random.integers(1, 5, 3)
    tokenizer, batches = mixed_batches(sizes, weights, seed)
    seen = list(itertools.islice(batches, 10 * batches.per_epoch))
    texts = [tokenizer.decode(row) for batch in seen for row in batch["source"] if row.any()]
    draws = collections.Counter(texts)
    assert len(draws) == sum(sizes)
    shares = [sum(text[0] == letter for text in texts) / len(texts) for letter in "abc"]
    assert shares == pytest.approx(weights / weights.sum(), abs=0.005)
    assert 1 < len({batch["source"].shape for batch in seen}) <= MAX_SHAPES

    # A resumed run asks for a later batch first.
    _, again = mixed_batches(sizes, weights, seed)
    assert np.array_equal(again[len(seen) - 1]["source"], seen[-1]["source"])
    assert again.digest == batches.digest != mixed_batches(sizes, weights + 9, seed)[1].digest


def test_skipped_pairs_are_reported(caplog):
    pairs = [Pair(1, "a b", "b"), Pair(2, "a", " "), Pair(4, "a " * 9, "b"), Pair(5, "", "b")]
    tokenizer = Tokenizer.learn(["a b"], 100)
    assert len(encode_pairs(Corpus("my.tsv", pairs), tokenizer, 2, max_length=8)) == 1
    assert "my.tsv:2: skipped this pair for an empty side; 2 like it" in caplog.text
    assert "my.tsv:4: skipped this pair for more than 8 tokens" in caplog.text


def test_a_vocabulary_too_small_for_the_alphabet_says_so():
    with pytest.raises(ZooError, match="raise --vocabulary_size"):
        Tokenizer.learn(["the quick brown fox"], 8)


def test_a_corpus_is_tokenised_once_until_it_changes(monkeypatch):
    tokenizer, calls = Tokenizer.learn(["a b é"], 100), []
    encode_all = tokenizer.encode_all
    monkeypatch.setattr(tokenizer, "encode_all", lambda texts: calls.append(1) or encode_all(texts))
    pairs = [Pair(1, "é a", "b"), Pair(3, "b", "a é é")]
    for own, expected_calls in ((pairs, 1), (pairs, 1), (pairs[::-1], 2)):
        examples = encode_pairs(Corpus("a", PairFile(own)), tokenizer, 2, 99, prefix="b")
        expected = [
            ([*tokenizer.encode("b " + x), 2], [*tokenizer.encode(y), 2]) for _, x, y in own
        ]
        assert (list(examples), len(calls)) == (expected, expected_calls)
