"""Newton's method with nothing added, for small problems that are well behaved.

    step = −H⁻¹·gradient

On a few thousand rows, the tuned solver's decisions cost more than the passes that they save. This
loop makes none: at the first sign of trouble it gives up, and the tuned solver starts afresh.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from downslope.objective.loss import Floats
from downslope.rows.rows import Evaluation
from downslope.rows.second_moments import second_order
from downslope.solvers.curvature.dependence import centred
from downslope.solvers.problem import Point, Problem
from downslope.solvers.result import Status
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
    is_smooth = loss.can_separate and loss.gives_true_curvature and penalty.is_smooth
    if not (is_small and is_smooth and loss.n_scores == 1 and problem.fit_intercept):
        return None
    differentiate = second_order(rows, loss, problem.shift)
    l2 = np.append(penalty.l2, 0.0)
    ridge = np.diag(l2)
    parameters = problem.plain_parameters if start is None else start
    points: list[Point] = []
    for _ in range(min(_MOST_EPOCHS, log.most_epochs - len(log.epochs))):
        sums, gradient, hessian = differentiate(parameters)
        pull = l2 * parameters[0]
        gradient += pull
        value = float(sums[0, 0] + 0.5 * pull.dot(parameters[0]))
        factor, step, failed = lapack.dposv(hessian + ridge, gradient[0])
        if failed or not (value <= points[-1].value * (1 + 1e-12) if points else value > 0):
            return None
        points.append(Point(parameters, value, gradient, Evaluation(sums[0], sums[1], gradient)))
        parameters = parameters - step
        # The step squares the gap.
        if (0.5 * step.dot(gradient[0])) ** 2 <= 0.01 * FULL_PRECISION * value**2:
            break
    else:
        return None
    varies = centred(problem, hessian[-1], hessian.diagonal())[1].all()
    if not (varies and (factor.diagonal() ** 2 > _LEAST_PIVOT * hessian.diagonal()).all()):
        return None
    for point in points:
        log.add(problem, point, 1.0)
    return Run(parameters, points[-1], Status.CONVERGED, FULL_PRECISION)
