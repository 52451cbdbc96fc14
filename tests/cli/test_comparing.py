"""`zoo evaluate` with chosen metrics, several references and a baseline."""

import json
import random
import re
from pathlib import Path

import jiwer
import numpy as np
import pytest

import zoo
from tests.support import FORMATS, python
from zoo import ZooError, training
from zoo.cli.evaluate import METRICS
from zoo.data import Clip, Corpus
from zoo.data.corpus import Pair
from zoo.training.evaluation import speech_evaluator
from zoo.training.metrics import TEXT_METRICS

LINES = 40


@pytest.fixture
def texts(tmp_path, monkeypatch):
    """Writes four noisy copies of the same random sentences, and returns their lines."""
    monkeypatch.chdir(tmp_path)
    draw, words = random.Random(0), ["a", "dog", "Cat", "runs", "sits,", "on", "the", "mat."]
    sentences = [draw.choices(words, k=draw.randint(3, 9)) for _ in range(LINES)]
    found = {}
    for name, noise in {"ref0": 0, "ref1": 0.3, "ours": 0.2, "theirs": 0.3}.items():
        rows = [[draw.choice(words) if draw.random() < noise else x for x in y] for y in sentences]
        found[name] = [" ".join(row) for row in rows]
        Path(name).write_text("\n".join(found[name]) + "\n")
    return found


@pytest.fixture
def evaluate(command):
    return lambda flags: json.loads(
        command("evaluate", "--json", "--hypotheses=ours", *flags.split())
    )


def test_the_flag_offers_every_metric():
    assert list(METRICS) == list(TEXT_METRICS)


def test_scores_intervals_and_p_values_are_those_of_sacrebleus_command(texts, evaluate):
    flags = "ref0 ref1 -i theirs ours -m bleu chrf ter --paired-bs -f text -w 4"
    table = python("-m", "sacrebleu", *flags.split(), cwd=".").stdout  # Its JSON fails for chrF.
    cells = np.array(re.findall(r"([\d.]+) \([\d.]+ ± ([\d.]+)\)", table), float)
    p_values = map(float, re.findall(r"\(p = ([\d.]+)\)", table))
    found = evaluate(
        "--reference ref0 --reference ref1 --baseline theirs --metric BLEU chrf --metric ter"
    )
    assert "nrefs:2" in found["signature"]
    keys = ("baseline_score", "baseline_ci", "score", "ci", "p_value")
    rows = zip(("bleu", "chrf", "ter"), cells[:3], cells[3:], p_values, strict=True)
    for name, before, after, p_value in rows:
        expected = dict(zip(keys, [*before, *after, p_value], strict=True))
        assert found["comparison"][name] == pytest.approx(expected, abs=1e-4)
        assert found[name] == pytest.approx(expected["score"], abs=1e-4)


def test_error_rates_are_jiwers_and_exact_match_has_the_binomial_interval(texts, evaluate):
    found = evaluate("--reference ref0 --baseline theirs --metric wer cer exact_match")
    for name, rate in {"wer": jiwer.wer, "cer": jiwer.cer}.items():
        assert found[name] == pytest.approx(100 * rate(texts["ref0"], texts["ours"]))
    share = np.mean(np.equal(texts["ref0"], texts["ours"]))
    assert found["exact_match"] == pytest.approx(100 * share)
    half_width = 196 * (share * (1 - share) / LINES) ** 0.5
    assert found["comparison"]["exact_match"]["ci"] == pytest.approx(half_width, rel=0.15)


def test_a_system_does_not_differ_significantly_from_itself(texts, command):
    flags = ["--hypotheses=ours", "--reference=ref0", "--baseline=ours", "--metric=wer"]
    assert command("evaluate", *flags).split()[-2:] == ["+0.00", "1.000"]


def test_blank_references_and_windows_files_change_no_score(texts, evaluate):
    Path("blank").write_bytes(b"\xef\xbb\xbf" + b" \r\n" * (LINES + 2))
    metrics = " ".join(METRICS)
    expected = evaluate(f"--metric {metrics} --reference ref0")
    assert evaluate(f"--metric {metrics} --reference ref0 blank") == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--reference ref0 short", "short has 2 lines, but the references need 40"),
        ("--reference ref0 --baseline short", "short has 2 lines, but the references need 40"),
        ("--reference ref0 --metric ter --tokenize none", "only to BLEU"),
    ],
)
def test_files_and_flags_that_do_not_fit_are_refused(texts, evaluate, flags, message):
    Path("short").write_text("a\nb\n")
    with pytest.raises(SystemExit, match=message):
        evaluate(flags)


def test_a_model_with_scores_of_its_own_refuses_a_metric(command, tmp_path):
    model = FORMATS / "version-2/tagger"
    label = json.loads((model / "config.json").read_text())["labels"][0]
    (tmp_path / "a.tsv").write_text(f"a\t{label}\ndog\t{label}\n")
    with pytest.raises(SystemExit, match="scores of its own"):
        command("evaluate", "--model", model, "--data", tmp_path / "a.tsv", "--metric=bleu")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metrics": ["meteor"]}, "choose metrics from bleu"),
        ({"references": ["a", "b"]}, "one or more lists, each of 1 texts"),
        ({"baseline": "old.txt"}, "a list of 1 texts"),
        ({"baseline": ["a"]}, "30 to 20,000 lines, and there are 1"),
    ],
)
def test_python_refuses_what_does_not_fit(keywords, message):
    corpus = Corpus("a", [Pair(1, "A dog runs.", "Ein Hund rennt.")])
    with pytest.raises(ZooError, match=message):
        training.evaluate(zoo.load("multi30k-en-de"), corpus, **keywords)


def test_a_recognisers_baseline_is_normalised_too_but_not_for_chrf():
    clips = [Clip("a.tsv:1", None, "Go, now!", "", 1)] * 30
    evaluator = speech_evaluator(None, clips).with_scoring(["wer", "chrf"], None, ["GO NOW"] * 30)
    found = evaluator.score(["go no"] * 30)["comparison"]
    assert (found["wer"]["score"], found["wer"]["baseline_score"]) == (50, 0)
    assert found["chrf"]["baseline_score"] < 20
