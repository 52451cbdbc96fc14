"""The manual's walk-through, in a smaller run: every route gives the same, right answers."""

import shlex

import pytest

import zoo
from tests.export.serving import export_with, serve, strings
from tests.support import ROOT, recipe
from tests.test_docs import blocks
from zoo import data, training

PAGE = ROOT / "docs/your-own-task.md"


@pytest.mark.slow
def test_dates_get_one_right_answer_by_every_route(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    exec(blocks(PAGE, "python")[0], {})
    flags = shlex.split(blocks(PAGE, "sh")[0].replace("\\\n", " "))[3:]
    flags = [tmp_path / x if x in ("dates.tsv", "runs/dates") else x for x in flags]
    flags[flags.index("--steps") + 1] = 450
    log = recipe("recipes/parallel_translation.py", *flags).stderr
    assert blocks(PAGE, "text")[0] in log

    test, loaded = data.read_pairs("test.tsv"), zoo.load("runs/dates")
    outputs = loaded(test.sources)
    assert sum(map(str.__eq__, outputs, test.targets)) >= 280
    assert command("translate", "--model", "runs/dates", *test.sources).splitlines() == outputs
    validate = training.text_validator(training.load_text_model("runs/dates"), test)
    assert validate().score == training.evaluate(zoo.load("runs/dates", beam_size=1), test)["bleu"]
    export = export_with("serving_default", loaded, tmp_path / "saved_models/dates")
    (reply,) = serve(export, ("serving_default", {"text": strings(*test.sources)}))
    assert (reply["text"], set(reply["status"])) == (outputs, {"ok"})
