"""Compares two systems' outputs by sacreBLEU's paired bootstrap test (Koehn 2004)."""

from collections.abc import Mapping, Sequence
from typing import Any

from sacrebleu.metrics.base import Metric
from sacrebleu.significance import PairedTest

from zoo._core.errors import ZooError

# Resamples of a few lines hardly differ, so any difference would seem significant. At the other
# end, sacreBLEU holds all of its 1000 resamples at once: up to 1.5 GB for this many lines.
MIN_LINES, MAX_LINES = 30, 20_000


def check_size(lines: int) -> None:
    if not MIN_LINES <= lines <= MAX_LINES:
        raise ZooError(
            f"a comparison with a baseline takes {MIN_LINES} to {MAX_LINES:,} lines, "
            f"and there are {lines:,}"
        )


def paired_bootstrap(
    scorer: Metric, outputs: Sequence[str], baseline: Sequence[str], references: Sequence[Any]
) -> dict[str, float]:
    """Returns both systems' scores, the half-widths of their 95% confidence intervals, and the
    two-sided `p_value` of their difference. sacreBLEU fixes the seed."""
    systems = [("baseline", baseline), ("outputs", outputs)]
    _, columns = PairedTest(systems, {"metric": scorer}, references, test_type="bs")()
    del columns["System"]
    results: Any = columns.popitem()[1]
    before, after = results
    return {
        "score": float(after.score),
        "ci": float(after.ci),
        "baseline_score": float(before.score),
        "baseline_ci": float(before.ci),
        # sacreBLEU gives identical outputs its lowest p-value, as no resample differs by more.
        "p_value": 1.0 if after.score == before.score else float(after.p_value),
    }


def comparison_table(comparison: Mapping[str, Mapping[str, float]]) -> str:
    """Formats the result of `paired_bootstrap` for each metric."""
    rows = [["", "baseline (95% CI)", "outputs (95% CI)", "difference", "p-value"]]
    for name, found in comparison.items():
        before = f"{found['baseline_score']:.2f} +/- {found['baseline_ci']:.2f}"
        after = f"{found['score']:.2f} +/- {found['ci']:.2f}"
        difference = found["score"] - found["baseline_score"]
        rows.append([name, before, after, f"{difference:+.2f}", f"{found['p_value']:.3f}"])
    return "\n".join("{:<14} {:>17} {:>17} {:>11} {:>8}".format(*row) for row in rows)
