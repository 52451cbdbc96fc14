import io
import json
import signal
import subprocess
import sys
import threading

import numpy as np
import pysubs2
import pytest
import soundfile

from tests.support import ROOT, shared
from zoo.cli.live import Backlog
from zoo.data.audio.read import read_audio

LIVE = ["transcribe", "--model", "an4", "--live"]


def wav(*parts):
    file = io.BytesIO()
    soundfile.write(file, np.concatenate(parts), 16_000, "PCM_16", format="WAV")
    return file.getvalue()


@pytest.fixture(scope="module")
def yes_twice():
    """A word of one second, a pause of three, the word again, and a short pause."""
    yes = read_audio(shared("data/speech/an4/train/an251-fash-b.flac"))
    pause = np.random.default_rng(0).normal(
        0, 0.001, 48_000
    )  # The model has never heard digital silence.
    return wav(yes, pause, yes, pause[:4000])


@pytest.mark.parametrize("form", ["text", "json", "srt", "vtt"])
def test_each_format(command, monkeypatch, yes_twice, form):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(yes_twice)))
    printed = command(*LIVE, "--format", form, "-")
    if form == "text":
        assert printed == "yes yes\n"
        return
    if form == "json":
        words = [word for line in printed.splitlines() for word in json.loads(line)["words"]]
        timed = [(word["text"], int(word["start"])) for word in words]
    else:
        timed = [(x.text, x.start // 1000) for x in pysubs2.SSAFile.from_string(printed, form)]
    assert timed == [("yes", 0), ("yes", 4)]


def test_words_come_while_the_pipe_is_open_and_ctrl_c_prints_the_last(yes_twice):
    arguments = [sys.executable, "-c", "from zoo.cli import main; main()", *LIVE, "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(arguments, cwd=ROOT, **pipes) as process:
        watchdog = threading.Timer(60, process.kill)  # A fault must not make this wait for ever.
        watchdog.daemon = True
        watchdog.start()
        process.stdin.write(yes_twice)
        process.stdin.flush()
        assert process.stdout.read(3) == b"yes"
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b" yes\n"
        assert process.wait() == 130
        assert all(line.startswith(b"warning: ") for line in process.stderr)
        watchdog.cancel()


def test_a_caller_that_is_behind_gets_all_the_audio_in_larger_steps_and_is_told(caplog):
    content = wav(np.random.default_rng(0).uniform(-1, 1, 100 * 16_000))
    backlog = Backlog(io.BytesIO(content))
    backlog._ended.wait()
    steps = list(backlog)
    assert len(steps) <= 3
    assert np.array_equal(np.concatenate(steps), read_audio(content))
    (message,) = caplog.messages
    assert "100 s behind" in message


def test_a_recording_that_is_cut_short_gives_its_words_and_exit_1(
    command, capsys, yes_twice, tmp_path
):
    (tmp_path / "cut.wav").write_bytes(yes_twice[:64_000])
    with pytest.raises(SystemExit) as stop:
        command(*LIVE, tmp_path / "cut.wav")
    assert (stop.value.code, capsys.readouterr().out) == (1, "yes\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["a.wav", "b.wav"], "one recording"),
        (["--output_dir", "out", "a.wav"], "--output_dir does not apply to --live"),
        (["--channels", "separate", "a.wav"], "does not apply to live"),
        (["missing.wav"], "missing.wav: No such file"),
        ([ROOT / "pyproject.toml"], "pyproject.toml: "),
    ],
)
def test_refusals(command, flags, message):
    with pytest.raises(SystemExit, match=message):
        command(*LIVE, *flags)
