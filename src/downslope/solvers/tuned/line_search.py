"""How much of a step to take: all of it if that helps enough, else a shrinking share."""

import math

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import SQUARED, TWEEDIE_IDENTITY
from downslope.solvers.problem import Point, Problem

_ENOUGH = 1e-4  # Armijo's share of the promised decrease.
_MOST_TRIES = 40
# Values closer than this may differ by rounding alone.
NOISE = 1e-11


def search(problem: Problem, point: Point, step: Floats) -> tuple[Point, float] | None:
    """The point reached and the share taken, or None if no share of the step helps."""
    slope = _slope(problem, point, step, 1.0)
    if not slope < 0:
        return None
    share, is_quadratic = 1.0, problem.loss.kind == SQUARED and problem.penalty.is_smooth
    for _ in range(_MOST_TRIES):
        trial = problem.at(point.parameters + share * step)
        change = trial.value - point.value
        if is_quadratic and (best := _least_between(point, trial, share * step)) is not None:
            return best[0], best[1] * share
        if change <= _ENOUGH * share * slope:
            return trial, share
        if change == math.inf:
            # An overflow lies far beyond any useful step, but a mean of 0 may lie just beyond.
            share *= 0.4 if problem.loss.kind == TWEEDIE_IDENTITY else 0.01
            continue
        # Near the optimum, values drown in rounding long before slopes do.
        arriving = _slope(problem, trial, step, -1.0)
        if arriving <= 0 or (change <= NOISE * abs(point.value) and arriving <= -0.9 * slope):
            return trial, share
        parabola = -0.5 * share * slope / (change - share * slope)
        share *= min(0.5, max(0.1, parabola))
    return None


def _least_between(point: Point, trial: Point, step: Floats) -> tuple[Point, float] | None:
    """A quadratic's lowest point on the line through two, which takes no pass to evaluate.

    None where the trial is that point already, or rounding could spoil the interpolation.
    """
    change = trial.gradient - point.gradient
    slope, curvature = float(np.vdot(point.gradient, step)), float(np.vdot(change, step))
    share = -slope / curvature if curvature > 0 and trial.value < math.inf else 0.0
    value = point.value + 0.5 * share * slope
    if not (1e-3 < share < 1e3 and abs(share - 1) > 1e-3 and value > 1e-3 * point.value):
        return None
    parameters, gradient = point.parameters + share * step, point.gradient + share * change
    return Point(parameters, value, gradient, trial.evaluation), share


def _slope(problem: Problem, point: Point, step: Floats, side: float) -> float:
    """The objective's slope along `step`, just after the point (side 1) or just before (−1)."""
    slope = float(np.vdot(point.gradient, step))
    if problem.penalty.is_smooth:
        return slope
    coef, move = point.parameters[:, :-1], step[:, :-1]
    growth = np.where(coef == 0, side * np.abs(move), np.sign(coef) * move)
    return slope + float((growth @ problem.penalty.l1).sum())
