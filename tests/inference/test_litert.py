"""Converting, exports, and when `auto` stands a converted model in for Keras's."""

import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

import keras
import numpy as np
import pytest
import sacrebleu

import zoo
from tests.custom import AdaptedBlock
from tests.support import FORMATS, ROOT, lines, shared, toy_model
from zoo._core import backend
from zoo.data import read_clips
from zoo.explain import Explainer
from zoo.export import export_litert
from zoo.inference import TextModel, Translator
from zoo.inference.engine import RunOptions
from zoo.pretrained.catalogue import BUNDLED
from zoo.training import evaluate_speech

SENTENCES = ["A dog runs.", "", "Two men are playing <b>football</b> in the park."]


@pytest.fixture(scope="module")
def lite():
    return zoo.load("multi30k-en-de", precision="int8")


def test_int8_beam_search_is_within_half_a_bleu_of_float32(lite, translator):
    sources, references = (lines(f"data/multi30k/raw/val.{x}")[:500] for x in ("en", "de"))
    int8, float32 = (sacrebleu.corpus_bleu(x(sources), [references]) for x in (lite, translator))
    assert int8.score > float32.score - 0.5
    assert lite.score(sources[:1], references[:1]) != translator.score(sources[:1], references[:1])


def test_an_engine_never_changes_the_precision(translator):
    pair = (["A dog runs."], ["Ein Hund rennt."])
    expected = pytest.approx(translator.score(*pair), abs=1e-5)
    assert zoo.load("multi30k-en-de", engine="litert").score(*pair) == expected
    assert zoo.load("multi30k-en-de", precision="int8").score(*pair) != expected


def test_int8_speech_is_within_half_a_point_of_float32():
    clips = read_clips(shared("data/speech/an4/test.tsv"))
    int8, float32 = (evaluate_speech(zoo.load("an4", precision=x), clips) for x in ("int8", None))
    assert int8["wer"] < float32["wer"] + 0.5 < 7


@pytest.mark.slow
def test_whisper_gives_the_words_and_times_that_it_gives_on_keras():
    clips = [shared(f"data/speech/ljspeech/audio/LJ001-000{i}.flac") for i in (2, 8, 4)]
    found = []
    for engine in ("auto", "graph"):
        model = zoo.load("openai/whisper-tiny", engine=engine, prompt="Gutenberg", timestamps=True)
        found.append(
            [astuple(x) for y in model.transcribe(clips) for z in y.segments for x in z.words]
        )
        assert model.engine.has_keras_model == (engine == "graph")
    assert [x[:3] for x in found[0]] == [x[:3] for x in found[1]] != []
    assert np.allclose(*([x[3] for x in words] for words in found), atol=0.002)


def test_changes_to_the_keras_model_count_even_once_its_folder_has_gone(tmp_path):
    folder = shutil.copytree(BUNDLED / "multi30k-en-de", tmp_path / "mine")
    loaded, pair = zoo.load(folder), (["A dog runs."], ["Ein Hund rennt."])
    shutil.rmtree(folder)
    before = loaded.score(*pair)
    assert not loaded.engine.has_keras_model
    assert isinstance(loaded.model, keras.Model)
    assert loaded.score(*pair) == pytest.approx(before, abs=1e-4)
    loaded.model.embedding.table.assign(loaded.model.embedding.table / 2)
    assert loaded.score(*pair)[0] < before[0] - 1


def test_on_a_gpu_auto_leaves_litert_and_compiles_once_that_has_paid(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(backend, "gpu_capability", lambda: 9)
    monkeypatch.setattr("zoo.inference.keras_engine.XLA_FROM_ROWS_ON_GPU", 4)
    loaded = zoo.load("multi30k-en-de-nat")
    assert [loaded.engine.choose_engine(RunOptions(), x) for x in (2, 4)] == ["graph", "xla"]
    loaded(["A dog.", "A cat."])
    assert loaded.engine.choose_engine(RunOptions(), 2) == "xla"


def test_threads_and_target_prefixes(lite):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lite, SENTENCES * 8)) == lite(SENTENCES) * 8
    assert lite("A dog runs.", target_prefix="Der").startswith("Der Hund")


def test_mistakes_get_one_line(lite, command, tmp_path):
    flags = ["--model", "multi30k-en-de", "--format", "litert", "--output", tmp_path / "a"]
    export = command("export", *flags).strip()
    for mistake, message in [
        (lambda: lite("A dog.", engine="xla"), "only on the engine litert"),
        (lambda: lite.save(tmp_path / "b"), "cannot save an exported model"),
        (lambda: Explainer(lite), "cannot explain an exported model"),
        (lambda: export_litert(zoo.load("multi30k-en-de"), export), "is in use"),
        (lambda: zoo.load("multi30k-en-de", precision="int4"), "must be float32 or int8"),
        (
            lambda: zoo.load("multi30k-en-de", precision="int8", engine="graph"),
            "only on the engine litert",
        ),
        (lambda: zoo.load(export, precision="float32"), "exported in int8"),
        (
            lambda: zoo.load(FORMATS / "version-2/tagger", engine="litert"),
            "cannot run a classifier",
        ),
        (lambda: zoo.load(FORMATS / "version-1/litert", beam_size=2), "beam_size=1 baked in"),
    ]:
        with pytest.raises(zoo.ZooError, match=message):
            mistake()
    content = (model := tmp_path / "a/model.tflite").read_bytes()
    for damaged in (b"junk", b"", content[: len(content) // 2]):
        model.write_bytes(damaged)
        with pytest.raises(zoo.ZooError, match="export it again"):
            zoo.load(export)


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [("an4", "channels", "separate"), ("multi30k-en-de", "ban", ["Hund"])],
)
def test_an_option_that_no_folder_holds_is_not_lost_in_silence(
    model, name, value, tmp_path, caplog
):
    zoo.load(model, beam_size=2, batch_size=3).save(tmp_path / "plain")
    assert "does not hold" not in caplog.text
    (loaded := zoo.load(model, **{name: value})).save(tmp_path / "saved")
    assert f"does not hold the option {name}" in caplog.text
    with pytest.raises(zoo.ZooError, match=f"cannot hold .*{name}"):
        export_litert(loaded, tmp_path / "lite")


def test_a_fixed_length_and_a_grammar_convert(tmp_path):
    original = zoo.load(FORMATS / "version-1/label_sets", max_length=3)
    texts = ["a dog saw a cat", "the cat ran"]
    assert zoo.load(export_litert(original, tmp_path, "float32"))(texts) == original(texts)


@pytest.mark.slow
def test_a_users_block_goes_through_tensorflows_converter(tmp_path):
    tokenizer = zoo.load(FORMATS / "version-2/litert").tokenizer
    model = toy_model(blocks={"encoder_block": AdaptedBlock}, vocabulary_size=tokenizer.size)
    (original := Translator(TextModel(model, tokenizer), max_length=4)).save(tmp_path)
    assert zoo.load(tmp_path).engine.has_keras_model
    assert zoo.load(tmp_path, precision="int8")("a dog") == original("a dog") != ""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multi30k-en-de", "openai/whisper-tiny"])
def test_an_export_runs_with_only_the_packages_that_it_names(name, tmp_path):
    export, venv = export_litert(original := zoo.load(name), tmp_path / "a"), tmp_path / "venv"
    uv, clip = [sys.executable, "-m", "uv", "--quiet"], "data/speech/ljspeech/audio/LJ001-0002.flac"
    given = "A dog runs." if original.verb == "translate" else shared(clip)
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set((export / "requirements.txt").read_text().split()) <= set(ours)  # bounds and all
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    for wanted in (["-r", export / "requirements.txt"], ["--no-deps", ROOT]):
        subprocess.run([*uv, "pip", "install", "--python", venv, *wanted], check=True)
    assert not list(venv.glob("lib/*/site-packages/tensorflow*"))
    arguments = [venv / "bin/zoo", original.verb, "--model", export, given]
    result = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (result.stdout, result.stderr) == (zoo.load(export)(given) + "\n", "")
    assert len(result.stdout.split()) > 2
