"""The cache of converted models: what it keeps, who may read it, and how it heals."""

import os
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import numpy as np
import pytest

import zoo
from tests.support import FORMATS, ROOT, SOUND, python
from zoo._core import cache, files
from zoo.pretrained.catalogue import BUNDLED
from zoo.pretrained.checkpoint import read_checkpoint
from zoo.pretrained.folder import MODEL_FILES, Folder

DOG, HUND = "A dog runs.", "Ein Hund rennt."
WITHOUT_KERAS = (
    "import sys, zoo.cli; zoo.cli.main(sys.argv[1:]); "
    "assert not {'keras', 'tensorflow', 'jax'} & sys.modules.keys()"
)


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / 'a "cache" #1'))
    return cache.root()


def load(model="multi30k-en-de"):
    return zoo.load(model, engine="litert")


def test_two_first_runs_convert_once_and_import_no_keras(fresh_cache):
    def run(beams):
        flags = ["--model", "multi30k-en-de", "--beam_size", beams]
        return python("-c", WITHOUT_KERAS, "translate", *flags, stdin="A dog runs.")

    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(run, (1, 2)):
            assert (result.stdout, result.stderr) == ("Ein Hund rennt.\n", "")
    assert len(list(fresh_cache.glob("*/model.tflite"))) == 1
    assert len(list(fresh_cache.glob("*/packed"))) == 1


def test_no_option_converts_again(fresh_cache):
    checkpoint = ROOT / "tests/families/checkpoints/whisper"
    for options in ({"max_length": 3}, {"language": "de", "beam_size": 2}, {"prompt": "a"}):
        zoo.load(checkpoint, engine="litert", no_vad=True, **{"max_length": 4} | options)(SOUND)
    assert len(list(fresh_cache.glob("*/model.tflite"))) == 1


def test_the_cache_drops_what_was_used_longest_ago(fresh_cache, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_GB", "3.5e-6")
    (fresh_cache / ".staging-killed").mkdir(parents=True)
    for age, key in enumerate("abacd"):
        folder = cache.kept(key, lambda x: (x / "file").write_bytes(bytes(1000)), 1000)
        os.utime(folder, (age, age))
    assert len(list(fresh_cache.iterdir())) == 3
    assert [key for key in "abcd" if cache.find(key)] == ["a", "c", "d"]
    assert zoo.load("multi30k-en-de").engine.has_keras_model  # Converted, it would not fit.
    monkeypatch.setenv("ZOO_CACHE_GB", "lots")
    with pytest.raises(zoo.ZooError, match="ZOO_CACHE_GB must be a number"):
        zoo.load("multi30k-en-de")


def test_a_cache_that_cannot_be_written_leaves_keras(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert zoo.load("multi30k-en-de").engine.has_keras_model
    assert "LiteRT is faster, but needs to write" in caplog.text
    assert zoo.load(FORMATS / "version-3/litert")("a dog")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_the_cache_is_its_owners_alone_even_if_a_release_left_it_open(fresh_cache):
    top = fresh_cache.parent
    assert stat.S_IMODE(top.stat().st_mode) == 0o700
    top.chmod(0o755)
    assert files.cache_folder() == top
    assert stat.S_IMODE(top.stat().st_mode) == 0o700


def test_a_file_that_is_cut_changed_or_missing_is_made_again(fresh_cache):
    load()
    for name, damage in [
        ("packed", lambda x: os.truncate(x, 5_000_000)),
        ("model.tflite", lambda x: os.truncate(x, 5_000_000)),
        ("litert.json", lambda x: x.write_bytes(x.read_bytes().replace(b"4", b"2"))),
        ("sentencepiece.model", os.remove),
    ]:
        path = max(fresh_cache.glob(f"*/{name}"), key=os.path.getmtime)
        whole = path.read_bytes()
        damage(path)
        assert load()(DOG) == HUND
        assert path.stat().st_size == len(whole)
        assert name == "packed" or path.read_bytes() == whole


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_output_that_is_not_finite_is_an_error_which_clears_the_entry(
    precision, fresh_cache, monkeypatch
):
    monkeypatch.setattr(cache, "_CHECKED_BYTES", 2**16)  # as in a model of gigabytes
    zoo.load("multi30k-en-de", precision=precision)
    (path,) = fresh_cache.glob("*/packed")
    with path.open("r+b") as file:
        file.seek(2**16)
        file.write(b"\xff" * (path.stat().st_size - 2**17))
    with pytest.raises(zoo.ZooError, match=r"not finite.*load the model again"):
        zoo.load("multi30k-en-de", precision=precision)(DOG)
    assert not list(fresh_cache.iterdir())
    assert zoo.load("multi30k-en-de", precision=precision)(DOG) == HUND


def test_a_bad_input_does_not_clear_the_entry(fresh_cache):
    embedding = load().stored.model.embedding
    with pytest.raises(zoo.ZooError, match="an input has values that are too large"):
        embedding(np.full((1, 1, embedding(np.ones(1, int)).size), np.nan), reverse=True)
    assert len(list(fresh_cache.iterdir())) == 2


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="the limit is found by that call")
def test_with_no_room_for_the_packed_weights_a_model_runs_without_them(fresh_cache):
    load()
    shutil.rmtree(next(fresh_cache.glob("*/packed")).parent)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)); "
    result = python("-c", limit + WITHOUT_KERAS, "translate", "--model", "multi30k-en-de", DOG)
    assert (result.returncode, result.stdout, result.stderr) == (0, HUND + "\n", "")
    assert [path.name for path in fresh_cache.glob("*/*") if path.name == "packed"] == []


def test_only_a_change_to_the_models_own_files_converts_again(fresh_cache, tmp_path):
    def conversions():
        assert load(folder)(DOG) == HUND
        return len(list(fresh_cache.glob("*/model.tflite")))

    folder = shutil.copytree(BUNDLED / "multi30k-en-de", tmp_path / "mine")
    assert conversions() == 1
    (folder / "scores.json").write_text("{}")
    (folder / "latest.safetensors").symlink_to(tmp_path / "gone")
    (folder / "checkpoints").mkdir()
    os.utime(folder / "config.json", (1, 1))
    assert conversions() == 1
    (folder / "README.md").write_text("Mine.")
    assert conversions() == 2


def test_a_reinstall_does_not_convert_again(fresh_cache, tmp_path):
    load()
    entries = set(fresh_cache.iterdir())
    others = shutil.ignore_patterns("an4", "*-ctc", "*-nat")
    shutil.copytree(ROOT / "zoo", tmp_path / "site/zoo", ignore=others)
    for path in (tmp_path / "site").rglob("*"):
        if path.name in ("cache.py", "model.safetensors"):
            os.utime(path, (1, 1))
    check = "import zoo; assert 'site' in zoo.__path__[0]; zoo.load('multi30k-en-de')"
    assert python("-c", check, cwd=tmp_path / "site").returncode == 0
    assert set(fresh_cache.iterdir()) == entries


def test_the_key_covers_each_file_that_a_loader_asks_for(monkeypatch):
    asked, has = set(), Folder.has

    def recording(self, name, **options):
        asked.add(name)
        return has(self, name, **options)

    monkeypatch.setattr(Folder, "has", recording)
    for path in [
        *ROOT.glob("tests/families/checkpoints/*/config.json"),
        *FORMATS.glob("*/*/config.json"),
    ]:
        folder = Folder(path.parent)
        read_checkpoint(folder, folder.fields())
    assert len(asked) > 12
    assert [name for name in asked if not any(fnmatch(name, x) for x in MODEL_FILES)] == []


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")
def test_what_a_killed_export_left_is_cleared_but_a_running_one_is_not(tmp_path):
    killed = (
        "import os, pathlib, sys; from zoo._core.files import new_folder\n"
        "with new_folder(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    assert python("-c", killed, tmp_path / "a").returncode == -signal.SIGKILL
    (left,) = tmp_path.iterdir()
    with files.new_folder(tmp_path / "a") as running:
        assert not left.exists()
        with files.new_folder(tmp_path / "b"):
            assert running.is_dir()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
