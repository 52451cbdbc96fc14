"""What the server refuses by default. The `server` fixture also checks its log and its disk."""

import asyncio
import contextlib
import http.client
import io
import json
import re
import zipfile

import numpy as np
import pytest
import soundfile
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import zoo
from tests.serving.servers import TRANSLATOR, in_thread, wait_until
from zoo.serving import (
    app,
    captions,
    downloads,
    fields,
    libretranslate_api,
    openai_api,
    tf_serving_api,
)

KEY = "made-up-for-this-test"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.test", "Origin": "http://rebound.test"},
        {"Host": "127.0.0.1.rebound.test"},
    ],
)
def test_a_page_from_another_origin_is_refused(server, headers):
    for reply in (
        server.translate("A dog runs.", headers),
        server.get("/metrics", headers=headers),
    ):
        assert reply.status_code == 403
        assert "Access-Control-Allow-Origin" not in reply.headers
    handshake = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    assert server.get("/v1/audio/live", headers=handshake | headers).status_code == 403


def test_our_own_page_is_let_in(server):
    for host in ("localhost:8000", "[::1]:8000"):
        assert server.translate("A dog runs.", {"Host": host, "Origin": f"http://{host}"}).ok
    with connect(server.live_url, origin=server.url, proxy=None):
        pass
    with (
        pytest.raises(InvalidStatus, match="403"),
        connect(server.live_url, origin="null", proxy=None),
    ):
        pass


@pytest.fixture(scope="module")
def locked():
    with in_thread({"model": zoo.load(TRANSLATOR), "an4": zoo.load("an4")}, KEY) as running:
        yield running


def test_with_a_key_only_routes_that_run_no_model_are_open(locked):
    modules = (app, libretranslate_api, openai_api, tf_serving_api)
    open_paths = []
    for route in (route for module in modules for route in module.router.routes):
        send = locked.post if "POST" in route.methods else locked.get
        path = re.sub(r"\{.*?\}", "model", route.path)
        reply = send(path, headers={"Authorization": "Bearer wrong"})
        if reply.status_code not in (401, 403):
            open_paths.append(route.path.split("/")[1])
    assert open_paths == ["", "page", "health", "download_file", "languages", "frontend"]


def test_the_key_goes_where_each_api_has_it(locked):
    bearer = {"Authorization": f"Bearer {KEY}", "Host": "any.test"}
    assert locked.get("/v1/models").json()["error"]["code"] == "invalid_api_key"
    assert locked.get("/v1/models", headers=bearer).ok
    assert locked.translate("A dog.", bearer).ok
    statuses = [locked.translate("A dog.", api_key=x).status_code for x in (KEY, "", "é", [KEY])]
    assert statuses == [200, 400, 403, 403]
    for key, expected in ((KEY, "ready"), ("wrong", "error"), (None, "error")):
        with connect(locked.live_url, proxy=None) as socket:
            socket.send(json.dumps({"model": "an4", "api_key": key}))
            assert json.loads(socket.recv(120))["type"] == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--host", "0.0.0.0"], "needs an API key"),
        (["--api_key_file", "empty"], "must hold one API key"),
        (["--api_key_file", "absent"], "absent: No such file"),
        (["--port", "70000"], "between 0 and 65535"),
        (["--max_requests", "0"], "max_requests must be"),
        (["--port", "0", "--model", "an4"], "two models are named an4"),
    ],
)
def test_the_command_refuses_to_start(command, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ZOO_API_KEY", raising=False)
    (tmp_path / "empty").write_text("\n")
    with pytest.raises(SystemExit, match=message):
        command("serve", "--model", "an4", *flags)


def test_a_port_that_is_taken_is_named(command, server):
    with pytest.raises(SystemExit, match=r"cannot listen on 127\.0\.0\.1, port"):
        command("serve", "--model", "an4", "--port", server.url.rpartition(":")[2])


def test_a_large_upload_is_refused_before_it_is_sent(server):
    with contextlib.closing(
        http.client.HTTPConnection(server.url.removeprefix("http://"))
    ) as client:
        client.request("POST", "/v1/audio/transcriptions", headers={"Content-Length": 3_000_001})
        reply = client.getresponse()
        assert reply.status == 413
        assert "limit of 3 MB" in json.load(reply)["error"]["message"]


def test_a_body_of_no_stated_length_is_counted(server):
    assert server.post("/translate", data=iter([b"q=" + b"a" * 600_000] * 2)).status_code == 413
    assert server.transcribe(bytes(3_000_001)).status_code == 413


@pytest.mark.parametrize("has_length", [True, False])
def test_a_small_file_of_long_audio_is_refused(server, has_length):
    soundfile.write(file := io.BytesIO(), np.zeros(61 * 16_000), 16_000, format="FLAC")
    content = bytearray(file.getvalue())
    if not has_length:
        content[22:26] = bytes(4)  # STREAMINFO's count of samples
    reply = server.transcribe(bytes(content))
    assert reply.status_code == 413
    assert "longer than this server's limit" in reply.json()["error"]["message"]


def test_a_document_that_is_too_large_once_unpacked_is_refused(server):
    assert server.translate_file("a.md", bytes(100_001)).status_code == 413
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(3_000_001))
    reply = server.translate_file("a.docx", file.getvalue(), source="auto")
    assert reply.status_code == 413
    assert "unpacks to more" in reply.json()["error"]


def test_an_upload_stays_in_memory(server):
    """Starlette would move a file over 1 MB to the disk, which this server cannot do."""
    soundfile.write(file := io.BytesIO(), np.zeros((400_000, 2)), 192_000, format="WAV")
    assert len(file.getvalue()) > 1_500_000
    assert server.transcribe(file.getvalue()).json()["text"] == ""


def test_a_client_that_stalls_loses_its_place(locked, monkeypatch):
    monkeypatch.setattr(fields, "IDLE_SECONDS", 0.05)
    monkeypatch.setattr(captions, "IDLE_SECONDS", 0.05)
    with contextlib.closing(
        http.client.HTTPConnection(locked.url.removeprefix("http://"))
    ) as client:
        client.request("POST", "/translate", b"q", {"Content-Length": 9})
        assert client.getresponse().status == 408
    with connect(locked.live_url, proxy=None) as socket:
        assert "no message came" in json.loads(socket.recv(120))["message"]
    wait_until(lambda: not locked.service.queue.jobs)


def test_our_own_bug_is_logged_without_the_users_text(caplog):
    def fail(texts, **_):
        raise KeyError(texts[0])

    loaded, secret = zoo.load(TRANSLATOR), "Private words."
    loaded.stream = fail
    with in_thread({"model": loaded}) as server:
        reply = server.translate(secret)
    assert reply.status_code == 500
    assert "KeyError" in caplog.text and "in fail" in caplog.text
    assert secret not in caplog.text + reply.text


def test_translated_files_are_dropped_by_size_and_by_age(monkeypatch):
    async def check():
        held = downloads.Downloads(most_bytes=10)
        tokens = [held.add("a.txt", b"12345") for _ in range(3)]
        assert [bool(held.fetch(token)) for token in tokens] == [False, True, True]
        await asyncio.sleep(0.01)
        assert not any(map(held.fetch, tokens))

    monkeypatch.setattr(downloads, "KEPT_SECONDS", 0)
    asyncio.run(check())
