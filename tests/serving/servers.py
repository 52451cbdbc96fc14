"""Servers for the tests: the command in a process of its own, or the same server in a thread."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import requests

from zoo.serving.limits import Limits
from zoo.serving.server import Server, bind
from zoo.serving.service import Service

CHECKPOINTS = Path(__file__).parents[1] / "families/checkpoints"
TRANSLATOR = "multi30k-en-de"


def wait_until(condition):
    """The deadline only keeps a broken server from hanging the tests."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Running(NamedTuple):
    url: str
    process: subprocess.Popen | None = None
    log: Path | None = None
    service: Service | None = None

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=120, **options)

    def post(self, path, **options):
        return requests.post(self.url + path, timeout=120, **options)

    def translate(self, q, headers=None, **fields):
        fields = {"q": q, "source": "en", "target": "de"} | fields
        return self.post("/translate", json=fields, headers=headers)

    def translate_file(self, name, content, **fields):
        fields = {"source": "en", "target": "de"} | fields
        return self.post("/translate_file", files={"file": (name, content)}, data=fields)

    def transcribe(self, content, **fields):
        files, fields = {"file": ("a.wav", content)}, {"model": "an4"} | fields
        return self.post("/v1/audio/transcriptions", files=files, data=fields)

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (.*)", self.get("/metrics").text, re.M)[1])

    @property
    def live_url(self):
        return self.url.replace("http", "ws") + "/v1/audio/live"


@contextlib.contextmanager
def command(folder, *flags, prelude="", **environment):
    """Runs `zoo serve`, with its log in `folder`."""
    log, program = folder / "log", prelude + "import zoo.cli; zoo.cli.main()"
    arguments = [sys.executable, "-c", program, "serve", "--port=0", *map(str, flags)]
    with log.open("w") as file:
        process = subprocess.Popen(
            arguments, stdout=file, stderr=file, env=os.environ | environment
        )

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"Listening on (\S+)\n", log.read_text())

    try:
        yield Running(wait_until(address)[1], process, log)
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def in_thread(pipelines, api_key=None, **limits):
    service = Service(pipelines, Limits(**limits), api_key)
    server, listener = Server(service), bind("127.0.0.1", 0, has_key=False)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    wait_until(lambda: server.started)
    try:
        yield Running(url, service=service)
    finally:
        server.should_exit = server.force_exit = True
        thread.join()


class Gate:
    """Holds each of an engine's batches until the test lets it through, and records its size."""

    def __init__(self, pipeline):
        self.sizes, self._permits = [], threading.Semaphore(0)
        run = pipeline.engine.run

        def gated(key, rows, options):
            self.sizes.append(len(rows))
            assert self._permits.acquire(timeout=120)
            return run(key, rows, options)

        pipeline.engine.run = gated

    def release(self, batches=1000):
        self._permits.release(batches)
