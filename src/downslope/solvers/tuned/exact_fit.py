"""Positive least squares on so many columns that every row can be fitted exactly.

    minimise ‖w‖²/2   subject to   A·w = b,  w ≥ 0

Among the many exact fits this is the one of least norm. It is w = max(Aᵀ·λ, 0), where λ, with an
entry a row, maximises b·λ − ‖w‖²/2. Newton's method finds that in a few steps (Mangasarian 2004).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, qr

from downslope.arrays import Floats
from downslope.objective.formulas import SQUARED
from downslope.rows.columns import Columns
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result, Status
from downslope.solvers.tuned.ladder import named_constants
from downslope.solvers.tuned.run import Log, Run, where

# With fewer columns a row an exact fit is unlikely, and the descent shows that sooner.
_COLUMNS_PER_ROW = 2
_USUAL_STEPS = 40
_EXACT = 1e-12
# Shares of the Hessian's trace. QR can tell apart twice as many digits as Cholesky's method.
_DAMPING, _DAMPING_BY_QR = 1e-12, 1e-28
# Where the columns' lengths differ by more than this, those digits are needed.
_EVEN = 100
# Where there is no exact fit, λ runs off along a direction that turns columns away.
_RUNAWAY = 1e8

_Solver = Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]


def may_fit_exactly(problem: Problem) -> bool:
    rows, penalty, loss = problem.rows, problem.penalty, problem.loss
    if not (penalty.positive and loss.kind == SQUARED and loss.n_scores == 1):
        return False
    is_wide = rows.n_columns >= rows.n_rows
    is_modest = rows.is_in_memory and rows.n_rows * rows.n_columns <= MOST_PARAMETERS**2
    return is_wide and is_modest and not (penalty.l1.any() or penalty.l2.any())


def exactly_or(problem: Problem, descend: Callable[[], Result]) -> Result:
    """The exact fit of least norm, or if there is none, what `descend` finds."""
    if problem.rows.n_columns >= _COLUMNS_PER_ROW * problem.rows.n_rows:
        return _fit_exactly(problem) or descend()
    found = descend()
    loss = problem.at(problem.from_user(found.coef, found.intercept)).value
    return (loss <= _EXACT * problem.intercept_only.value and _fit_exactly(problem)) or found


def _fit_exactly(problem: Problem) -> Result | None:
    """The optimum, or None if no exact fit is found."""
    start, source = problem.intercept_only, Columns(problem.rows, problem.shift)
    ones = source.ones * problem.fit_intercept
    columns = source.take(np.arange(problem.rows.n_columns)) * source.ones
    constant, means, level = problem.constant_columns, columns @ ones, source.net_targets[0] @ ones
    columns -= np.outer(means, ones)
    varying, coef = np.flatnonzero(~constant), np.zeros(len(columns))
    found = _shortest_positive(columns[varying], source.net_targets[0] - level * ones, ones)
    if found is None:
        return None
    coef[varying] = found
    parameters, log = np.append(coef, level - means @ coef)[None], Log(1)
    log.add(problem, start, 1.0)
    findings = named_constants(problem, constant), where(~constant)
    return Run(parameters, start, Status.CONVERGED, 0.0, *findings).result(problem, log)


def _shortest_positive(columns: Floats, targets: Floats, null: Floats) -> Floats | None:
    """`columns` is Aᵀ, and centring has left it nothing along the unit vector `null`."""
    if not len(columns):
        return None
    lengths, steps = np.linalg.norm(columns, axis=1), _USUAL_STEPS + len(targets) // 4
    if lengths.max() < _EVEN * lengths.min():
        return _newton(columns, targets, null, _by_cholesky, steps)
    # Whether there is an exact fit does not depend on the units, and shows soonest without them.
    if _newton(columns / lengths[:, None], targets, null, _by_cholesky, steps) is None:
        return None
    # Householder's method keeps columns in small units only if the large ones come first.
    order = np.argsort(-lengths)
    coef = _newton(columns[order], targets, null, _by_qr, 10 * steps)
    return None if coef is None else coef[np.argsort(order)]


def _newton(
    columns: Floats, targets: Floats, null: Floats, solve: _Solver, most_steps: int
) -> Floats | None:
    """It keeps `pulls`, which is Aᵀ·λ, and not λ itself."""
    pulls, is_on = np.zeros(len(columns)), np.ones(len(columns), bool)
    for _ in range(most_steps):
        coef = pulls.clip(min=0.0)
        misses = targets - coef @ columns
        if np.linalg.norm(misses) <= _EXACT * np.linalg.norm(targets):
            return coef
        step, own_moves = solve(columns[is_on], misses - null * (null @ misses), null)
        moves = columns @ step
        moves[is_on] = own_moves
        if not (share := _best_share(pulls, moves, step @ misses)) < np.inf:
            break
        pulls += share * moves
        is_on = pulls > 0
        if solve is _by_cholesky and -pulls.min() > _RUNAWAY * pulls.max():
            break
    return None


def _by_cholesky(columns: Floats, misses: Floats, null: Floats) -> tuple[Floats, Floats]:
    """The step in λ, and how it moves these columns' pulls."""
    hessian = columns.T @ columns
    hessian += hessian.trace() / len(null) * np.outer(null, null)
    hessian.flat[:: len(hessian) + 1] += _DAMPING * hessian.trace() + 1e-300
    step = lapack.dposv(hessian, misses)[1]
    return step, columns @ step


def _by_qr(columns: Floats, misses: Floats, null: Floats) -> tuple[Floats, Floats]:
    size = np.linalg.norm(columns) + 1e-150
    stacked = np.vstack((size * null, columns, size * _DAMPING_BY_QR**0.5 * np.eye(len(null))))
    basis, upper = qr(stacked, mode="economic", check_finite=False)
    half = lapack.dtrtrs(upper, misses, trans=1)[0]
    return lapack.dtrtrs(upper, half)[0], basis[1 : 1 + len(columns)] @ half


def _best_share(pulls: Floats, moves: Floats, slope: float) -> float:
    """Where the dual's slope along a step reaches 0. It bends wherever a pull changes sign."""
    crossing = np.flatnonzero(np.where(pulls > 0, moves < 0, moves > 0))
    crossing = crossing[np.argsort(-pulls[crossing] / moves[crossing])]
    starts = np.append(0.0, -pulls[crossing] / moves[crossing])
    squares = moves[crossing] ** 2
    joining, leaving = squares * (moves[crossing] > 0), squares * (moves[crossing] < 0)
    steady = (moves**2) @ ((pulls > 0) & (moves > 0))
    falls = steady + np.append(0.0, joining.cumsum()) + np.append(leaving[::-1].cumsum()[::-1], 0.0)
    slopes = slope - np.append(0.0, (falls[:-1] * np.diff(starts)).cumsum())
    last = np.count_nonzero(slopes > 0) - 1
    return float(starts[last] + slopes[last] / falls[last]) if last >= 0 and falls[last] else np.inf
