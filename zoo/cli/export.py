"""Export a model as a SavedModel that takes and returns strings."""

import argparse
import os
from pathlib import Path

import zoo
from zoo.cli.options import add_model_options, model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="saved_models/NAME",
        help="the next numbered version is written inside this folder",
    )
    add_model_options(parser, running=False)


def run(arguments: argparse.Namespace) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # whichever backend trained the model
    translator = zoo.load(arguments.model, **model_options(arguments))

    from zoo.export import export_saved_model

    print(export_saved_model(translator, arguments.output))
