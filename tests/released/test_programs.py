"""What programs use that no signature shows. `recipes/` holds users' copies: never change them."""

from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile

import zoo
from tests.support import FORMATS, SOUND, recipe
from zoo.decoding.options import DecodingOptions

RUNNING = {"engine": "graph", "batch_size": 2, "progress": False}
LEFT_TO_RIGHT = {"length_penalty": 0.5, "min_length": 1, "max_length": 9, "max_length_ratio": 3.0}
LEFT_TO_RIGHT |= {"no_repeat_ngram": 2, "seed": 1}
SAMPLING = {"temperature": 0.9, "top_k": 5, "top_p": 0.9}


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("multi30k-en-de", {"prefix": "A", "beam_size": 2, "n_best": 2, **LEFT_TO_RIGHT}),
        ("multi30k-en-de", {"task": "summarisation", **SAMPLING}),
        ("multi30k-en-de-nat", {"iterations": 2, "length_beam": 2, "length_scale": 2.0}),
        ("multi30k-en-de-nat", {"length": 3, "keep_repeats": True}),
        ("an4", {"ctc_weight": 0.5, "task": "transcribe", "timestamps": True, **LEFT_TO_RIGHT}),
        pytest.param(
            "openai/whisper-tiny",
            {"language": "fr", "task": "translate", "word_timestamps": True},
            marks=pytest.mark.slow,
        ),
        (FORMATS / "version-1/tagger", {}),
    ],
)
def test_the_keywords_behind_options_reach_the_model(model, options):
    loaded = zoo.load(model, **options, **RUNNING)
    stored = {"translate": "text_model", "transcribe": "speech_model", "predict": "label_model"}
    stored = getattr(loaded, stored[loaded.verb])
    assert isinstance(loaded.model, keras.Model)
    assert loaded.model is stored.model
    for name in options.keys() & vars(stored.decoding):
        assert getattr(stored.decoding, name) == options[name]
    if loaded.verb == "transcribe":
        assert (loaded.request.options, loaded.request.task) == (stored.decoding, options["task"])
        assert loaded.tokenizer.decode(loaded.tokenizer.encode("yes")) == "yes"


def test_a_translators_model_encodes_scores_and_generates(translator):
    model, stored = translator.model, translator.text_model
    source = np.array([stored.source_ids("A dog runs.")], "int32")
    target = np.array([stored.target_ids("Ein Hund rennt.")], "int32")
    assert np.array_equal(np.argmax(model({"source": source, "target": target}), -1), target)
    found = model.decoder.generate(model.encoder(source), DecodingOptions())
    assert (
        translator.tokenizer.decode(found.tokens[0, 0, : found.lengths[0, 0]]) == "Ein Hund rennt."
    )
    assert np.allclose(found.scores, model.decoder.score(model.encoder(source), target, 1.0))
    assert (model.config.max_length, translator.task) == (64, None)


@pytest.mark.parametrize(
    ("name", "table", "flags"),
    [
        ("translation", "source\ttarget\na dog\tein Hund\n", []),
        ("parallel_translation", "source\ttarget\na dog\tein Hund\n", []),
        ("text_to_text", "text\tsummary\na dog runs\ta dog\n", ["--task", "summarisation"]),
        ("speech_recognition", "audio\ttext\na.wav\tdo\n", []),
        ("classification", "text\tlabel\ngood\tup\nbad\tdown\n", []),
        ("tagging", "word\ttag\na\tDET\ndog\tNOUN\n", []),
    ],
)
@pytest.mark.slow
def test_a_copy_of_a_released_recipe_writes_a_model(name, table, flags, tmp_path):
    soundfile.write(tmp_path / "a.wav", *SOUND)
    (tmp_path / "a.tsv").write_text(table)
    splits = [f"--{split}={tmp_path / 'a.tsv'}" for split in ("train", "valid", "test")]
    script = Path(__file__).parent / "recipes" / f"{name}.py"
    result = recipe(script, *splits, *flags, "--steps=1", f"--output_dir={tmp_path / 'model'}")
    assert "\ntest " in result.stdout
    assert f"zoo train {name}" in (tmp_path / "model/README.md").read_text()
    assert zoo.load(tmp_path / "model").model.count_params() > 0
