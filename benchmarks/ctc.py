"""A wav2vec2 beside transformers: how many texts are equal, and each one's WER and time.

python benchmarks/ctc.py clips.tsv facebook/wav2vec2-base-960h
"""

import argparse
import time

import torch
import transformers

import zoo
from zoo.data import read_clips
from zoo.data.audio.read import SAMPLE_RATE, read_audio
from zoo.training.evaluation import score_transcripts


def theirs(name):
    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.AutoModelForCTC.from_pretrained(name)

    @torch.inference_mode()
    def transcribe(sound):
        inputs = processor(audio=sound, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return processor.decode(model(**inputs).logits[0].argmax(-1))

    return lambda sounds, _: list(map(transcribe, sounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clips")
    parser.add_argument("model")
    arguments = parser.parse_args()
    clips, texts = read_clips(arguments.clips), []
    sounds = [read_audio(clip.path) for clip in clips]
    for name, load in (("ours", zoo.load), ("transformers", theirs)):
        transcribe, start = load(arguments.model), time.perf_counter()
        texts.append(transcribe(sounds, SAMPLE_RATE))
        seconds, error_rate = (
            time.perf_counter() - start,
            score_transcripts(texts[-1], clips)["wer"],
        )
        print(f"{name}: WER {error_rate:.2f} in {seconds:.0f} s", flush=True)
    print(f"{sum(a == b for a, b in zip(*texts, strict=True))} of {len(clips)} texts are equal")


if __name__ == "__main__":
    main()
