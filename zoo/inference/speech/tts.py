"""Text to speech: speaks a transcript with a Piper voice, each segment at its own time."""

import itertools
import logging
import re
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError, first_line
from zoo._core.files import check_outputs, staging
from zoo.data.audio.read import Audio
from zoo.inference.speech.transcript import Segment, Transcript

logger = logging.getLogger(__name__)

DEFAULT_VOICE = "en_US-ljspeech-medium"
_VOICES = "rhasspy/piper-voices"
_ISO_CODES = {"cmn": "zh", "nb": "no"}  # eSpeak's codes that differ from ISO 639-1
_FASTEST = 1.25  # times the voice's own speed
_NOTICEABLY_LATE = 2.0  # seconds


class Speaker:
    """`voice` is the name of one of Piper's published voices, or the path of its `.onnx` file."""

    def __init__(self, output: str | Path, voice: str | Path | None = None) -> None:
        self._output = Path(output).expanduser()
        if self._output.suffix.lower() != ".wav":
            raise ZooError(f"{output}: the speech output's name must end in .wav")
        try:
            import piper
        except ImportError:
            raise ZooError("to speak, install seq2seq-zoo with the extra [speak]") from None
        model, settings = _files(str(voice or DEFAULT_VOICE))
        try:
            self._voice = piper.PiperVoice.load(model, settings)
            self._synthesis_config = piper.SynthesisConfig
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ZooError(f"{model} is not a Piper voice ({first_line(error):.200})") from None

    def speak(self, transcript: Transcript, translated: bool) -> None:
        """Writes the WAV. A segment that would overrun is sped up a little; then the next waits."""
        rate = self._voice.config.sample_rate
        espeak_code = self._voice.config.espeak_voice.split("-")[0]
        code = _ISO_CODES.get(espeak_code, espeak_code)
        spoken = "en" if translated else transcript.language
        if spoken not in (None, code):
            raise ZooError(f"the text is in {spoken}, the voice in {code}; see --task and --voice")
        segments, worst_delay = [x for x in transcript.segments if x.text.strip()], 0.0
        if not segments:
            raise ZooError("no words were recognised, so there is nothing to speak")
        with staging(self._output.parent) as scratch:
            with wave.open(str(scratch / "spoken"), "wb") as file:
                file.setparams((1, 2, rate, 0, "NONE", ""))
                for segment, following in itertools.pairwise([*segments, None]):
                    assert segment is not None
                    worst_delay = max(worst_delay, file.tell() / rate - segment.start)
                    file.writeframes(bytes(2 * max(round(segment.start * rate) - file.tell(), 0)))
                    room = following.start - file.tell() / rate if following else float("inf")
                    file.writeframes(self._samples(segment, room))
            (scratch / "spoken").replace(self._output)
        if worst_delay > _NOTICEABLY_LATE:
            logger.warning(f"{self._output}: the voice falls up to {worst_delay:.0f} s behind")

    def _samples(self, segment: Segment, room: float) -> bytes:
        def at(speed: float) -> bytes:
            config = self._synthesis_config(length_scale=self._voice.config.length_scale / speed)
            chunks = self._voice.synthesize(segment.text, config)
            return b"".join(chunk.audio_int16_bytes for chunk in chunks)

        samples = at(1)
        seconds = len(samples) / 2 / self._voice.config.sample_rate  # two bytes a sample
        return samples if seconds <= room else at(seconds / max(room, seconds / _FASTEST))


def speaker_for(
    recordings: Sequence[Audio], output: str | Path | None, voice: str | Path | None
) -> Speaker:
    if not output or len(recordings) != 1:
        raise ZooError("--speak takes one recording, and --voice applies only with it")
    check_outputs({str(output): output}, [("the recording itself", recordings[0])])
    return Speaker(output, voice)


def _files(voice: str) -> Sequence[Any]:
    if (path := Path(voice).expanduser()).is_file():
        return path, f"{path}.json"
    if not (name := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice)):
        raise ZooError(f"{voice!r} is neither a file nor a voice name such as {DEFAULT_VOICE}")
    from zoo.pretrained.hub import fetch  # slow to import

    stem = "/".join([*name.group(2, 1, 3, 4), voice])
    return [fetch(_VOICES, stem + suffix, first=True) for suffix in (".onnx", ".onnx.json")]
