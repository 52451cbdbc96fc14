"""BLEU against latency for each way of decoding the bundled translators.

    python benchmarks/latency.py --source test2016.en --reference test2016.de --student runs/shallow

Latency is the whole call, from string to string, after compiling. The methods take turns on the
same sentences, so that a busy machine slows them all alike.
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt

import zoo
from zoo.data.corpus import read_aligned
from zoo.training import evaluate

AUTOREGRESSIVE, CTC, PARALLEL = "multi30k-en-de", "multi30k-en-de-ctc", "multi30k-en-de-nat"
METHODS = {
    "greedy": (AUTOREGRESSIVE, {"beam_size": 1}),
    "beam 4": (AUTOREGRESSIVE, {"beam_size": 4}),
    "greedy, drafted by CTC": (AUTOREGRESSIVE, {"draft": CTC}),
    "CTC": (CTC, {}),
    "NAT, 1 pass": (PARALLEL, {}),
    "NAT, 4 passes": (PARALLEL, {"iterations": 4}),
    "NAT, 1 pass, 5 lengths": (PARALLEL, {"length_beam": 5}),
    "NAT, 4 passes, 5 lengths": (PARALLEL, {"iterations": 4, "length_beam": 5}),
    "NAT, 5 lengths, reranked": (PARALLEL, {"length_beam": 5, "rerank": AUTOREGRESSIVE}),
}


def time_in_turns(translators, groups, engine):
    """Each method's mean milliseconds for a sentence, with each group as one batch."""
    seconds = dict.fromkeys(translators, 0.0)
    for timed in (False, True):  # The first round compiles every shape.
        for group in groups:
            for name, translator in translators.items():
                started = time.perf_counter()
                translator(group, engine=engine, batch_size=len(group))
                seconds[name] += timed * (time.perf_counter() - started)
    return {name: 1000 * total / sum(map(len, groups)) for name, total in seconds.items()}


def draw(bleu, latency, engine, output):
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    for name in bleu:
        colour = "tab:orange" if name.startswith(("CTC", "NAT")) else "tab:blue"
        point, below = (latency[name], bleu[name]), "," in name
        axes.plot(*point, "o", color=colour)
        offset, side = ((5, -10), "left") if below else ((-4, 5), "right")
        axes.annotate(name, point, offset, textcoords="offset points", ha=side, fontsize=8)
    axes.set(xlabel=f"milliseconds for one sentence (CPU, {engine} engine)", ylabel="BLEU")
    axes.set_xlim(0, 1.15 * max(latency.values()))
    axes.margins(y=0.1)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--reference", type=Path, required=True)
    parser.add_argument("--output", type=Path, default="latency.png", help="the picture")
    parser.add_argument("--engine", choices=["auto", "xla", "graph"], default="auto")
    parser.add_argument("--sentences", type=int, default=128, help="how many to time")
    parser.add_argument("--student", help="an autoregressive model with a one-layer decoder")
    arguments = parser.parse_args()
    methods = dict(METHODS)
    if arguments.student:
        methods["one-layer decoder, greedy"] = (arguments.student, {"beam_size": 1})

    corpus = read_aligned(arguments.source, arguments.reference)
    translators = {name: zoo.load(model, **options) for name, (model, options) in methods.items()}
    bleu = {name: evaluate(translator, corpus)["bleu"] for name, translator in translators.items()}
    sources = corpus.sources[: arguments.sentences]
    alone, batched = (
        time_in_turns(
            translators,
            [sources[i : i + size] for i in range(0, len(sources), size)],
            arguments.engine,
        )
        for size in (1, 64)
    )
    print(
        "| Method | BLEU | ms, batch 1 | Speed-up | ms, batch 64 | Speed-up |\n" + "|---" * 6 + "|"
    )
    for name in methods:
        cells = [f"{ms[name]:.1f} | {ms['greedy'] / ms[name]:.2f}" for ms in (alone, batched)]
        print(f"| {name} | {bleu[name]:.2f} | {' | '.join(cells)} |")
    draw(bleu, alone, arguments.engine, arguments.output)


if __name__ == "__main__":
    main()
