import gc
import logging

import pytest
from huggingface_hub.constants import HF_HOME

import zoo
from zoo import cli

# Tracing makes millions of objects, and a long process would walk them over and over.
gc.set_threshold(50_000, 20, 100)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"t5", "whisper"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests leave nothing in the user's cache, but share its downloaded models."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # LiteRT's idle threads spin, which would starve the other worker.
        patch.setenv("OMP_NUM_THREADS", "1")
        # Toy models take longer to compile than to run, and many processes compile the same ones.
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield


@pytest.fixture(scope="session")
def translator():
    return zoo.load("multi30k-en-de")


@pytest.fixture(scope="session")
def t5():
    return zoo.load("google-t5/t5-small", prefix="translate English to German:")


@pytest.fixture(scope="session")
def whisper():
    return zoo.load("openai/whisper-tiny")


@pytest.fixture(autouse=True)
def default_logging():
    """Undoes what a program run in this process did to our logger, so that `caplog` sees it."""
    logger = logging.getLogger("zoo")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.INFO)


@pytest.fixture
def command(capsys):
    """Runs `zoo ...` in this process and returns what it printed."""

    def run(*arguments):
        cli.main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


@pytest.fixture
def quick_steps(monkeypatch):
    """XLA would take longer to compile these steps than they take without it."""
    compile_ = zoo.models.base.Model.compile

    def eagerly(model, *args, **kwargs):
        compile_(model, *args, **kwargs | {"jit_compile": False, "run_eagerly": True})

    monkeypatch.setattr(zoo.models.base.Model, "compile", eagerly)
