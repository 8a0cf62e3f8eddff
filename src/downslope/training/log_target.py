"""The way back from a model of the target's logarithm to the target's own scale."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from downslope.objective.loss import Floats
from downslope.tables.names import counted

# The scores, targets and weights of some rows.
Scored = tuple[Floats, Floats, Floats]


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


def learn_unlog(
    scored: Callable[[], Iterable[Scored]], shift: float, *, is_mean: bool, forecasts: bool
) -> Unlog:
    """Learn the way back from the training rows, which `scored` goes through afresh each time.

    The ceiling is twice the largest target, or the largest target itself where that suits the
    training rows clearly better. A forecast may grow as much again as the targets did.
    """
    ranges = [(target.min(), target.max()) for _, target, _ in scored()]
    bottom, top = math.log(np.min(ranges) + shift), math.log(np.max(ranges) + shift)
    headroom = max(math.log(2), top - bottom) if forecasts else math.log(2)

    def fitted(ceiling: float) -> tuple[Unlog, float]:
        sums = np.zeros(2)
        for scores, target, weights in scored():
            sums += weights @ (target + shift), weights @ np.exp(np.minimum(scores, ceiling))
        # A quantile of the logarithm is the logarithm of the quantile, and needs no factor.
        unlog = Unlog(float(sums[0] / sums[1]) if is_mean else 1.0, ceiling, shift)
        return unlog, sum(float(w @ (unlog(z) - y) ** 2) for z, y, w in scored())

    (loose, loose_error), (tight, tight_error) = fitted(top + headroom), fitted(top)
    return tight if tight_error < 0.99 * loose_error and not forecasts else loose
