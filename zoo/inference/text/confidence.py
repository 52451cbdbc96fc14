"""Measures how sure a text model usually is, so that a far less sure output can be warned of."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from zoo._core.errors import ZooError
from zoo.inference.text.translator import Translator
from zoo.pretrained.stored import Confidence

_FALSE_ALARM_SHARE = 0.02  # of inputs like the validation data
_FEWEST_OUTPUTS = 50  # With fewer, that share of them is less than one output.
# A model of an exact task is about equally sure of everything, so its least sure outputs are no
# worse than the rest. "Far below" is therefore at least this much, in log-probability per token.
_LEAST_MARGIN = 0.2


def measure_confidence(
    translator: Translator, sources: Iterable[str], **options: Any
) -> Confidence | None:
    """Returns the `translator`'s confidence on `sources` that it was not trained on, or None if
    they are too few. `options` are the translator's."""
    texts = [source for source in sources if source.strip()]
    if len(texts) < _FEWEST_OUTPUTS:
        return None
    results = translator.stream(texts, keep_going=True, batch_size=64, **options)
    log_probs = [found[0].confidence for found in results if not isinstance(found, ZooError)]
    if len(log_probs) < _FEWEST_OUTPUTS or not np.isfinite(log_probs).all():
        return None
    usual = float(np.median(log_probs))
    low = min(float(np.quantile(log_probs, _FALSE_ALARM_SHARE)), usual - _LEAST_MARGIN)
    return Confidence(round(usual, 3), round(low, 3))
