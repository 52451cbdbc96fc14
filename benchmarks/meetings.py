"""Whether words are invented in meetings: how many lie outside the labelled speech, or in another
language. Each clip is a file beside the RTTM file, with the name that it has there.

python benchmarks/meetings.py meetings/speech.rttm openai/whisper-base
"""

import argparse
import collections
from pathlib import Path

import zoo


def labelled_speech(rttm):
    """Returns the start and end of every turn, by clip."""
    turns = collections.defaultdict(list)
    for line in rttm.read_text("utf-8").splitlines():
        _, clip, _, start, seconds, *_ = line.split()
        turns[clip].append((float(start), float(start) + float(seconds)))
    return turns


def is_outside(word, turns):
    return not any(start <= (word.start + word.end) / 2 <= end for start, end in turns)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("rttm", type=Path)
    parser.add_argument("model")
    parser.add_argument("--spoken", default="en", help="the language that the clips are in")
    arguments = parser.parse_args()

    model, totals = zoo.load(arguments.model), collections.Counter()
    print("| Clip | Words | Outside the speech | In another language |\n" + "|---" * 4 + "|")
    for clip, turns in labelled_speech(arguments.rttm).items():
        (transcript,) = model.transcribe(next(arguments.rttm.parent.glob(f"{clip}.*")))
        words = [word for segment in transcript.segments for word in segment.words]
        counts = {
            "words": len(words),
            "outside": sum(is_outside(word, turns) for word in words),
            "foreign": sum(
                len(x.words) for x in transcript.segments if x.language != arguments.spoken
            ),
        }
        totals.update(counts)
        print(f"| {clip} | {counts['words']} | {counts['outside']} | {counts['foreign']} |")
    print(f"| all | {totals['words']} | {totals['outside']} | {totals['foreign']} |")


if __name__ == "__main__":
    main()
