"""Any model as signatures, each of which reads its rows, searches the good ones, and replies."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from zoo._core.errors import ZooError
from zoo.data.tokenizers.languages import unchosen, with_languages
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import Input, Search
from zoo.decoding.search import Hypotheses
from zoo.export.check import Probe, make_probes
from zoo.export.graph.base import (
    AT_LIMIT,
    DEFAULT,
    OK,
    TOKEN_IDS,
    UNREAD,
    UNWRITTEN,
    GraphProcessor,
    Reader,
    Rows,
    first_trouble,
)
from zoo.inference.pipeline import Pipeline
from zoo.inference.traces import traced

_HEIGHTS = (1, 8)

_SLICE = 64  # rows in one search

# From a batch's source, lengths and prompts to the best hypothesis for each row.
Searcher = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], Hypotheses]


class Shapes(NamedTuple):
    """Rows in a batch, and tokens or samples in a row. Each ascends."""

    heights: tuple[int, ...]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, source: Input) -> "Shapes":
        """Widths fall by fours from the longest that the model takes."""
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
        """`search(source, *others)` in these shapes only. `result` has its `TensorSpec`s."""
        rows, columns = tf.shape(source)[0], tf.shape(source)[1]
        height, width = _fitting(self.heights, rows), _fitting(self.widths, columns)
        margins = [[0, 0], [0, width - columns], [0, 0]][: len(source.shape)]
        source = tf.pad(source, margins, constant_values=padding)
        # Spare rows copy real ones, so that they keep no search running.
        turns = tf.reshape(tf.range(-(-rows // height) * height) % rows, [-1, height])
        found = tf.map_fn(
            lambda turn: search(*(tf.gather(x, turn) for x in (source, *others))),
            turns,
            fn_output_signature=result,
            parallel_iterations=1,
        )
        return tf.nest.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]])[:rows], found)


def _fitting(sizes: tuple[int, ...], needed: tf.Tensor) -> tf.Tensor:
    """The smallest size that is enough, or else the largest."""
    return tf.reduce_min(tf.where(tf.constant(sizes) >= needed, sizes, sizes[-1]))


class Signature(NamedTuple):
    reader: Reader
    options: DecodingOptions


class Service:
    """The processor's readers, each with the options given at export; and the decoder's presets."""

    def __init__(self, pipeline: Pipeline, xla: bool) -> None:
        if lacks_languages := bool(unchosen(pipeline.tokenizer)):
            pipeline = _with_any_languages(pipeline)
        self.pipeline, self.processor = pipeline, pipeline.stored.processor
        self._programs, self._graph = pipeline.engine.programs, self._graph_processor()
        given = dataclasses.replace(pipeline.stored.decoding, n_best=1)
        readers, self.unknown_ids = self._graph.readers, self._graph.unknown_ids
        if lacks_languages:  # Then every request must name them.
            readers = dict.fromkeys((DEFAULT, "languages"), readers["languages"])
        if given.seed is not None:
            raise ZooError("an export samples afresh for each request, so it takes no seed")
        self.signatures = {name: Signature(reader, given) for name, reader in readers.items()}
        for name, options in self._programs.presets(given).items():
            self.signatures[name] = Signature(readers[DEFAULT], options)
        self.shapes = Shapes.of(self.processor.inputs["source"]) if xla else None
        # Only the backend's own variables may hang off the root. Keras's objects would be saved in
        # a way that the server cannot load.
        self.root = tf.Module()
        self.root.weights = [x.value for model in self._programs.models for x in model.variables]
        self.root.tables = self._graph.tables
        # One width for every batch, so that a reply's layout owes nothing to its batch mates.
        self.width = self.processor.config.max_length
        others = (tf.TensorSpec([None], x) for x in (tf.int32, tf.float32, tf.bool))
        self._result = Hypotheses(tf.TensorSpec([None, self.width], tf.int32), *others)

    def functions(self) -> dict[str, Callable[..., dict[str, tf.Tensor]]]:
        """Each signature as a `tf.function`. Those with equal options share one search."""
        searcher = functools.cache(self._searcher)

        def function(name: str, reader: Reader, options: DecodingOptions) -> Callable:
            def answer(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
                rows = reader.read(*inputs)
                found = self._search_good_rows(search, rows)
                reply = self._reply(found, rows, name == TOKEN_IDS)
                if self._graph.caveats is None:
                    return reply
                tokens = tf.cast(found.lengths + 1, tf.float32)
                log_probs = found.scores * tokens ** (options.length_penalty - 1)
                return _with_caveats(reply, self._graph.caveats(rows, log_probs))

            def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
                if reader.split is None:
                    reply = answer(*inputs)
                else:
                    pieces, join = reader.split(*inputs)
                    reply = join(answer(*pieces))
                if reader.caveats is None:
                    return reply
                return _with_caveats(reply, reader.caveats(*inputs))

            search = searcher(options)
            return tf.function(serve, input_signature=reader.inputs, autograph=False)

        return {name: function(name, *signature) for name, signature in self.signatures.items()}

    def rows(self) -> list[str]:
        """For the card's table: each signature, its inputs and its options."""
        return [
            f"| `{name}` | {', '.join(spec.name for spec in reader.inputs)} | "
            f"{', '.join(f'{key}={value}' for key, value in options.changed().items())} |"
            for name, (reader, options) in self.signatures.items()
        ]

    def probes(self) -> Iterator[Probe]:
        return make_probes(self)

    def _graph_processor(self) -> GraphProcessor:
        return self.pipeline.stored.kind.graph_processor(self.processor)

    def _searcher(self, options: DecodingOptions) -> Searcher:
        prompted = Search(options, prompt_length=len(self.pipeline.prompt))
        program, width = self._programs.build(prompted), self.width
        run, spec = traced(program, xla=self.shapes is not None), program.inputs["source"]

        def search(source: tf.Tensor, lengths: tf.Tensor, prompt: tf.Tensor) -> Hypotheses:
            count, lacking = tf.size(lengths), tf.maximum(spec.shortest - tf.shape(source)[1], 0)
            margins = [[0, 0], [0, lacking], [0, 0]][: len(source.shape)]
            inputs: dict[str, Any] = {"source": tf.pad(source, margins), "lengths": lengths}
            inputs["prompt"] = prompt
            if options.samples:
                inputs["noise"] = tf.random.uniform([count, 1, width])
            found = run({name: inputs[name] for name in program.inputs})
            tokens, lengths, scores, at_limit = (found[x][:, 0] for x in Hypotheses._fields)
            tokens = tf.ensure_shape(tf.pad(tokens, [[0, 0], [0, width]])[:, :width], [None, width])
            at_limit |= lengths > width
            return Hypotheses(tokens, tf.minimum(lengths, width), scores, at_limit)

        if (shapes := self.shapes) is None:
            return search
        return lambda *rows: Hypotheses(*shapes.run(search, self._result, spec.padding, *rows))

    def _search_good_rows(self, search: Searcher, rows: Rows) -> Hypotheses:
        """In slices, since one request may hold thousands of sentences."""
        good, count = tf.where(rows.status == OK), tf.size(rows.status)
        blank = Hypotheses(*(tf.zeros([count, *x.shape[1:]], x.dtype) for x in self._result))

        prompts = rows.prompt
        if not tf.is_tensor(prompts):
            prompts = tf.tile(tf.constant([self.pipeline.prompt], tf.int32), [count, 1])

        def answer(left: tf.Tensor, done: Hypotheses) -> tuple[tf.Tensor, Hypotheses]:
            lengths = tf.gather_nd(rows.lengths, own := left[:_SLICE])
            source = tf.gather_nd(rows.source[:, : tf.reduce_max(lengths)], own)
            found = search(source, lengths, tf.gather(prompts, own[:, 0]))
            updated = map(tf.tensor_scatter_nd_update, done, [own] * len(done), found)
            return left[_SLICE:], Hypotheses(*updated)

        shapes = (good.shape, Hypotheses(*(x.shape for x in self._result)))
        return tf.while_loop(lambda left, _: tf.size(left) > 0, answer, (good, blank), shapes, 1)[1]

    def _reply(self, found: Hypotheses, rows: Rows, as_ids: bool) -> dict[str, tf.Tensor]:
        real, status = tf.sequence_mask(found.lengths, self.width), rows.status
        unread, unwritten = self.unknown_ids
        if not as_ids and unread:
            remarks = first_trouble(
                (tf.reduce_any(rows.source[..., None] == unread, [1, 2]), UNREAD),
                (tf.reduce_any(real & (found.tokens == unwritten), axis=1), UNWRITTEN),
            )
            status = tf.where(status == OK, remarks, status)
        # The server would write NaN into its JSON, and no client of the batch could parse that.
        finite = tf.math.is_finite(found.scores)
        status = tf.where(found.at_limit, AT_LIMIT, status)
        reply = {
            "score": tf.where(finite, found.scores, 0.0),
            "status": tf.where(finite, status, "the model's score is not finite"),
        }
        if as_ids:
            ids = tf.where(real, found.tokens, self.processor.config.pad_id)
            return reply | {"ids": ids, "length": found.lengths}
        return reply | {"text": self._graph.decode(tf.ragged.boolean_mask(found.tokens, real))}


def _with_caveats(reply: dict[str, tf.Tensor], caveats: tf.Tensor) -> dict[str, tf.Tensor]:
    return reply | {"status": tf.where(reply["status"] == OK, caveats, reply["status"])}


def _with_any_languages(pipeline: Pipeline) -> Pipeline:
    """The check needs some to ask for."""
    tokenizer, copied = pipeline.tokenizer, copy.copy(pipeline)
    codes = dict(zip(unchosen(tokenizer), tokenizer.languages, strict=False))
    copied.stored = dataclasses.replace(
        pipeline.stored, tokenizer=with_languages(tokenizer, **codes)
    )
    copied.prompt = copied.stored.processor.prompt()
    return copied
