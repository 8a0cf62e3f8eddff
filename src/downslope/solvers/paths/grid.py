"""The strengths worth trying, from the data: weighted means only, so weight k equals k copies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import HUBER, QUANTILE
from downslope.objective.penalty import Penalty
from downslope.rows.threads import serial_blas
from downslope.solvers.curvature.wide import Diagonal
from downslope.solvers.dispatch import solve
from downslope.solvers.joining import urgencies
from downslope.solvers.options import Descent
from downslope.solvers.problem import Point, Problem
from downslope.solvers.tuned.minimise import minimise
from downslope.solvers.tuned.run import Goal, Log

# Ridge strengths, as multiples of the columns' curvature.
_STRONGEST_RIDGE, _WEAKEST_RIDGE = 30.0, 1e-5
# The quantile's corner is rounded over this share of a typical residual, to find its slope.
_NARROW = 1e-3


def strength_grid(problem: Problem, count: int = 100, ratio: float | None = None) -> Floats:
    """`count` falling strengths, even in their logarithms; the last is `ratio` times the first.

    With L1 the first is the least that keeps every penalised coefficient at 0. Ridge has no such
    strength, so its grid spans the curvature: from nearly all shrinkage to nearly none.
    """
    with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        if problem.penalty.l1.any():
            is_wide = problem.rows.n_columns > problem.rows.total_weight
            top, usual_ratio = _first_to_enter(problem), 1e-2 if is_wide else 1e-4
        else:
            top, usual_ratio = _ridge_range(problem)
    # Where no column is of any use, every strength gives the same model.
    top = top if 0 < top < np.inf else 1.0
    return np.asarray(top * np.geomspace(1.0, ratio or usual_ratio, count))


def _first_to_enter(problem: Problem) -> float:
    gradient, penalty = _fully_shrunk(problem, _NARROW)[1].gradient[:, :-1], problem.penalty
    return float(urgencies(gradient, penalty)[:, penalty.l1 > 0].max())


def _ridge_range(problem: Problem) -> tuple[float, float]:
    plain, point = _fully_shrunk(problem, 1.0)
    spread = Diagonal(plain, point.parameters).inverse.mean(axis=0) * problem.penalty.l2
    if not spread.any():
        return 1.0, _WEAKEST_RIDGE
    curvatures = 1.0 / spread[spread > 0]
    # The largest eigenvalue lies between the largest entry of the diagonal and their sum.
    top = _STRONGEST_RIDGE * np.sqrt(curvatures.max()) * np.sqrt(curvatures.sum())
    return float(top), float(_WEAKEST_RIDGE * np.median(curvatures) / top)


def _fully_shrunk(problem: Problem, width: float) -> tuple[Problem, Point]:
    """The problem without its penalty, at the optimum under an infinite one."""
    free, loss = np.flatnonzero(problem.penalty.free), problem.loss
    plain = replace(problem, penalty=Penalty.none(problem.rows.n_columns))
    point = plain.intercept_only
    is_level = np.abs(point.gradient[:, -1]).max() <= 1e-10 * np.abs(point.gradient).max()
    if is_level and not len(free) and loss.kind not in (HUBER, QUANTILE):
        return plain, point
    parameters, small = np.zeros(problem.shape), problem.of_columns(free)
    if loss.kind == QUANTILE:
        spread = plain.typical_residual()
        loss = loss._replace(scale=max(width * spread, plain.finest_scale(spread)))
        fitted = minimise(replace(small, loss=loss), Goal(1e-12), Log(1000)).parameters
    else:
        result = solve(small, Descent(), polish=True)
        loss, fitted = result.loss, small.from_user(result.coef, result.intercept)
    parameters[:, np.append(free, -1)] = fitted
    plain = replace(plain, loss=loss)
    return plain, plain.at(parameters)
