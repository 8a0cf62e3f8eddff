"""Rows that move the fit on their own, by Cook's distance.

With leverage h, Pearson residual t in standard deviations and k coefficients, leaving a row out
moves the coefficients by D = t²·h / (k·(1 − h)²) of their joint standard errors, squared.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats, Indices, Mask
from downslope.objective.loss import Loss
from downslope.rows import predict_scores
from downslope.rows.blocks.select import copy_rows
from downslope.solvers.inference import Covariance, Withheld
from downslope.training.data.design import Piece
from downslope.training.data.outcome import Outcome
from downslope.training.fitting.fit import Fit
from downslope.training.record import Finding

# Among few rows, one of them is often this far by chance, and it takes twice as much.
LARGEST_DISTANCE, FEW_ROWS = 0.5, 100
# A target is wild if it is this many standard deviations out and has this share of all the error.
WILD_DEVIATIONS, WILD_SHARE = 5.0, 0.1
# Past about this much work, only rows that are extreme in some way are examined.
_CHEAP = 5e8
_FEWEST_ROWS_PER_COEFFICIENT = 4
_MOST_NAMED = 5


def find_influential(fit: Fit) -> Finding | None:
    """Judged without the penalty, which an outlier may have brought on."""
    result = fit.penalty.unpenalised if fit.penalty.choice.alpha else fit.result
    n_rows, n_coefficients = fit.design.train.size, fit.result.coef.size + 1
    if not result or len(result.coef) > 1 or n_rows < _FEWEST_ROWS_PER_COEFFICIENT * n_coefficients:
        return None
    covariance = fit.predictor.covariance
    if result is not fit.result or (isinstance(covariance, Covariance) and covariance.robust):
        covariance = fit.objective.covariance(0.0, result, robust=False)
    if isinstance(covariance, Withheld) or covariance.robust:
        return None
    design = fit.design
    search = _Search(design.outcome, result.loss, result.coef, result.intercept, covariance, n_rows)
    by_chunk = list(design.train.having_rows(design.pieces.map(search, design.train.masks)))
    worst = sorted((row for _, rows in by_chunk for row in rows), reverse=True)
    return _finding(worst, sum(count for count, _ in by_chunk), result.loss) if worst else None


@dataclass(frozen=True)
class _Search:
    """Looks through one piece of the `n_rows` training rows."""

    outcome: Outcome
    loss: Loss
    coef: Floats
    intercept: Floats
    covariance: Covariance
    n_rows: int

    def __call__(self, piece: Piece, inside: Mask) -> tuple[int, list[tuple[float, int]]]:
        """How many rows are influential, and the distance and position of the worst."""
        n_rows, n_coefficients = self.n_rows, self.coef.size + 1
        is_cheap = n_rows * (n_coefficients + 50) ** 2 <= _CHEAP
        rows = np.flatnonzero(inside) if is_cheap else self._extreme_rows(piece, inside)
        leverage, squared_error = self._measures(piece, rows)
        # A level that only one row has gives it leverage 1 and no residual: 0/0.
        room = np.where(1 - leverage > 1e-11, 1 - leverage, np.inf)
        distances = squared_error * leverage / room**2 / n_coefficients
        least_wild = max(WILD_DEVIATIONS**2, WILD_SHARE * n_rows)
        is_wild = (squared_error > least_wild) & (not self.loss.classifies)
        picked = (distances > LARGEST_DISTANCE * (1 + (n_rows < FEW_ROWS))) | is_wild
        found = sorted(zip(distances[picked], piece.start + rows[picked], strict=True))
        return len(found), found[-_MOST_NAMED:]

    def _extreme_rows(self, piece: Piece, inside: Mask) -> Indices:
        """The rows with the least and the greatest residual, score or value of a number feature."""
        block, rows = piece.block, np.flatnonzero(inside)
        scores = predict_scores(block, self.coef, self.intercept)[:, 0]
        with np.errstate(over="ignore"):
            errors = self.outcome.as_fitted(piece.observed.target) - self.loss.mean(scores)
        found = []
        for column in (errors, scores, *([] if block.numbers is None else block.numbers.T)):
            for pick in (np.ndarray.argmin, np.ndarray.argmax):
                # Most rows are inside, and picking them out costs more than a search.
                row = pick(column)
                found.append(row if inside[row] else rows[pick(column.take(rows))])
        return np.unique(found)

    def _measures(self, piece: Piece, rows: Indices) -> tuple[Floats, Floats]:
        """Each row's leverage and squared Pearson residual; of a row that is several, a copy's."""
        block, seen = copy_rows(piece.block, rows), piece.observed.of_rows(rows)
        loss, covariance = self.loss, self.covariance
        scores = predict_scores(block, self.coef, self.intercept)
        slopes = loss.derivatives(self.outcome.as_fitted(seen.target), scores)[1]
        curvatures = np.maximum(loss.derivatives(loss.mean(scores), scores)[2], 1e-300)
        weights = seen.weights_in(seen.usable) if covariance.weights == "precisions" else 1.0
        # The squared loss is twice the half deviance that the other losses are.
        weights = weights / 2 if loss.name == "squared" else weights
        dispersion = 1.0 if loss.classifies else max(covariance.dispersion[0], 1e-300)
        assumed = 1.0 if covariance.degrees_of_freedom is None else dispersion
        leverage = weights * curvatures * covariance.score_variances(block)[:, 0] / assumed
        return leverage, weights * slopes**2 / curvatures / dispersion


def _finding(found: list[tuple[float, int]], count: int, loss: Loss) -> Finding:
    named = "rows " if found[1:] else "row "
    named += ", ".join(str(row + 1) for _, row in found[:_MOST_NAMED])
    more = f" and {count - _MOST_NAMED:,} more" * (count > _MOST_NAMED)
    advice = "--log on a column with far values"
    advice += ", or --loss huber for far targets" if loss.name == "squared" else ""
    return Finding(
        "influential",
        f"Influential rows: the fit leans heavily on {named}{more} "
        f"(from 1, below any header; Cook's distance up to {found[0][0]:.2g}). Check for mistakes, "
        f"or try {advice}.",
    )
