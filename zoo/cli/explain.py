"""Show what a model attends to, align words, or rank the ways of explaining it."""

import argparse
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo._core.progress import progress_bar
from zoo.cli.options import add_model_options, load_model
from zoo.data.lines import read_lines
from zoo.pretrained.catalogue import DEFAULT_DETECTOR, DEFAULT_TRANSLATOR

_PAIRS_TO_CHOOSE_ON = 20

# A line's place, its source, and its target if it gives one.
Item = tuple[str, str, str | None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="TEXT|AUDIO|IMAGE")
    parser.add_argument("--target", metavar="TEXT", help="explain this output, not the model's own")
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument(
        "--output", type=Path, metavar="FILE", help="a .html, .png, .svg or .json file"
    )
    job.add_argument("--align", action="store_true", help="print word links, as 0-0 1-2")
    job.add_argument("--rank", action="store_true", help="print how faithful each method is")
    parser.add_argument(
        "--method",
        help="mean (the default), sum, max, rollout, gradient_norm, gradient_x_input, "
        "integrated_gradients or occlusion; a page and --rank take several, joined by commas",
    )
    parser.add_argument("--kind", default="cross", choices=["cross", "encoder", "decoder"])
    parser.add_argument("--layer", type=int, metavar="N", help="only this one, counting from 0")
    parser.add_argument("--head", type=int, metavar="N", help="only this one, counting from 0")
    parser.add_argument("--tokens", action="store_true", help="do not merge subwords into words")
    parser.add_argument(
        "--input", metavar="FILE", help="for --align and --rank: lines of SOURCE [||| TARGET]"
    )
    parser.add_argument(
        "--gold", metavar="FILE", help="--align: print error rates against these links"
    )
    parser.add_argument("--gold_from", type=int, choices=[0, 1], default=0, help="their first word")
    add_model_options(parser, ["search", "text", "parallel", "speech", "detection"])


def run(arguments: argparse.Namespace) -> None:
    if (arguments.source is None) == (arguments.input is None):
        raise ZooError("give either TEXT, AUDIO or IMAGE, or --input")
    if arguments.input and (arguments.output or arguments.target):
        raise ZooError("--output and --target are for one input, not for --input")
    if (arguments.gold and not arguments.align) or (arguments.method and arguments.align):
        raise ZooError("--align takes --gold, --layer and --head; --method is for the others")
    items = (
        list(_read(arguments.input))
        if arguments.input
        else [("", arguments.source, arguments.target)]
    )
    gold = _read_gold(arguments.gold, arguments.gold_from, items) if arguments.gold else []

    if arguments.model == DEFAULT_TRANSLATOR and _is_picture(arguments.source or ""):
        arguments.model = DEFAULT_DETECTOR

    from zoo.explain import Explainer, explanation

    methods = arguments.method.split(",") if arguments.method else []
    choices = {name: getattr(arguments, name) for name in ("kind", "layer", "head")}
    for method in methods:
        explanation.check_choice(method, **choices)
    if arguments.output and explanation.check_format(arguments.output) != ".html" and methods[1:]:
        raise ZooError("only a .html page takes several methods")
    loaded = load_model(arguments, engine="graph")
    explainer = Explainer(loaded, progress=bool(arguments.output))
    if loaded.verb == "detect":
        if not arguments.output or methods or arguments.tokens or choices.pop("kind") != "cross":
            raise ZooError("a detector is explained with --output, and any --layer and --head")
        explainer(arguments.source, arguments.target).save(arguments.output, **choices)
        print(arguments.output)
    elif arguments.output:
        found = explainer(arguments.source, arguments.target)
        for method in methods[1:]:
            found.map(method)
        found.save(arguments.output, *methods[:1], words=not arguments.tokens, **choices)
        print(arguments.output)
    elif arguments.rank:
        _print_ranking(filter(None, _explained(explainer, items)), methods)
    else:
        _print_links(_explained(explainer, items), gold, arguments)


def _is_picture(source: str) -> bool:
    return source.lower().endswith((".jpg", ".jpeg", ".png", ".webp")) and os.path.isfile(source)  # noqa: PTH113


def _read(path: str) -> Iterator[Item]:
    for number, line in enumerate(read_lines(path), start=1):
        source, parted, target = line.partition("|||")
        yield f"{path}:{number}: ", source.strip(), target if parted else None


def _explained(explainer: Any, items: list[Item]) -> Iterator[Any]:
    """None for an empty line."""
    with progress_bar() as bar:
        for place, source, target in bar.track(items, description="Explaining"):
            try:
                yield explainer(source, target) if source or target or not place else None
            except ZooError as error:
                raise ZooError(f"{place}{error}") from None


def _print_ranking(explanations: Iterator[Any], methods: list[str]) -> None:
    from zoo.explain.metrics import SHARES, faithfulness

    scores = faithfulness(explanations, methods)
    shares = " ".join(f"{share:5.0%}" for share in (0, *SHARES))
    print(f"{'method':20}  comprehensiveness  sufficiency  probability without {shares}")
    for method, (comprehensiveness, sufficiency, deletion) in scores.items():
        curve = " ".join(f"{probability:5.2f}" for probability in deletion)
        print(f"{method:20}  {comprehensiveness:17.3f}  {sufficiency:11.3f}  {'':19} {curve}")


def _read_gold(path: str, first: int, items: list[Item]) -> list[str]:
    from zoo.explain.alignment import parse_links

    gold = list(read_lines(path))
    if any(map(str.strip, gold[len(items) :] + [source for _, source, _ in items[len(gold) :]])):
        raise ZooError(f"{path} has {len(gold)} lines, for {len(items)} inputs")
    for number, ((_, source, target), line) in enumerate(zip(items, gold, strict=False), start=1):
        try:
            for i, j in parse_links(line, first)[1]:
                if not (0 <= i < len(source.split()) and 0 <= j < len((target or "").split())):
                    raise ZooError("a link lies outside the pair's words; see --gold_from")
        except ZooError as error:
            raise ZooError(f"{path}:{number}: {error}") from None
    return (gold + [""] * len(items))[: len(items)]


def _print_links(
    explanations: Iterator[Any], gold: list[str], arguments: argparse.Namespace
) -> None:
    """Or, with gold links, the error rate of each way of reading them off."""
    from zoo.explain import alignment

    explanations, ahead = itertools.tee(explanations)
    sample = list(itertools.islice(filter(None, ahead), _PAIRS_TO_CHOOSE_ON))
    del ahead  # It would keep every later explanation in memory.
    if not sample:
        raise ZooError(f"{arguments.input}: the file is empty")
    chosen = alignment.choose_reading(sample, arguments.layer, arguments.head)
    links: dict[Any, list[str]] = {
        reading: [] for reading in alignment.readings(sample[0], arguments.layer, arguments.head)
    }
    for found in explanations:
        for reading, lines in links.items():
            lines.append(alignment.align(found, reading) if found else "")
    if not gold:
        print(*links[chosen], sep="\n")
    for reading, lines in links.items() if gold else ():
        rate = alignment.alignment_error_rate(lines, gold, arguments.gold_from)
        name = f"layer {reading.layer}" + (", a step later" if reading.later else "")
        print(f"{name:24} AER {rate:5.1f}" + ("  (the default)" if reading == chosen else ""))
