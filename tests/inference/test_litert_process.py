"""A loaded model among a program's threads and processes."""

import copy
import multiprocessing
import os
import pickle
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import zoo
from tests.support import FORMATS, ROOT, SOUND
from zoo._core.errors import silenced
from zoo.inference.litert import c_api

CHECKPOINTS = ROOT / "tests/families/checkpoints"


def test_loading_never_touches_another_threads_standard_error(capfd, monkeypatch):
    zoo.load("multi30k-en-de")
    both_loading, get = threading.Barrier(2, timeout=60), c_api._get

    def write_meanwhile(name, *arguments):
        if name == "CreateCompiledModel":
            both_loading.wait()
            os.write(2, b"during\n")
        return get(name, *arguments)

    monkeypatch.setattr(c_api, "_get", write_meanwhile)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(zoo.load, ["multi30k-en-de"] * 2))
    os.write(2, b"after\n")
    assert capfd.readouterr().err.split() == ["during", "during", "after"]


def test_a_lone_thread_is_spared_the_libraries_notices(capfd, monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    with silenced():
        os.write(2, b"notice\n")
    os.write(2, b"after\n")
    assert capfd.readouterr().err == "after\n"


@pytest.mark.parametrize(
    ("model", "options", "given"),
    [
        ("multi30k-en-de-nat", {"rerank": "multi30k-en-de", "length_beam": 2}, "A dog runs."),
        ("multi30k-en-de", {"precision": "int8", "glossary": {"dog": "Pudel"}}, "A dog runs."),
        ("multi30k-en-de", {"ensemble": "multi30k-en-de"}, "A dog runs."),
        (CHECKPOINTS / "whisper", {"engine": "litert", "no_vad": True, "max_length": 4}, SOUND),
        (CHECKPOINTS / "llama", {"engine": "litert", "max_length": 4}, "a dog"),
        (CHECKPOINTS / "marian", {"engine": "litert", "max_length": 4}, ">>deu<< a dog"),
        (FORMATS / "version-1/label_sets", {"engine": "litert"}, "a dog saw a cat"),
        (FORMATS / "version-2/litert", {}, "a dog"),
        (FORMATS / "version-2/tagger", {}, "a dog"),
    ],
)
def test_a_pickle_or_a_deep_copy_gives_the_same_output(model, options, given):
    loaded = zoo.load(model, **options)
    wanted = loaded(given)
    assert pickle.loads(pickle.dumps(copy.deepcopy(loaded)))(given) == wanted


def test_a_spawned_worker_runs_a_model_that_is_sent_to_it():
    loaded = zoo.load("multi30k-en-de", beam_size=1)
    assert len(pickle.dumps(loaded)) < 2**20  # The weights stay in the cache.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(loaded, ["A dog runs."])) == ["Ein Hund rennt."]
        assert not pool.submit(eval, "'keras' in __import__('sys').modules").result()


def test_a_copy_never_takes_other_weights_than_its_originals(tmp_path):
    folder = shutil.copytree(FORMATS / "version-1/label_sets", tmp_path / "model")
    export = shutil.copytree(FORMATS / "version-3/litert", tmp_path / "export")
    copied, pickled = copy.deepcopy(zoo.load(folder)), pickle.dumps(zoo.load(export))
    for path in (folder / "model.safetensors", export / "model.tflite"):
        path.write_bytes(path.read_bytes() + b" ")
    for use in (lambda: copied.model, lambda: pickle.loads(pickled)):
        with pytest.raises(zoo.ZooError, match="has changed since"):
            use()
