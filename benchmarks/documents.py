"""What documents cost a translator: paragraphs, placeholders, tags and a glossary, in BLEU.

python benchmarks/documents.py news.en news.de --model google-t5/t5-small --prefix "translate ..."
"""

import argparse
import random
import re

from sacrebleu import corpus_bleu

import zoo
from zoo.data.lines import read_lines

PLACEHOLDERS = ("{name}", "%s", "${count}", "{0}")
MARKS = r"\$?\{\w+\}|%s|</?b>"


def with_placeholder(line, draw):
    words = line.split()
    words.insert(draw.randint(0, len(words) - 1), draw.choice(PLACEHOLDERS))
    return " ".join(words)


def with_tags(line, draw):
    words = line.split()
    first = draw.randrange(len(words))
    last = min(first + draw.randrange(3), len(words) - 1)
    words[first] = "<b>" + words[first]
    words[last] += "</b>"
    return " ".join(words)


def term(alone, source, reference, draw):
    """A word of the source, and the reference's word that is most like what it gives `alone`."""
    words = re.findall(r"\b[^\W\d]{5,}\b", source)
    choices = re.findall(r"\b[^\W\d]{4,}\b", reference)
    if not (words and choices):
        return {}

    def likeness(pair):
        one, other = (
            {x.lower()[i : i + 3] for i in range(len(x) - 2)} for x in (alone[pair[0]], pair[1])
        )
        return len(one & other) / len(one | other)

    pairs = [max(((word, x) for x in choices), key=likeness) for word in words]
    return dict([draw.choice([x for x in pairs if likeness(x) > 0.25] or pairs)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source")
    parser.add_argument("reference")
    parser.add_argument("--model", default="multi30k-en-de")
    parser.add_argument("--prefix")
    parser.add_argument("--marked", type=int, default=500, help="lines that get marks or terms")
    arguments = parser.parse_args()
    sources, references = (list(read_lines(x)) for x in (arguments.source, arguments.reference))
    translator, draw = zoo.load(arguments.model, prefix=arguments.prefix), random.Random(0)

    def report(case, outputs, plain, wanted, kept=""):
        scores = (corpus_bleu(x, [wanted]).score for x in (outputs, plain))
        print("| {} | {:.2f} | {:.2f} | {} |".format(case, *scores, kept), flush=True)

    def paragraphs(lines):
        return [" ".join(lines[i : i + 8]) for i in range(0, len(lines), 8)]

    print("| Input | BLEU | As plain lines | Came through |\n" + "|---" * 4 + "|")
    plain = translator(sources)
    report("paragraphs", translator(paragraphs(sources)), *map(paragraphs, (plain, references)))

    some = slice(
        None, len(sources) // arguments.marked * arguments.marked, len(sources) // arguments.marked
    )
    sources, references, plain = sources[some], references[some], plain[some]
    for case, mark in (("a placeholder", with_placeholder), ("a pair of tags", with_tags)):
        outputs = translator(marked := [mark(line, draw) for line in sources])
        kept = sum(
            re.findall(MARKS, x) == re.findall(MARKS, y)
            for x, y in zip(marked, outputs, strict=True)
        )
        report(case, [re.sub(MARKS, "", x) for x in outputs], plain, references, kept)

    words = sorted({x for line in sources for x in re.findall(r"\b[^\W\d]{5,}\b", line)})
    alone = dict(
        zip(words, (x[0].text for x in translator.search(words, max_length=8)), strict=True)
    )
    glossaries = [term(alone, *pair, draw) for pair in zip(sources, references, strict=True)]
    outputs = [translator(x, glossary=y) for x, y in zip(sources, glossaries, strict=True)]
    kept = sum(
        x.lower() in y.lower() for z, y in zip(glossaries, outputs, strict=True) for x in z.values()
    )
    report("a term", outputs, plain, references, f"{kept} of {sum(map(len, glossaries))}")


if __name__ == "__main__":
    main()
