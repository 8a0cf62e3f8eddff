"""Positive least squares on so many columns that every row can be fitted exactly.

    minimise ‖w‖²/2   subject to   A·w = b,  w ≥ 0

Among the many exact fits this is the one of least norm. It is w = max(Aᵀ·λ, 0), where λ, with an
entry a row, maximises b·λ − ‖w‖²/2. Newton's method finds that in a few steps (Mangasarian 2004).
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats
from downslope.objective.formulas import SQUARED
from downslope.rows.columns import Columns
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result, Status
from downslope.solvers.tuned.ladder import named_constants
from downslope.solvers.tuned.run import Log, Run, where

# With fewer columns a row, an exact fit with no negative coefficient is unlikely.
_COLUMNS_PER_ROW = 2
_MOST_STEPS = 30
_EXACT, _DAMPING = 1e-13, 1e-12


def may_fit_exactly(problem: Problem) -> bool:
    rows, penalty, loss = problem.rows, problem.penalty, problem.loss
    if not (penalty.positive and loss.kind == SQUARED and loss.n_scores == 1):
        return False
    is_wide = rows.n_columns >= _COLUMNS_PER_ROW * rows.n_rows
    is_modest = rows.is_in_memory and rows.n_rows * rows.n_columns <= MOST_PARAMETERS**2
    return is_wide and is_modest and not (penalty.l1.any() or penalty.l2.any())


def fit_exactly(problem: Problem) -> Result | None:
    """The optimum, or None if no exact fit is found."""
    start, source = problem.intercept_only, Columns(problem.rows, problem.shift)
    ones = source.ones * problem.fit_intercept
    columns = source.take(np.arange(problem.rows.n_columns)) * source.ones
    constant, means, level = problem.constant_columns, columns @ ones, source.net_targets[0] @ ones
    columns -= np.outer(means, ones)
    columns[constant] = 0.0
    coef = _shortest_positive(columns, source.net_targets[0] - level * ones, ones)
    if coef is None:
        return None
    parameters, log = np.append(coef, level - means @ coef)[None], Log(1)
    log.add(problem, start, 1.0)
    findings = named_constants(problem, constant), where(~constant)
    return Run(parameters, start, Status.CONVERGED, 0.0, *findings).result(problem, log)


def _shortest_positive(columns: Floats, targets: Floats, null: Floats) -> Floats | None:
    """`columns` is Aᵀ, and centring has left it nothing along the unit vector `null`."""
    pulls, is_on = np.zeros(len(columns)), np.ones(len(columns), bool)
    for _ in range(_MOST_STEPS):
        coef = pulls.clip(min=0.0)
        misses = targets - coef @ columns
        if misses @ misses <= _EXACT**2 * (targets @ targets):
            return coef
        hessian = columns[is_on].T @ columns[is_on]
        hessian += hessian.trace() / len(null) * np.outer(null, null)
        hessian.flat[:: len(hessian) + 1] += _DAMPING * hessian.trace()
        _, step, failed = lapack.dposv(hessian, misses)
        if failed:
            return None
        moves = columns @ step
        # The slope along the step falls steadily. Stop short of where it turns well negative.
        for share in 0.5 ** np.arange(20):
            slope = step @ targets - (pulls + share * moves).clip(min=0.0) @ moves
            if slope >= -0.5 * (step @ misses):
                break
        pulls += share * moves
        is_on = pulls > 0
    return None
