"""Prepares a series of feature vectors, `[steps, num_features]`, for a `Seq2Seq`."""

from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.config import ModelConfig
from zoo.data.processors.base import Processor
from zoo.data.tokenizers.base import TextTokenizer
from zoo.decoding.program import Input, Row


class FeatureProcessor(Processor):
    def __init__(self, tokenizer: TextTokenizer, config: ModelConfig) -> None:
        super().__init__(tokenizer, config)
        source = Input((None, config.num_features), "float32", longest=config.max_length)
        self.inputs = {"source": source, "lengths": Input(())}

    def encode(self, item: Any) -> Row:
        values = np.asarray(item)
        most, width = self.config.max_length, self.config.num_features
        if values.ndim != 2 or values.shape[1] != width or not 0 < len(values) <= most:
            raise ZooError(f"its shape is {values.shape}, not (1 to {most}, {width})")
        if values.dtype.kind not in "biuf" or not np.isfinite(values.astype("float32")).all():
            raise ZooError("it has a value that is not a finite number; replace or remove it")
        return {"source": values, "lengths": len(values)}

    def source(self, inputs: Row) -> Any:
        return inputs["source"], inputs["lengths"]

    def sample(self, above: int, width: int) -> np.ndarray:
        shape = (min(above + 16, width), self.config.num_features)
        return np.random.default_rng(0).normal(size=shape).astype("float32")
