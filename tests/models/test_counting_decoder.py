"""The parallel decoder's use of its counts."""

import math

import keras
import numpy as np
import pytest

from tests.support import toy_ids, toy_model
from zoo.decoding.options import DecodingOptions
from zoo.models import Seq2Seq

SOURCE = toy_ids(5, 9)
SOURCE_LENGTHS = np.sum(SOURCE != 0, axis=1)


def generate(count, **options):
    """Decodes `SOURCE` with a model in which every position yields `count` tokens."""
    model = toy_model(decoder="parallel", num_decoder_layers=1, max_length=128)
    model.decoder.counter.logit.bias.assign([math.log(math.expm1(count))])
    options = DecodingOptions(**{"keep_repeats": True} | options)
    return model.decoder.generate(model.encoder(SOURCE), options)


def test_the_lengths_tried_are_those_nearest_to_the_sum_of_the_counts():
    found = generate(1.52, length_beam=3, n_best=3)
    nearest = np.round(1.52 * SOURCE_LENGTHS)[:, None]
    assert np.array_equal(np.sort(found.lengths), nearest + np.array([-1, 0, 1]))
    assert not np.any(found.at_limit)


def test_a_sum_beyond_the_range_of_lengths_is_reported():
    found = generate(7.0)
    longest = SOURCE_LENGTHS + 31
    assert np.array_equal(found.lengths[:, 0], np.minimum(7 * SOURCE_LENGTHS, longest))
    assert np.array_equal(found.at_limit[:, 0], longest < 7 * SOURCE_LENGTHS)
    assert 0 < np.sum(found.at_limit) < len(SOURCE)


def test_a_margin_adds_slots_only_while_repeats_are_merged():
    merging = generate(2.0, length_margin=0.5, keep_repeats=False, repeatable=list(range(12)))
    assert np.array_equal(merging.lengths[:, 0], 3 * SOURCE_LENGTHS)
    assert np.array_equal(generate(2.0, length_margin=0.5).lengths[:, 0], 2 * SOURCE_LENGTHS)


def test_a_config_that_was_saved_without_a_length_predictor_has_the_classifier():
    old = toy_model(decoder="parallel", length_predictor="classifier", num_decoder_layers=1)
    saved = old.get_config()
    del saved["config"]["length_predictor"]
    assert Seq2Seq.from_config(saved).config == old.config


@pytest.mark.slow
def test_it_learns_to_read_symbols_between_pauses_from_features():
    """Equal shares of the source cannot do this, since a symbol may be anywhere."""
    random = np.random.default_rng(0)
    heard = random.integers(5, 9, (4096, 16)) * (random.random((4096, 16)) < 0.25)
    heard = heard[heard.any(axis=1)]
    source = np.eye(9, dtype="float32")[heard], np.full(len(heard), 16, "int32")
    target = np.take_along_axis(heard, np.argsort(heard == 0, axis=1, stable=True), axis=1)
    sizes = {"hidden_dim": 32, "num_decoder_layers": 1, "num_features": 9}
    model = toy_model(decoder="parallel", source="features", **sizes)
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.01, 400)))
    seen = {"source": tuple(x[100:] for x in source), "target": target[100:]}
    model.fit(seen, batch_size=32, epochs=3, verbose=0)
    found = model.generate(tuple(x[:100] for x in source), keep_repeats=True)
    outputs = [list(x[:n]) for x, n in zip(found.tokens[:, 0], found.lengths[:, 0], strict=True)]
    assert np.mean([x == list(y[y > 0]) for x, y in zip(outputs, target, strict=False)]) >= 0.95
