import pytest

from zoo import ZooError
from zoo.decoding.options import DecodingOptions


def test_what_the_caller_asks_for_wins_over_a_models_defaults():
    beam = DecodingOptions(beam_size=4)
    assert beam.override(top_k=5).changed() == {"top_k": 5}
    assert beam.override(top_k=5).override(beam_size=2).changed() == {"beam_size": 2}
    assert beam.override(n_best=6).changed() == {"beam_size": 6, "n_best": 6}
    bounded = DecodingOptions(min_length=5, max_length=9)
    assert bounded.override(max_length=4).changed() == {"max_length": 4}
    assert bounded.override(min_length=10).changed() == {"min_length": 10}
    assert bounded.override(max_length=6).changed() == {"min_length": 5, "max_length": 6}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"beam_size": 0}, "between 1 and 64"),
        ({"beam_size": 2.5}, "whole number"),
        ({"top_p": float("nan")}, "between"),
        ({"beam_size": 2, "n_best": 3}, "at least 3"),
        ({"beam_size": 2, "top_k": 3}, "either"),
        ({"min_length": 9, "max_length": 3}, "exceeds"),
        ({"beams": 2}, "unknown option 'beams'"),
    ],
)
def test_bad_options_are_named(changes, message):
    with pytest.raises(ZooError, match=message):
        DecodingOptions().override(**changes)
