"""Serve models over HTTP, with the APIs of OpenAI, LibreTranslate and TF Serving, and a page."""

import argparse
import logging
import os
import re
from pathlib import Path
from typing import Any

from zoo._core.errors import ZooError
from zoo.cli.options import add_option_groups, load_model
from zoo.serving.limits import Limits

logger = logging.getLogger(__name__)

_LIMITS_HELP = {
    "max_requests": "accept this many requests at once, and answer any more with 429",
    "max_upload_mb": "refuse a larger upload, or a .docx that unpacks to more",
    "max_document_mb": "refuse a larger document in any other format",
    "max_audio_minutes": "refuse a longer recording",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    about = "a model to serve, as for any verb; may be given many times. NAME= renames it"
    add(
        "--model", action="append", dest="models", metavar="[NAME=]MODEL", required=True, help=about
    )
    about = "listen on this address; any but this machine's own needs a key (default: %(default)s)"
    add("--host", default="127.0.0.1", help=about)
    add("--port", type=int, default=8000, help="listen on this port (default: %(default)s)")
    about = "require the API key in this file (default: the key in $ZOO_API_KEY, if any)"
    add("--api_key_file", type=Path, metavar="FILE", help=about)
    group = parser.add_argument_group("limits")
    for name, about in _LIMITS_HELP.items():
        default = getattr(Limits, name)
        about += f" (default: {default:g})"
        group.add_argument(
            f"--{name}", type=type(default), default=default, metavar="N", help=about
        )
    add_option_groups(parser, ["running"])


def run(arguments: argparse.Namespace) -> None:
    from zoo.serving import server  # FastAPI is slow to import.
    from zoo.serving.service import Service

    limits = Limits(**{name: getattr(arguments, name) for name in _LIMITS_HELP})
    api_key = _api_key(arguments.api_key_file)
    # A port that is taken is reported before the models load.
    with server.bind(arguments.host, arguments.port, api_key is not None) as listener:
        server.serve(Service(_load_models(arguments, limits), limits, api_key), listener)


def _api_key(file: Path | None) -> str | None:
    if file:
        key, origin = file.expanduser().read_text("utf-8-sig", "replace").strip(), str(file)
    elif "ZOO_API_KEY" in os.environ:
        key, origin = os.environ["ZOO_API_KEY"].strip(), "ZOO_API_KEY"
    else:
        return None
    if not re.fullmatch(r"[!-~]+", key):  # An empty key must not turn the check off.
        raise ZooError(f"{origin} must hold one API key, of ASCII characters with no spaces")
    return key


def _load_models(arguments: argparse.Namespace, limits: Limits) -> dict[str, Any]:
    from zoo.serving.languages import language_pairs
    from zoo.serving.service import short_name
    from zoo.serving.signatures import signatures

    pipelines: dict[str, Any] = {}
    for given in arguments.models:
        renamed = None if Path(given).is_dir() else re.fullmatch(r"([\w.-]+)=(.+)", given)
        model = renamed[2] if renamed else given
        pipeline = load_model(argparse.Namespace(**vars(arguments), model=model))
        name = renamed[1] if renamed else pipeline.name
        if short_name(name) in map(short_name, pipelines):
            raise ZooError(f"two models are named {short_name(name)}; use --model NAME={model}")
        signatures(pipeline, limits)  # This refuses a kind of model that the server cannot run.
        routes = [f"/v1/models/{short_name(name)}:predict"]
        if any(language_pairs(pipeline)):
            routes.append("/translate")
        if pipeline.verb == "transcribe":
            routes.append("/v1/audio/")
        logger.info(f"Serving {name} at {' and '.join(routes)}")
        pipelines[name] = pipeline
    return pipelines
