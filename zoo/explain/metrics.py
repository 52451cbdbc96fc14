"""Faithfulness metrics, which say which map to trust for a given model and data."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from zoo._core.errors import ZooError
from zoo.explain.explanation import Explanation
from zoo.explain.part import Part

SHARES = (0.1, 0.2, 0.3, 0.5, 0.7)


class Faithfulness(NamedTuple):
    """Changes in an output token's probability, as means over tokens (DeYoung et al. 2020)."""

    comprehensiveness: float  # the drop when the top units are removed; higher is better
    sufficiency: float  # the drop when only the top units are kept; lower is better
    deletion: list[float]  # the probability with none removed, and then each of `SHARES`


def faithfulness(
    explanations: Iterable[Explanation], methods: Sequence[str] | None = None, seed: int = 0
) -> dict[str, Faithfulness]:
    """Scores each method and a `"random"` baseline, in order of falling comprehensiveness.

    Args:
        explanations: the examples to average over.
        methods: the names of the methods to compare; by default, all that apply.
        seed: the seed of the random baseline.

    Example:
        >>> import zoo
        >>> from zoo import explain
        >>> explainer = explain.Explainer(zoo.load("multi30k-en-de"))
        >>> scores = explain.faithfulness([explainer("A dog runs.")], methods=["mean"])
        >>> gain = scores["mean"].comprehensiveness - scores["random"].comprehensiveness
    """
    random = np.random.default_rng(seed)
    curves: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    for explanation in explanations:
        # `sum` is left out, because it ranks the units exactly as `mean` does.
        methods = methods or [method for method in explanation.methods if method != "sum"]
        for method in methods:
            explanation.check(method)
        for part in explanation.parts:
            maps = {method: part.weights(method, words=False) for method in methods}
            maps["random"] = random.random(part.attention["cross"].shape[2:])
            for method, weights in maps.items():
                curves[method].append(_probabilities(part, weights))
    if not curves:
        raise ZooError("there is nothing to score the methods on")
    scores = {}
    for method, curve in curves.items():
        whole, removed, kept = np.split(np.concatenate(curve).mean(axis=0), [1, 1 + len(SHARES)])
        comprehensiveness = float(np.mean(whole - removed))
        sufficiency = float(np.mean(whole - kept))
        deletion = [*whole.tolist(), *removed.tolist()]
        scores[method] = Faithfulness(comprehensiveness, sufficiency, deletion)
    return dict(sorted(scores.items(), key=lambda item: -item[1].comprehensiveness))


def _probabilities(part: Part, weights: np.ndarray) -> np.ndarray:
    """Returns `[tokens, 1 + 2 * len(SHARES)]`: each token's probability given the whole input, then
    without each share of its top units, then with only each share."""
    case = part.case
    ranks = np.argsort(np.argsort(np.where(case.removable, -weights, np.inf), kind="stable"))
    top = ranks[:, None] < np.ceil(np.array(SHARES) * case.removable.sum() - 1e-9)[:, None]
    removed = np.concatenate([np.zeros_like(top[:, :1]), top, ~top & case.removable], axis=1)
    # Tokens often agree on what matters, so each different input is run only once.
    unique, row_of = np.unique(removed.reshape(-1, removed.shape[-1]), axis=0, return_inverse=True)
    log_probs = part.passes.log_probs(case, lambda i: case.without(unique[i]), len(unique))
    return np.exp(log_probs[row_of.reshape(removed.shape[:2]), np.arange(len(weights))[:, None]])
