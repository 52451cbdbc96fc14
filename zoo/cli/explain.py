"""Show what a model attends to, align words, or rank the explanation methods by faithfulness."""

import argparse
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from zoo._core.errors import ZooError
from zoo._core.progress import progress_bar
from zoo.cli.options import add_model_options, load_model
from zoo.data.lines import read_lines
from zoo.pretrained.catalogue import DEFAULT_DETECTOR, DEFAULT_TRANSCRIBER

if TYPE_CHECKING:
    from zoo.explain import Explanation

_PAIRS_TO_CHOOSE_ON = 20  # `--align` chooses its attention layer on this many sentence pairs.
_PICTURE = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|heic)$", re.IGNORECASE)
_RECORDING = re.compile(
    r"\.(wav|flac|mp3|ogg|oga|opus|m4a|aac|wma|aiff?|au|amr|caf|sph|mp4|mkv|mka|mov|webm|avi)$",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"\S+\.[A-Za-z]\w{1,3}")  # one word that ends in a suffix

# An input's `file:line: ` prefix for error messages, its source, and its target if it has one.
Item = tuple[str, str, str | None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        metavar="TEXT|AUDIO|IMAGE",
        help="the input to explain; a recording or a picture chooses its own default model",
    )
    add("--target", metavar="TEXT", help="explain this output instead of the model's own")
    job = parser.add_mutually_exclusive_group(required=True).add_argument
    job("--output", type=Path, metavar="FILE", help="write the map as .html, .png, .svg or .json")
    job("--align", action="store_true", help="print source-target word alignments, as 0-0 1-2")
    job("--rank", action="store_true", help="print how faithful each explanation method is")
    add(
        "--method",
        help="how to compute the map: from attention with mean (the default), sum, max or rollout, "
        "or as saliency with gradient_norm, gradient_x_input, integrated_gradients or occlusion; "
        "an .html page and --rank take several, joined by commas",
    )
    add(
        "--kind",
        default="cross",
        choices=["cross", "encoder", "decoder"],
        help="show cross-attention (the default), or the encoder's or decoder's self-attention",
    )
    add("--layer", type=int, metavar="N", help="use only this attention layer, counting from 0")
    add("--head", type=int, metavar="N", help="use only this attention head, counting from 0")
    add("--tokens", action="store_true", help="show subword tokens instead of whole words")
    add("--input", metavar="FILE", help="for --align and --rank: read lines of SOURCE [||| TARGET]")
    add("--gold", metavar="FILE", help="for --align: print error rates against these alignments")
    about = "the index that --gold gives the first word of a sentence (default: 0)"
    add("--gold_from", type=int, choices=[0, 1], default=0, help=about)
    add_model_options(parser, ["search", "text", "parallel", "speech", "detection"])


def run(arguments: argparse.Namespace) -> None:
    if (arguments.source is None) == (arguments.input is None):
        raise ZooError("give either TEXT, AUDIO or IMAGE, or --input")
    if arguments.input and (arguments.output or arguments.target):
        raise ZooError("--output and --target are for one input, not for --input")
    if (arguments.gold and not arguments.align) or (arguments.method and arguments.align):
        raise ZooError("--align takes --gold, --layer and --head; the other modes take --method")
    items: list[Item] = [("", arguments.source, arguments.target)]
    if arguments.input:
        items = list(_read(arguments.input))
    gold = _read_gold(arguments.gold, arguments.gold_from, items) if arguments.gold else []

    first_source = next((source for _, source, _ in items if source), "")
    if arguments.model is None:
        arguments.model = _default_model(first_source, arguments)

    from zoo.explain import Explainer, explanation

    methods = arguments.method.split(",") if arguments.method else []
    choices = {name: getattr(arguments, name) for name in ("kind", "layer", "head")}
    for method in methods:
        explanation.check_choice(method, **choices)
    if arguments.output and explanation.check_format(arguments.output) != ".html" and methods[1:]:
        raise ZooError("only a .html page takes several methods")
    loaded = load_model(arguments, engine="graph")
    if loaded.verb not in ("transcribe", "detect") and _model_for_file(first_source):
        raise ZooError(f"{first_source} is a file, but {loaded.name} reads text; leave out --model")
    explainer = Explainer(loaded, progress=bool(arguments.output))
    if loaded.verb == "detect":
        if not arguments.output or methods or arguments.tokens or choices.pop("kind") != "cross":
            raise ZooError("a detector is explained with --output, and any --layer and --head")
        explainer(arguments.source, arguments.target).save(arguments.output, **choices)
        print(arguments.output)
    elif arguments.output:
        explained = explainer(arguments.source, arguments.target)
        for method in methods[1:]:
            explained.map(method)
        explained.save(arguments.output, *methods[:1], words=not arguments.tokens, **choices)
        print(arguments.output)
    elif arguments.rank:
        _print_ranking(filter(None, _explained(explainer, items)), methods)
    else:

        def explain_pair(source: str, target: str | None) -> "Explanation":
            # Links count the words of the whole line and of the whole output, with any markup.
            if target is None and loaded.verb == "translate":
                target = loaded(source)
            return explainer(source, target)

        _print_links(_explained(explain_pair, items), gold, arguments)


def _model_for_file(source: str) -> str | None:
    """Returns the default model for `source`, if that names a picture or a recording."""
    if not os.path.isfile(source):  # noqa: PTH113  Unlike `Path`, it never raises for a long text.
        return None
    if _PICTURE.search(source):
        return DEFAULT_DETECTOR
    return DEFAULT_TRANSCRIBER if _RECORDING.search(source) else None


def _default_model(source: str, arguments: argparse.Namespace) -> str | None:
    """Returns the model for a file, or None for a text, whose languages then choose the model."""
    if model := _model_for_file(source):
        return model
    if arguments.source_language or arguments.target_language or arguments.prefix:
        return None
    advice = "To explain these words as text, give --to or --model"
    if os.path.isfile(source):  # noqa: PTH113
        raise ZooError(f"{source}: give --model to explain this kind of file. {advice}")
    if _PICTURE.search(source) or _RECORDING.search(source) or _FILE_NAME.fullmatch(source):
        raise ZooError(f"{source}: no such file. {advice}")
    return None


def _read(path: str) -> Iterator[Item]:
    for number, line in enumerate(read_lines(path), start=1):
        source, separator, target = line.partition("|||")
        yield f"{path}:{number}: ", source.strip(), target if separator else None


def _explained(
    explainer: Callable[[str, str | None], "Explanation"], items: list[Item]
) -> Iterator["Explanation | None"]:
    """Yields each item's explanation, or None for an empty line of `--input`."""
    with progress_bar() as bar:
        for location, source, target in bar.track(items, description="Explaining"):
            try:
                yield explainer(source, target) if source or target or not location else None
            except ZooError as error:
                raise ZooError(f"{location}{error}") from None


def _print_ranking(explanations: Iterator["Explanation"], methods: list[str]) -> None:
    from zoo.explain.metrics import SHARES, faithfulness

    scores = faithfulness(explanations, methods)
    shares = " ".join(f"{share:5.0%}" for share in (0, *SHARES))
    print(f"{'method':20}  comprehensiveness  sufficiency  probability without {shares}")
    for method, (comprehensiveness, sufficiency, deletion) in scores.items():
        curve = " ".join(f"{probability:5.2f}" for probability in deletion)
        print(f"{method:20}  {comprehensiveness:17.3f}  {sufficiency:11.3f}  {'':19} {curve}")


def _read_gold(path: str, first_index: int, items: list[Item]) -> list[str]:
    from zoo.explain.alignment import parse_links

    gold = list(read_lines(path))
    unpaired = gold[len(items) :] + [source for _, source, _ in items[len(gold) :]]
    if any(line.strip() for line in unpaired):
        raise ZooError(f"{path} has {len(gold)} lines, for {len(items)} inputs; give one for each")
    for number, ((_, source, target), line) in enumerate(zip(items, gold, strict=False), start=1):
        try:
            for i, j in parse_links(line, first_index)[1]:
                if not (0 <= i < len(source.split()) and 0 <= j < len((target or "").split())):
                    raise ZooError("a link lies outside the pair's words; see --gold_from")
        except ZooError as error:
            raise ZooError(f"{path}:{number}: {error}") from None
    return (gold + [""] * len(items))[: len(items)]


def _print_links(
    explanations: Iterator["Explanation | None"], gold: list[str], arguments: argparse.Namespace
) -> None:
    """Prints the word alignments or, given gold ones, the error rate of each `Reading`."""
    from zoo.explain import alignment

    explanations, ahead = itertools.tee(explanations)
    sample = list(itertools.islice(filter(None, ahead), _PAIRS_TO_CHOOSE_ON))
    del ahead  # The tee would otherwise keep every later explanation in memory.
    if not sample:
        raise ZooError(f"{arguments.input}: the file is empty")
    chosen = alignment.choose_reading(sample, arguments.layer, arguments.head)
    links: dict[alignment.Reading, list[str]] = {
        reading: [] for reading in alignment.readings(sample[0], arguments.layer, arguments.head)
    }
    for explanation in explanations:
        for reading, lines in links.items():
            lines.append(alignment.align(explanation, reading) if explanation else "")
    if not gold:
        print(*links[chosen], sep="\n")
        return
    for reading, lines in links.items():
        rate = alignment.alignment_error_rate(lines, gold, arguments.gold_from)
        name = f"layer {reading.layer}" + (", a step later" if reading.later else "")
        print(f"{name:24} AER {rate:5.1f}" + ("  (the default)" if reading == chosen else ""))
