"""Our speed beside other libraries', on the same weights, inputs and cores.

    python benchmarks/peers.py --source newstest2014.en --reference newstest2014.de

Each contender lives in its own process, and they take turns on each call, so that a busy machine
slows them all alike. A call has one sentence, or all of a case's inputs, as a file would. Those
make batches of like length. Start-up runs from before the imports to the first sentence's result.
"""

import argparse
import contextlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from contenders import COMPILING, CONTENDERS, T5, converted, opus_sized

# name: (model, beams, batch size, inputs)
CASES = {
    "greedy-1": ("t5", 1, 1, 16),
    "greedy-32": ("t5", 1, 32, 256),
    "beam-16": ("t5", 4, 16, 64),
    "opus-1": ("opus", 4, 1, 16),
    "opus-16": ("opus", 4, 16, 64),
}
_loaded = {}


def run(model, name, beams, size, inputs):
    """In a contender's process: the texts, the seconds, and the peak megabytes so far."""
    started = time.perf_counter()
    if not _loaded:
        load, setting = CONTENDERS[model][name]
        _loaded[name] = load(beams, size, setting)
    texts = _loaded[name](inputs)
    seconds = time.perf_counter() - started
    # `ru_maxrss` would count the parent's memory too.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return texts, seconds, int(peak) / 1024


def race(model, beams, size, inputs, names):
    """For each contender: its texts, seconds, start-up seconds and peak megabytes."""
    results = {name: {"texts": [], "seconds": 0.0} for name in names}
    calls = [[text] for text in inputs] if size == 1 else [inputs]
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}

        def call(name, texts):
            return pools[name].submit(run, model, name, beams, size, texts).result()

        for name, result in results.items():
            result["start"] = call(name, inputs[:1])[1]
            for texts in calls if name in COMPILING else []:
                call(name, texts)
        for texts in calls:
            for name, result in results.items():
                outputs, seconds, result["peak"] = call(name, texts)
                result["texts"] += outputs
                result["seconds"] += seconds
    return results


def inputs_and_score(size, count, arguments):
    """Batches of inputs, evenly spaced in the set as sorted by length; and a scoring function."""
    import sacrebleu

    from zoo.data.corpus import read_aligned

    pairs = read_aligned(arguments.source, arguments.reference).pairs
    rows = [(len(pair.source), pair.source, pair.target) for pair in pairs]
    rows.sort()
    batches = max(min(count, len(rows)) // size, 1)
    starts = [(len(rows) - size) * (2 * i + 1) // (2 * batches) for i in range(batches)]
    _, inputs, references = zip(*(x for i in starts for x in rows[i : i + size]), strict=True)

    def score(texts):
        if None in texts:
            return ""
        return f"{sacrebleu.corpus_bleu(texts, [references]).score:.2f} BLEU"

    return list(inputs), score


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--source", type=Path, help="English sentences")
    parser.add_argument("--reference", type=Path, help="their German translations")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--only", nargs="+", default=[""], help="contenders whose name has this")
    parser.add_argument("--inputs", type=int, help="how many, in place of each case's own number")
    arguments = parser.parse_args()

    print("| Case | Contender | ms an input | Time over the first's | Quality | Start-up, s | MB |")
    print("|---" * 7 + "|")
    for case in arguments.cases:
        model, beams, size, count = CASES[case]
        inputs, score = inputs_and_score(size, arguments.inputs or count, arguments)
        names = [x for x in CONTENDERS[model] if any(part in x for part in arguments.only)]
        converted(T5 if model == "t5" else str(opus_sized()))
        results = race(model, beams, size, inputs, names)
        first = next(iter(results.values()))["seconds"]
        for name, result in results.items():
            print(
                f"| {case} | {name} | {1000 * result['seconds'] / len(inputs):.0f} "
                f"| {result['seconds'] / first:.2f} | {score(result['texts'])} "
                f"| {result['start']:.1f} | {result['peak']:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
