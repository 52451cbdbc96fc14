import io
import json
import os
import shutil

import pytest
import soundfile

import zoo
from tests.data.test_containers import muxed
from tests.support import shared
from zoo.cli import transcribe, transcript_folder
from zoo.pretrained.catalogue import BUNDLED


@pytest.fixture
def clip():
    return shared("data/speech/an4/train/an251-fash-b.flac")


def test_one_bad_file_is_named_and_the_rest_are_done(command, capsys, clip, tmp_path):
    video = tmp_path / "my talk.m4a"
    video.write_bytes(b"\0\0\0\x20ftypM4A " + bytes(99))
    with pytest.raises(SystemExit) as stop:
        command("transcribe", "--model", "an4", clip, video, clip)
    printed = capsys.readouterr()
    assert (stop.value.code, printed.out) == (1, "yes\n\nyes\n")
    (line,) = printed.err.splitlines()
    assert line == f"error: {video}: damaged, or neither audio nor video"


def test_formats_and_files(command, clip, tmp_path):
    record = json.loads(command("transcribe", "--model", "an4", "--format", "json", clip))
    assert (record["audio"], record["text"]) == (str(clip), "yes")
    (segment,) = record["segments"]
    assert 0 <= segment["start"] < segment["end"] <= 1
    assert 0.5 < segment["confidence"] <= 1
    arguments = ["transcribe", "--model", "an4", "--format", "srt", "--output_dir", tmp_path, clip]
    command(*arguments)
    span = " --> ".join(f"00:00:{segment[x]:06.3f}".replace(".", ",") for x in ("start", "end"))
    assert (tmp_path / "an251-fash-b.srt").read_text() == f"1\n{span}\nyes\n\n"


def test_word_timestamps_turns_word_times_on(command, clip, tmp_path):
    arguments = ["transcribe", "--model", "an4", "--word_timestamps", clip]
    (word,) = json.loads(command(*arguments))["segments"][0]["words"]
    assert word["text"] == "yes"
    assert 0 < word["start"] < word["end"]
    assert command(*arguments, "--output_dir", tmp_path).endswith(".json\n")
    assert "-->" in command(*arguments, "--format", "srt")
    with pytest.raises(SystemExit, match="plain text has no times"):
        command(*arguments, "--format", "text")


def test_standard_input_is_a_recording(command, clip, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(clip.read_bytes())))
    assert command("transcribe", "--model", "an4", "-") == "yes\n"


def test_evaluate_gives_error_rates_and_its_normalisation(command, clip, tmp_path):
    (tmp_path / "a.tsv").write_text(f"audio\ttext\n{clip}\tYES!\n{clip}\tYet.\n")
    scores = json.loads(
        command("evaluate", "--model", "an4", "--data", tmp_path / "a.tsv", "--json")
    )
    assert (scores["wer"], scores["cer"]) == pytest.approx((50, 100 / 6))
    assert "lower case" in scores["normalisation"]


def test_the_wrong_verb_names_the_right_one(command):
    with pytest.raises(SystemExit, match="use it with `zoo transcribe`"):
        command("translate", "--model", "an4", "Hello")


def test_a_track_is_chosen_on_the_command_line_and_in_python(command, clip, tmp_path):
    samples, _ = soundfile.read(clip)
    (film := tmp_path / "film.mkv").write_bytes(
        muxed("matroska", (samples * 0, "ger"), (samples, "eng"))
    )
    assert command("transcribe", "--model", "an4", film) == "\n"
    assert command("transcribe", "--model", "an4", "--track", "en", film) == "yes\n"
    assert zoo.load("an4")(film, track=2) == "yes"


@pytest.fixture
def calls(clip, tmp_path, monkeypatch):
    """Fills the current folder with three recordings, and returns the command for them all."""
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        soundfile.write(f"{name}.wav", *soundfile.read(clip))
    return ["transcribe", "--model", "an4", "--output_dir", "out", "a.wav", "b.wav", "c.wav"]


def test_a_cut_recording_gives_its_text_and_fails_each_time(command, capsys, calls, tmp_path):
    samples, rate = soundfile.read("b.wav")
    soundfile.write("b.wav", [*samples, *[0] * rate], rate)
    os.truncate("b.wav", 44 + 2 * len(samples))
    whole, cut = zoo.load("an4").transcribe(["a.wav", "b.wav"])
    assert (whole.damaged, cut.damaged, cut.text) == (False, True, "yes")
    paths = "out/a.txt\nout/b.txt\nout/c.txt\n"
    for arguments, printed in [([*calls[:3], "b.wav"], "yes\n"), (calls, paths), (calls, paths)]:
        with pytest.raises(SystemExit) as stop:
            command(*arguments)
        output = capsys.readouterr()
        assert (stop.value.code, output.out) == (1, printed)
        assert "warning: b.wav: cut short" in output.err
    assert (tmp_path / "out/b.txt").read_text() == "yes\n"


@pytest.mark.parametrize("writes", [2, 3])  # Each recording takes two: its record and its text.
def test_a_killed_command_resumes(command, calls, tmp_path, monkeypatch, writes):
    write, left = transcript_folder.write_atomically, list(range(writes))

    def write_until_killed(*arguments):
        if not left:
            raise KeyboardInterrupt
        left.pop()
        write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(transcript_folder, "write_atomically", write_until_killed)
        command(*calls)
    first = (tmp_path / "out/a.txt").stat()
    command(*calls)
    assert (tmp_path / "out/a.txt").stat().st_mtime_ns == first.st_mtime_ns
    assert [x.read_text() for x in tmp_path.glob("out/*.txt")] == ["yes\n"] * 3
    monkeypatch.setattr(transcribe, "load_model", pytest.fail)
    assert command(*calls, "--batch_size", "2") == "out/a.txt\nout/b.txt\nout/c.txt\n"


def test_no_other_file_passes_for_a_finished_transcript(command, capsys, calls, tmp_path):
    shutil.copytree(BUNDLED / "an4", "model")
    calls[2] = "model"
    command(*calls)
    (tmp_path / "out/c.txt").write_text("Yes.\n")
    zoo.cli.main(calls)
    assert "out/c.txt was changed" in capsys.readouterr().err
    assert (tmp_path / "out/c.txt").read_text() == "Yes.\n"

    def refused(cause, *flags):
        with pytest.raises(SystemExit, match=f"{cause}.*--overwrite"):
            command(*calls, *flags)

    refused("another --no_vad", "--no_vad")
    refused("another --track", "--track", "1")
    before = (tmp_path / "b.wav").stat()
    soundfile.write("b.wav", soundfile.read("b.wav")[0] * 0, 16_000)
    os.utime("b.wav", ns=(before.st_atime_ns, before.st_mtime_ns))
    refused("not made from b.wav")
    os.utime("model/model.safetensors")
    refused("another --model")
    shutil.rmtree("out/.zoo")
    refused("nothing shows how")
    calls[2] = "an4"
    command(*calls, "--overwrite")
    assert (tmp_path / "out/b.txt").read_text() == "\n"


def test_a_recording_that_grew_while_it_was_read_is_not_finished(calls, tmp_path):
    outputs = {tmp_path / "a.wav": tmp_path / "a.txt"}
    folder = transcript_folder.TranscriptFolder(outputs, {})
    with (tmp_path / "a.wav").open("ab") as recording:
        recording.write(bytes(3200))
    folder.write(tmp_path / "a.wav", "yes\n", [], damaged=False)
    with pytest.raises(zoo.ZooError, match="not made from"):
        transcript_folder.TranscriptFolder(outputs, {}).finished()
