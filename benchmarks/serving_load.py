"""Sends mixed requests to one loaded export from 8 threads, through TF Serving's own loader.

    python benchmarks/serving_load.py saved_models/NAME/1 [--audio CLIP.wav ...]

It fails if a reply differs from that of a single thread, or if memory grows with the requests.
"""

import argparse
import random
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from zoo.export.replay import ServerSession

WORDS = "A Two man women dog child runs plays sits in on with the red park street ball."
BAD_ROWS = [b"", b" ", b"caf\xe9", b"dog " * 5000, b"RIFF\0\0\0\0WAVE"]


def peak_megabytes():
    units = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("export", type=Path, help="a version's folder")
    parser.add_argument("--audio", type=Path, nargs="+", help="WAV files, for a speech model")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--xla", action="store_true")
    arguments = parser.parse_args()

    session, chance = ServerSession(arguments.export, arguments.xla), random.Random(0)
    name = "audio" if arguments.audio else "text"
    good = [path.read_bytes() for path in arguments.audio or ()] or [
        " ".join(chance.choices(WORDS.split(), k=chance.randint(1, 12))).encode() for _ in range(20)
    ]
    signatures = sorted(x for x in session.signatures if name in session.signatures[x].inputs)
    kinds = [
        (chance.choice(signatures), chance.choices(good + BAD_ROWS, k=chance.randint(1, 3)))
        for _ in range(50)
    ]

    def send(kind):
        signature, rows = kinds[kind]
        return session.run(signature, {name: np.array(rows, object)})

    expected = list(map(send, range(len(kinds))))
    order = chance.choices(range(len(kinds)), k=arguments.requests)
    wrong, peaks, started = 0, [], time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        for kind, reply in zip(order, pool.map(send, order), strict=True):
            wrong += reply != expected[kind]
            peaks.append(peak_megabytes())
    rate, halfway = len(order) / (time.perf_counter() - started), peaks[len(peaks) // 2]
    print(f"{wrong} of {len(order)} replies differ; {rate:.0f} requests a second")
    print(f"peak memory: {halfway:.0f} MB halfway, {peaks[-1]:.0f} MB at the end")
    sys.exit(wrong > 0 or peaks[-1] > 1.05 * halfway)


if __name__ == "__main__":
    main()
