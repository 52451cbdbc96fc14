"""Speech to speech: how much of the translated text can be heard in what is spoken.

python benchmarks/speaking.py clips.tsv
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import zoo
from zoo.data import read_clips
from zoo.data.audio.read import SAMPLE_RATE, read_audio
from zoo.training.evaluation import score_transcripts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips")
    parser.add_argument("--model", default="openai/whisper-base")
    arguments = parser.parse_args()
    clips, whisper = read_clips(arguments.clips), zoo.load(arguments.model)
    pause = np.zeros(SAMPLE_RATE, "float32")
    joined = np.concatenate([part for clip in clips for part in (read_audio(clip.path), pause)])
    with tempfile.TemporaryDirectory() as folder:
        spoken = Path(folder, "spoken.wav")
        text = whisper(joined, SAMPLE_RATE, task="translate", speak=spoken)
        heard, seconds = whisper(spoken, language="en"), len(read_audio(spoken)) / SAMPLE_RATE
    error_rate = score_transcripts([heard], [clips[0]._replace(text=text)])["wer"]
    print(f"{len(joined) / SAMPLE_RATE:.0f} s became {seconds:.0f} s and {len(text.split())} words")
    print(f"WER of the spoken result against the translated text: {error_rate:.1f}")


if __name__ == "__main__":
    main()
