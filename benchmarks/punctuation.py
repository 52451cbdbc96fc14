"""Accuracy and latency of models that restore capitals and punctuation.

    python benchmarks/punctuation.py pairs dev.jsonl test.jsonl
    python benchmarks/punctuation.py compare test.tsv runs/parallel runs/autoregressive

`pairs` writes train.tsv, valid.tsv and test.tsv from the turns of DialogSum's dialogues. A source
is its target as a recogniser would write it: in lower case, with no punctuation.
"""

import argparse
import json
import re
from pathlib import Path

import jiwer
from latency import time_in_turns
from sacrebleu import corpus_bleu

import zoo

HELD_OUT = 40  # dialogues for validation, and as many for the test
MOST_WORDS = 30


def as_recognised(text):
    return " ".join(re.findall(r"[\w']+", text.lower()))


def by_rule(source):
    """The baseline: capitals for the first letter and for "I", and a full stop at the end."""
    text = re.sub(r"\bi\b", "I", source)
    return f"{text[0].upper()}{text[1:]}."


def write_pairs(paths):
    lines = [line for path in paths for line in path.read_text("utf-8").splitlines()]
    dialogues = [json.loads(line)["dialogue"] for line in lines]
    splits = {
        "train": dialogues[: -2 * HELD_OUT],
        "valid": dialogues[-2 * HELD_OUT : -HELD_OUT],
        "test": dialogues[-HELD_OUT:],
    }
    seen = set()  # A held-out turn, such as "Thank you.", must not be in an earlier split.
    for name, part in splits.items():
        turns = [" ".join(x.split()[1:]) for dialogue in part for x in dialogue.splitlines()]
        # Some dialogues were tokenised, as in "don ' t".
        turns = [x for x in turns if " ' " not in x and '"' not in x and as_recognised(x)]
        turns = [x for x in turns if as_recognised(x) not in seen]
        seen.update(map(as_recognised, turns))
        pairs = [f"{as_recognised(x)}\t{x}\n" for x in turns if len(x.split()) <= MOST_WORDS]
        Path(f"{name}.tsv").write_text("".join(pairs), "utf-8")


def compare(path, models):
    pairs = [line.split("\t") for line in path.read_text("utf-8").splitlines()]
    sources, references = map(list, zip(*pairs, strict=True))
    translators = {name: zoo.load(name, beam_size=1, prose=True) for name in models}
    outputs = {name: translator(sources) for name, translator in translators.items()}
    outputs["a rule"] = list(map(by_rule, sources))
    latency = time_in_turns(translators, [[source] for source in sources[:64]], "auto")
    print("| Model | BLEU | Turns exactly right, % | Words changed, % | ms |\n" + "|---" * 5 + "|")
    for name, texts in outputs.items():
        bleu = corpus_bleu(texts, [references]).score
        exact = sum(x == y for x, y in zip(texts, references, strict=True)) / len(texts)
        changed = jiwer.wer(sources, list(map(as_recognised, texts)))
        ms = f"{latency[name]:.1f}" if name in latency else ""
        print(f"| {name} | {bleu:.1f} | {100 * exact:.1f} | {100 * changed:.1f} | {ms} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("pairs").add_argument("dialogues", type=Path, nargs="+")
    comparing = verbs.add_parser("compare")
    comparing.add_argument("test", type=Path)
    comparing.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    if arguments.verb == "pairs":
        write_pairs(arguments.dialogues)
    else:
        compare(arguments.test, arguments.models)


if __name__ == "__main__":
    main()
