"""Saliency: how much each output token's log-probability depends on each unit of the input."""

import logging

import numpy as np

from zoo._core.progress import progress_bar
from zoo.explain.inputs import pooling
from zoo.explain.passes import Case, Passes

logger = logging.getLogger(__name__)

METHODS = ("gradient_norm", "gradient_x_input", "integrated_gradients", "occlusion")
# These methods remove units, so they say nothing of a unit that cannot be removed.
REMOVING_METHODS = ("integrated_gradients", "occlusion")
_POINTS_A_ROUND, _MOST_POINTS = 16, 1024
# Attributions must sum to the change in log-probability within 2%. So that they cannot do so by
# luck, the intervals' absolute errors are bounded too.
_TOLERANCE, _UNCANCELLED_TOLERANCE = 0.015, 0.2
_SMALLEST_CHANGE = 0.05


def saliency(passes: Passes, case: Case, method: str, progress: bool = False) -> np.ndarray:
    """Returns the saliency map, `[tokens, units]`."""
    units = len(case.removable)
    if method == "occlusion":
        chosen = np.flatnonzero(case.removable)
        weights = np.zeros((len(case.tokens), units))
        removed = np.equal.outer([-1, *chosen], np.arange(units))
        whole, *rest = passes.log_probs(case, lambda i: case.without(removed[i]), len(removed))
        weights[:, chosen] = (whole - np.reshape(rest, (-1, len(whole)))).T
        return weights

    def row(token: int) -> np.ndarray:
        if method == "integrated_gradients":
            return _integrate(passes, case, token)
        ((_, gradient),) = passes.gradients(case, token, lambda _: case.states, 1)
        if method == "gradient_norm":
            return np.linalg.norm(gradient, axis=1)
        return (gradient * case.states).sum(axis=1)

    with progress_bar(progress) as bar:
        rows = [row(token) for token in bar.track(range(len(case.tokens)), description=method)]
    return np.stack(rows) @ pooling(case.unit_of, units)


def _integrate(passes: Passes, case: Case, token: int) -> np.ndarray:
    """Integrates gradients from the baseline to the input (Sundararajan et al. 2017).

    Attention switches abruptly along that path, and an even grid of hundreds of points misses it.
    So each round bisects the intervals whose gradients explain their change least well.
    """
    path = case.states - case.baseline

    def measure(at: np.ndarray) -> dict[float, tuple[float, np.ndarray]]:
        results = passes.gradients(case, token, lambda i: case.baseline + at[i] * path, len(at))
        return {
            point: (log_prob, (gradient * path).sum(axis=1))
            for point, (log_prob, gradient) in zip(at, results, strict=True)
        }

    seen = measure(np.linspace(0, 1, _POINTS_A_ROUND + 1))
    while True:
        points = np.array(sorted(seen))
        log_probs = np.array([seen[point][0] for point in points])
        slopes = np.array([seen[point][1] for point in points])
        parts = np.diff(points)[:, None] * (slopes[1:] + slopes[:-1]) / 2  # [intervals, positions]
        change = log_probs[-1] - log_probs[0]
        errors = parts.sum(axis=1) - np.diff(log_probs)
        scale = max(abs(change), _SMALLEST_CHANGE)
        adds_up = abs(errors.sum()) <= _TOLERANCE * scale
        is_accurate = adds_up and np.abs(errors).sum() <= _UNCANCELLED_TOLERANCE * scale
        if is_accurate or len(points) > _MOST_POINTS:
            break
        worst = np.argsort(-np.abs(errors))[:_POINTS_A_ROUND]
        seen |= measure((points[worst] + points[worst + 1]) / 2)
    if not adds_up:
        logger.warning(
            f"token {token}'s integrated gradients add up to {parts.sum():.3f}, not {change:.3f}"
        )
    return parts.sum(axis=0)
