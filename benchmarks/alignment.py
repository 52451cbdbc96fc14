"""How near `--align` comes to known times, and whether it names what does not match.

python benchmarks/alignment.py clips.tsv sample.stm openai/whisper-base

The clips are joined with pauses of 0 to 1 s, and each is a line of the text. The STM file gives
the times of the turns in the FLAC file of the same name.
"""

import argparse
import dataclasses
import logging
import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np

import zoo
from zoo._core.words import WORD
from zoo.data import read_clips
from zoo.data.audio.read import SAMPLE_RATE, read_audio
from zoo.inference import Transcript, align

FRAME = SAMPLE_RATE // 100
SLACK = 0.1  # seconds by which the middle of a word may lie outside its line


class Line(NamedTuple):
    """A line of the text and its true times, which are None if it is not spoken."""

    text: str
    start: float | None = None
    end: float | None = None


def joined(clips):
    """Returns a recording and its lines. A line spans its clip's sound within 25 dB of the peak."""
    random, parts, lines, now = np.random.default_rng(0), [], [], 0.0
    for clip in clips:
        sound = read_audio(clip.path)
        levels = sound[: len(sound) // FRAME * FRAME].reshape(-1, FRAME).std(axis=1)
        loud = np.flatnonzero(levels > levels.max() * 10 ** (-25 / 20))
        lines.append(Line(clip.text, now + loud[0] / 100, now + (loud[-1] + 1) / 100))
        parts += [sound, np.zeros(random.integers(SAMPLE_RATE), "float32")]
        now += (len(parts[-2]) + len(parts[-1])) / SAMPLE_RATE
    return np.concatenate(parts), lines


def turns(stm):
    rows = [row.split(maxsplit=5) for row in stm.read_text("utf-8").splitlines()]
    return [Line(f"{x[2]}: {x[5]}", float(x[3]), float(x[4])) for x in rows]


def text_of(lines):
    return "\n".join(line.text for line in lines)


def report(name, heard, lines, left_out=()):
    """Prints a row of the table. `left_out` are the spoken lines that the text lacks."""
    alignment = align(heard, text_of(lines))
    words = (word for segment in alignment.segments for word in segment.words)
    errors, inside, found, unspoken = [], [], [], []
    for line in lines:
        own = [next(words) for _ in WORD.finditer(line.text)]
        if line.start is None:
            unspoken += [not word.found for word in own]
            continue
        errors += [abs(own[0].start - line.start), abs(own[-1].end - line.end)]
        own = [word for word in own if word.found is not None]  # without the labels
        inside += [line.start - SLACK <= (x.start + x.end) / 2 <= line.end + SLACK for x in own]
        found += [word.found for word in own]
    named = [
        sum(max(min(x.end, line.end) - max(x.start, line.start), 0) for x in alignment.mismatches)
        for line in left_out
    ]
    cells = [name, len(inside), f"{np.mean(found):.1%}", f"{np.mean(inside):.1%}"]
    cells += [f"{np.percentile(errors, rank):.2f}" for rank in (50, 90, 100)]
    if left_out:
        seconds = sum(line.end - line.start for line in left_out)
        cells += [f"{np.mean(unspoken):.1%}", f"{sum(named) / seconds:.1%}"]
    print("|", " | ".join(map(str, cells)), "|")


def edited(lines, others):
    """Leaves out every fifth line, and adds as many unspoken ones. Returns both kinds of lines."""
    kept = []
    for number, line in enumerate(lines):
        if number % 5 != 1:
            kept.append(line)
        if number % 5 == 3:
            kept.append(Line(others[number // 5].text))
    return kept, lines[1::5]


def is_refused(heard, text):
    try:
        align(heard, text)
    except zoo.ZooError:
        return True
    return False


def report_growth(heard, lines):
    """Prints the cost of matching alone, for the same recording repeated for hours."""

    def later(timed, seconds, **changes):
        times = {"start": timed.start + seconds, "end": timed.end + seconds}
        return dataclasses.replace(timed, **times, **changes)

    period = lines[-1].end + 1
    for hours in (1, 4):
        shifts = np.arange(0, hours * 3600, period).tolist()
        segments = [
            later(segment, shift, words=[later(word, shift) for word in segment.words])
            for shift in shifts
            for segment in heard.segments
        ]
        long, text = Transcript(segments, heard.language), text_of(lines * len(shifts))
        start = time.process_time()
        align(long, text)
        seconds = time.process_time() - start
        tracemalloc.start()
        align(long, text)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"Matching {hours} h takes {seconds:.1f} s and {peak / 1e6:.0f} MB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clips")
    parser.add_argument("stm", type=Path)
    parser.add_argument("model")
    parser.add_argument("--count", type=int, default=40, help="how many of the clips to join")
    parser.add_argument("--growth", action="store_true", help="also time the matching of hours")
    arguments = parser.parse_args()
    logging.getLogger("zoo").setLevel(logging.ERROR)

    clips = read_clips(arguments.clips)
    others = clips[arguments.count :]
    sound, lines = joined(clips[: arguments.count])
    recordings = [(sound, SAMPLE_RATE), arguments.stm.with_suffix(".flac")]
    heard, call = zoo.load(arguments.model).transcribe(recordings, timestamps=True)

    print(
        "| Text | Words | Found | In their line | Error at a line's ends: median | 90% | Most "
        "| Unspoken words named | Omitted speech named |"
    )
    report(f"{len(sound) / SAMPLE_RATE:.0f} s of clips", heard, lines)
    report("edited", heard, *edited(lines, others))
    report(arguments.stm.name, call, turns(arguments.stm))
    wrong = [text_of(others), *(clip.text for clip in others)]
    print(f"Wrong texts refused: {sum(is_refused(heard, x) for x in wrong)} of {len(wrong)}.")
    if arguments.growth:
        report_growth(heard, lines)


if __name__ == "__main__":
    main()
