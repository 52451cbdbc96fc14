import dataclasses
import json
import shutil

import numpy as np
import pytest
import soundfile
import tokenizers
from numpy.testing import assert_allclose

import zoo
from tests.families.inputs import TARGET, sounds
from tests.families.test_translators import FOLDER, theirs
from tests.support import recipe, shared
from zoo._core.validation import Fields
from zoo.data.audio.read import read_audio
from zoo.data.batches import pad
from zoo.decoding.program import Search
from zoo.export import export_saved_model
from zoo.inference import Transcriber
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import switch_to_keras
from zoo.inference.search import best_outputs
from zoo.pretrained.families.whisper.settings import special_tokens
from zoo.pretrained.folder import Folder


@pytest.mark.parametrize("name", ["wav2vec2", "wav2vec2_layer", "whisper"])
def test_a_padded_batch_gives_what_transformers_does_for_each_clip(name):
    transcriber, expected = zoo.load(FOLDER / name), theirs(name)
    stored, is_whisper = switch_to_keras(transcriber), name == "whisper"
    assert stored.tokenizer.encode(TARGET if is_whisper else "It's done.") == expected["target"]
    source = pad(sounds(), (3, 26_000), 0, "float32"), np.array(list(map(len, sounds())), "int32")
    target = np.array([stored.processor.framed([])] * 3)
    logits = np.asarray(transcriber.model({"source": source, "target": target}))
    for actual, found in zip(logits, expected["sounds"], strict=True):
        assert_allclose(actual[: len(found["logits"]), ::7], found["logits"], atol=1e-4)
    rows = list(map(stored.processor.encode, sounds()))
    outputs = best_outputs(transcriber, Search(stored.decoding), rows, RunOptions(), retry=False)
    assert [x.text.split() for x in outputs] == [x["greedy"].split() for x in expected["sounds"]]


def test_a_whisper_with_only_the_older_files_has_the_same_tokens(tmp_path):
    folder = shutil.copytree(FOLDER / "whisper", tmp_path / "a")
    pieces = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    pieces.model.save(str(folder))
    added = {x.content: i for i, x in pieces.get_added_tokens_decoder().items()}
    (folder / "added_tokens.json").write_text(json.dumps(added))
    (folder / "tokenizer.json").unlink()
    forced = {"forced_decoder_ids": [[1, added["<|de|>"]]]}
    (folder / "generation_config.json").write_text(json.dumps(forced))
    older, whole = (switch_to_keras(zoo.load(x)).processor for x in (folder, FOLDER / "whisper"))
    assert older.target(TARGET) == whole.target(TARGET)
    assert older.prompt()[1] == added["<|de|>"]


def test_a_whisper_of_turbos_shape_warns_that_it_does_not_translate():
    folder = Folder(FOLDER / "whisper")
    shape = {"encoder_layers": 32, "decoder_layers": 4, "num_mel_bins": 128}
    tokens = special_tokens(folder, Fields(folder.fields().values | shape, "config.json"))
    stored = dataclasses.replace(switch_to_keras(zoo.load(folder.path)), prompter=tokens)
    (found,) = Transcriber(stored).transcribe(np.zeros(9), 16_000, task="translate")
    assert "not trained to translate" in found.warnings[0]
    assert special_tokens(folder, folder.fields()).translates


@pytest.mark.slow
def test_the_published_wav2vec2_times_its_words():
    clip = read_audio(shared("data/speech/ljspeech/audio/LJ001-0008.flac"))
    audio = np.concatenate([np.zeros(40 * 16_000), clip, np.zeros(16_000), clip])
    wav2vec2 = zoo.load("facebook/wav2vec2-base-960h")
    (found,) = wav2vec2.transcribe(audio, 16_000, word_timestamps=True)
    assert found.text == "HAS NEVER BEEN SURPASSED HAS NEVER BEEN SURPASSED"
    words, seconds = [x for y in found.segments for x in y.words], len(clip) / 16_000
    times = [words[0].start, words[3].end, words[4].start]
    assert times == pytest.approx([40, 40 + seconds, 41 + seconds], abs=0.3)


@pytest.mark.slow
def test_wav2vec2_fine_tunes_in_the_recipe(tmp_path):
    for i, sound in enumerate(sounds()[:2]):
        soundfile.write(tmp_path / f"{i}.wav", sound, 16_000)
    (tmp_path / "a.tsv").write_text("audio\ttext\n0.wav\tNo.\n1.wav\tIt is\n")
    flags = [f"--{name}={tmp_path / 'a.tsv'}" for name in ("train", "valid")]
    flags += ["--steps=900", "--checkpoint_every=900", "--learning_rate=0.01", "--dropout=0"]
    flags += ["--nospeed_perturbation"]
    flags += [f"--init_from={FOLDER / 'wav2vec2'}", f"--output_dir={tmp_path / 'out'}"]
    recipe("recipes/speech_recognition.py", *flags, "--batch_seconds=4")
    assert zoo.load(tmp_path / "out")([tmp_path / "0.wav", tmp_path / "1.wav"]) == ["NO", "IT IS"]


@pytest.mark.slow
def test_a_wav2vec2_export_passes_the_check(tmp_path):
    export = export_saved_model(zoo.load(FOLDER / "wav2vec2"), tmp_path / "a")
    assert "`waveform`" in (export / "README.md").read_text()
