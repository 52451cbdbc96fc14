"""Find the objects in pictures: a label, a score and a box for each."""

import argparse
import json
import sys
from pathlib import Path

from zoo._core.errors import ZooError
from zoo.cli.options import add_model_options, load_model
from zoo.inference.detector import Detection
from zoo.pretrained.catalogue import DEFAULT_DETECTOR


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="JPEG, PNG or WebP; - is stdin")
    parser.add_argument("--json", action="store_true", help="print an object for each picture")
    parser.add_argument("--output", type=Path, metavar="PICTURE", help="draw the boxes here")
    add_model_options(parser, ["detection"], DEFAULT_DETECTOR)


def run(arguments: argparse.Namespace) -> None:
    if arguments.output and len(arguments.images) > 1:
        raise ZooError("--output draws one picture; give one IMAGE")
    detector, failed = load_model(arguments, "detect"), False
    for image in arguments.images:
        name = image.encode(errors="replace").decode()
        try:
            found = detector(image, arguments.output)
        except ZooError as error:
            print(f"error: {error}", file=sys.stderr)
            failed = True
            if arguments.json:
                print("null")  # Line N still answers picture N.
            continue
        if arguments.json:
            print(
                json.dumps({"file": name, "objects": list(map(_record, found))}, ensure_ascii=False)
            )
            continue
        for label, score, box in found:
            print(name, label, f"{score:.2f}", " ".join(f"{x:.0f}" for x in box), sep="\t")
        if not found:
            print(
                f"{name}: no object scores {detector.run_options.threshold} or more",
                file=sys.stderr,
            )
    if failed:
        sys.exit(1)


def _record(found: Detection) -> dict[str, object]:
    box = [round(x, 1) for x in found.box]
    return {"label": found.label, "score": round(found.score, 4), "box": box}
