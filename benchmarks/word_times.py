"""How far recognisers' word times are from those of wav2vec2, which times each letter.

    python benchmarks/word_times.py test.tsv an4-nat an4

It uses the clips of several words that wav2vec2 and all the models transcribe without a mistake.
"""

import argparse

import numpy as np

import zoo
from zoo.data import read_clips

REFERENCE = "facebook/wav2vec2-base-960h"
FEWEST_WORDS = 3


def word_times(model, clips):
    """Maps each clip that the model gets right to its words' starts and ends, `[words, 2]`."""
    times = {}
    transcripts = zoo.load(model).transcribe([clip.path for clip in clips])
    for clip, transcript in zip(clips, transcripts, strict=True):
        words = [word for segment in transcript.segments for word in segment.words]
        if [word.text.lower() for word in words] == clip.text.lower().split():
            times[clip] = np.array([(word.start, word.end) for word in words])
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest")
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    clips = [x for x in read_clips(arguments.manifest) if len(x.text.split()) >= FEWEST_WORDS]
    times = {}
    for model in (*arguments.models, REFERENCE):
        times[model] = word_times(model, clips)
        clips = list(times[model])
    print(
        "| Model | Words | Mean error, ms | Starts and ends within 100 ms, % |\n" + "|---" * 4 + "|"
    )
    for model in arguments.models:
        errors = np.abs(np.concatenate([times[model][x] - times[REFERENCE][x] for x in clips]))
        near = 100 * np.mean(errors < 0.105)  # Times are rounded to 10 ms.
        print(f"| {model} | {len(errors)} | {1000 * errors.mean():.0f} | {near:.0f} |")


if __name__ == "__main__":
    main()
