"""The languages choose the model. A stand-in for the Hub serves small random checkpoints."""

import hashlib
import http.server
import json
import shutil
import threading

import pytest

import zoo
from tests.support import ROOT, python
from zoo.cli import chat, explain
from zoo.pretrained.default_translator import choose_translator

CHECKPOINTS = ROOT / "tests/families/checkpoints"
T5 = "google-t5/t5-small"


@pytest.mark.parametrize(
    ("options", "repository"),
    [
        ({}, T5),
        ({"target_language": "French"}, T5),
        ({"source_language": "eng", "target_language": "RO"}, T5),
        ({"prefix": "summarize:"}, T5),
        ({"target_language": "es"}, "Helsinki-NLP/opus-mt-en-es"),
        ({"source_language": "fr"}, "Helsinki-NLP/opus-mt-fr-de"),
        ({"target_language": "cmn_Hans"}, "Helsinki-NLP/opus-mt-en-zh"),
        ({"target_language": "ceb"}, "Helsinki-NLP/opus-mt-en-ceb"),
    ],
)
def test_the_languages_choose_the_model(options, repository):
    assert choose_translator(options).repository == repository


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_language": "xx"}, "unknown target_language 'xx'"),
        ({"source_language": "../a"}, "unknown source_language"),
        ({"target_language": 3}, "must be text"),
        ({"source_language": "de"}, "no model translates German to German"),
    ],
)
def test_a_mistaken_language_is_refused_before_any_download(options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(**options)


@pytest.fixture
def run(tmp_path):
    """Runs `zoo ...` against a Hub that has only T5-small and Opus-MT for English to Spanish."""
    models = tmp_path / "hub"
    shutil.copytree(CHECKPOINTS / "t5", models / T5)
    opus = shutil.copytree(CHECKPOINTS / "marian_separate", models / "Helsinki-NLP/opus-mt-en-es")
    settings = json.loads((opus / "tokenizer_config.json").read_text())
    (opus / "tokenizer_config.json").write_text(json.dumps(settings | {"target_lang": "spa"}))

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, owner, name, _, _, file = self.path.split("/")
            path = models / owner / name / file
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 404)
            if not content:
                missing = "EntryNotFound" if path.parent.is_dir() else "RepoNotFound"
                self.send_header("X-Error-Code", missing)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def run_zoo(*arguments, offline="0"):
        return python(
            *("-m", "zoo", *arguments),
            HF_HOME=str(tmp_path / "home"),
            HF_HUB_CACHE=str(tmp_path / "home/hub"),
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
            HF_HUB_OFFLINE=offline,
        )

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield run_zoo
        server.shutdown()


def test_a_download_is_announced_once(run):
    arguments = ("translate", "--to", "es", "--max_length", 4, "A dog")
    first, second = run(*arguments), run(*arguments, offline="1")
    notice = "Downloading Helsinki-NLP/opus-mt-en-es, the default model for English to Spanish"
    assert first.stderr.startswith(notice)
    assert "Downloading" not in second.stderr
    expected = zoo.load(CHECKPOINTS / "marian_separate", max_length=4)("A dog")
    assert first.stdout == second.stdout == f"{expected}\n"


def test_a_failed_download_says_how_to_go_on(run):
    absent, offline = run("translate", "--to", "zu", "a"), run("translate", "a", offline="1")
    assert (absent.returncode, offline.returncode) == (1, 1)
    _, error = absent.stderr.splitlines()
    assert "cannot download Helsinki-NLP/opus-mt-en-zu" in error
    assert "--model facebook/m2m100_418M" in error
    _, error = offline.stderr.splitlines()
    assert "check the network" in error
    assert "--model multi30k-en-de" in error


def test_the_published_t5_declares_its_languages(run):
    result = run("translate", "--prefix", "translate English to Spanish:", "A dog")
    assert (result.returncode, result.stdout) == (1, "")
    assert "knows only English to German, English to French, English to Romanian" in result.stderr


def test_scoring_a_file_downloads_nothing(command, tmp_path, monkeypatch):
    monkeypatch.delattr("zoo.loading.choose_translator")
    (path := tmp_path / "a.fr").write_text("Un chien court dans le parc.\n")
    files = ("--hypotheses", path, "--reference", path)
    scores = json.loads(command("evaluate", "--json", "--to", "fr", *files))
    assert scores["bleu"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("module", "arguments", "model"),
    [
        (chat, ["generate", "--chat", "Hello"], "HuggingFaceTB/SmolLM2-135M-Instruct"),
        (explain, ["explain", "--output", "a.html", "a.png"], "facebook/detr-resnet-50"),
    ],
)
def test_other_jobs_ask_for_no_translator(module, arguments, model, command, tmp_path, monkeypatch):
    def name_the_model(arguments, *_, **__):
        raise zoo.ZooError(arguments.model)

    monkeypatch.setattr(module, "load_model", name_the_model)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").touch()
    with pytest.raises(SystemExit, match=model):
        command(*arguments)
