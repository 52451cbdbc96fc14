import itertools

import numpy as np
import pytest
import soundfile

import zoo
from tests.families.test_translators import FOLDER
from tests.support import SOUND, python, recipe, toy_model
from zoo.data import Clip, Tokenizer
from zoo.decoding.program import Search
from zoo.inference import SpeechModel
from zoo.inference.search import best_outputs
from zoo.training import encode_clips, load_speech_model, pretrained_speech_model, speech_student

PITCHES = {"do": 300, "mi": 900, "so": 2500}
TUNES = list(itertools.permutations(PITCHES, 2))


@pytest.fixture
def flags(tmp_path):
    time = np.arange(2400) / 8000
    for i, tune in enumerate(TUNES):
        notes = [np.sin(2 * np.pi * PITCHES[x] * time) * np.hanning(2400) / 2 for x in tune]
        soundfile.write(tmp_path / f"{i}.wav", np.concatenate(notes), 8000)
    manifest = tmp_path / "tunes.tsv"
    manifest.write_text(
        "audio\ttext\n" + "".join(f"{i}.wav\t{' '.join(x)}\n" for i, x in enumerate(TUNES))
    )
    return ["--train", manifest, "--valid", manifest, "--output_dir", tmp_path / "model"]


@pytest.mark.parametrize("decoder", ["autoregressive", "parallel"])
@pytest.mark.slow
def test_learns_to_name_notes(flags, tmp_path, decoder):
    options = ["--decoder", decoder, "--units", "word", "--steps", 120, "--checkpoint_every", 120]
    result = recipe("recipes/speech_recognition.py", *flags, *options)
    assert "validation WER: 0.00" in result.stdout
    paths = [tmp_path / f"{i}.wav" for i in range(len(TUNES))]
    assert zoo.load(tmp_path / "model")(paths, ctc_weight=1) == [" ".join(tune) for tune in TUNES]


@pytest.mark.slow
def test_a_frozen_encoder_stays_as_it_was(flags, tmp_path):
    """It also shows that CTC and SpecAugment compile under TensorFlow's XLA."""
    parent = toy_model(source="audio", vocabulary_size=20, num_decoder_layers=1, ctc_head=True)
    SpeechModel(parent, Tokenizer.learn(list(PITCHES), 20, kind="char")).save(tmp_path / "parent")
    options = ["--init_from", tmp_path / "parent", "--freeze_encoder", "--steps", 1]
    result = python(
        "recipes/speech_recognition.py", *flags, *options, "--precision", "mixed_bfloat16"
    )
    assert result.returncode == 0, result.stderr
    tuned = zoo.load(tmp_path / "model").model
    assert all(map(np.array_equal, tuned.encoder.get_weights(), parent.encoder.get_weights()))
    assert not all(map(np.array_equal, tuned.decoder.get_weights(), parent.decoder.get_weights()))


@pytest.mark.parametrize("name", ["an4", FOLDER / "whisper", FOLDER / "wav2vec2"])
def test_a_student_has_its_teachers_encoder_and_runs_on_litert(name, tmp_path):
    teacher, clips = load_speech_model(name), [Clip("", None, "go no", "", 1.0)]
    student = speech_student(teacher, clips, decoder="parallel", spec_augment=True)
    ours, theirs = student.model.encoder.get_weights(), teacher.model.encoder.get_weights()
    assert all(np.array_equal(*pair) for pair in zip(ours, theirs, strict=True))
    assert student.model.config.counts_tokens
    assert (student.tokenizer is teacher.tokenizer) == (name == "an4")
    assert len(encode_clips(student, clips)) == 1
    student.save(tmp_path)
    config = student.model.config
    samples = config.max_samples if config.pad_audio else len(SOUND[0])
    on_litert = zoo.load(tmp_path, engine="litert")
    rows, search = [student.processor.encode(SOUND[0])], Search(student.decoding)
    (output,) = best_outputs(on_litert, search, rows, on_litert.run_options, retry=False)
    # Before training, each frame yields 0.08 tokens.
    assert len(output.tokens) == round(0.08 * config.frames(samples))


@pytest.mark.slow
def test_whisper_learns_from_prompted_targets_and_saves_its_prompts(tmp_path):
    with pytest.raises(zoo.ZooError, match="--language en"):
        pretrained_speech_model("openai/whisper-tiny", None)
    whisper = pretrained_speech_model("openai/whisper-tiny", "en")
    ((_, target),) = encode_clips(whisper, [Clip("", None, "hello", "", 1.0)])
    assert target == [50259, 50359, 50363, 7751, 50257]  # en, transcribe, no timestamps, text, end
    whisper.save(tmp_path)
    assert zoo.load(tmp_path).stored.prompter == whisper.prompter
