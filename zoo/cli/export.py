"""Export a model as a SavedModel that takes text or WAV bytes and returns text."""

import argparse
import os
from pathlib import Path

from zoo.cli.options import add_model_options, load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="saved_models/NAME",
        help="the next numbered version is written inside this folder",
    )
    parser.add_argument(
        "--xla", action="store_true", help="compile the search; the server then needs a flag"
    )
    add_model_options(parser, ["search", "text", "parallel", "speech"])


def run(arguments: argparse.Namespace) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # whichever backend trained the model
    loaded = load_model(arguments)

    from zoo.export import export_saved_model

    print(export_saved_model(loaded, arguments.output, xla=arguments.xla))
