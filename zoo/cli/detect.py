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
    add = parser.add_argument
    add("images", nargs="+", metavar="IMAGE", help="a JPEG, PNG or WebP file, or - for stdin")
    add("--json", action="store_true", help="print one JSON object for each picture")
    add("--output", type=Path, metavar="PICTURE", help="save the picture with its boxes drawn")
    add_model_options(parser, ["detection"], DEFAULT_DETECTOR)


def run(arguments: argparse.Namespace) -> None:
    if arguments.output and len(arguments.images) > 1:
        raise ZooError("--output draws one picture; give one IMAGE")
    detector = load_model(arguments, "detect")
    failed = False
    for image in arguments.images:
        name = image.encode(errors="replace").decode()
        try:
            detections = detector(image, arguments.output)
        except ZooError as error:
            print(f"error: {error}", file=sys.stderr)
            failed = True
            if arguments.json:
                print("null")  # Output line N must still belong to picture N.
            continue
        if arguments.json:
            record = {"file": name, "objects": list(map(_record, detections))}
            print(json.dumps(record, ensure_ascii=False))
            continue
        for label, score, box in detections:
            print(name, label, f"{score:.2f}", " ".join(f"{x:.0f}" for x in box), sep="\t")
        if not detections:
            threshold = detector.run_options.threshold
            print(f"{name}: no object scores {threshold} or more", file=sys.stderr)
    if failed:
        sys.exit(1)


def _record(detection: Detection) -> dict[str, object]:
    box = [round(x, 1) for x in detection.box]
    return {"label": detection.label, "score": round(detection.score, 4), "box": box}
