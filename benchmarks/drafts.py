"""Greedy search with and without a draft: int8, one input at a time, whole calls, in turns.

python benchmarks/drafts.py --articles articles.jsonl --recording talk.flac --sentences news.en
"""

import argparse
import json
import random
import time
from pathlib import Path

from contenders import THREADS, converted

import zoo
from zoo.inference import Translation

UNRELATED = "Der Zug nach Basel fällt aus. The committee met on a Tuesday, and it put off the vote."


def race(case, inputs, contenders):
    """Each contender gives a `Translation` or a `Transcript`. The first has no draft."""
    seconds, found = dict.fromkeys(contenders, 0.0), {name: [] for name in contenders}
    for item in inputs:
        for name, call in contenders.items():
            started = time.perf_counter()
            found[name].append(call(item))
            seconds[name] += time.perf_counter() - started
    plain = next(iter(contenders))
    for name, own in found.items():
        equal = sum(x.text == y.text for x, y in zip(own, found[plain], strict=True))
        pace = sum(x.tokens_per_pass or 1 for x in own) / len(own)
        cells = (
            f"{seconds[name] / len(own):.2f} | {seconds[plain] / seconds[name]:.2f} | {pace:.1f}"
        )
        print(f"| {case} | {name} | {cells} | {equal} of {len(own)} |", flush=True)


def text_model(name, **options):
    model = zoo.load(name, precision="int8", beam_size=1, **options)
    model("The files are read once, before any timing.", max_length=2)
    return lambda text, draft=None: model.search(text, draft_file=draft and [draft])[0][0]


def ctranslate2_bart(name):
    """Its greedy search, under the checkpoint's own rules as ours is."""
    import ctranslate2
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = ctranslate2.Translator(converted(name), compute_type="int8", intra_threads=THREADS)
    rules = {"min_decoding_length": 55, "max_decoding_length": 141, "no_repeat_ngram_size": 3}

    def summarise(text):
        source = tokenizer.convert_ids_to_tokens(tokenizer.encode(text))
        [found] = model.translate_batch([source], [["<s>"]], beam_size=1, **rules)
        ids = tokenizer.convert_tokens_to_ids(found.hypotheses[0])
        return Translation(tokenizer.decode(ids, skip_special_tokens=True).strip(), 0.0, True)

    summarise("The files are read once, before any timing.")
    return summarise


def summaries(path, count):
    name, lines = "facebook/bart-large-cnn", path.read_text("utf-8").splitlines()[:count]
    texts = [" ".join(json.loads(line)["text"].split()[:500]) for line in lines]  # so that all fit
    plain, copying = text_model(name), text_model(name, draft="source")
    ours = {"none": plain, "source": copying, "unrelated": lambda x: plain(x, UNRELATED)}
    race(name, texts, ours | {"none, in CTranslate2": ctranslate2_bart(name)})


def speech(path):
    def drafted_by(draft):
        model = zoo.load(name, draft=draft, precision="int8", language="en", batch_size=1)
        return lambda audio: model.transcribe(audio)[0]

    name, drafts = "openai/whisper-small", (None, "openai/whisper-tiny", "an4")
    race(name, [path], {draft or "none": drafted_by(draft) for draft in drafts})


def edits(path, count):
    name, chance = "google/flan-t5-base", random.Random(0)
    plain, drafts = text_model(name, prefix="translate English to German:"), {}
    for text in path.read_text("utf-8").splitlines()[:count]:
        drafts[text] = " ".join(
            "Apfel" if chance.random() < 0.1 else x for x in plain(text).text.split()
        )
    edited, unrelated = (lambda x: plain(x, drafts[x])), (lambda x: plain(x, UNRELATED))
    race(name, drafts, {"none": plain, "one word in ten changed": edited, "unrelated": unrelated})


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("articles", "recording", "sentences"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--inputs", type=int, default=20)
    arguments = parser.parse_args()
    print("| Model | Draft | Seconds | Speed-up | Tokens a pass | Equal |\n" + "|---" * 6 + "|")
    if arguments.sentences:
        edits(arguments.sentences, arguments.inputs)
    if arguments.articles:
        summaries(arguments.articles, arguments.inputs)
    if arguments.recording:
        speech(arguments.recording)


if __name__ == "__main__":
    main()
