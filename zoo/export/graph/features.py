"""Reads `features`, `[steps, num_features]` in each row, and their `length`."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo.data.processors.features import FeatureProcessor
from zoo.decoding.options import DecodingOptions
from zoo.decoding.program import ProgramKey, Search
from zoo.export.graph import base, tokenizers
from zoo.inference.engine import stack
from zoo.models import Seq2Seq


def in_graph(processor: FeatureProcessor) -> base.GraphProcessor:
    tokenizer = tokenizers.in_graph(processor.tokenizer, encodes=False)
    spec = processor.inputs["source"]

    def read(features: tf.Tensor, length: tf.Tensor) -> base.Rows:
        values = features[:, : spec.longest]
        values = tf.where(tf.sequence_mask(length, tf.shape(values)[1])[..., None], values, 0.0)
        status = base.first_status(
            base.bad_length(features, length),
            (length == 0, base.EMPTY),
            (length > spec.longest, f"too long: over {spec.longest} steps"),
            (~tf.reduce_all(tf.math.is_finite(values), [1, 2]), "a value is not finite"),
        )
        return base.Rows(values, length, status)

    def request(items: Sequence[np.ndarray]) -> list[np.ndarray]:
        rows = [*items, items[0][:0]]
        return [stack(rows, spec), np.array(list(map(len, rows)), "int32")]

    inputs = [
        tf.TensorSpec([None, *spec.shape], tf.float32, "features"),
        tf.TensorSpec([None], tf.int32, "length"),
    ]
    readers = dict.fromkeys((base.DEFAULT, base.TOKEN_IDS), base.Reader(inputs, read, request))
    return base.GraphProcessor(readers, tokenizer.decode, tokenizer, programs=_programs)


def _programs(model: Seq2Seq, searches: dict[str, DecodingOptions]) -> dict[str, ProgramKey]:
    return {name: Search(options, tempered=options.samples) for name, options in searches.items()}
