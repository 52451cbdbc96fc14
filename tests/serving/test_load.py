"""Batching, fairness, cancelling, a full queue and SIGTERM. A gate, not a clock, sets the order."""

import contextlib
import http.client
import json
import random
import signal
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.sync.client import connect

import zoo
from tests.serving.servers import TRANSLATOR, Gate, command, in_thread, wait_until
from zoo import ZooError
from zoo.inference.engine import RunOptions
from zoo.serving import batching
from zoo.serving.jobs import Job

SUBJECTS = ["A dog", "A man", "A small girl", "An old woman in a red coat"]
SENTENCES = [f"{x} {y}." for x in SUBJECTS for y in ("runs", "sits on a bench", "is smiling")]


@pytest.fixture
def gated():
    """A server that takes 16 requests and makes batches of 8, its gate, and threads for clients."""
    loaded = zoo.load(TRANSLATOR, batch_size=8)
    gate = Gate(loaded)
    with in_thread({"model": loaded}, max_requests=16) as server, ThreadPoolExecutor(20) as clients:
        yield server, gate, clients
        gate.release()


def queued(server):
    """Returns the number of requests whose rows have reached the engine."""
    return sum(job.total > 0 for job in list(server.service.queue.jobs))


def test_requests_that_wait_share_a_batch_and_keep_their_own_answers(gated, translator):
    server, gate, clients = gated
    texts = [*SENTENCES[:8], "A собака бежит по улице."]
    replies = [clients.submit(server.translate, texts[0])]
    wait_until(lambda: gate.sizes)
    replies += [clients.submit(server.translate, text) for text in texts[1:]]
    wait_until(lambda: queued(server) == 9)
    gate.release()
    for text, reply in zip(texts, replies, strict=True):
        alone, found = translator.search(text)[0][0], reply.result().json()
        assert (found["translatedText"], found.get("warnings", [])) == (
            alone.text,
            [*alone.warnings],
        )
    assert gate.sizes[:2] == [1, 8]
    assert server.metric('zoo_batch_rows_sum{model="model"}') == sum(gate.sizes)
    assert server.metric('zoo_requests_total{route="/translate",status="200"}') == 9


def test_a_short_request_waits_for_one_turn_of_all_the_long_ones(gated, translator):
    server, gate, clients = gated
    long = [clients.submit(server.translate, SENTENCES, {"X-Request-Id": x}) for x in "ab"]
    wait_until(lambda: queued(server) == 2 and gate.sizes)
    short = clients.submit(server.translate, "A dog runs.")
    wait_until(lambda: queued(server) == 3)
    gate.release(2)
    assert short.result().json() == {"translatedText": "Ein Hund rennt."}
    assert gate.sizes[:2] == [4, 1]
    assert sorted(server.get(f"/progress/{x}").json()["progress"] for x in "ab") == [0, 0.333]
    gate.release()
    assert [x.result().json()["translatedText"] for x in long] == [translator(SENTENCES)] * 2


def test_a_recording_does_not_hold_up_a_sentence(wav):
    loaded = {"an4": zoo.load("an4"), "text": zoo.load(TRANSLATOR)}
    gate = Gate(loaded["an4"])
    with in_thread(loaded, max_requests=4) as server, ThreadPoolExecutor() as clients:
        recording = clients.submit(server.transcribe, wav)
        wait_until(lambda: gate.sizes)
        assert server.transcribe(wav).status_code == 429  # Uploads may not fill the queue.
        assert server.translate("A dog runs.").ok
        gate.release()
        assert recording.result().ok


def test_a_client_that_leaves_stops_its_work(gated):
    server, gate, _ = gated
    with contextlib.closing(
        http.client.HTTPConnection(server.url.removeprefix("http://"))
    ) as client:
        client.request(
            "POST", "/translate", json.dumps({"q": SENTENCES, "source": "en", "target": "de"})
        )
        wait_until(lambda: gate.sizes)
    wait_until(lambda: not server.service.queue.jobs)
    gate.release()
    assert server.translate("A dog runs.").ok
    assert gate.sizes == [4, 1]
    assert server.metric('zoo_requests_total{route="/translate",status="499"}') == 1


def test_a_client_that_leaves_a_stream_stops_its_work(wav):
    loaded = zoo.load("an4", batch_size=1)
    gate = Gate(loaded)
    gate.release(1)
    with in_thread({"an4": loaded}) as server:
        given = {"files": {"file": wav}, "data": {"model": "an4", "stream": "true"}}
        with server.post("/v1/audio/transcriptions", stream=True, **given) as reply:
            assert b"transcript.text.delta" in next(reply.iter_lines(1))
        wait_until(lambda: not server.service.queue.jobs)
        gate.release()
    assert len(gate.sizes) <= 2


def test_a_full_queue_answers_at_once_and_recovers(gated):
    server, gate, clients = gated
    replies = [clients.submit(server.translate, "A dog runs.") for _ in range(16)]
    wait_until(lambda: queued(server) == 16)
    refused = server.translate("A dog runs.")
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert server.get("/health").json() == {"status": "ok"}
    gate.release()
    assert all(reply.result().ok for reply in replies)
    assert server.translate("A dog runs.").ok


@pytest.mark.parametrize("concurrency", [1, 3])
def test_any_mix_of_calls_gets_its_own_rows_and_errors(monkeypatch, concurrency):
    def run(key, rows, options):
        assert len(rows) <= options.batch_size
        if any(row["id"] < 0 for row in rows):
            raise ZooError("a bad row")
        return [{"answer": (key, row["id"])} for row in rows]

    def call(seed):
        chance = random.Random(seed)
        key, ids = chance.choice("ab"), chance.sample(range(-10, 999), chance.choice([1, 2, 30]))
        rows = [{"id": i, "source": [0] * chance.randint(1, 9)} for i in ids]
        with pytest.raises(ZooError) if min(ids) < 0 else contextlib.nullcontext():
            assert engine.run(key, rows, RunOptions(batch_size=8)) == [
                {"answer": (key, i)} for i in ids
            ]

    monkeypatch.setattr(batching, "current_job", lambda: Job(None, None, False))
    engine = batching.SharedEngine(types.SimpleNamespace(run=run, concurrency=concurrency), id)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, range(500)))


def test_an_engine_that_can_run_calls_at_once_does():
    loaded, barrier = zoo.load(TRANSLATOR, batch_size=1), threading.Barrier(3, timeout=60)
    run = loaded.engine.run
    loaded.engine.run = lambda *arguments: (barrier.wait(), run(*arguments))[1]
    loaded.engine.concurrency = 3
    with in_thread({"model": loaded}) as server, ThreadPoolExecutor(3) as clients:
        assert all(reply.ok for reply in clients.map(server.translate, ["A dog runs."] * 3))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_sigterm_finishes_what_was_accepted(tmp_path, speech):
    body = (
        b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'
        b"A dog runs.\r\n--x--\r\n"
    )
    with (
        command(tmp_path, "--model", TRANSLATOR, "--model", "an4") as server,
        contextlib.closing(
            http.client.HTTPConnection(server.url.removeprefix("http://"))
        ) as client,
        connect(server.live_url, proxy=None) as socket,
    ):
        headers = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": len(body)}
        client.request("POST", "/translate_file?source=en&target=de", body[:10], headers)
        socket.send(json.dumps({"model": "an4"}))
        assert json.loads(socket.recv(120)) == {"type": "ready"}
        socket.send(speech[:56_000].tobytes())
        assert socket.ping().wait(120)  # The audio has arrived.
        wait_until(lambda: server.metric("zoo_jobs") == 2)

        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.get("/health").status_code == 503)
        assert server.translate("A dog runs.").status_code == 503
        while (event := json.loads(socket.recv(120)))["type"] != "done":
            pass
        assert event["text"]
        client.send(body[10:])
        link = json.load(client.getresponse())["translatedFileUrl"]
        assert server.get(link.removeprefix(server.url)).text == "Ein Hund rennt."
        assert server.process.wait(120) == 0
