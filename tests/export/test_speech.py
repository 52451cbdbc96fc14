import functools
import io
import signal

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from numpy.testing import assert_allclose

import zoo
from tests.export import serving
from tests.export.serving import export_with, serve, strings
from tests.export.stand_in import StandIn, doomed_replica, listening
from tests.serving.servers import in_thread
from tests.support import ROOT, SOUND, shared, toy_model
from zoo.data import Tokenizer
from zoo.data.audio.read import read_audio
from zoo.export import export_saved_model
from zoo.export.graph import audio
from zoo.inference import SpeechModel, Transcriber


def wav_bytes(samples, rate=16_000, subtype="PCM_16", form="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=form)
    return file.getvalue()


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_the_graph_mixes_down_and_resamples_without_aliasing(rate):
    def tone(hertz, rate):
        return np.sin(2 * np.pi * hertz * np.arange(rate) / rate) / 4

    too_high = tone(12_000, rate) if rate > 24_000 else 0
    stereo = np.stack([2 * tone(440, rate) + too_high, np.zeros(rate)], axis=1)
    samples, status = audio.decode_wav(tf.constant(wav_bytes(stereo, rate, form="WAVEX")), 30)
    assert status == "ok"
    assert_allclose(samples[100:-100], tone(440, 16_000)[100:-100], atol=1e-3)


@pytest.mark.parametrize("declared", [0, 100, 4 * 800])
def test_the_graph_reads_past_a_stale_size_and_turns_an_opposed_channel_over(declared):
    sound = np.sin(np.arange(800) / 3) / 2
    content = wav_bytes(np.stack([sound, -sound], axis=1))
    content = content[:40] + declared.to_bytes(4, "little") + content[44:]
    tags = b"LIST\4\0\0\0INFO" if declared == 4 * 800 else b""
    assert_allclose(audio.decode_wav(tf.constant(content + tags), 30)[0], sound, atol=1e-4)


def test_no_damage_to_a_header_raises():
    decode = tf.function(lambda content: audio.decode_wav(content, 2))
    random, good = np.random.default_rng(0), wav_bytes(np.zeros(99))
    statuses = set()
    for _ in range(300):
        content = bytearray(good[: random.choice([random.integers(60), len(good)])])
        for at in random.integers(44, size=2):
            content[at : at + 1] = random.bytes(1)
        statuses.add(decode(tf.constant(bytes(content)))[1].numpy())
    assert statuses >= {b"ok", b"not a WAV file", b"not 16-bit PCM"}


@pytest.fixture(scope="module")
def an4(tmp_path_factory):
    transcriber = zoo.load("an4", max_length=20)
    export = export_saved_model(transcriber, tmp_path_factory.mktemp("models") / "an4")
    return transcriber, StandIn(export)


def test_serves_what_it_transcribes(an4):
    (transcriber, stand_in), path = an4, shared("data/speech/an4/test/an407-fcaw-b.flac")
    too_long = f"too long: over {transcriber.model.config.max_seconds} s"
    files = [
        (wav_bytes(*soundfile.read(path)), "ok"),
        (wav_bytes(np.zeros(9)), "ok"),
        (b"", "empty"),
        (b"ID3 an mp3", "not a WAV file"),
        (wav_bytes(np.zeros(99), subtype="FLOAT"), "not 16-bit PCM"),
        (wav_bytes(np.zeros(31_000), 1000), too_long),
    ]
    samples, width = read_audio(path), transcriber.model.config.max_samples + 1
    waveform = np.full((5, width), np.nan, "float32")  # What follows a row's length is not read.
    waveform[:, : len(samples)] = samples
    lengths = {
        "ok": len(samples),
        "empty": 0,
        "length does not fit the row": -1,
        "samples must lie near [-1, 1]": len(samples) + 1,
        too_long: width,
    }
    floats = {"waveform": waveform, "length": np.array(list(lengths.values()), "int32")}
    from_files, none_good, from_floats, as_ids = serve(
        stand_in,
        ("serving_default", {"audio": strings(*(file for file, _ in files))}),
        ("greedy", {"audio": strings(b"", b"junk")}),
        ("waveform", floats),
        ("token_ids", floats),
    )
    text = transcriber(path)
    assert text
    assert from_files["text"] == [text, *[""] * 5]
    assert from_files["status"] == [status for _, status in files]
    assert none_good["status"] == ["empty", "not a WAV file"]
    assert (from_floats["text"], from_floats["status"]) == ([text, *[""] * 4], list(lengths))
    assert transcriber.tokenizer.decode(as_ids["ids"][0][: as_ids["length"][0]]) == text


def test_a_clip_is_ok_only_if_the_command_gives_the_same_text(an4):
    clips = [read_audio(path) for path in sorted(shared("data/speech/an4/test").iterdir())]
    noise = np.random.default_rng(0).normal(size=40_000)
    clips += [x / 300 for x in clips[:8]] + [np.r_[x, noise / 10_000, x] for x in clips[:8]]
    files = list(map(wav_bytes, [*clips, noise / 50]))
    (reply,) = serve(an4[1], ("greedy", {"audio": strings(*files)}))
    serving.assert_ok_rows_agree(reply, an4[0](files, beam_size=1), least=0.8)


def long_recording(folder, count):
    clips = [read_audio(path) for path in sorted(shared(folder).glob("*.flac"))[:count]]
    return np.concatenate([np.r_[clip, np.zeros(12_000)] for clip in clips]), 16_000


def assert_same_transcript(there, here):
    def words(transcript):
        return [(x.text, x.start, x.end) for segment in transcript.segments for x in segment.words]

    assert words(here)
    assert (words(there), there.language) == (words(here), here.language)
    assert (there.text, there.warnings) == (here.text, here.warnings)
    confidences = ([x.confidence for x in side.segments] for side in (there, here))
    assert_allclose(*confidences, atol=2e-3)


def test_by_grpc_a_long_recording_gets_the_same_transcript(an4):
    transcriber, stand_in = zoo.load("an4", max_length=20), an4[1]
    recording = long_recording("data/speech/an4/test", 20)
    assert len(recording[0]) > 5 * transcriber.stored.model.config.max_samples
    with serving.address_of(stand_in) as address:
        assert_same_transcript(
            *zoo.load(address).transcribe(recording), *transcriber.transcribe(recording)
        )


def test_the_command_and_the_server_can_stand_before_a_replica(an4, command, tmp_path):
    clip = shared("data/speech/an4/test/an407-fcaw-b.flac")
    text = an4[0](clip)
    with listening(an4[1]) as replica:
        address = f"grpc://{replica}/an4"
        for _ in range(2):  # The second command finds its work done.
            command("transcribe", "--model", address, "--output_dir", tmp_path, clip)
        assert (tmp_path / f"{clip.stem}.txt").read_text() == text + "\n"
        assert command("transcribe", "--model", address, "--live", clip).strip() == text
        with in_thread({"an4": zoo.load(address)}) as server:
            assert server.transcribe(clip.read_bytes()).json()["text"] == text


def test_a_large_request_outlives_its_replica(an4):
    """By default, gRPC would not send a request of over 256 KiB again."""
    transcriber, stand_in = zoo.load("an4", max_length=20), an4[1]
    clips = [long_recording("data/speech/an4/test", 2)] * 2
    with listening(stand_in) as replica, doomed_replica(replica, 1) as (doomed, process):
        loaded, expected = zoo.load(f"grpc://{doomed},{replica}/an4"), transcriber(clips)
        for _ in range(6):
            assert loaded(clips) == expected
            if process.poll():
                break
        assert process.wait(10) == -signal.SIGKILL


def test_runs_under_an_older_tensorflow(an4):
    yes = wav_bytes(*soundfile.read(shared("data/speech/an4/train/an251-fash-b.flac")))
    request = ("serving_default", {"audio": strings(yes)})
    (reply,) = serve(an4[1].folder, request, python=serving.older_python())
    assert reply["text"] == ["yes"]


@pytest.mark.slow
def test_a_compiled_parallel_recogniser_passes_the_check(tmp_path):
    fields = {"source": "audio", "decoder": "parallel", "max_seconds": 2, "num_decoder_layers": 1}
    model = SpeechModel(toy_model(**fields), Tokenizer.learn(["a b c"], 12))
    export = export_with(
        "serving_default", Transcriber(model, iterations=2, length_beam=2), tmp_path / "a", xla=True
    )
    assert "--xla_cpu_compilation_enabled" in (export / "README.md").read_text()


@pytest.mark.slow
def test_whisper_passes_the_check_and_stores_its_weights_once(tmp_path):
    transcriber = zoo.load("openai/whisper-tiny", max_length=20)
    export = export_with("serving_default token_ids", transcriber, tmp_path / "whisper")
    size = sum(path.stat().st_size for path in export.glob("variables/*"))
    assert size < 1.15 * 4 * transcriber.model.count_params()


@pytest.mark.slow
def test_by_grpc_whisper_takes_any_prompt_temperature_and_limit_in_one_batch(tmp_path):
    """Its weights are random, so the temperature fallback runs too."""
    folder = ROOT / "tests/families/checkpoints/whisper"
    export = export_with("pipeline_search pipeline_sample", zoo.load(folder), tmp_path / "a")
    here, stand_in = zoo.load(folder, no_vad=True), StandIn(export)
    options = [
        {"word_timestamps": True},
        {"prompt": "a b", "language": "en", "max_length": 5},
        {"temperature": 0.3, "seed": 1},
        {"temperature": 0.9, "seed": 1},
    ]
    with listening(stand_in) as replica:
        there = zoo.load(f"grpc://{replica}/a", no_vad=True)
        calls = (functools.partial(there.transcribe, SOUND, **x) for x in options)
        for (transcript,), given in zip(stand_in.as_one_batch(*calls), options, strict=True):
            assert_same_transcript(transcript, *here.transcribe(SOUND, **given))
    assert stand_in.merged[1:3] == [2, 2]


def test_the_graph_says_that_it_mixes_surround_sound_otherwise_than_the_command():
    files = [wav_bytes(np.zeros((9, 6))), wav_bytes(np.zeros((9, 2))), b""]
    statuses = tf.function(audio._mix_caveats, autograph=False)(tf.constant(files))
    assert list(statuses.numpy()) == [b"surround sound is mixed as a plain mean", b"ok", b"ok"]
