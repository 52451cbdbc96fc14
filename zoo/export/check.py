"""Builds an export's warm-up requests, and checks its replies to them before it is published."""

import base64
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from zoo._core.errors import ZooError
from zoo.data.batches import pad
from zoo.data.processors.prompter import Output
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Row, Search
from zoo.export import replay
from zoo.export.graph.base import (
    AT_LIMIT,
    CAVEATS,
    DEFAULT,
    EMPTY,
    OK,
    TOKEN_IDS,
    UNREAD,
    UNWRITTEN,
)
from zoo.inference import Translator
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.inference.search import best_outputs
from zoo.inference.served import wire

if TYPE_CHECKING:
    from zoo.export.signatures import Service

# Inputs that raw and prose handling treat differently.
_TEXTS = (
    "A dog runs.  Two men talk!",
    "Best regards\nAnna",
    "SEP. 13, 1964_01_02",
    "Hello %s, see [this](a.md).",
)


class Probe(NamedTuple):
    """A warm-up request, and the reply that the Python model expects. `pipeline_text(row)`, if
    given, returns the text that a row must have if its status is `ok`. `results`, if given, are
    a program's results for the first row."""

    signature: str
    inputs: dict[str, np.ndarray]
    expected: dict[str, list[Any]]  # empty for a search that samples
    pipeline_text: Callable[[int], str] | None = None
    results: Row | None = None


def search_key(pipeline: Pipeline, options: DecodingOptions) -> Search:
    """Returns the pipeline's own key where possible, so that the search is traced only once."""
    is_usual = len(pipeline.prompt) == len(pipeline.stored.processor.prompt())
    return Search(options, prompt_length=None if is_usual else len(pipeline.prompt))


def make_probes(service: "Service") -> Iterator[Probe]:
    """Yields a probe for each signature and shape. Each probe also tests an empty last row."""
    pipeline, processor = service.pipeline, service.processor
    heights, widths = service.shapes or ((2,), [processor.inputs["source"].longest])
    samples = [processor.sample(*span) for span in itertools.pairwise([0, *widths])]
    rows = [processor.encode(sample) | {"prompt": pipeline.prompt} for sample in samples]
    run = RunOptions("graph", 1)
    distinct = {signature.options for signature in service.signatures.values()}
    answers = {
        options: best_outputs(pipeline, search_key(pipeline, options), rows, run, retry=False)
        for options in distinct
        if not options.samples
    }
    for name, (reader, options) in service.signatures.items():
        for height, widest in itertools.product(heights, range(len(samples))):
            chosen = [widest, *[0] * (height - 1)]
            arrays = reader.request([samples[i] for i in chosen])
            inputs = {spec.name: x for spec, x in zip(reader.inputs, arrays, strict=True)}
            outputs = [answers[options][i] for i in chosen] if options in answers else []
            sources = [rows[i]["source"] for i in chosen]
            reply = _reply(service, sources, outputs, name == TOKEN_IDS) if outputs else {}
            yield Probe(name, inputs, reply)
    has_one_answer = DEFAULT in service.signatures and not pipeline.stored.decoding.samples
    if isinstance(pipeline, Translator) and has_one_answer:
        yield _pipeline_probe(service, pipeline)


def _pipeline_probe(service: "Service", translator: Translator) -> Probe:
    """Returns a probe that compares the export with the whole pipeline, not just the search."""
    reader = service.signatures[DEFAULT].reader
    inputs = {x.name: array for x, array in zip(reader.inputs, reader.request(_TEXTS), strict=True)}

    def pipeline_text(row: int) -> str:
        ((best,),) = translator.search(_TEXTS[row], n_best=1, engine="graph")
        return best.text

    return Probe(DEFAULT, inputs, {}, pipeline_text)


def _reply(
    service: "Service", sources: list[Any], outputs: list[Output], as_ids: bool
) -> dict[str, list[Any]]:
    def status(source: Any, output: Output) -> str:
        if output.at_limit:
            return AT_LIMIT
        unread, unwritten = service.unknown_ids
        if as_ids or not unread:
            return OK
        if np.isin(source, unread).any():
            return UNREAD
        return UNWRITTEN if unwritten in output.tokens else OK

    reply: dict[str, list[Any]] = {
        "score": [*(x.score for x in outputs), 0.0],
        "status": [*map(status, sources, outputs), EMPTY],
    }
    if not as_ids:
        return reply | {"text": [*(x.text for x in outputs), ""]}
    ids = [*(x.tokens for x in outputs), []]
    padded = pad(ids, (len(ids), service.width), service.processor.config.pad_id)
    return reply | {"ids": padded.tolist(), "length": list(map(len, ids))}


def predict_request(name: str, signature: str, inputs: Mapping[str, np.ndarray]) -> PredictRequest:
    return PredictRequest(
        model_spec={"name": name, "signature_name": signature},
        inputs={key: tf.make_tensor_proto(array) for key, array in inputs.items()},
    )


def write_requests(path: Path, requests: Iterable[PredictRequest]) -> None:
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as file:
        for request in requests:
            file.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def run_replay(
    folder: Path, *arguments: str | Path, python: str = sys.executable
) -> list[dict[str, list[Any]]]:
    """Runs `replay.py` on an export in a new process, with `arguments`, and returns the replies."""
    # -P keeps this package's modules off the path, where they would shadow their namesakes.
    result = subprocess.run(
        [python, "-P", replay.__file__, ".", *arguments],
        cwd=folder,  # TensorFlow would take brackets in the folder's path for a pattern.
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"},  # This process holds the GPU's memory.
        capture_output=True,
        check=False,
    )
    if result.returncode:
        *_, cause = ["", *result.stderr.decode(errors="replace").strip().splitlines()]
        cause = cause if result.returncode > 0 else f"it died of signal {-result.returncode}"
        raise ZooError(f"TF Serving could not run this export: {cause:.400}")
    return json.loads(result.stdout.splitlines()[-1])


def check(folder: Path, probes: Sequence[Probe], xla: bool) -> None:
    """Raises `ZooError` unless the warm-up requests, which are `probes`, get the right replies."""
    flags = ["--xla"] if xla else []
    replies = run_replay(folder, *flags)
    for probe, reply in zip(probes, replies, strict=True):
        if probe.pipeline_text:
            for row, (text, status) in enumerate(zip(reply["text"], reply["status"], strict=True)):
                if status == OK and text != (wanted := probe.pipeline_text(row)):
                    raise ZooError(
                        f"the export calls the text {text!r:.80} ok, "
                        f"but the Python model gives {wanted!r:.80}"
                    )
        if probe.results:
            _check_results(probe.signature, probe.results, reply)
        # The expected replies come from the search alone, which reports no caveats.
        reply["status"] = [OK if status in CAVEATS else status for status in reply["status"]]
        for output, expected in probe.expected.items():
            is_score = output.startswith("score")
            for in_python, exported in zip(expected, reply[output], strict=True):
                is_close = is_score and np.allclose(exported, in_python, rtol=1e-3, atol=1e-3)
                if not is_close and exported != in_python:
                    raise ZooError(
                        f"the export's signature {probe.signature} gives the {output} "
                        f"{exported!r:.80}, but the Python model gives {in_python!r:.80}"
                    )


def _check_results(signature: str, results: Row, reply: dict[str, list[Any]]) -> None:
    for name, in_python in results.items():
        content = base64.b64decode(reply[name + wire.BYTES][0])
        exported = wire.read_array(content).astype("float64")
        is_close = exported.shape == in_python.shape and np.allclose(
            exported, in_python.astype("float64"), rtol=1e-5, atol=1e-2, equal_nan=True
        )
        if not is_close:
            raise ZooError(f"the export's signature {signature} departs from Python in its {name}")
