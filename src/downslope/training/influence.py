"""Rows that move the fit on their own, by Cook's distance.

With leverage h, Pearson residual t in standard deviations and k coefficients, leaving a row out
moves the coefficients by D = t²·h / (k·(1 − h)²) of their joint standard errors, squared.
"""

from __future__ import annotations

import numpy as np

from downslope.objective.loss import Floats
from downslope.rows import predict_scores
from downslope.rows.select import take_rows
from downslope.solvers import Result
from downslope.solvers.inference import Covariance, Withheld
from downslope.tables.labels import Mask
from downslope.training.dataset import Piece
from downslope.training.fitting import Fit
from downslope.training.record import Finding
from downslope.training.splits import Positions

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
    n_rows, n_coefficients = np.count_nonzero(fit.design.train), fit.result.coef.size + 1
    if not result or len(result.coef) > 1 or n_rows < _FEWEST_ROWS_PER_COEFFICIENT * n_coefficients:
        return None
    covariance = fit.predictor.covariance
    if result is not fit.result or (isinstance(covariance, Covariance) and covariance.robust):
        covariance = fit.objective.covariance(0.0, result, robust=False)
    if isinstance(covariance, Withheld) or covariance.robust:
        return None
    found: list[tuple[float, int]] = []
    for piece, inside in fit.design.chosen(fit.design.train):
        rows = np.flatnonzero(inside)
        if n_rows * (n_coefficients + 50) ** 2 > _CHEAP:
            rows = _extreme_rows(fit, result, piece, inside)
        leverage, squared_error = _measures(fit, result, covariance, piece, rows)
        # A level that only one row has gives it leverage 1 and no residual: 0/0.
        room = np.where(1 - leverage > 1e-11, 1 - leverage, np.inf)
        distances = squared_error * leverage / room**2 / n_coefficients
        least_wild = max(WILD_DEVIATIONS**2, WILD_SHARE * n_rows)
        is_wild = (squared_error > least_wild) & (not result.loss.classifies)
        picked = (distances > LARGEST_DISTANCE * (1 + (n_rows < FEW_ROWS))) | is_wild
        found += zip(distances[picked], piece.rows.start + rows[picked], strict=True)
    return _finding(sorted(found, reverse=True), result) if found else None


def _extreme_rows(fit: Fit, result: Result, piece: Piece, inside: Mask) -> Positions:
    """The rows with the least and the greatest residual, score or value of a number feature."""
    rows, block = np.flatnonzero(inside), piece.block
    scores = predict_scores(block, result.coef, result.intercept)[:, 0]
    with np.errstate(over="ignore"):
        errors = fit.design.outcome.as_fitted(piece.observed.target) - result.loss.mean(scores)
    columns = (
        c[rows] for c in (errors, scores, *([] if block.numbers is None else block.numbers.T))
    )
    return np.asarray(rows[np.unique([(c.argmin(), c.argmax()) for c in columns])])


def _measures(
    fit: Fit, result: Result, covariance: Covariance, piece: Piece, rows: Positions
) -> tuple[Floats, Floats]:
    """Each row's leverage and squared Pearson residual. Of a row that is several, one copy's."""
    block = take_rows([piece.block], [rows])
    loss, scores = result.loss, predict_scores(block, result.coef, result.intercept)
    slopes = loss.derivatives(fit.design.outcome.as_fitted(piece.observed.target[rows]), scores)[1]
    curvatures = np.maximum(loss.derivatives(loss.mean(scores), scores)[2], 1e-300)
    weights = piece.observed.weights[rows] if covariance.weights == "precisions" else 1.0
    # The squared loss is twice the half deviance that the other losses are.
    weights = weights / 2 if loss.name == "squared" else weights
    dispersion = 1.0 if loss.classifies else max(covariance.dispersion[0], 1e-300)
    assumed = 1.0 if covariance.degrees_of_freedom is None else dispersion
    leverage = weights * curvatures * covariance.score_variances(block)[:, 0] / assumed
    return leverage, weights * slopes**2 / curvatures / dispersion


def _finding(found: list[tuple[float, int]], result: Result) -> Finding:
    named = "rows " if found[1:] else "row "
    named += ", ".join(str(row + 1) for _, row in found[:_MOST_NAMED])
    more = f" and {len(found) - _MOST_NAMED:,} more" * (len(found) > _MOST_NAMED)
    advice = "--log on a column with far values"
    advice += ", or --loss huber for far targets" if result.loss.name == "squared" else ""
    return Finding(
        "influential",
        f"Influential rows: the fit leans heavily on {named}{more} "
        f"(from 1, below any header; Cook's distance up to {found[0][0]:.2g}). Check for mistakes, "
        f"or try {advice}.",
    )
