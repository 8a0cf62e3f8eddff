"""Newton's method with nothing added, for small problems that are well behaved.

    step = −H⁻¹·gradient,  or with L1 the step to the least of that quadratic plus the penalty

On a few thousand rows, the tuned solver's decisions cost more than the passes that they save. This
loop makes none: at the first sign of trouble it gives up, and the tuned solver starts afresh.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats
from downslope.rows.rows import Evaluation
from downslope.rows.sweeps.second_moments import second_order
from downslope.solvers.curvature.dependence import centred
from downslope.solvers.problem import Point, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.proximal import minimise_model
from downslope.solvers.tuned.run import FULL_PRECISION, Log, Run

_MOST_WORK = 2**18
_MOST_COLUMNS, _MOST_PARAMETERS, _FEW_ROWS = 64, 128, 400
_MOST_EPOCHS = 12
# A column with less than this share of its curvature to itself may be dependent on the others.
_LEAST_PIVOT = 1e-7


def _suits_plain_newton(problem: Problem) -> bool:
    rows, loss = problem.rows, problem.loss
    if loss.n_scores > 1 and not (loss.classifies and problem.penalty.is_smooth):
        return False
    is_narrow = rows.n_columns <= _MOST_COLUMNS or rows.n_rows <= _FEW_ROWS
    is_narrow &= math.prod(problem.shape) <= _MOST_PARAMETERS
    is_small = rows.is_in_memory and rows.work * loss.n_scores <= _MOST_WORK
    return loss.suits_newton and is_narrow and is_small and problem.fit_intercept


def try_plain_newton(problem: Problem, log: Log, start: Floats | None) -> Run | None:
    """The optimum to full precision, or None with `log` untouched."""
    if not _suits_plain_newton(problem):
        return None
    penalty, (n_scores, width) = problem.penalty, problem.shape
    differentiate = second_order(problem.rows, problem.loss, problem.shift)
    l1, l2 = np.zeros((2, *problem.shape))
    l1[:, :-1], l2[:, :-1] = penalty.l1, penalty.l2
    added = np.diag(l2.ravel())
    parameters = problem.plain_parameters if start is None else start
    points: list[Point] = []
    for _ in range(min(_MOST_EPOCHS, log.most_epochs - len(log.epochs))):
        sums, gradient, hessian = differentiate(parameters)
        if n_scores > 1 and not points:
            # Moving all classes alike has no curvature. Giving it some changes no step.
            added += np.tile(np.diag(hessian.diagonal()[:width]), (n_scores, n_scores)) / n_scores
        pull = l2 * parameters
        gradient += pull
        value = float(sums[0, 0] + 0.5 * np.vdot(pull, parameters))
        factor, step, failed = lapack.dposv(matrix := hessian + added, slope := gradient.ravel())
        if not penalty.is_smooth:
            value += float(np.vdot(l1, np.abs(parameters)))
        has_fallen = value <= points[-1].value * (1 + 1e-12) if points else 0 < value < np.inf
        if failed or not has_fallen:
            return None
        points.append(Point(parameters, value, gradient, Evaluation(sums[0], sums[1], gradient)))
        if penalty.is_smooth:
            gain = 0.5 * step.dot(slope)
        else:
            step = _proximal_step(matrix, slope, l1[0], penalty.positive, parameters[0])
            gain = 0.5 * step.dot(matrix.dot(step))
        parameters = parameters - step.reshape(n_scores, width)
        # The step squares the gap.
        if gain**2 <= 0.01 * FULL_PRECISION * value**2:
            break
    else:
        return None
    varies = centred(problem, hessian[width - 1, :width], hessian.diagonal()[:width])[1].all()
    if not (varies and (factor.diagonal() ** 2 > _LEAST_PIVOT * hessian.diagonal()).all()):
        return None
    for point in points:
        log.add(problem, point, 1.0)
    return Run(parameters, points[-1], Status.CONVERGED, FULL_PRECISION)


def _proximal_step(
    hessian: Floats, gradient: Floats, l1: Floats, positive: bool, parameters: Floats
) -> Floats:
    """What to take from the parameters. One that the penalty sends to 0 arrives there exactly."""
    unit = np.sqrt(hessian.diagonal())
    start, is_held = parameters * unit, np.full(len(unit), positive)
    is_held[-1] = False
    move = minimise_model(
        hessian / unit / unit[:, None], gradient / unit, l1 / unit, is_held, start
    )
    return np.where(start + move == 0, parameters, -move / unit)
