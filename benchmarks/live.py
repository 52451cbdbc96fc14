"""Live transcription: how long words wait, what that costs in WER, and whether memory stays flat.

python benchmarks/live.py clips.tsv --clips 50:100:2 --precision int8
python benchmarks/live.py clips.tsv --model an4 --memory_minutes 60

The clips are joined, and piped to `zoo transcribe --live -` at their own pace. A word waits from
its end, as the transcript of the whole recording times it, until the command prints it.
"""

import argparse
import io
import json
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import jiwer
import numpy as np
import soundfile

import zoo
from zoo.data import read_clips
from zoo.data.audio.read import SAMPLE_RATE, read_audio
from zoo.training.evaluation import plain_words

BLOCK = SAMPLE_RATE // 50  # samples that are sent at a time


def send(sound, pipe, start):
    """Writes a WAV file to `pipe`, each block at the time at which a microphone would have it."""
    file = io.BytesIO()
    soundfile.write(file, sound, SAMPLE_RATE, "PCM_16", format="WAV")
    content = file.getvalue()
    sent = 0
    for end in range(BLOCK, len(sound) + BLOCK, BLOCK):
        time.sleep(max(start + end / SAMPLE_RATE - time.monotonic(), 0))
        until = len(content) - 2 * max(len(sound) - end, 0)
        pipe.write(content[sent:until])
        pipe.flush()
        sent = until
    pipe.close()


def printed_words(sound, model, precision):
    """Returns each word that the command prints, with its own end and the time of its printing."""
    command = [
        sys.executable,
        "-c",
        "from zoo.cli import main; main()",
        "transcribe",
        "--live",
        "-",
    ]
    command += ["--format", "json", "--model", model, "--precision", precision]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        start = time.monotonic()
        threading.Thread(target=send, args=(sound, process.stdin, start), daemon=True).start()
        words = []
        for line in process.stdout:
            now = time.monotonic() - start
            words += [(word["text"], word["end"], now) for word in json.loads(line)["words"]]
    if process.returncode:
        sys.exit(process.returncode)
    return words


def waits(live_words, whole_words):
    """Returns each printed word's wait. A word that the whole transcript lacks has its own end."""
    texts = [word.text for word in whole_words], [text for text, _, _ in live_words]
    plain = (" ".join(plain_words(x).replace(" ", "") or "-" for x in side) for side in texts)
    ends = [end for _, end, _ in live_words]
    for chunk in jiwer.process_words(*plain).alignments[0]:
        if chunk.type == "equal":
            matched = whole_words[chunk.ref_start_idx : chunk.ref_end_idx]
            ends[chunk.hyp_start_idx : chunk.hyp_end_idx] = [word.end for word in matched]
    return [printed - end for (_, _, printed), end in zip(live_words, ends, strict=True)]


def measure_waits(transcriber, sound, reference, arguments):
    (whole,) = transcriber.transcribe(sound, SAMPLE_RATE, timestamps=True)
    words = printed_words(sound, arguments.model, arguments.precision)
    seconds = waits(words, [word for segment in whole.segments for word in segment.words])
    print(f"{len(sound) / SAMPLE_RATE:.0f} s of audio, {len(reference.split())} words")
    print(
        f"wait: mean {statistics.mean(seconds):.2f} s, median {statistics.median(seconds):.2f} s, "
        f"95th percentile {np.percentile(seconds, 95):.2f} s, longest {max(seconds):.2f} s"
    )
    for name, text in {"live": " ".join(x[0] for x in words), "whole": whole.text}.items():
        print(f"WER, {name}: {100 * jiwer.wer(plain_words(reference), plain_words(text)):.1f}")


def measure_memory(transcriber, sound, minutes, step):
    """Feeds the sound over and over, as fast as it is taken. It needs Linux."""
    live, fed, words = transcriber.live(), 0, 0
    for part in range(1, 7):
        while live.seconds < 60 * minutes * part / 6:
            block = sound.take(np.arange(fed, fed + round(step * SAMPLE_RATE)), mode="wrap")
            words += sum(len(addition.words) for addition in live.feed(block))
            fed += len(block)
        kilobytes = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])
        print(f"{live.seconds / 60:.0f} min: {kilobytes / 1024:.0f} MB, {words} words")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest")
    parser.add_argument("--clips", default=":", help="a Python slice of the manifest's clips")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--memory_minutes", type=float, help="measure memory instead of waits")
    parser.add_argument("--step", type=float, default=1, help="seconds of a block, for memory")
    arguments = parser.parse_args()

    chosen = slice(*(int(x) if x else None for x in arguments.clips.split(":")))
    clips = read_clips(arguments.manifest)[chosen]
    sound = np.concatenate([read_audio(clip.path) for clip in clips])
    transcriber = zoo.load(arguments.model, precision=arguments.precision)
    if arguments.memory_minutes:
        measure_memory(transcriber, sound, arguments.memory_minutes, arguments.step)
    else:
        measure_waits(transcriber, sound, " ".join(clip.text for clip in clips), arguments)


if __name__ == "__main__":
    main()
