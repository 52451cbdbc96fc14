"""Each expected figure is worked out from the measure's definition."""

import pytest

from zoo.training import task_scores


def test_rouge_is_the_mean_over_references():
    scores = task_scores.rouge([("the dogs ran home", ["the dog ran home", "cats ran"])])
    both = {"rouge_1": 1 + 1 / 3, "rouge_2": 1 + 0, "rouge_l": 1 + 1 / 3}
    assert scores == pytest.approx({name: 50 * total for name, total in both.items()})


def test_answers_ignore_case_articles_and_punctuation():
    answers = [("The Broncos.", ["panthers", "broncos"]), ("in 1990", ["May 1990 only"])]
    assert task_scores.answer_match(answers) == pytest.approx({"f1": 70, "exact_match": 50})


def test_brackets_need_their_label_and_their_span():
    answers = [("(S (NP a) (NP b c))", ["(S (NP a) (VP b c))"]), ("(S a", ["(S a)"])]
    expected = {"bracket_f1": 200 * 2 / (3 + 4), "valid_trees": 50}
    assert task_scores.bracket_f1(answers) == pytest.approx(expected)


def test_label_sets():
    scores = task_scores.label_f1([("joy awe", ["joy"]), ("-", ["joy"]), ("joy", ["joy"])])
    assert scores == pytest.approx({"micro_f1": 200 * 2 / 6, "macro_f1": (80 + 0) / 2})
