"""Export a model: as a SavedModel for TF Serving, for LiteRT, or for transformers."""

import argparse
import os
from pathlib import Path

from zoo._core.errors import ZooError
from zoo.cli.options import add_model_options, load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--output",
        type=Path,
        required=True,
        metavar="saved_models/NAME",
        help="the folder to write; a SavedModel goes inside it, as the next numbered version",
    )
    about = "export for TF Serving (saved_model, the default), for LiteRT or for transformers"
    formats = ["saved_model", "litert", "transformers"]
    add("--format", choices=formats, default="saved_model", help=about)
    about = "compile the search with XLA; TF Serving then needs the flag that the export prints"
    add("--xla", action="store_true", help=about)
    add("--precision", choices=["int8", "float32"], help="the LiteRT weights' type (default: int8)")
    add_model_options(parser, ["search", "text", "parallel", "speech", "detection"])


def run(arguments: argparse.Namespace) -> None:
    if arguments.xla and arguments.format != "saved_model":
        raise ZooError("--xla applies only to --format saved_model")
    if arguments.precision and arguments.format != "litert":
        raise ZooError("--precision applies only to --format litert")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Any backend's weights load on TensorFlow.
    loaded = load_model(arguments, engine="graph", precision=None)

    from zoo.export import export_litert, export_saved_model, export_transformers

    if arguments.format == "litert":
        print(export_litert(loaded, arguments.output, arguments.precision or "int8"))
    elif arguments.format == "transformers":
        print(export_transformers(loaded, arguments.output))
    else:
        print(export_saved_model(loaded, arguments.output, xla=arguments.xla))
