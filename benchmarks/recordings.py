"""Whether words are lost: the same clips one at a time, in noise, and joined with long pauses.

python benchmarks/recordings.py clips.tsv openai/whisper-tiny openai/whisper-base
"""

import argparse

import jiwer
import numpy as np

import zoo
from zoo.data import read_clips
from zoo.data.audio.read import SAMPLE_RATE, read_audio
from zoo.training.evaluation import plain_words


def error_rate(references, texts):
    return 100 * jiwer.wer(list(map(plain_words, references)), list(map(plain_words, texts)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clips")
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()

    clips, random = read_clips(arguments.clips), np.random.default_rng(0)
    sounds, references = [read_audio(x.path) for x in clips], [x.text for x in clips]
    noisy = [x + random.normal(0, x.std(), len(x)) for x in sounds]
    pauses = (np.zeros(random.integers(20 * SAMPLE_RATE)) for _ in sounds)
    joined = np.concatenate([part for pair in zip(sounds, pauses, strict=True) for part in pair])
    joined += random.normal(0, 0.001, len(joined))

    print("| Model | WER apart | WER joined | Warnings | Empty at 0 dB SNR |\n" + "|---" * 5 + "|")
    for name in arguments.models:
        model = zoo.load(name)
        apart = error_rate(references, model(sounds, SAMPLE_RATE))
        (whole,) = model.transcribe(joined, SAMPLE_RATE)
        together = error_rate([" ".join(references)], [whole.text])
        empty = model(noisy, SAMPLE_RATE).count("")
        print(f"| {name} | {apart:.2f} | {together:.2f} | {len(whole.warnings)} | {empty} |")


if __name__ == "__main__":
    main()
