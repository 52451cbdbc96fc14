"""Files as recorders, pipes and `cat` leave them give all their sound, or say what is missing."""

import io
import os
import select
import socket
import threading

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from zoo import ZooError
from zoo.data.audio.read import read_audio, stream_channels

# A library's warning would reach the user's terminal with every file.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SECONDS = 12
CODECS = {
    "mp3": "libmp3lame",
    "ogg": "libopus",
    "webm": "libopus",
    "mp4": "aac",
    "flac": "flac",
    "wav": "pcm_s16le",
}


def sweep(rate):
    time = np.arange(SECONDS * rate) / rate
    return (np.sin(2 * np.pi * (200 + 40 * time) * time) / 2).astype("float32")


class Unseekable:
    """An encoder cannot go back to fill in this file's header."""

    def __init__(self, file):
        self.write = file.write


def encoded(form, rate=48_000, samples=None, piped=False, video=False, title=None, **options):
    file = io.BytesIO()
    with av.open(Unseekable(file) if piped else file, "w", format=form) as media:
        pictures = video and media.add_stream("mpeg4", rate=1, width=16, height=16)
        track = media.add_stream(CODECS[form], rate=rate, layout="mono", options=options)
        if title:
            media.metadata["title"] = track.metadata["title"] = title
        samples = sweep(rate) if samples is None else samples
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        media.mux([*track.encode(frame), *track.encode()])
        if pictures:
            media.mux([*pictures.encode(av.VideoFrame(16, 16, "yuv420p")), *pictures.encode()])
    return file.getvalue()


def seconds(audio):
    return len(read_audio(audio)) / 16_000


@pytest.mark.parametrize("form", CODECS)
def test_a_file_a_pipe_and_joined_files_are_read_whole(form, caplog):
    content = encoded(form)
    reading, writing = os.pipe()

    def send():
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=send).start()
    with os.fdopen(reading, "rb") as pipe:
        found = [seconds(x) for x in (content, io.BytesIO(content), pipe)]
    assert found == pytest.approx([SECONDS] * 3, abs=0.1)
    assert seconds(content * 2) == pytest.approx(2 * SECONDS, abs=0.2)
    assert not caplog.messages


def test_a_video_gives_its_sound():
    assert seconds(encoded("mp4", video=True)) == pytest.approx(SECONDS, abs=0.1)


@pytest.mark.parametrize("form", ["mp3", "ogg", "webm", "flac", "wav"])
def test_a_file_that_was_written_to_a_pipe_is_read_whole(form, caplog):
    # A loud start makes the first frames' bit rate a bad guide to the length.
    samples = sweep(48_000) * (np.arange(SECONDS * 48_000) < 48_000)
    options = {"flags": "+qscale", "global_quality": "472"} if form == "mp3" else {}
    content = encoded(form, samples=samples, piped=True, **options)
    assert seconds(content) == pytest.approx(SECONDS, abs=0.1)
    assert not caplog.messages


def test_a_low_rate_mp3_is_clean_throughout():
    found = read_audio(encoded("mp3", 16_000, flags="+qscale", global_quality="472"))
    # The encoder in PyAV 19 declares less than its whole delay, so its files start late.
    found = found[-SECONDS * 16_000 :]
    assert_allclose(found[2000:-2000], sweep(16_000)[2000:-2000], atol=0.15)


@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
@pytest.mark.parametrize(
    "subtype", ["PCM_16", "PCM_24", "FLOAT", "ULAW", "G721_32", "NMS_ADPCM_32"]
)
def test_every_kind_of_wav_gives_the_samples_that_libsndfile_does(subtype, endian):
    file = io.BytesIO()
    soundfile.write(file, sweep(16_000), 16_000, subtype, endian, "WAV")
    expected, _ = soundfile.read(io.BytesIO(file.getvalue()))
    assert_allclose(read_audio(file.getvalue()), expected, atol=1e-6)


@pytest.mark.parametrize("declared", [0, 1000])
def test_a_stale_size_in_a_wav_is_not_believed(declared):
    content = encoded("wav")
    at = content.index(b"data") + 4
    assert seconds(content[:at] + declared.to_bytes(4, "little") + content[at + 4 :]) == SECONDS


@pytest.mark.parametrize("form", ["mp3", "ogg", "webm", "flac", "wav"])
def test_a_file_cut_short_gives_what_it_has_and_says_where_it_ends(form, caplog):
    content = encoded(form)
    found = seconds(content[: len(content) // 2])
    assert found == pytest.approx(SECONDS / 2, abs=1.5)
    (warning,) = caplog.messages
    assert f"its sound ends at 0:{found:04.1f}" in warning


@pytest.mark.parametrize("form", ["mp3", "ogg", "mp4", "flac"])
def test_damage_costs_only_its_own_stretch_and_is_placed(form, caplog):
    content = bytearray(encoded(form))
    middle, size = len(content) // 2, len(content) // 20
    content[middle : middle + size] = bytes(size)
    assert seconds(bytes(content)) > SECONDS - 1.5
    assert any(f"damaged at 0:0{second}" in caplog.messages[0] for second in "456")


@pytest.mark.parametrize(
    "spoilt", [lambda x: np.stack([x, -x], axis=1), lambda x: x * 32768], ids=["opposed", "scale"]
)
def test_miswired_samples_give_the_same_sound(spoilt):
    file = io.BytesIO()
    soundfile.write(file, spoilt(sweep(16_000)), 16_000, "FLOAT", format="WAV")
    assert_allclose(read_audio(file.getvalue()), sweep(16_000), atol=1e-6)


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile {}\n",
    ],
)
@pytest.mark.parametrize("whole_path", [True, False])
def test_a_playlist_opens_nothing(playlist, whole_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (entry := tmp_path / "a.mp3").write_bytes(encoded("mp3"))
    (tmp_path / "a.m3u8").write_text(playlist.format(entry if whole_path else entry.name))
    with pytest.raises(ZooError, match="neither audio nor video"):
        read_audio("a.m3u8")


def test_a_url_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with pytest.raises(ZooError, match="is a URL"):
            read_audio(f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3")
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.parametrize("form", ["mp3", "mp4", "webm", "flac", "wav"])
def test_metadata_that_is_not_utf8_does_not_stop_a_file(form):
    content = encoded(form, title="Cafe noir")
    assert b"Cafe noir" in content
    content = content.replace(b"Cafe noir", "Café noir".encode("latin-1"))
    assert seconds(content) == pytest.approx(SECONDS, abs=0.1)


@pytest.mark.parametrize("channels", [2, 6, 8, 10])
@pytest.mark.parametrize("form", ["OGG", "WAV"])  # FFmpeg gives planar and packed frames for them.
def test_every_channel_of_surround_sound_is_read(form, channels):
    pitches = 300 + 100 * np.arange(channels)
    tones = np.sin(2 * np.pi * np.outer(np.arange(16_000) / 16_000, pitches)) / 2
    soundfile.write(file := io.BytesIO(), tones, 16_000, format=form)
    found = np.concatenate(list(stream_channels(file.getvalue(), pytest.fail, mix=False)))
    # Vorbis orders its channels otherwise than FFmpeg does.
    heard = np.abs(np.fft.rfft(found, 16_000, axis=0)).argmax(axis=0)
    assert sorted(heard) == list(pitches)
