"""A summariser beside transformers: how often they agree, and their ROUGE-L and speed.

    python benchmarks/summaries.py articles.jsonl facebook/bart-large-cnn

Each line has a `text` and its `summaries`. Texts are cut, between words, to fit the model.
"""

import argparse
import bisect
import json
import time
from pathlib import Path

import transformers

import zoo
from zoo.training.task_scores import rouge


def cut(text, tokenizer, most):
    words = text.split(" ")
    sizes = range(len(words) + 1)
    fits = bisect.bisect(sizes, most, key=lambda n: len(tokenizer(" ".join(words[:n])).input_ids))
    return " ".join(words[: fits - 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("articles", type=Path)
    parser.add_argument("model")
    parser.add_argument("--output", type=Path, help="write every summary here, as JSON")
    arguments = parser.parse_args()

    articles = list(map(json.loads, arguments.articles.read_text("utf-8").splitlines()))
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    peer = transformers.AutoModelForSeq2SeqLM.from_pretrained(arguments.model)
    ours = zoo.load(arguments.model)
    texts = [cut(x["text"], tokenizer, ours.model.config.max_length) for x in articles]

    def theirs(text, beam_size):
        beams = {"num_beams": beam_size} if beam_size else {}
        (ids,) = peer.generate(**tokenizer(text, return_tensors="pt"), **beams)
        return tokenizer.decode(ids, skip_special_tokens=True).strip()

    written = {}
    print(
        "| Search | Library | Equal to transformers | ROUGE-L | s an article |\n" + "|---" * 5 + "|"
    )
    for search, beam_size in (("greedy", 1), ("default", None)):
        for library, summarise in (("transformers", theirs), ("zoo", ours)):
            started = time.perf_counter()
            found = written[f"{search} {library}"] = [
                summarise(x, beam_size=beam_size) for x in texts
            ]
            seconds = (time.perf_counter() - started) / len(texts)
            equal = sum(map(str.__eq__, found, written[f"{search} transformers"]))
            score = rouge([(x, y["summaries"]) for x, y in zip(found, articles, strict=True)])
            print(
                f"| {search} | {library} | {equal} | {score['rouge_l']:.2f} | {seconds:.1f} |",
                flush=True,
            )
    if arguments.output:
        arguments.output.write_text(json.dumps({"texts": texts} | written, indent=1))


if __name__ == "__main__":
    main()
