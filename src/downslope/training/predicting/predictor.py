"""Everything that a prediction depends on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.rows import Block, predict_scores
from downslope.solvers.inference import Covariance, Estimates, Withheld
from downslope.tables import Encoder
from downslope.training.data.outcome import Outcome
from downslope.training.predicting.log_target import Unlog

# The exponential of a larger score would overflow.
_LARGEST_SCORE = 700.0


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted model without its history.

    Attributes:
        coef: (scores, features), in the file's units.
        intercept: (scores,).
        spreads: Each feature's standard deviation over the training rows.
        baseline: What a model with no features predicts, in the form that `values` gives.
        unlog: The way back from a log target.
        covariance: Of the coefficients, or why there is none.
    """

    outcome: Outcome
    encoder: Encoder
    coef: Floats
    intercept: Floats
    spreads: Floats
    baseline: Floats
    unlog: Unlog | None
    covariance: Covariance | Withheld

    def scores(self, block: Block) -> Floats:
        return predict_scores(block, self.coef, self.intercept)

    def values(self, scores: Floats) -> Floats:
        """Scores as they are judged: unchanged for classes, else in the target's units."""
        if self.unlog is not None:
            return self.unlog(scores)
        return bounded_exp(scores) if self.outcome.loss.has_log_link else scores

    def estimates(self, level: float = 0.95) -> Estimates | None:
        """Standard errors, p-values and confidence intervals, unless they are withheld."""
        if isinstance(self.covariance, Withheld):
            return None
        return self.covariance.estimates(self.coef, self.intercept, level)


def bounded_exp(scores: Floats) -> Floats:
    return np.exp(np.minimum(scores, _LARGEST_SCORE))


def likeliest(scores: Floats) -> Indices:
    """The class that each row's scores favour."""
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)
