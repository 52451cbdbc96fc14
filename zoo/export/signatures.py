"""Builds a model's signatures. Each reads a request's rows, decodes the valid ones, and replies."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from zoo._core.errors import ZooError
from zoo.data.tokenizers.languages import chosen, unchosen, with_languages
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Input
from zoo.decoding.search import Hypotheses
from zoo.export.check import Probe, make_probes, search_key
from zoo.export.graph import base
from zoo.export.graph.base import AT_LIMIT, DEFAULT, OK, TOKEN_IDS, UNREAD, UNWRITTEN, Reader, Rows
from zoo.export.programs import ProgramSignatures
from zoo.inference.pipeline import Pipeline
from zoo.inference.served.keys import neutral_inputs
from zoo.inference.traces import traced

_HEIGHTS = (1, 8)  # the batch sizes that XLA compiles
_SLICE = 64  # rows in one search

# Maps a batch's source, lengths and prompts to the best hypothesis for each row.
Searcher = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], Hypotheses]


class Shapes(NamedTuple):
    """The shapes that XLA compiles: batch sizes, and tokens or samples in a row, both ascending."""

    heights: tuple[int, ...]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, source: Input) -> "Shapes":
        """Returns shapes whose widths fall by factors of 4 from the model's longest input."""
        widths, shortest = [source.longest], max(source.shortest, source.unit)
        while widths[0] // 4 >= shortest:
            widths.insert(0, widths[0] // 4)
        return cls(_HEIGHTS, tuple(widths))

    def run(
        self,
        search: Callable[..., tuple],
        result: tuple,
        padding: int,
        source: tf.Tensor,
        *others: tf.Tensor,
    ) -> tuple:
        """Runs `search(source, *others)` padded to these shapes. `result` is its output spec."""
        rows, columns = tf.shape(source)[0], tf.shape(source)[1]
        height, width = _fitting(self.heights, rows), _fitting(self.widths, columns)
        margins = [[0, 0], [0, width - columns], [0, 0]][: len(source.shape)]
        source = tf.pad(source, margins, constant_values=padding)
        # Padding rows copy real rows, so that they never prolong the search.
        batches = tf.reshape(tf.range(-(-rows // height) * height) % rows, [-1, height])
        results = tf.map_fn(
            lambda batch: search(*(tf.gather(x, batch) for x in (source, *others))),
            batches,
            fn_output_signature=result,
            parallel_iterations=1,
        )
        return tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]])[:rows], results)


def _fitting(sizes: tuple[int, ...], needed: tf.Tensor) -> tf.Tensor:
    """Returns the smallest size that is at least `needed`, or else the largest size."""
    return tf.reduce_min(tf.where(tf.constant(sizes) >= needed, sizes, sizes[-1]))


class Signature(NamedTuple):
    reader: Reader
    options: DecodingOptions


class Service:
    """The `Servable` for most kinds of model. It has a signature for each of the processor's
    readers, with the options given at export, one for each of the decoder's presets, and the
    `program_signatures`."""

    def __init__(self, pipeline: Pipeline, xla: bool) -> None:
        given = dataclasses.replace(pipeline.stored.decoding, n_best=1)
        stored = dataclasses.replace(pipeline.stored, decoding=given)
        if lacks_languages := bool(unchosen(pipeline.tokenizer)):
            pipeline = _with_any_languages(pipeline)
        self.processor = pipeline.stored.processor
        self._programs = pipeline.engine.programs
        self._graph = pipeline.stored.kind.graph_processor(self.processor)
        readers, self.unknown_ids = self._graph.readers, self._graph.unknown_ids
        if lacks_languages:  # Every request must then name its languages.
            readers = dict.fromkeys((DEFAULT, "languages"), readers["languages"])
        if given.seed is not None:
            raise ZooError("an export samples afresh for each request, so it takes no seed")
        self.signatures = {name: Signature(reader, given) for name, reader in readers.items()}
        presets = self._programs.presets(given)
        for name, options in presets.items():
            self.signatures[name] = Signature(readers[DEFAULT], options)
        searches = {"search": given} | presets
        programs = self._graph.programs(stored.model, searches) if self._graph.programs else {}
        self.program_signatures = ProgramSignatures(pipeline, stored, programs)
        self.pipeline = self.program_signatures.pipeline
        self.shapes = Shapes.of(self.processor.inputs["source"]) if xla else None
        # Only the backend's own variables may hang off the root. Keras's objects would be saved in
        # a way that the server cannot load.
        self.root = tf.Module()
        self.root.weights = [x.value for model in self._programs.models for x in model.variables]
        self.root.tables = self._graph.tables
        # One width for every batch, so that a reply's shape never depends on other requests.
        self.width = self.processor.config.max_length
        others = (tf.TensorSpec([None], x) for x in (tf.int32, tf.float32, tf.bool))
        self._result = Hypotheses(tf.TensorSpec([None, self.width], tf.int32), *others)

    def functions(self) -> dict[str, Callable[..., dict[str, tf.Tensor]]]:
        """Returns a `tf.function` for each signature. Equal options share one search."""
        searcher = functools.cache(self._searcher)

        def function(name: str, reader: Reader, options: DecodingOptions) -> Callable:
            def answer(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
                rows = reader.read(*inputs)
                best = self._search_good_rows(search, rows)
                reply = self._reply(best, rows, name == TOKEN_IDS)
                if self._graph.caveats is None:
                    return reply
                tokens = tf.cast(best.lengths + 1, tf.float32)
                log_probs = best.scores * tokens ** (options.length_penalty - 1)
                return _with_caveats(reply, self._graph.caveats(rows, log_probs))

            def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
                pieces, join = reader.split(*inputs) if reader.split else (inputs, dict)
                answers = answer(*pieces)
                reply = join(answers)
                if reader.caveats:
                    reply = _with_caveats(reply, reader.caveats(*inputs))
                if reader.sentence_caveats:
                    statuses = reader.sentence_caveats(pieces[0], answers["text"])
                    reply = _with_caveats(reply, join(answers | {"status": statuses})["status"])
                return reply

            search = searcher(options)
            return tf.function(serve, input_signature=reader.inputs, autograph=False)

        functions = {name: function(name, *x) for name, x in self.signatures.items()}
        return functions | self.program_signatures.functions()

    def card_rows(self) -> list[str]:
        return [
            f"| `{name}` | {', '.join(spec.name for spec in reader.inputs)} | "
            f"{', '.join(f'{key}={value}' for key, value in options.changed().items())} |"
            for name, (reader, options) in self.signatures.items()
        ]

    def probes(self) -> Iterator[Probe]:
        yield from make_probes(self)
        sample = self.processor.sample(0, self.processor.inputs["source"].longest)
        row = self.processor.encode(sample) | {"prompt": self.pipeline.prompt}
        yield from self.program_signatures.probes(row)

    def _searcher(self, options: DecodingOptions) -> Searcher:
        key: Any = search_key(self.pipeline, options)
        traces = self.program_signatures.traces
        if self.shapes is None:
            key = traces.covering(key)
        program = self._programs.build(key)
        run = traces.trace(key) if self.shapes is None else traced(program, xla=True)
        spec, width = program.inputs["source"], self.width

        def search(source: tf.Tensor, lengths: tf.Tensor, prompt: tf.Tensor) -> Hypotheses:
            count = tf.size(lengths)
            shortfall = tf.maximum(spec.shortest - tf.shape(source)[1], 0)
            margins = [[0, 0], [0, shortfall], [0, 0]][: len(source.shape)]
            inputs: dict[str, Any] = {"source": tf.pad(source, margins), "lengths": lengths}
            inputs["prompt"] = prompt
            for name, row in neutral_inputs(key, options).items():
                inputs[name] = tf.repeat(row[None], count, axis=0)
            if options.samples:
                inputs["noise"] = tf.random.uniform([count, 1, width])
            outputs = run({name: inputs[name] for name in program.inputs})
            tokens, lengths, scores, at_limit = (outputs[x][:, 0] for x in Hypotheses._fields)
            tokens = tf.ensure_shape(tf.pad(tokens, [[0, 0], [0, width]])[:, :width], [None, width])
            at_limit |= lengths > width
            return Hypotheses(tokens, tf.minimum(lengths, width), scores, at_limit)

        if (shapes := self.shapes) is None:
            return search
        return lambda *rows: Hypotheses(*shapes.run(search, self._result, spec.padding, *rows))

    def _search_good_rows(self, search: Searcher, rows: Rows) -> Hypotheses:
        """Decodes the rows that are `ok`, in slices: a request may hold thousands of sentences."""
        good, count = tf.where(rows.status == OK), tf.size(rows.status)
        blank = Hypotheses(*(tf.zeros([count, *x.shape[1:]], x.dtype) for x in self._result))

        prompts = rows.prompt
        if not tf.is_tensor(prompts):
            prompts = tf.tile(tf.constant([self.pipeline.prompt], tf.int32), [count, 1])

        def answer(remaining: tf.Tensor, done: Hypotheses) -> tuple[tf.Tensor, Hypotheses]:
            indices = remaining[:_SLICE]
            lengths = tf.gather_nd(rows.lengths, indices)
            source = tf.gather_nd(rows.source[:, : tf.reduce_max(lengths)], indices)
            best = search(source, lengths, tf.gather(prompts, indices[:, 0]))
            updated = map(tf.tensor_scatter_nd_update, done, [indices] * len(done), best)
            return remaining[_SLICE:], Hypotheses(*updated)

        shapes = (good.shape, Hypotheses(*(x.shape for x in self._result)))
        return tf.while_loop(lambda left, _: tf.size(left) > 0, answer, (good, blank), shapes, 1)[1]

    def _reply(self, best: Hypotheses, rows: Rows, as_ids: bool) -> dict[str, tf.Tensor]:
        real, status = tf.sequence_mask(best.lengths, self.width), rows.status
        unread, unwritten = self.unknown_ids
        if not as_ids and unread:
            remarks = base.first_status(
                (tf.reduce_any(rows.source[..., None] == unread, [1, 2]), UNREAD),
                (tf.reduce_any(real & (best.tokens == unwritten), axis=1), UNWRITTEN),
            )
            status = tf.where(status == OK, remarks, status)
        # The server would write NaN into its JSON, and no client of the batch could parse that.
        finite = tf.math.is_finite(best.scores)
        status = tf.where(best.at_limit, AT_LIMIT, status)
        reply = {
            "score": tf.where(finite, best.scores, 0.0),
            "status": tf.where(finite, status, "the model's score is not finite"),
        }
        if as_ids:
            ids = tf.where(real, best.tokens, self.processor.config.pad_id)
            return reply | {"ids": ids, "length": best.lengths}
        return reply | {"text": self._graph.decode(tf.ragged.boolean_mask(best.tokens, real))}


def _with_caveats(reply: dict[str, tf.Tensor], caveats: tf.Tensor) -> dict[str, tf.Tensor]:
    return reply | {"status": tf.where(reply["status"] == OK, caveats, reply["status"])}


def _with_any_languages(pipeline: Pipeline) -> Pipeline:
    """Returns a copy with arbitrary languages chosen, because the probes must request some."""
    tokenizer, copied = pipeline.tokenizer, copy.copy(pipeline)
    codes = dict(zip(unchosen(tokenizer), tokenizer.languages, strict=False))
    for source, target in pipeline.stored.language_pairs:
        pair = {"source": source, "target": target}
        if all(chosen(tokenizer, side) in (None, code) for side, code in pair.items()):
            codes = pair
    copied.stored = dataclasses.replace(
        pipeline.stored, tokenizer=with_languages(tokenizer, **codes)
    )
    copied.prompt = copied.stored.processor.prompt()
    return copied
