import io
import json

import pytest

from tests.support import shared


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
    with pytest.raises(SystemExit, match="--overwrite"):
        command(*arguments)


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
