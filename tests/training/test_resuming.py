"""A run that resumes, or that meets another in its folder, must lose and confuse nothing."""

import dataclasses
import json
import os
import random
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import zoo
from tests.support import FORMATS, ROOT, python, recipe
from tests.training.test_fitting import EXAMPLES, run, text_model
from tests.training.test_labelling import SENTENCES, tagger
from zoo import training
from zoo._core import progress
from zoo.data import Batches
from zoo.models.weights import adapters, plain_weights
from zoo.training import pace, precision
from zoo.training.checkpoints import Checkpoints

SHORT = {"steps": 4, "checkpoint_every": 1}
pytestmark = pytest.mark.usefixtures("quick_steps")


def test_tensorboard_continues_a_resumed_run_and_forgets_a_replaced_one(tmp_path):
    logs = tmp_path / "logs"

    def curve():
        events = EventAccumulator(str(logs)).Reload()
        return [(event.step, event.value) for event in events.Scalars("validation/BLEU")]

    run(text_model(), tmp_path, [1.0], max_minutes=0, **SHORT)
    (first,) = logs.iterdir()
    first.rename(logs / "events.out.tfevents.zoo")  # the name that earlier releases gave it
    run(text_model(), tmp_path, [1.0, 2.0], max_minutes=0, **SHORT)
    assert curve() == [(1, 1.0), (2, 2.0)]

    shutil.rmtree(Checkpoints(tmp_path).latest())
    run(text_model(), tmp_path, [1.0, 3.0], max_minutes=0, **SHORT)
    assert curve() == [(1, 1.0), (2, 3.0)]

    Checkpoints(tmp_path).mark_finished()
    (users_own := logs / "events.out.tfevents.1.host").touch()
    run(text_model(), tmp_path, [5.0], max_minutes=0, **SHORT)
    assert curve() == [(1, 5.0)]
    assert users_own.exists()
    assert len(list(logs.iterdir())) == 2


def test_changed_labels_are_refused(tmp_path):
    def go(stored):
        batches = Batches(training.encode_labelled(stored, SENTENCES), 64, 0)
        settings = training.TrainingSettings(max_minutes=0, **SHORT)
        training.train(
            stored, batches, settings, lambda: training.Validation(100.0), tmp_path, "f1"
        )

    go(first := tagger())
    with pytest.raises(zoo.ZooError, match=r"its labels was \['DET'.* is now \['VERB'"):
        go(dataclasses.replace(first, labels=first.labels[::-1]))


@pytest.mark.parametrize(
    ("examples", "again", "warning", "best"),
    [
        (EXAMPLES, 90.0, None, 90.0),
        (EXAMPLES, 10.0, "the validation has changed", 30.0),
        (EXAMPLES[::-1], 10.0, "the training data has changed", 30.0),
    ],
)
def test_scores_of_other_data_do_not_compete(tmp_path, caplog, examples, again, warning, best):
    run(text_model(), tmp_path, [99.0 if warning else 0.0, 90.0], steps=2, checkpoint_every=1)
    outcome, _ = run(
        text_model(), tmp_path, [again, 30.0, 20.0], examples, changed_data="resume", **SHORT
    )
    assert outcome.score == best
    assert not warning or Checkpoints(tmp_path).steps() == [1, 2, 3, 4]
    assert warning in caplog.text if warning else "compete" not in caplog.text


def test_other_data_is_refused_until_the_user_chooses(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    paused = SHORT | {"max_minutes": 0}
    run(text_model(), tmp_path, **paused)
    run(text_model(), tmp_path, changed_data="restart", **paused)  # The same data resumes.
    assert Checkpoints(tmp_path).steps() == [1, 2]
    before = contents()
    with pytest.raises(zoo.ZooError, match=r"other data; .*=resume .*=restart"):
        run(text_model(), tmp_path, examples=EXAMPLES[::-1], **paused)
    with pytest.raises(
        zoo.ZooError, match=r"the vocabulary differs.*or add --changed_data=restart"
    ):
        run(text_model("a b d"), tmp_path, examples=EXAMPLES[::-1], **paused)
    assert contents() == before
    run(text_model("a b d"), tmp_path, examples=EXAMPLES[::-1], changed_data="restart", **paused)
    assert Checkpoints(tmp_path).steps() == [1]


def test_lora_goes_on_exactly_and_ends_as_a_plain_folder(tmp_path, caplog):
    def adapted():
        (stored := text_model()).model.enable_lora(2)
        return stored

    settings = SHORT | {"learning_rate": 0.1, "validate_first": True}
    before = dict(plain_weights(text_model().model))
    run(unbroken := adapted(), tmp_path / "a", [5.0, 1.0, 2.0, 3.0, 4.0], **settings)
    assert "step 0/4  validation BLEU 5.00" in caplog.text
    assert "worse than it was: training took the validation BLEU from 5.00 to 4.00" in caplog.text
    run(adapted(), tmp_path / "b", max_minutes=0, **settings)
    run(resumed := adapted(), tmp_path / "b", **settings)
    resumed.save(tmp_path / "b")
    loaded = zoo.load(tmp_path / "b").model
    after = dict(plain_weights(loaded))
    assert not adapters(loaded)
    assert all(np.array_equal(x, after[name]) for name, x in plain_weights(unbroken.model))
    changed = {x.split(".")[-2] for x in before if not np.array_equal(before[x], after[x])}
    assert changed == {"query", "value"}


@pytest.mark.slow
def test_a_run_of_format_1_keeps_its_vocabulary_and_its_held_out_rows(tmp_path):
    # Every source comes twice, so holding out by source would choose other rows.
    sources = [f"dog\N{SUPERSCRIPT TWO} {n // 2}" for n in range(20)]
    (tmp_path / "a.tsv").write_text("".join(f"{x}\t{x} {n}\n" for n, x in enumerate(sources)))
    (held,) = random.Random(0).sample(range(20), 1)  # as version 1 chose it
    for name, rows in (("train", [n for n in range(20) if n != held]), ("valid", [held])):
        (tmp_path / name).write_text("".join(f"{sources[n]}\t{sources[n]} {n}\n" for n in rows))
    nfkc = FORMATS / "version-1/label_sets/sentencepiece.model"  # not one that is learnt today
    common = ["recipes/translation.py", f"--output_dir={tmp_path / 'run'}", "--steps=2"]
    splits = [f"--{name}={tmp_path / name}" for name in ("train", "valid")]
    recipe(*common, *splits, f"--vocabulary={nfkc}", "--max_minutes=0")
    path = tmp_path / "run/checkpoints/step-1/training.json"
    run = json.loads(path.read_text())
    del run["preparation"], run["data"]
    run["settings"]["the number of examples"] = 19
    path.write_text(json.dumps(run | {"format_version": 1}))
    (tmp_path / "run/flags.txt").write_text("--steps=2\n")

    log = recipe(*common, f"--train={tmp_path / 'a.tsv'}").stderr
    assert "Read 19 pairs for training" in log
    assert f"{sources[held]!r} ->" in log
    assert "step 1/2" not in log
    assert (tmp_path / "run/sentencepiece.model").read_bytes() == nfkc.read_bytes()
    assert json.loads((path.parents[1] / "step-2/training.json").read_text())["preparation"] == 1


def test_a_piped_run_says_where_it_stands_and_how_long_it_will_take(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(progress, "EVERY", 0.01)
    run(text_model(), tmp_path, steps=10**9, max_minutes=0)
    assert "with no GPU this run may take around" in caplog.text
    assert "at step 0 of 1,000,000,000: compiling" in caplog.text


def test_compiling_and_validating_do_not_count_in_the_time_left(monkeypatch):
    now = 0
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: now))
    measured = pace.TimeEstimate(0, 9008)
    for step, shape in enumerate("abcde", start=1):  # Each of these is compiled.
        now += 100
        measured.stepped(step, 1.0, {shape})
    assert str(measured).endswith("compiling the first steps")
    for step, shape in enumerate("bea", start=6):
        now += 500  # a validation
        measured.restart_clock()
        now += 2
        measured.stepped(step, 1.0, {shape})
    assert str(measured).endswith("about 5 hours of training left")


def test_preparing_data_in_a_pipe_says_where_it_stands(caplog, monkeypatch):
    monkeypatch.setattr(progress, "EVERY", 0.01)
    for item in progress.tracked("abc", 3, "Distilling"):
        for _ in range(1000):
            time.sleep(0.01 * (item == "c" and "2 of 3" not in caplog.text))
    assert "Distilling: 2 of 3, about" in caplog.text


def test_an_unused_gpu_gets_a_warning(tmp_path, caplog, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla T4'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(precision.backend, "gpu_capability", lambda: None)
    training.choose_precision()
    assert "GPU goes unused" in caplog.text


@pytest.mark.slow
def test_a_run_that_finishes_while_another_reads_is_left_alone(tmp_path):
    table = "text\tlabel\n" + "".join(f"{i} good\tup\n{i} bad\tdown\n" for i in range(9))
    (tmp_path / "a.tsv").write_text(table)
    os.mkfifo(tmp_path / "b.tsv")
    flags = ["recipes/classification.py", "--steps=1", f"--output_dir={tmp_path / 'model'}"]
    command = [sys.executable, *flags, f"--train={tmp_path / 'b.tsv'}"]
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.PIPE) as late:
        with (tmp_path / "b.tsv").open("w") as pipe:  # It opens once that run is reading.
            first = python(*flags, f"--train={tmp_path / 'a.tsv'}", KERAS_BACKEND="jax")
            weights = (tmp_path / "model/model.safetensors").read_bytes()
            pipe.write(table.replace("up", "high"))
        assert b"use --overwrite" in late.communicate()[1]
    assert (first.returncode, late.returncode) == (0, 1)
    assert (tmp_path / "model/model.safetensors").read_bytes() == weights
    assert Checkpoints(tmp_path / "model").steps() == [1]
    assert json.loads((tmp_path / "model/config.json").read_text())["labels"] == ["down", "up"]
