"""A short run of each verb, with no download. `.ci/versions` repeats it under other releases.

Each run is a new process away from the checkout, so it tests the package that is installed.
"""

import json
import os
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile
from packaging.requirements import Requirement
from PIL import Image
from websockets.sync.client import connect

from tests.serving import servers

pytestmark = pytest.mark.slow  # Most verbs import TensorFlow.

ROOT = Path(__file__).parents[2]
CHECKPOINTS = ROOT / "tests/families/checkpoints"
FORMATS = ROOT / "tests/pretrained/formats"
PAIRS = {
    "A dog runs.": "Ein Hund rennt.",
    "Two men are sitting on a bench.": "Zwei Männer sitzen auf einer Bank.",
}
# Each block takes seconds to compile, so the model that is trained here has few.
SHALLOW = (
    "from zoo.config import SIZES; "
    "SIZES['tiny'] |= {'num_encoder_layers': 1, 'num_decoder_layers': 1}; "
)


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    """Runs `zoo ...` in `tmp_path`, and returns what it printed. No library may warn."""
    monkeypatch.chdir(tmp_path)
    Path("pairs.tsv").write_text("".join(f"{x}\t{y}\n" for x, y in PAIRS.items()), "utf-8")

    def run(*arguments, prelude=""):
        program = prelude + "import zoo.cli; zoo.cli.main()"
        result = subprocess.run(
            [sys.executable, "-c", program, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            check=False,
        )
        assert result.returncode == 0, result.stderr
        assert "Warning: " not in result.stderr
        return result.stdout

    return run


def test_list(zoo):
    assert zoo("list").startswith("multi30k-en-de ")


def test_translate(zoo):
    assert (
        zoo("translate", "--model", "multi30k-en-de", " ".join(PAIRS))
        == " ".join(PAIRS.values()) + "\n"
    )


def test_generate_from_a_hugging_face_checkpoint(zoo):
    reply = zoo("generate", "--chat", "--json", "--model", CHECKPOINTS / "llama", "Hello")
    assert json.loads(reply)["text"]


def test_transcribe(zoo):
    """The detector of speech passes over a tone, and the model runs when the detector is off."""
    tone = np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100) / 4
    soundfile.write("surround.ogg", np.tile(tone[:, None], 8), 44_100)
    given = ["transcribe", "--format", "json", "surround.ogg", "--model"]
    assert json.loads(zoo(*given, "an4"))["text"] == ""
    heard = json.loads(zoo(*given, CHECKPOINTS / "wav2vec2", "--no_vad"))
    assert heard["text"]
    assert 0 < heard["segments"][-1]["end"] <= 1.01
    Path("said.txt").write_text(heard["text"] + " 2", "utf-8")
    aligned = zoo(*given, CHECKPOINTS / "wav2vec2", "--no_vad", "--align", "said.txt")
    assert json.loads(aligned)["mismatches"][-1]["text"] == "2"


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_predict(zoo, backend, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    tags, _ = json.loads((FORMATS / "version-2/tagger.answer.json").read_text("utf-8"))
    found = zoo("predict", "--json", "--model", FORMATS / "version-2/tagger", "a dog saw a cat")
    assert json.loads(found)["tags"] == tags.split()


def test_detect(zoo):
    model = CHECKPOINTS / "detr"
    expected = json.loads((model / "outputs.json").read_text("utf-8"))["scores"]
    flags = ["--model", model, "--json", "--threshold=0", "--output", "boxes.png"]
    found = json.loads(zoo("detect", *flags, model / "picture.png"))["objects"]
    assert [x["score"] for x in found] == pytest.approx(sorted(expected, reverse=True), abs=1e-3)
    with Image.open("boxes.png") as drawn:
        assert drawn.format == "PNG"


def test_evaluate(zoo):
    scores = json.loads(
        zoo("evaluate", "--model", "multi30k-en-de", "--json", "--data", "pairs.tsv")
    )
    assert scores["bleu"] == pytest.approx(100)


def test_evaluate_against_a_baseline_and_clean(zoo):
    """Both rely on more than the plainest calls of sacreBLEU and py3langid."""
    Path("ours").write_text("a dog runs fast\n" * 30)
    Path("theirs").write_text("a cat runs fast\n" * 30)
    files = ["--hypotheses", "ours", "--reference", "ours", "--baseline", "theirs"]
    flags = ["--json", "--metric", "ter", "wer", "cer"]
    english, french = "The dog is running in the garden.", "Le chien court dans le jardin."
    prelude = (
        "from zoo.data.language_id import is_foreign; "
        f"assert is_foreign({french!r}, 'en') and not is_foreign({english!r}, 'en'); "
    )
    comparison = json.loads(zoo("evaluate", *files, *flags, prelude=prelude))["comparison"]
    assert [x["baseline_score"] for x in comparison.values()] == [25, 25, 20]


def test_explain(zoo):
    assert (
        zoo(
            "explain",
            "--model",
            "multi30k-en-de",
            "--output",
            "map.png",
            "--target",
            "Ein Hund",
            "A dog",
        )
        == "map.png\n"
    )
    with Image.open("map.png") as drawn:
        assert drawn.format == "PNG"


def test_train(zoo):
    flags = ["--train", "pairs.tsv", "--valid", "pairs.tsv", "--size=tiny", "--steps=2"]
    zoo("train", "translation", *flags, "--output_dir", "model", prelude=SHALLOW)
    assert Path("model/learning_curve.png").read_bytes().startswith(b"\x89PNG")
    assert "score" in json.loads(zoo("translate", "--json", "--model", "model", "A dog runs."))


def test_export_for_serving(zoo):
    """The export compares its own answers with the model's before it is published."""
    version = zoo("export", "--model", FORMATS / "version-1/parallel", "--output", "served/toy")
    assert Path(version.strip(), "saved_model.pb").is_file()


def test_a_model_whose_server_is_down(zoo):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"grpc://127.0.0.1:{closed.getsockname()[1]}/a"
        with pytest.raises(AssertionError, match=r"^error: TF Serving at \S+ is down"):
            zoo("translate", "--model", address, "A dog runs.")


def test_export_for_litert_names_the_releases_that_the_package_needs(zoo):
    zoo("export", "--model", "multi30k-en-de", "--format", "litert", "--output", "lite")
    assert zoo("translate", "--model", "lite", "A dog runs.") == "Ein Hund rennt.\n"
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    named = set(map(Requirement, Path("lite/requirements.txt").read_text("utf-8").splitlines()))
    assert {"ai-edge-litert", "sentencepiece"} <= {x.name for x in named}
    assert named <= set(map(Requirement, ours))


def test_serve(tmp_path, monkeypatch):
    """It reaches each of the server's libraries: for forms, languages, sockets and metrics."""
    monkeypatch.chdir(tmp_path)
    with servers.command(tmp_path, "--model", "multi30k-en-de", "--model", "an4") as server:
        reply = server.translate_file("a.md", "Two men are sitting on a bench.", source="auto")
        link = reply.json()["translatedFileUrl"].removeprefix(server.url)
        assert server.get(link).content.decode() == "Zwei Männer sitzen auf einer Bank."
        assert server.metric('zoo_requests_total{route="/translate_file",status="200"}') == 1
        with connect(server.live_url, proxy=None) as socket:
            for message in ('{"model": "an4"}', bytes(3200), '{"type": "finish"}'):
                socket.send(message)
            assert json.loads(list(socket)[-1]) == {"type": "done", "text": ""}
        assert server.get("/").ok and server.get("/page/page.js").ok
        assert "Warning: " not in server.log.read_text()
