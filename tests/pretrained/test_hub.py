"""Against a stand-in for the Hub, which has a gated, a private and a broken repository."""

import http.server
import threading

import pytest

from tests.support import python

SCRIPT = """
import sys, zoo
from zoo.pretrained.catalogue import locate
for name in sys.argv[1:]:
    try:
        print(locate(name).path.name)
    except zoo.ZooError as error:
        print(error)
"""
COMMITS = {"main": "a" * 40, "v1": "b" * 40}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, name, _, revision, *_ = self.path.split("/")
        is_known = self.headers["Authorization"] == "Bearer made-up"
        if self.path.endswith("missing.json"):
            recorded = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": revision}
            status, headers = 404, {} if name == "mirrored" else recorded
        elif name == "broken":
            status, headers = 418, {}
        elif not is_known:
            status, headers = (
                401,
                {"X-Error-Code": "GatedRepo" if name == "gated" else "RepoNotFound"},
            )
        elif commit := COMMITS.get(revision, revision if revision in COMMITS.values() else None):
            status, headers = 200, {"X-Repo-Commit": commit, "ETag": '"1"'}
        else:
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        self.send_response(status)
        for key, value in (headers | {"Content-Length": "2"}).items():
            self.send_header(key, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")


def test_revisions_tokens_and_refusals(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def ask(token, *names):
            places = {
                "HF_HOME": str(tmp_path),
                "HF_HUB_OFFLINE": "0",
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            }
            return python("-c", SCRIPT, *names, HF_TOKEN=token, **places).stdout.splitlines()

        gated, private, broken = ask("", "a/gated", "a/private", "a/broken")
        latest, pinned, absent = ask("made-up", "a/private", "a/private@v1", "a/private@v9")
        server.shutdown()
    assert "is gated: accept its terms" in gated
    assert "For a private one" in private
    assert "check the name and the network" in broken
    assert (latest, pinned, absent) == (*COMMITS.values(), "a/private has no revision 'v9'")


@pytest.mark.parametrize("name", ["a/private", "a/mirrored"])
def test_a_file_that_was_missing_is_known_to_be_missing_offline(name, tmp_path):
    script = f"import zoo.pretrained.catalogue as c; print(c.locate({name!r}).has('missing.json'))"
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "HF_HOME": str(tmp_path),
            "HF_TOKEN": "made-up",
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        }
        answers = [python("-c", script, HF_HUB_OFFLINE=x, **settings).stdout for x in "01"]
        server.shutdown()
    assert answers == ["False\n", "False\n"]
