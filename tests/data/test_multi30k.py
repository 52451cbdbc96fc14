import contextlib
import functools
import http.server
import threading

import pytest

from tests.support import lines, shared
from zoo import ZooError
from zoo.data import download_multi30k


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "seq2seq-zoo" / "multi30k"


@contextlib.contextmanager
def serving(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_downloads_once_and_mends_a_damaged_copy(cache):
    with serving(shared("data/multi30k/upstream")) as url:
        download_multi30k(["en", "fr"], url)
        (cache / "val.en.gz").write_bytes(b"half a file")
        download_multi30k(["en", "de"], url)
    train, valid, test = download_multi30k(["en", "de"], url)  # The server is gone by now.
    assert [len(split.pairs) for split in (train, valid, test)] == [29_000, 1014, 1000]
    assert test.targets == lines("data/multi30k/raw/test2016.de")


def test_a_wrong_file_is_not_kept(tmp_path, cache):
    (tmp_path / "train.en.gz").write_text("<html>Please sign in</html>")
    with serving(tmp_path) as url, pytest.raises(ZooError, match="fails its SHA-256 check"):
        download_multi30k(url=url)
    assert not cache.exists()


def test_no_network_says_where_to_put_the_files(tmp_path, cache):
    with serving(tmp_path) as url:
        pass
    with pytest.raises(ZooError, match=f"check the network, or put the file in {cache}"):
        download_multi30k(url=url)
