"""Each metric against a count made by hand."""

import pytest

from zoo.training.metrics import TEXT_METRICS, Metric

OUTPUTS = ["c d a b", "x y"]
REFERENCES = ["a b c d", "x y"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("exact_match", 1 / 2), ("wer", 4 / 6), ("cer", 4 / 10), ("ter", 1 / 6)],  # TER shifts "c d".
)
def test_edits_are_counted_over_the_whole_corpus(name, expected):
    assert TEXT_METRICS[name].score(OUTPUTS, [REFERENCES], None) == pytest.approx(100 * expected)


@pytest.mark.parametrize("metric", TEXT_METRICS.values(), ids=TEXT_METRICS)
def test_an_output_may_match_any_reference(metric):
    best = 100 if Metric.named(metric.name).higher_is_better else 0
    references = [["a b c d", "x y"], ["c d a b", "z z z"]]
    assert metric.score(OUTPUTS, references, None) == pytest.approx(best)
    assert metric.score(OUTPUTS, references[:1], None) != pytest.approx(best)


@pytest.mark.parametrize("name", ["ter", "wer", "cer"])
def test_a_character_is_a_word_in_a_script_without_spaces(name):
    assert TEXT_METRICS[name].score(["我喜欢狗"], [["我喜欢猫"]], None) == pytest.approx(25)
