"""The `pipeline_` signatures, through which `zoo.load("grpc://...")` runs a model's programs.

`zoo/inference/served/` is their client, and its `wire.py` gives the layout of their tensors.
"""

import copy
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from zoo.decoding.program import Attend, Input, Program, ProgramKey, Row, Score, Search
from zoo.export.check import Probe
from zoo.export.graph import base
from zoo.export.graph.base import OK
from zoo.inference.engine import Programs, stack
from zoo.inference.keras_engine import KerasEngine
from zoo.inference.pipeline import Pipeline
from zoo.inference.served import keys, wire
from zoo.inference.traces import traced
from zoo.pretrained.folder import CARD, CONFIG
from zoo.pretrained.stored import StoredModel, contents

_PREFIX = "pipeline_"


class SharedTraces(KerasEngine):
    """Traces each program once for all signatures and probes, since tracing is most of the time
    that an export takes. One of the `wide` programs stands in for any key that it covers."""

    def __init__(self, programs: Programs, wide: list[ProgramKey]) -> None:
        super().__init__(programs)
        self._wide = wide
        self.trace = functools.cache(self._trace)

    def covering(self, key: ProgramKey) -> ProgramKey:
        return next((wide for wide in self._wide if keys.covers(wide, key)), key)

    def compile(self, key: ProgramKey, engine_name: str) -> Program:
        wide = self.covering(key)

        def run(batch: Row) -> Row:
            results = self.trace(wide)(tf.nest.map_structure(tf.constant, batch))
            return {name: values.numpy() for name, values in results.items()}

        function = run if wide == key else keys.narrowed(run, wide, key)
        return self.programs.build(key)._replace(function=function)

    def _trace(self, key: ProgramKey) -> Any:
        # A concrete function, because `tf.saved_model.save` would trace a `tf.function` again.
        return traced(self.programs.build(key)).get_concrete_function()


class ProgramSignatures:
    """A signature for each of the named `programs`, and one that returns the `stored` model's
    tokenizer and settings.

    Attributes:
        keys: the key of each signature's program.
        pipeline: a copy of the pipeline that runs on `traces`.
    """

    def __init__(
        self, pipeline: Pipeline, stored: StoredModel, programs: Mapping[str, ProgramKey]
    ) -> None:
        self._stored = stored
        self.keys: dict[str, ProgramKey] = {}
        for name, key in programs.items():
            if key not in self.keys.values():
                self.keys[_PREFIX + name] = key
        self.traces = SharedTraces(pipeline.engine.programs, list(self.keys.values()))
        self.pipeline = copy.copy(pipeline)
        self.pipeline.engine = self.traces

    def functions(self) -> dict[str, Callable[..., dict[str, tf.Tensor]]]:
        if not self.keys:
            return {}
        settings = self._settings()

        def describe(request: tf.Tensor) -> dict[str, tf.Tensor]:
            return {name: tf.fill(tf.shape(request), value) for name, value in settings.items()}

        inputs = [tf.TensorSpec([None], tf.string, "request")]
        functions = {name: self._function(x, settings["digest"]) for name, x in self.keys.items()}
        describing = tf.function(describe, input_signature=inputs, autograph=False)
        return functions | {wire.SETTINGS: describing}

    def probes(self, row: Row) -> Iterator[Probe]:
        """Yields a probe for each signature, which sends the search's input `row` and a bad row."""
        for name, key in self.keys.items():
            program = self.traces.compile(key, "graph")
            whole = row | self._other_inputs(key)
            rows = {x: [np.asarray(whole[x], spec.dtype)] * 2 for x, spec in program.inputs.items()}
            inputs = wire.packed(rows)
            inputs["source"][1] = b""
            padded = {x: stack([whole[x]], spec) for x, spec in program.inputs.items()}
            results = {x: values[0] for x, values in program.function(padded).items()}
            yield Probe(name, inputs, {"status": [OK, _misfit("source")]}, results=results)
        if self.keys:
            yield Probe(wire.SETTINGS, {"request": np.array([b""], object)}, {"status": [OK]})

    def _other_inputs(self, key: ProgramKey) -> Row:
        processor = self.pipeline.stored.processor
        if isinstance(key, Score | Attend):
            return {"target": processor.framed(processor.target_tokenizer.encode("a")[:1])}
        if not isinstance(key, Search):
            return {}
        noise = np.full((key.options.n_best, processor.config.max_length), 0.5)
        return keys.neutral_inputs(key, key.options) | {"noise": noise}

    def _settings(self) -> dict[str, bytes]:
        """Returns the outputs of the signature `wire.SETTINGS`."""
        pipeline, tokenizer = self.pipeline, self._stored.tokenizer
        names = [x for x in wire.EXPORTED_OPTIONS if x in pipeline.unstorable_options]
        header = {
            "format_version": wire.FORMAT_VERSION,
            "signatures": keys.describe(self.keys),
            "options": {name: getattr(pipeline.run_options, name) for name in names},
        }
        files = contents(self._stored, CONFIG, header)
        # Clients follow a version that differs only in what further training changes.
        lasting = json.loads(files[CONFIG]) | {"confidence": None}
        return {
            "config": files[CONFIG],
            "tokenizer_bytes": tokenizer.proto if tokenizer else b"",
            "card": files[CARD],
            "digest": hashlib.sha256(json.dumps(lasting).encode()).hexdigest().encode(),
            "status": OK.encode(),
        }

    def _function(self, key: ProgramKey, digest: bytes) -> Callable[..., dict[str, tf.Tensor]]:
        specs, run = self.traces.programs.build(key).inputs, self.traces.trace(key)
        config = self._stored.model.config
        # A picture has two free sizes, so it cannot be padded, and runs alone.
        height = 1 if None in specs["source"].shape[1:] else self.pipeline.run_options.batch_size
        signature = {}
        for name, spec in specs.items():
            signature[name] = tf.TensorSpec([None], tf.string, name)
            shape_name = name + wire.SHAPE
            signature[shape_name] = tf.TensorSpec([None, len(spec.shape) + 1], tf.int32, shape_name)

        def serve(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            columns = {x: _Column.read(inputs[x], inputs[x + wire.SHAPE], specs[x]) for x in specs}
            status = base.first_status(*_status_rules(columns, config))
            results = _run_rows(run, columns, tf.where(status == OK)[:, 0], height)
            reply = {name + wire.BYTES: values for name, values in results.items()}
            return reply | {"status": status, "digest": tf.fill(tf.shape(status), digest)}

        return tf.function(serve, input_signature=[signature], autograph=False)


class _Column(NamedTuple):
    """One input of a program, for all the rows of a request."""

    spec: Input
    values: tf.Tensor  # [batch, size]: each row's values, flattened and padded
    shapes: tf.Tensor  # [batch, 1 + axes]
    fits: tf.Tensor  # [batch]: whether the shape suits `spec`, and the bytes fill it

    @classmethod
    def read(cls, content: tf.Tensor, shapes: tf.Tensor, spec: Input) -> "_Column":
        dtype = tf.as_dtype(spec.dtype)
        least = [1, *(size or 1 for size in spec.shape)]
        most = [1, *(size or min(spec.longest, tf.int32.max) for size in spec.shape)]
        fits = tf.reduce_all((shapes >= least) & (shapes <= most), axis=1)
        byte_counts = tf.strings.length(content)
        wanted = tf.reduce_prod(tf.cast(shapes, tf.float64), axis=1) * dtype.size
        fits &= tf.cast(byte_counts, tf.float64) == wanted
        sizes = tf.where(fits, byte_counts // dtype.size, 0)
        width = tf.maximum(tf.reduce_max(sizes), 1)
        values = tf.io.decode_raw(content, tf.uint8, fixed_length=width * dtype.size)
        if dtype != tf.uint8:
            values = tf.bitcast(tf.reshape(values, [-1, width, dtype.size]), dtype)
        values = tf.where(tf.sequence_mask(sizes, width), values, tf.cast(spec.padding, dtype))
        return cls(spec, values, shapes, fits)

    def batch(self, rows: tf.Tensor) -> tf.Tensor:
        """Returns these `rows` as the program's input, padded to the widest of them."""
        spec = self.spec
        shape = tf.reduce_max(tf.gather(self.shapes, rows), axis=0)[1:]
        values = tf.gather(self.values[:, : tf.reduce_prod(shape)], rows)
        values = tf.reshape(values, tf.concat([tf.shape(rows), shape], 0))
        values = tf.ensure_shape(values, [None, *spec.shape])
        if spec.shortest == 1:
            return values
        margins = [[0, 0], [0, tf.maximum(spec.shortest - shape[0], 0)]]
        return tf.pad(values, margins, constant_values=tf.cast(spec.padding, values.dtype))


def _status_rules(columns: dict[str, _Column], config: Any) -> Iterator[base.StatusRule]:
    """Yields the rules that keep out any row on which the program could raise."""
    for name, column in columns.items():
        yield ~column.fits, _misfit(name)
    for name, column in columns.items():
        if name == "lengths":
            lengths = column.values[:, 0]
            yield (lengths < 0) | (lengths > columns["source"].shapes[:, 1]), _misfit(name)
        elif column.spec.dtype == "int32" and column.spec.shape:
            size = config.vocabulary_size
            if name == "source":  # A labeller's config has no field for a second vocabulary.
                size = getattr(config, "source_vocabulary_size", None) or size
            is_known = (column.values >= -1) & (column.values < size)  # -1 stands for no token.
            yield ~tf.reduce_all(is_known, axis=1), f"{name} has an id out of range"


def _misfit(name: str) -> str:
    return f"{name} does not fit its shape or the model"


def _run_rows(
    run: Any, columns: dict[str, _Column], rows: tf.Tensor, height: int
) -> dict[str, tf.Tensor]:
    """Runs the program on `rows`, `height` at a time. Returns each output as a `TensorProto` for
    each row of the request, or as an empty string if that row did not run."""
    # A batch has one length of prompt and one temperature, but merged requests may differ in them.
    shared = []
    if "prompt" in columns:
        shared.append(columns["prompt"].shapes[:, 1])
    if "temperature" in columns:
        shared.append(tf.bitcast(columns["temperature"].values[:, 0], tf.int32))
    strings = dict.fromkeys(run.structured_outputs, tf.string)

    def serialise(row: Row) -> Row:
        return {name: tf.io.serialize_tensor(_widened(x)) for name, x in row.items()}

    def answer(waiting: tf.Tensor, done: Row) -> tuple[tf.Tensor, Row]:
        chosen = tf.ones_like(waiting, tf.bool)
        for values in shared:
            chosen &= tf.gather(values, waiting) == values[waiting[0]]
        chosen &= tf.cumsum(tf.cast(chosen, tf.int32)) <= height
        now = tf.boolean_mask(waiting, chosen)
        results = run({name: column.batch(now) for name, column in columns.items()})
        results = tf.map_fn(serialise, results, fn_output_signature=strings)
        done = {x: tf.tensor_scatter_nd_update(done[x], now[:, None], results[x]) for x in done}
        return tf.boolean_mask(waiting, ~chosen), done

    blank = dict.fromkeys(strings, tf.fill(tf.shape(columns["source"].fits), ""))
    return tf.while_loop(
        lambda waiting, _: tf.size(waiting) > 0, answer, (rows, blank), parallel_iterations=1
    )[1]


def _widened(values: tf.Tensor) -> tf.Tensor:
    """Returns floats of any precision as float32, since NumPy has no bfloat16."""
    return tf.cast(values, tf.float32) if values.dtype.is_floating else values
