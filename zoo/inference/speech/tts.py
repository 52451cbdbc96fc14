"""Speaks a transcript through a Piper voice, each segment at its own time."""

import itertools
import logging
import re
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError, first_line
from zoo._core.files import check_outputs, staging
from zoo.inference.speech.transcript import Segment, Transcript

logger = logging.getLogger(__name__)

DEFAULT_VOICE = "en_US-ljspeech-medium"
_VOICES = "rhasspy/piper-voices"
_ISO_CODES = {"cmn": "zh", "nb": "no"}  # where eSpeak has others
_FASTEST = 1.25  # times the voice's own speed
_NOTICEABLY_LATE = 2.0  # seconds


class Speaker:
    """`voice` is the name of one of Piper's published voices, or the path of its `.onnx` file."""

    def __init__(self, output: str | Path, voice: str | Path | None = None) -> None:
        self._output = Path(output).expanduser()
        if self._output.suffix.lower() != ".wav":
            raise ZooError(f"{output}: the name of what is spoken must end in .wav")
        try:
            import piper
        except ImportError:
            raise ZooError("to speak, install seq2seq-zoo with the extra [speak]") from None
        model, settings = _files(str(voice or DEFAULT_VOICE))
        try:
            self._voice, self._how = piper.PiperVoice.load(model, settings), piper.SynthesisConfig
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ZooError(f"{model} is not a Piper voice ({first_line(error):.200})") from None

    def speak(self, transcript: Transcript, translated: bool) -> None:
        """A segment that would run into the next is sped up a little; then the next waits."""
        rate, own = self._voice.config.sample_rate, self._voice.config.espeak_voice.split("-")[0]
        own = _ISO_CODES.get(own, own)
        if (language := "en" if translated else transcript.language) not in (None, own):
            raise ZooError(f"the text is in {language}, the voice in {own}; see --task and --voice")
        segments, latest = [x for x in transcript.segments if x.text.strip()], 0.0
        if not segments:
            raise ZooError("no words were recognised, so there is nothing to speak")
        with staging(self._output.parent) as scratch:
            with wave.open(str(scratch / "spoken"), "wb") as file:
                file.setparams((1, 2, rate, 0, "NONE", ""))
                for segment, following in itertools.pairwise([*segments, None]):
                    assert segment is not None
                    latest = max(latest, file.tell() / rate - segment.start)
                    file.writeframes(bytes(2 * max(round(segment.start * rate) - file.tell(), 0)))
                    room = following.start - file.tell() / rate if following else float("inf")
                    file.writeframes(self._samples(segment, room))
            (scratch / "spoken").replace(self._output)
        if latest > _NOTICEABLY_LATE:
            logger.warning(f"{self._output}: the voice falls up to {latest:.0f} s behind")

    def _samples(self, segment: Segment, room: float) -> bytes:
        def at(speed: float) -> bytes:
            how = self._how(length_scale=self._voice.config.length_scale / speed)
            return b"".join(x.audio_int16_bytes for x in self._voice.synthesize(segment.text, how))

        seconds = len(samples := at(1)) / 2 / self._voice.config.sample_rate
        return samples if seconds <= room else at(seconds / max(room, seconds / _FASTEST))


def speaker_for(recordings: Sequence[Any], output: Any, voice: Any) -> Speaker:
    if not output or len(recordings) != 1:
        raise ZooError("--speak takes one recording, and --voice applies only with it")
    check_outputs({str(output): output}, [("the recording itself", recordings[0])])
    return Speaker(output, voice)


def _files(voice: str) -> Sequence[Any]:
    if (path := Path(voice).expanduser()).is_file():
        return path, f"{path}.json"
    if not (name := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice)):
        raise ZooError(f"{voice!r} is no file, and no voice's name such as {DEFAULT_VOICE}")
    from zoo.pretrained.hub import fetch  # slow to import

    stem = "/".join([*name.group(2, 1, 3, 4), voice])
    return [fetch(_VOICES, stem + suffix, first=True) for suffix in (".onnx", ".onnx.json")]
