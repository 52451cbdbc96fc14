"""TF Serving's REST API, for each kind of model."""

import base64
import json
import re

import numpy as np
import pytest

import zoo
from tests.serving.servers import CHECKPOINTS, TRANSLATOR, in_thread
from tests.support import FORMATS, ROOT, toy_model
from zoo.data import Tokenizer
from zoo.export.graph import base
from zoo.inference import Describer, FeatureModel
from zoo.serving import signatures


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


def predict(server, name, instances, **fields):
    reply = server.post(f"/v1/models/{name}:predict", json={"instances": instances} | fields)
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


def test_the_client_in_the_manual(server, capsys):
    client = re.search(
        r"```py\n(import requests.*?)```", (ROOT / "docs/serving.md").read_text(), re.S
    )
    address = "http://localhost:8501/v1/models/multi30k:"
    assert address in client[1]
    exec(client[1].replace(address, f"{server.url}/v1/models/{TRANSLATOR}:"))
    assert capsys.readouterr().out == "Ein Hund rennt.\n"


def test_the_statuses_are_the_exports():
    for name in ("DEFAULT", "OK", "EMPTY", "AT_LIMIT"):
        assert getattr(signatures, name) == getattr(base, name)


def test_rows_and_columns_have_the_exports_outputs(server, translator):
    texts = ["A <b>dog</b> runs.", " ", b64(b"caf\xe9"), "A собака бежит по улице."]
    good, empty, bad, doubtful = rows = predict(server, TRANSLATOR, texts)
    text, score, _ = translator.search(texts[0])[0][0]
    assert good == {"text": text, "score": pytest.approx(score, abs=1e-4), "status": "ok"}
    assert empty == {"text": "", "score": 0, "status": "empty"}
    assert bad["status"] == "not UTF-8"
    assert doubtful["text"] and "cannot read" in doubtful["status"]
    assert predict(server, TRANSLATOR, [{"text": x} for x in texts]) == rows
    for inputs in (texts, {"text": texts}):  # As `curl -d` does, this sends no JSON content type.
        body = json.dumps({"inputs": inputs})
        reply = server.post(f"/v1/models/{TRANSLATOR}/versions/1:predict", data=body)
        assert reply.json() == {"outputs": {name: [x[name] for x in rows] for name in good}}


def test_a_signature_chooses_the_search(server, translator):
    text = "The committee postponed its decision until the following spring."
    found = [predict(server, TRANSLATOR, [text], signature_name=x) for x in ("greedy", "beam")]
    expected = [translator.search(text, beam_size=x)[0][0].score for x in (1, 4)]
    assert [rows[0]["score"] for rows in found] == pytest.approx(expected, abs=1e-4)
    assert expected[0] != pytest.approx(expected[1], abs=1e-3)


def test_each_row_may_have_its_own_languages(server):
    codes = ["deu_Latn", "xx", "fra_Latn"]
    rows = [{"text": "A dog.", "source_language": "eng_Latn", "target_language": x} for x in codes]
    german, unknown, french = predict(server, "nllb", rows, signature_name="languages")
    nllb = zoo.load(CHECKPOINTS / "nllb", source_language="eng_Latn")
    assert [german["text"], french["text"]] == [
        nllb("A dog.", target_language=x) for x in codes[::2]
    ]
    assert unknown["status"].startswith("unknown target_language")


def test_speech(server, an4, wav, speech, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav)
    heard, empty, by_path = predict(server, "an4", [b64(wav), "", str(path)])
    assert (heard["text"], heard["status"], empty["status"]) == (an4(wav), "ok", "empty")
    assert by_path["text"] == "" and "neither audio nor video" in by_path["status"]
    samples = (speech[:64_000] / 32768).tolist()
    rows = [{"waveform": [*samples, 9.0], "length": x} for x in (len(samples), 10**6)]
    heard, misfit = predict(server, "an4", rows, signature_name="waveform")
    assert heard["text"] == an4(speech[:64_000], 16_000) != ""
    assert misfit["status"] == "length does not fit the row"


def test_tags_boxes_and_features():
    def describer():
        model = toy_model(source="features", num_features=3, num_decoder_layers=1)
        return Describer(FeatureModel(model, Tokenizer.learn(["a b c"], 12)), max_length=3)

    detr, series = CHECKPOINTS / "detr", np.random.default_rng(0).normal(size=(4, 3))
    loaded = {"tags": zoo.load(FORMATS / "version-2/tagger"), "series": describer()}
    loaded["boxes"] = zoo.load(detr, threshold=0)
    (described,) = loaded["series"]([series[:3]])
    with in_thread(loaded) as server:
        tags, chances = json.loads((FORMATS / "version-2/tagger.answer.json").read_text())
        score = np.log(chances).mean()
        (tagged,) = predict(server, "tags", ["a dog saw a cat"])
        assert tagged == {"text": tags, "score": pytest.approx(score, abs=1e-3), "status": "ok"}

        rows = [{"features": x, "length": 3} for x in (series.tolist(), series[:, :2].tolist())]
        good, narrow = predict(server, "series", rows)
        assert good["text"] == described and "its shape is (3, 2)" in narrow["status"]

        picture = detr / "picture.png"
        seen, by_path = predict(server, "boxes", [b64(picture.read_bytes()), str(picture)])
        scores = sorted(json.loads((detr / "outputs.json").read_text())["scores"], reverse=True)
        assert seen["scores"] == pytest.approx(scores, abs=1e-3)
        assert seen["count"] == len(scores) == len(by_path["boxes"])
        assert by_path["count"] == 0 and "not a JPEG" in by_path["status"]


def test_status(server):
    status = {
        "version": "1",
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    assert server.get("/v1/models/an4").json()["model_version_status"] == [status]
    missing = {"half": "Latest(half)", "an4/versions/2": "Specific(an4, 2)"}
    for path, wanted in missing.items():
        reply = server.post(f"/v1/models/{path}:predict", json={"instances": ["a"]})
        assert reply.status_code == 404
        assert reply.json() == {"error": f"Servable not found for request: {wanted}"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "either 'instances' or 'inputs'"),
        ({"instances": ["a"], "inputs": ["a"]}, "either 'instances' or 'inputs'"),
        ({"instances": ["a"], "signature_name": "token_ids"}, "not found in signature def"),
        ({"inputs": []}, "1 to 1024 rows"),
        ({"instances": ["a"] * 1025}, "1 to 1024 rows"),
        ({"instances": "a"}, "must be a list"),
        ({"inputs": "a"}, "must be a list"),
        ({"instances": [["a"]]}, "must be a string"),
        ({"instances": [{"audio": "a"}]}, "inputs are text"),
        ({"instances": [{"b64": "?"}]}, "base64"),
    ],
)
def test_a_bad_request_is_named(server, body, message):
    reply = server.post(f"/v1/models/{TRANSLATOR}:predict", json=body)
    assert reply.status_code == 400
    assert message in reply.json()["error"]
