"""Writes a made-up parallel corpus of any size: `python benchmarks/make_corpus.py 5000000 big.tsv`.

Sentences have 5 to 35 words from a Zipf-distributed 50,000; a target spells its source backwards.
"""

import sys
from pathlib import Path

import numpy as np

count, random = int(sys.argv[1]), np.random.default_rng(0)
letters = list("abcdefghijklmnopqrstuvwxyz")
words = np.array(
    ["".join(random.choice(letters, n)) for n in random.integers(2, 9, 50_000)], object
)
with Path(sys.argv[2]).open("w") as file:
    file.write("source\ttarget\n")
    for start in range(0, count, 10_000):
        rows = min(10_000, count - start)
        chosen = words[(len(words) ** random.random((rows, 35))).astype(int) - 1].tolist()
        for row, length in zip(chosen, random.integers(5, 36, rows), strict=True):
            source = " ".join(row[:length])
            file.write(f"{source}\t{source[::-1]}\n")
