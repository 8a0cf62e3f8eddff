"""Newton's method with nothing added, for small problems that are well behaved.

    step = −H⁻¹·gradient,  or with L1 the step to the least of that quadratic plus the penalty

On a few thousand rows, the tuned solver's decisions cost more than the passes that they save. This
loop makes none: at the first sign of trouble it gives up, and the tuned solver starts afresh.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats
from downslope.objective.formulas import HUBER, QUANTILE
from downslope.rows.rows import Evaluation
from downslope.rows.sweeps.second_moments import second_order
from downslope.solvers.curvature.dependence import centred
from downslope.solvers.problem import Point, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.proximal import minimise_model
from downslope.solvers.tuned.run import FULL_PRECISION, Log, Run

_MOST_WORK = 2**18
_MOST_COLUMNS = 64
_MOST_EPOCHS = 10
# A column with less than this share of its curvature to itself may be dependent on the others.
_LEAST_PIVOT = 1e-7


def try_plain_newton(problem: Problem, log: Log, start: Floats | None) -> Run | None:
    """The optimum to full precision, or None with `log` untouched."""
    rows, loss, penalty = problem.rows, problem.loss, problem.penalty
    is_small = rows.is_in_memory and rows.work <= _MOST_WORK and rows.n_columns <= _MOST_COLUMNS
    is_smooth = loss.gives_true_curvature and loss.kind not in (HUBER, QUANTILE)
    if not (is_small and is_smooth and loss.n_scores == 1 and problem.fit_intercept):
        return None
    differentiate = second_order(rows, loss, problem.shift)
    l2 = np.append(penalty.l2, 0.0)
    ridge, l1 = np.diag(l2), None if penalty.is_smooth else np.append(penalty.l1, 0.0)
    parameters = problem.plain_parameters if start is None else start
    points: list[Point] = []
    for _ in range(min(_MOST_EPOCHS, log.most_epochs - len(log.epochs))):
        sums, gradient, hessian = differentiate(parameters)
        pull = l2 * parameters[0]
        gradient += pull
        value = float(sums[0, 0] + 0.5 * pull.dot(parameters[0]))
        factor, step, failed = lapack.dposv(hessian + ridge, gradient[0])
        if l1 is not None:
            value += float(l1.dot(np.abs(parameters[0])))
        if failed or not (
            value <= points[-1].value * (1 + 1e-12) if points else 0 < value < np.inf
        ):
            return None
        points.append(Point(parameters, value, gradient, Evaluation(sums[0], sums[1], gradient)))
        if l1 is None:
            gain = 0.5 * step.dot(gradient[0])
        else:
            step = _proximal_step(hessian + ridge, gradient[0], l1, penalty.positive, parameters[0])
            gain = 0.5 * step.dot((hessian + ridge).dot(step))
        parameters = parameters - step
        # The step squares the gap.
        if gain**2 <= 0.01 * FULL_PRECISION * value**2:
            break
    else:
        return None
    varies = centred(problem, hessian[-1], hessian.diagonal())[1].all()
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
