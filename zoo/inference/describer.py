"""The pipeline from series of feature vectors to text."""

import logging
from collections.abc import Iterable
from typing import Any

from zoo._core.errors import ZooError
from zoo.decoding.program import Search
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.inference.programs import SequencePrograms
from zoo.inference.search import AT_LIMIT, best_outputs
from zoo.pretrained.stored import FeatureModel

logger = logging.getLogger(__name__)


class Describer(Pipeline[FeatureModel, RunOptions]):
    """Turns series of vectors, each `[steps, num_features]`, into texts.

    `zoo.load` returns one for a folder that a `FeatureModel` saved.

    Args:
        feature_model: the model, its tokenizer and its defaults.
        **options: `engine`, `batch_size`, `progress` and the fields of `DecodingOptions`.

    Example:
        >>> import numpy as np
        >>> import zoo
        >>> describer = zoo.load("runs/trends")  # a model with num_features=1
        >>> (text,) = describer([np.linspace(-1, 1, 20).reshape(20, 1)])
    """

    verb = "describe"
    programs_class = SequencePrograms

    def __init__(self, feature_model: FeatureModel, **options: Any) -> None:
        super().__init__(feature_model, RunOptions(), options)

    def __call__(self, series: Iterable[Any], **options: Any) -> list[str]:
        """Returns the best text for each of the `series`, which are arrays `[steps, num_features]`.
        `options` apply to this call only."""
        stored, run = self._resolve_options(options)
        rows = []
        for number, values in enumerate(series, start=1):
            try:
                rows.append(stored.processor.encode(values))
            except ZooError as error:
                raise ZooError(f"series {number}: {error}") from None
        outputs = best_outputs(self, Search(stored.decoding), rows, run)
        for number, output in enumerate(outputs, start=1):
            if output.at_limit:
                logger.warning(f"series {number}: {AT_LIMIT}")
        return [output.text for output in outputs]
