"""Writes a SavedModel, checks it, and publishes it in a folder that TF Serving watches."""

import importlib.util
import logging
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Protocol

import tensorflow as tf

from zoo._core import backend
from zoo._core.errors import ZooError, first_line
from zoo._core.validation import check_text
from zoo.export.check import Probe, check, predict_request, write_requests
from zoo.export.publishing import publish, unfinished_version
from zoo.export.replay import WARM_UP
from zoo.inference.pipeline import Pipeline, require_keras

logger = logging.getLogger(__name__)

XLA_FLAGS = "--xla_cpu_compilation_enabled=true (on a GPU, --xla_gpu_compilation_enabled=true)"


class Servable(Protocol):
    """A model as SavedModel signatures. `Kind.service` returns one, such as a `Service`."""

    root: tf.Module  # the object to save, which holds every variable and table

    @property
    def pipeline(self) -> Pipeline:
        """The Python model that the export must agree with."""

    @property
    def signatures(self) -> Collection[str]:
        """The names of the signatures."""

    def functions(self) -> dict[str, Callable[..., dict[str, tf.Tensor]]]:
        """Returns a `tf.function` for each signature. Every reply has a `status` for each row."""

    def probes(self) -> Iterable[Probe]:
        """Returns the warm-up requests, with the replies that they must get."""

    def card_rows(self) -> list[str]:
        """Returns the rows of the model card's Markdown table: signature, inputs and options."""


def export_saved_model(loaded: Pipeline, output: str | Path, *, xla: bool = False) -> Path:
    """Exports what `zoo.load` returned, with its options baked in. Returns `output/VERSION`.

    It also keeps `models.config` and `batching.config`, beside `output`, up to date. An export
    that the server could not run, or that departs from the Python model, raises `ZooError`.

    Args:
        loaded: the model, with its options.
        output: the model's folder, such as `saved_models/NAME`, which holds its versions.
        xla: compile the search, for a few padded shapes. The server then needs a flag.

    Example:
        >>> import zoo
        >>> from zoo import export
        >>> folder = export.export_saved_model(zoo.load("multi30k-en-de"), "saved_models/en-de")
    """
    check_exportable(loaded)
    check_tensorflow()
    if not importlib.util.find_spec("tensorflow_text"):
        raise ZooError("a SavedModel needs tensorflow-text; on Windows, export under WSL")
    output = Path(output).expanduser()
    if output.name in ("", ".."):
        raise ZooError(f"{output} gives the model no name; try saved_models/NAME")
    check_text(str(output), "the output folder's name")
    service: Servable = loaded.stored.kind.service(loaded, xla)
    with unfinished_version(output) as scratch:
        logger.info(f"Tracing the signatures {', '.join(service.signatures)}")
        probes = list(service.probes())
        requests = [predict_request(output.name, x.signature, x.inputs) for x in probes]
        try:
            tf.saved_model.save(service.root, str(scratch), service.functions())
            write_requests(scratch / WARM_UP, requests)
        except tf.errors.OpError as error:
            raise ZooError(f"cannot write to {output}: {first_line(error)}") from None
        (scratch / "README.md").write_bytes(_card(service, xla).encode(errors="replace"))
        logger.info(f"Checking its {len(probes)} warm-up requests as the server will run them")
        try:
            check(scratch, probes, xla)
        except ZooError as error:
            raise ZooError(f"nothing was published: {error}") from None
        version = publish(scratch)
    if xla:
        logger.info(f"Start the server with {XLA_FLAGS}")
    return version


def check_exportable(loaded: Pipeline) -> None:
    if loaded.unexportable_options:
        name = loaded.unexportable_options[0]
        raise ZooError(f"an export cannot hold a {name}; load the model without one")
    require_keras(loaded, "export")


def check_tensorflow() -> None:
    if not backend.ON_TENSORFLOW:
        raise ZooError("exporting needs KERAS_BACKEND=tensorflow; any model folder loads there")


def _card(service: Servable, xla: bool) -> str:
    """Returns the model card, with a section that describes this export."""
    table = "\n".join(["| Signature | Inputs | Options |", "|---|---|---|", *service.card_rows()])
    needs = XLA_FLAGS if xla else "no flag"
    card = service.pipeline.stored.card
    return f"{card}\n## This export\n\nThe server needs {needs}.\n\n{table}\n".lstrip()
