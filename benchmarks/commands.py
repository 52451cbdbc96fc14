"""Whole processes on one long recording: our command, and the peers as their READMEs run them.

    python benchmarks/commands.py clips.tsv --clips 45 --models openai/whisper-base

The first clips are joined with gaps of 0.25 s. Each contender first runs on one clip, untimed, so
that conversions are done and files are read. Searches are greedy, and English is given.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from contenders import THREADS, converted

WHISPERS = ["faster-whisper float32", "faster-whisper int8", "faster-whisper int8 batched"]


def peer(name, model, audio):
    if name == "transformers":
        import transformers

        return transformers.pipeline("automatic-speech-recognition", model)(
            audio, chunk_length_s=20
        )["text"]
    import faster_whisper

    loaded = faster_whisper.WhisperModel(
        converted(model), "cpu", compute_type=name.split()[1], cpu_threads=THREADS
    )
    options = {"language": "en", "beam_size": 1}
    if name.endswith("batched"):
        loaded, options = (
            faster_whisper.BatchedInferencePipeline(loaded),
            options | {"batch_size": 8},
        )
    return "".join(segment.text for segment in loaded.transcribe(audio, **options)[0])


def commands(model):
    is_whisper = "whisper" in model
    ours = ["-m", "zoo", "transcribe", "--model", model, *["--language", "en"] * is_whisper]
    peers = {
        x: [__file__, "--peer", x, "--models", model, "--"]
        for x in (WHISPERS if is_whisper else ["transformers"])
    }
    return {"zoo default": ours, "zoo int8": [*ours, "--precision", "int8"]} | peers


def timed(command):
    """Its text, seconds and peak megabytes."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as process:
        text = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return text, time.perf_counter() - started, usage.ru_maxrss / 1024


def race(arguments, recording):
    import jiwer
    import numpy as np
    import soundfile

    from zoo.data import read_clips
    from zoo.data.audio.read import SAMPLE_RATE, read_audio

    clips, gap = read_clips(arguments.input)[: arguments.clips], np.zeros(SAMPLE_RATE // 4)
    joined = np.concatenate([part for clip in clips for part in (read_audio(clip.path), gap)])
    soundfile.write(recording, joined, SAMPLE_RATE)
    soundfile.write(short := recording.with_stem("short"), joined[: 3 * SAMPLE_RATE], SAMPLE_RATE)
    results = {}
    for model in arguments.models:
        for name, command in commands(model).items():
            if any(name.endswith(part) for part in arguments.only):
                timed([*command, short])
                results[model, name] = timed([*command, recording])

    from zoo.training.evaluation import plain_words  # late, or each process would inherit its peak

    reference = plain_words(" ".join(clip.text for clip in clips))
    print(
        f"| {len(joined) / SAMPLE_RATE:.0f} s | Contender | Seconds | Peak MB | WER |\n"
        + "|---" * 5
        + "|"
    )
    for (model, name), (text, seconds, peak) in results.items():
        error_rate = 100 * jiwer.wer(reference, plain_words(text))
        print(f"| {model} | {name} | {seconds:.1f} | {peak:.0f} | {error_rate:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("input", help="a manifest of English speech")
    parser.add_argument("--clips", type=int, default=45)
    parser.add_argument("--models", nargs="+", default=["openai/whisper-base"])
    parser.add_argument("--only", nargs="+", default=[""], help="contenders whose name ends so")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        print(peer(arguments.peer, arguments.models[0], arguments.input))
        return
    with tempfile.TemporaryDirectory() as folder:
        race(arguments, Path(folder) / "long.wav")


if __name__ == "__main__":
    main()
