"""Files as recorders, pipes and `cat` leave them give all their sound, or say what is missing."""

import io
import itertools
import os
import select
import socket
import tempfile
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


RATE = 16_000


def muxed(form, *tracks, codec="pcm_s16le", layout="mono", stamp=lambda time: time):
    """Each track is `(samples, language)`. `stamp` gives a packet's timestamp from its time."""
    file = io.BytesIO()
    with av.open(file, "w", format=form) as media:
        streams = [media.add_stream(codec, rate=RATE, layout=layout) for _ in tracks]
        for stream, (_, language) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = language
        for stream, (samples, _) in zip(streams, tracks, strict=True):
            packets = []
            for at in range(0, len(samples), 800):
                piece = samples[at : at + 800].astype("float32").reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(piece, "flt", layout)
                frame.sample_rate, frame.pts = RATE, at
                packets += stream.encode(frame)
            for packet in [*packets, *stream.encode()]:
                time = stamp(float(packet.pts * packet.time_base))
                packet.pts = packet.dts = round(time / packet.time_base)
                media.mux(packet)
    return file.getvalue()


def heard(content, **options):
    """Returns the mono samples, the warnings about an intact file, and those of damage."""
    warnings, damage = [], []
    blocks = stream_channels(content, warnings.append, damaged=damage.append, **options)
    return np.concatenate(list(blocks))[:, 0], warnings, damage


def tone(pitch, length=1):
    return np.sin(2 * np.pi * pitch * np.arange(round(length * RATE)) / RATE) / 8


def level(samples, pitch):
    """Returns the amplitude of a pitch in the first second, relative to that of `tone`."""
    return np.abs(np.fft.rfft(samples[:RATE]))[pitch] * 16 / RATE


def beep_at_the_end():
    return np.concatenate([np.zeros(11 * RATE), tone(440)]), "eng"


def onset(samples):
    return np.argmax(np.abs(samples) > 0.05) / RATE


@pytest.mark.parametrize(("form", "codec"), [("matroska", "pcm_s16le"), ("mpegts", "mp2")])
def test_short_gaps_add_up_and_are_summarised(form, codec):
    content = muxed(form, beep_at_the_end(), codec=codec, stamp=lambda x: x + 0.2 * int(x))
    samples, _, damage = heard(content)
    assert onset(samples) == pytest.approx(13.2, abs=0.25)  # MPEG-TS stamps only some packets.
    assert len(damage) == 6
    assert "places in all" in damage[-1]


@pytest.mark.parametrize("seed", range(8))
def test_times_follow_any_clock(seed):
    random = np.random.default_rng(seed)
    speed, gaps = random.uniform(0.95, 1.05), random.choice([0, 0.03, 0.3, 5], 11)

    def stamp(time):
        return 100 + speed * time + gaps[: int(time)].sum()

    samples, _, _ = heard(muxed("matroska", beep_at_the_end(), stamp=stamp))
    assert onset(samples) == pytest.approx(stamp(11) - 100, abs=0.11)


@pytest.mark.parametrize("stamp", [lambda x: x + 100, lambda x: x + 0.04 * (round(x * 20) % 2)])
def test_a_late_or_jittery_clock_is_no_damage_and_changes_no_sample(stamp):
    samples, warnings, damage = heard(muxed("matroska", (sweep(RATE), "eng"), stamp=stamp))
    assert_allclose(samples, sweep(RATE), atol=1e-4)
    assert warnings == damage == []


def test_overlaps_and_leaps_of_the_clock_are_reported():
    _, (warning,), _ = heard(muxed("matroska", beep_at_the_end(), stamp=lambda x: 0.8 * x))
    assert "timestamps overlap" in warning
    leap = muxed("matroska", beep_at_the_end(), stamp=lambda x: x + 3600 * (x >= 5))
    samples, _, damage = heard(leap)
    assert onset(samples) == pytest.approx(11, abs=0.01)
    assert "jump of 1:00:00" in damage[0]


def test_a_transport_stream_may_restart_but_not_end_inside_a_packet():
    content = muxed("mpegts", (tone(440, 3), "eng"), codec="mp2")
    samples, _, damage = heard(content * 2)
    assert (len(samples) / RATE, damage) == (pytest.approx(6, abs=0.2), [])
    assert "cut short" in heard(content[:-100])[2][0]


def surround(form, channels, layout):
    if layout:
        codec = "flac" if form == "flac" else "pcm_s16le"
        return muxed(form, (channels, "eng"), codec=codec, layout=layout)
    soundfile.write(file := io.BytesIO(), channels, RATE, format=form)
    return file.getvalue()


@pytest.mark.parametrize(
    ("form", "layout", "count"),
    [("wav", "5.1", 6), ("wav", None, 6), ("flac", "5.1(side)", 6), ("flac", "7.1", 8)],
)
def test_the_centre_stands_out_more_than_in_ffmpegs_own_mix(form, layout, count):
    centre, bass = 700, 50
    pitches = [500, 600, centre, bass, 900, 1000, 1100, 1200][:count]
    content = surround(form, np.stack([tone(x) for x in pitches], axis=1), layout)
    with av.open(io.BytesIO(content)) as media:
        mixer = av.AudioResampler("flt", "mono")
        frames = itertools.chain.from_iterable(map(mixer.resample, media.decode()))
        theirs = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    ours = read_audio(content)
    assert level(ours, centre) == pytest.approx(1, abs=0.01)
    assert level(ours, bass) < 0.01
    for pitch in set(pitches) - {centre, bass}:
        assert 0.3 < level(ours, pitch) < level(theirs, pitch) / level(theirs, centre)


@pytest.mark.parametrize(
    ("count", "layout"), [(3, None), (6, None), (8, None), (10, None), (16, "hexadecagonal")]
)
def test_no_microphone_is_left_out_of_a_mix(count, layout):
    pitches = 600 + 100 * np.arange(count)
    mixed = read_audio(surround("wav", np.stack([tone(x) for x in pitches], axis=1), layout))
    levels = [level(mixed, pitch) for pitch in pitches]
    assert min(levels) > max(levels) / 5


@pytest.fixture(scope="module")
def dubbed():
    """An MP4 in English and twice in French, whose pitches are 300, 400 and 500 Hz."""
    tracks = [(tone(300), "eng"), (tone(400), "fra"), (tone(500), "fre")]
    content = bytearray(muxed("mp4", *tracks, codec="aac"))
    # The lowest flag of a track's header marks the default. The oldest PyAV cannot set it.
    headers = [at for at in range(len(content)) if content.startswith(b"tkhd", at)]
    for at, is_default in zip(headers, [False, False, True], strict=True):
        content[at + 7] = 2 + is_default
    return bytes(content)


@pytest.mark.parametrize(
    ("track", "pitch", "choice"),
    [
        (None, 500, "1 (eng), 2 (fra), 3 (fre)"),
        (1, 300, None),
        ("2", 400, None),
        ("EN", 300, None),
        ("eng", 300, None),
        ("fr", 500, "2 (fra), 3 (fre)"),
    ],
)
def test_a_track_is_chosen_by_number_language_or_mark(dubbed, track, pitch, choice):
    samples, warnings, damage = heard(dubbed, track=track)
    assert level(samples, pitch) > 0.8
    expected = [f"only audio track 3 is read; --track chooses among {choice}"] if choice else []
    assert (warnings, damage) == (expected, [])


@pytest.mark.parametrize("track", [0, 4, -1, "de", "", 1.5, True])
def test_a_track_that_is_absent_is_refused_with_those_that_there_are(dubbed, track):
    with pytest.raises(ZooError, match=r"no audio track .* 1 \(eng\), 2 \(fra\), 3 \(fre\)"):
        heard(dubbed, track=track)
    with pytest.raises(ZooError, match="no audio track"):
        heard((tone(300), RATE), track=track)


def test_an_upload_is_read_from_memory(dubbed):
    with tempfile.SpooledTemporaryFile(1 << 20) as upload:
        upload.write(dubbed)
        upload.seek(0)
        assert level(heard(upload, track=2)[0], 400) > 0.8
        upload.seek(0)
        with pytest.raises(ZooError, match=r"^the file: has no audio track 9"):
            heard(upload, track=9)
