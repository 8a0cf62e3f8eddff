"""The way back from a model of the target's logarithm to the target's own scale."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats
from downslope.phrases import counted
from downslope.rows.shelves import Shelf

# The scores, targets and weights of one or more rows.
Scored = tuple[Floats, Floats, Floats]

# A fit that misses no training row by 1% is trusted to ten times the largest target.
_EXACT, _HEADROOM = 0.01, math.log(10)


@dataclass(frozen=True)
class Unlog:
    """prediction = factor · exp(min(score, ceiling)) − shift. Part of the model file.

    The exponential of a mean logarithm falls short of the mean, which `factor` makes up for. And
    it would turn one outlying cell into an absurd prediction, which `ceiling` prevents.
    """

    factor: float
    ceiling: float
    shift: float

    def __call__(self, scores: Floats) -> Floats:
        return np.maximum(self.factor * np.exp(np.minimum(scores, self.ceiling)) - self.shift, 0.0)

    def describe(self, n_capped: int) -> str:
        largest = self(np.array([self.ceiling]))[0]
        return (
            f"Capped {counted(n_capped, 'prediction')} at {largest:,.6g}, as a log target does. "
            "--loss gamma also has effects that multiply, and no cap."
        )


def learn_unlog(rows: Shelf[Scored], shift: float, *, is_mean: bool, forecasts: bool) -> Unlog:
    """Learn the way back from the training rows."""
    ceiling = _ceiling(rows, shift, forecasts)

    def totals(scored: Scored) -> Floats:
        scores, target, weights = scored
        terms = target + shift, np.exp(np.minimum(scores, ceiling))
        return np.array([(weights * term).sum() for term in terms])

    sums = np.sum(list(rows.map(totals)), axis=0)
    # A quantile of the logarithm is the logarithm of the quantile, and needs no factor.
    return Unlog(float(sums[0] / sums[1]) if is_mean else 1.0, ceiling, shift)


def _ceiling(rows: Shelf[Scored], shift: float, forecasts: bool) -> float:
    """No higher than any training row's target or score, unless there is cause to go beyond."""

    def ends(scored: Scored) -> tuple[float, ...]:
        scores, logs = scored[0], np.log(scored[1] + shift)
        return -logs.min(), logs.max(), scores.max(), np.abs(logs - scores).max()

    below, top, top_score, worst_miss = np.max(list(rows.map(ends)), axis=0).tolist()
    if forecasts:
        # The targets may grow as much again as they have.
        return float(top + max(_HEADROOM, top + below))
    return float(top + _HEADROOM if worst_miss < _EXACT else min(top, top_score))
