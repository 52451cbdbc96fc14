"""Word error rate and speed for each way of decoding a speech model.

    python benchmarks/speech.py test.tsv an4 runs/an4-parallel

Speed is seconds of audio transcribed in a second, from file to text, after tracing.
"""

import argparse
import time

import zoo
from zoo.data import read_clips
from zoo.training import evaluate_speech


def methods(config):
    if config.decoder == "parallel":
        return {"parallel, 1 pass": {"iterations": 1}, "parallel, 4 passes": {"iterations": 4}}
    if not config.ctc_head:
        return {"default": {}}
    return {"joint": {}, "attention alone": {"ctc_weight": 0}, "CTC head alone": {"ctc_weight": 1}}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest")
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()

    clips = read_clips(arguments.manifest)
    print("| Model | Decoding | WER | Times real time |\n|---|---|---|---|")
    for model in arguments.models:
        for name, options in methods(zoo.load(model).model.config).items():
            transcriber = zoo.load(model, **options)
            transcriber(clips[0].path)
            started = time.perf_counter()
            error_rate = evaluate_speech(transcriber, clips)["wer"]
            speed = sum(clip.seconds for clip in clips) / (time.perf_counter() - started)
            print(f"| {model} | {name} | {error_rate:.1f} | {speed:.0f} |")


if __name__ == "__main__":
    main()
