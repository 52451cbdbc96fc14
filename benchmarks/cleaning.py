"""Measures how often `--clean` finds a pair in the wrong language, and how often it errs.

python benchmarks/cleaning.py multi30k/raw /usr/share/locale
"""

import argparse
import gettext
import random
import time
from pathlib import Path

from zoo.data import Corpus
from zoo.data.corpus import Pair
from zoo.data.language_id import identifier
from zoo.data.lines import read_lines
from zoo.data.screening import _language_faults

WRONG = 100
MESSAGES = 1000


def flagged(pairs: list[tuple[str, str]]) -> set[int] | None:
    """Returns the rows that seem to be in the wrong language, or None if none is judged."""
    corpus = Corpus("corpus", [Pair(row, *pair) for row, pair in enumerate(pairs)])
    for marks in _language_faults(corpus, drop=True).values():
        return set(marks.nonzero()[0].tolist())
    return None


def messages(locale: Path) -> list[tuple[str, str]]:
    """Returns a sample of a locale's translated messages, without the lists of ISO names."""
    found = {}
    for path in sorted(locale.glob("LC_MESSAGES/*.mo")):
        with path.open("rb") as file:
            try:
                catalogue = vars(gettext.GNUTranslations(file))["_catalog"]
            except (ValueError, IndexError):  # a header that Python cannot read
                continue
        for source, target in () if path.name.startswith("iso") else catalogue.items():
            if isinstance(source, str) and 0 < len(source) < 200 and source != target:
                found[source.split("\x04")[-1]] = target
    pairs = list(found.items())
    random.Random(0).shuffle(pairs)
    return pairs[:MESSAGES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("multi30k", type=Path, help="the folder with train.en, .de and .fr")
    parser.add_argument("locales", type=Path, help="a folder of gettext's translations")
    arguments = parser.parse_args()

    english, german, targets = (
        list(read_lines(arguments.multi30k / f"train.{code}")) for code in ("en", "de", "fr")
    )
    wrong = set(random.Random(0).sample(range(len(english)), WRONG))
    for row in wrong:
        targets[row] = german[row]
    start = time.process_time()
    found = flagged(list(zip(english, targets, strict=True))) or set()
    seconds = time.process_time() - start
    print(f"Multi30k: {len(found & wrong)} of {WRONG} found in {seconds:.1f} CPU seconds; also:")
    print(*(f"  {english[row]!r} {targets[row]!r}" for row in found - wrong), sep="\n")

    totals = dict.fromkeys(["locales", "unknown", "judged", "pairs", "flagged"], 0)
    for locale in sorted(arguments.locales.iterdir()):
        if len(pairs := messages(locale)) < MESSAGES // 5:
            continue
        rows = flagged(pairs)
        totals["locales"] += 1
        totals["unknown"] += locale.name.replace("@", "_").split("_")[0] not in identifier().labels
        totals["judged"] += rows is not None
        totals["pairs"] += len(pairs)
        totals["flagged"] += len(rows or ())
        for row in rows or ():
            print(f"  {locale.name}: {pairs[row]!r:.150}")
    print(totals)


if __name__ == "__main__":
    main()
