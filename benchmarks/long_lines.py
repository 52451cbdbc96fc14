"""How the time to prepare a line of prose grows with its length, for lines that repeat a pattern.

python benchmarks/long_lines.py --bytes 1000000
"""

import argparse
import time

import zoo
from zoo.inference.text.documents import Document, Line

PATTERNS = ["well-known dog ", "-", ".", "好。", "<pre>", "<!--", "*a ", "{n, select, other {a"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=PATTERNS)
    parser.add_argument("--bytes", type=int, default=100_000)
    arguments = parser.parse_args()
    processor = zoo.load("multi30k-en-de").stored.processor
    print(f"| Pattern | Seconds at {arguments.bytes // 10:,} bytes | At {arguments.bytes:,} |")
    for pattern in arguments.patterns:
        seconds = []
        for size in (arguments.bytes // 10, arguments.bytes):
            line = Line(1, pattern * (size // len(pattern.encode())), processor, [])
            start = time.process_time()
            Document(line, None)
            seconds.append(time.process_time() - start)
        print(f"| `{pattern}` | {seconds[0]:.2f} | {seconds[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
