"""Runs that are killed, or spread over devices, against one that is neither."""

import json
import os
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT, python, toy_model
from zoo.data import Tokenizer
from zoo.inference import TextModel

RECIPE = ("-m", "tests.shallow", "recipes/translation.py")
TWO_TENSORFLOW_DEVICES = (
    "import tensorflow as tf; (cpu,) = tf.config.list_physical_devices('CPU'); "
    "two = [tf.config.LogicalDeviceConfiguration()] * 2; "
    "tf.config.set_logical_device_configuration(cpu, two); "
    "import zoo.cli; zoo.cli.main()"
)


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("data"), random.Random(0)
    texts = [" ".join(chance.choices("abc", k=chance.randint(1, 5))) for _ in range(35)]
    (folder / "pairs.tsv").write_text("".join(f"{text}\t{text[::-1]}\n" for text in texts))
    TextModel(toy_model(num_decoder_layers=1), Tokenizer.learn(texts, 12)).save(folder / "parent")
    data = ["--train", folder / "pairs.tsv", "--init_from", folder / "parent"]
    return [
        *data,
        "--steps",
        40,
        "--checkpoint_every",
        10,
        "--batch_tokens",
        45,
        "--learning_rate",
        0.02,
    ]


def succeed(*arguments, **environment):
    result = python(*arguments, **({"KERAS_BACKEND": "jax"} | environment))
    assert result.returncode == 0, result.stderr
    return result


def losses(folder):
    run = json.loads((folder / "checkpoints/step-40/training.json").read_text())
    return [record["loss"] for record in run["records"]]


@pytest.mark.slow
def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(flags, tmp_path):
    killed, unbroken = tmp_path / "killed", tmp_path / "unbroken"
    command = [*RECIPE, *flags, "--dropout", 0.2, "--output_dir", killed]
    command[command.index("--checkpoint_every") + 1] = 5
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    with subprocess.Popen([sys.executable, *map(str, command)], cwd=ROOT, env=environment) as run:
        while not any(killed.glob("checkpoints/step-*")) and run.poll() is None:
            time.sleep(0.01)
        time.sleep(random.Random(0).random() / 2)
        run.kill()
    assert "Resuming from" in succeed(*command).stderr

    again = [*RECIPE, f"--flagfile={killed / 'flags.txt'}", "--output_dir", unbroken]
    log = succeed(*again, JAX_LOG_COMPILES="1").stderr
    assert log.count("Finished XLA compilation of jit(train_step)") == 1  # for its one shape
    for name in ("model.safetensors", "checkpoints/step-40/model.safetensors"):
        assert (killed / name).read_bytes() == (unbroken / name).read_bytes()
    assert losses(killed) == losses(unbroken)
    assert (killed / "checkpoints/step-40/finished").exists()


@pytest.fixture(scope="module")
def one_device(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_device")
    succeed(*RECIPE, *flags, "--output_dir", folder)
    assert losses(folder)[-1] < 0.7 * losses(folder)[0]
    return pytest.approx(losses(folder), rel=2e-3)


@pytest.mark.slow
def test_two_jax_devices_follow_one(flags, one_device, tmp_path):
    two = "--xla_force_host_platform_device_count=2"
    result = succeed(*RECIPE, *flags, "--distribute", "--output_dir", tmp_path, XLA_FLAGS=two)
    assert "on 2 CPU" in result.stderr
    assert losses(tmp_path) == one_device


@pytest.mark.slow
def test_two_tensorflow_devices_follow_one(flags, one_device, tmp_path):
    command = ["-c", TWO_TENSORFLOW_DEVICES, "train", "translation", *flags, "--distribute"]
    result = succeed(*command, "--output_dir", tmp_path, KERAS_BACKEND="tensorflow")
    assert "on 2 CPU" in result.stderr
    assert losses(tmp_path) == one_device


@pytest.mark.slow
def test_two_jax_processes_follow_one(flags, one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        cluster = ["--num_workers", 2, "--coordinator", f"127.0.0.1:{spare.getsockname()[1]}"]
    command = [*RECIPE, *flags, *cluster, "--output_dir", tmp_path]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda worker: succeed(*command, "--worker", worker), (0, 1))
    assert ("model:" in first.stdout, "model:" in second.stdout) == (True, False)
    assert losses(tmp_path) == one_device
    assert "need KERAS_BACKEND=jax" in python(*command[2:], "--overwrite").stderr


def test_an_overflow_on_any_replica_skips_the_step_and_sharing_keeps_row_weights():
    result = succeed("tests/training/overflow.py", KERAS_BACKEND="tensorflow")
    skipped, taken, weights = json.loads(result.stdout)
    assert weights == [3.0, 0.0, 0.5, 0.0]
    assert skipped == [1.0, 2**14]
    assert taken == [pytest.approx(0.999, abs=1e-4), 2**14]  # Adam's first step is its rate.
