"""Measures how often the letters that T5 cannot write are put in rightly.

python benchmarks/missing_letters.py newstest2014.en newstest2014.de --to de

Each reference is taken as T5 would write it, with a gap for each character that it lacks. The gaps
are then filled as those of a translation are, and compared with the reference. A word that the
source has too gets no gap, since the pipeline copies such a word without showing it to the model.
"""

import argparse
import collections
import re

import zoo
from zoo.data.lines import read_lines
from zoo.data.processors.text import UNKNOWN
from zoo.decoding.program import Score
from zoo.inference.text.missing_letters import Written, mended

_COMMA_BELOW = str.maketrans("ŞŢ", "ȘȚ")  # Older Romanian text has cedillas instead.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources")
    parser.add_argument("references")
    parser.add_argument("--to", default="de")
    arguments = parser.parse_args()
    translator = zoo.load(target_language=arguments.to)
    processor = translator.stored.processor

    def as_written(character: str) -> str:
        return character if processor.can_encode(character) else UNKNOWN

    outputs, references = [], []
    sides = read_lines(arguments.sources), read_lines(arguments.references)
    for source, reference in zip(*sides, strict=True):
        reference = " ".join(reference.split())
        copied = set(re.findall(r"\w+", source))
        gapped = "".join(
            part if part in copied else "".join(map(as_written, part))
            for part in re.split(r"(\w+)", reference)
        )
        if UNKNOWN in gapped:
            outputs.append(Written(processor, processor.ids(source), gapped))
            references.append(reference.translate(_COMMA_BELOW))

    def score(rows: list) -> list[float]:
        results = translator.engine.run(Score(0.0), rows, translator.run_options)
        return [float(result["scores"]) for result in results]

    counts = collections.Counter[str]()
    for output, text, reference in zip(outputs, mended(outputs, score), references, strict=True):
        for place in (gap.start() for gap in re.finditer(UNKNOWN, output.text)):
            if text[place] == reference[place]:
                counts["right"] += 1
                continue
            outcome = "left marked" if text[place] == UNKNOWN else "wrong"
            counts[outcome] += 1
            around = slice(max(place - 15, 0), place + 15)
            print(f"{outcome}: {text[around]!r} for {reference[around]!r}")
    print(", ".join(f"{counts[name]} {name}" for name in ("right", "wrong", "left marked")))


if __name__ == "__main__":
    main()
