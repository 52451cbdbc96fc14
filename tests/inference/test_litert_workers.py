"""A batch on each core: the same results, on no more threads than there are cores to spare."""

import os
import shutil
import threading
from concurrent.futures import CancelledError
from types import SimpleNamespace

import numpy as np
import pytest

import zoo
from zoo._core import cache, cores, numpy_ops
from zoo.inference.litert import c_api, workers
from zoo.inference.litert.caches import KVCache

SENTENCE = "a dog and two men in red hats are running down the street near some old trees"
TEXTS = [" ".join(SENTENCE.split()[i % 3 : 4 + i * 5 % 13]) + "." for i in range(8)]


def results(loaded):
    found = loaded.search(TEXTS, batch_size=2, beam_size=2, n_best=2)
    return [[(output.text, output.score) for output in outputs] for outputs in found]


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_workers_run_at_once_and_give_the_very_results_of_one(precision, monkeypatch):
    wanted = results(zoo.load("multi30k-en-de", precision=precision))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    # Spinning threads would slow the other tests, so only the model's first call gets two.
    shares = iter([2, 2])
    monkeypatch.setattr(workers, "threads_for_a_batch", lambda: next(shares, 1))
    loaded = zoo.load("multi30k-en-de", precision=precision)
    both, run, models = threading.Barrier(2, timeout=60), c_api.CompiledModel.run, set()

    def encode_together(self, graph, *arguments):
        if graph == "encode" and threading.current_thread() is not threading.main_thread():
            both.wait()
            models.add(self)
        run(self, graph, *arguments)

    monkeypatch.setattr(c_api.CompiledModel, "run", encode_together)
    assert results(loaded) == wanted
    assert len(models) >= 2


def test_workers_start_even_after_the_cache_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    loaded = zoo.load("multi30k-en-de")
    shutil.rmtree(cache.root())
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert loaded(["A dog runs."] * 2, batch_size=1) == ["Ein Hund rennt."] * 2


def test_an_error_stops_the_other_workers():
    started, stopped = threading.Barrier(2, timeout=60), []

    def work(batch):
        if batch < 2:
            started.wait()
        if batch == 0:
            raise KeyboardInterrupt
        try:
            while True:
                workers.stop_if_abandoned()
        except CancelledError:
            stopped.append(batch)
            raise

    with pytest.raises(KeyboardInterrupt):
        workers.for_each(work, range(100), 2)
    assert stopped in ([1], [1, 2], [2, 1])


def test_the_last_batches_get_the_cores_of_those_that_have_finished(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    shares = []
    workers.for_each(lambda _: shares.append(workers.threads_for_a_batch()), range(5), 1)
    assert shares == [1, 1, 1, 2, 4]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A stand-in for a host with 16 cores. Returns a function that writes one of its files."""
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(cores, "_own_cores", lambda: set(range(16)))
    for name, path in (("_CGROUPS", ""), ("_OWN_CGROUPS", "own"), ("_CPU_TIMES", "stat")):
        monkeypatch.setattr(cores, name, tmp_path / path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    return write


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, 16),
        ({"own": "0::/", "cpu.max": "max 100000"}, 16),
        ({"own": "0::/", "cpu.max": "50000 100000"}, 1),
        ({"own": "0::/a/b", "a/cpu.max": "250000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ({"own": "3:cpu,cpuacct:/docker/1", "cpu/cpu.cfs_quota_us": "200000"}, 2),
        ({"own": "3:cpu,cpuacct:/", "cpu/cpu.cfs_quota_us": "-1"}, 16),
    ],
)
def test_a_containers_quota_limits_the_cores(files, wanted, machine):
    for name, text in (files | {"cpu/cpu.cfs_period_us": "100000"}).items():
        machine(name, text)
    assert cores.usable_cores() == wanted


@pytest.mark.skipif(os.name == "nt", reason="Windows has no clock ticks")
def test_cores_that_other_processes_use_are_not_free(machine, monkeypatch):
    def after_a_second(busy_cores, our_seconds):
        clock["now"] += 1
        clock["ours"] += our_seconds
        clock["busy"] += busy_cores * os.sysconf("SC_CLK_TCK")
        machine("stat", f"cpu 1 1 1\ncpu0 {clock['busy']} 0 0\ncpu16 {clock['now'] * 999} 0 0")
        return watched.free()

    clock = {"now": 0, "ours": 0, "busy": 0}
    fake = SimpleNamespace(monotonic=lambda: clock["now"], process_time=lambda: clock["ours"])
    monkeypatch.setattr(cores, "time", fake)
    watched = cores.Cores()
    assert [after_a_second(*x) for x in [(16, 16), (16, 4), (3, 1), (0, 0)]] == [16, 4, 14, 16]


def test_the_kv_cache_reorders_as_plain_indexing_does():
    random = np.random.default_rng(0)
    kept, plain = KVCache(2, 2, 3, 4), np.zeros((2, 6, 0, 4), "float32")
    for slot in range(40):
        new = random.normal(size=(len(plain), 6, 1, 4)).astype("float32")
        kept.write(new, np.array([[slot]]))
        rows = random.integers(0, len(plain), 6 - slot // 10)
        kept, plain = kept.reorder(rows), np.concatenate([plain, new], axis=2)[rows]
        found = np.concatenate([part.array for part in kept.inputs.values()], axis=1)
        assert np.array_equal(found[:, :, : slot + 1], plain)


def test_dropping_finished_rows_moves_only_the_last_ones():
    unfinished = np.array([0, 1, 1, 0, 1, 0, 1], bool)
    assert numpy_ops.true_indices(unfinished).tolist() == [4, 1, 2, 6]
