"""Least squares in closed form.

    H·w = 2/n · Xᵀy,  with H = 2/n · XᵀX + diag(l2)

The loss is quadratic, so one Newton step from any point lands on the optimum. H is factorised by
Cholesky, or through a QR of X where that would lose too much. Repeating the step with the same
factor (iterative refinement) then removes the factor's own rounding error.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.rows.rows import Evaluation, Rows
from downslope.rows.sweeps.exact import exact_gradient
from downslope.rows.sweeps.second_moments import gram_with_targets
from downslope.solvers.curvature.factored import MOST_PARAMETERS, Factor, Inverse
from downslope.solvers.problem import Point, Problem
from downslope.solvers.result import Result, Status
from downslope.solvers.tuned.ladder import Ladder
from downslope.solvers.tuned.quasi_newton import QuasiNewton
from downslope.solvers.tuned.run import Log, Run

_MOST_REFINEMENTS = 12
# With a reciprocal condition above this, each step gains at least ten digits.
_WELL_CONDITIONED = 1e-6
# Up to this much work a pass, double-double arithmetic takes well under a millisecond.
_CHEAP_TO_BE_EXACT = 2**17
# A step that gains this share of the first loss leaves about ten digits right, even in float32.
_SETTLED = 1e-14


def solve_normal(ladder: Ladder, *, polish: bool) -> Result:
    problem, rung = ladder.problem, ladder.rungs[-1]
    if not rung.is_exact:
        raise OptionError(
            f"Solver 'normal' needs fewer than {MOST_PARAMETERS:,} columns, and this problem has "
            f"{problem.rows.n_columns:,}. Use solver 'auto'."
        )
    point = first_pass(ladder)
    model = ladder.build(rung, point.parameters)
    assert isinstance(model, QuasiNewton)
    inverse = model.inverse
    log = Log(1)
    log.add(problem, point, 1.0)
    parameters = ladder.shortest(point.parameters - inverse(point.gradient))
    coef, intercept = problem.to_user(parameters)

    trusted = isinstance(inverse, Factor) and inverse.reciprocal_condition > _WELL_CONDITIONED
    if ladder.single:
        enough = _SETTLED * point.evaluation.losses
        _refine(ladder, inverse, coef, intercept, _MOST_REFINEMENTS, exactly=False, enough=enough)
    elif polish or not trusted:
        is_weak = isinstance(inverse, Factor) and not trusted
        exactly = problem.rows.work <= _CHEAP_TO_BE_EXACT or (is_weak and polish)
        rounds = 1 if trusted else _MOST_REFINEMENTS
        _refine(ladder, inverse, coef, intercept, rounds, exactly=exactly)
    run = Run(parameters, point, Status.CONVERGED, 0.0, **ladder.findings())
    return replace(run.result(problem, log), coef=coef, intercept=intercept)


def first_pass(ladder: Ladder) -> Point:
    """The intercept-only model. If the same read of X gives the Hessian, the ladder is told it."""
    problem = ladder.problem
    found = None if ladder.known is not None else from_one_read(problem, problem.rows)
    if found is None:
        return problem.intercept_only
    losses, gradient, hessian = found
    ladder.known = hessian[None]
    gradient[:, -1] *= problem.fit_intercept
    evaluation = Evaluation(losses, 4 * losses, gradient)
    return Point(problem.plain_parameters, float(losses.sum()), gradient, evaluation)


def from_one_read(problem: Problem, rows: Rows) -> tuple[Floats, Floats, Floats] | None:
    """The losses, gradient and Hessian on `rows` at the intercept-only model; None if wide."""
    moments = gram_with_targets(rows, problem.shift, problem.plain_parameters[:, -1])
    if moments is None:
        return None
    if not np.isfinite(moments.trace()):
        problem.refuse_overflow()
    width = problem.shape[1]
    return moments.diagonal()[width:], -2 * moments[width:, :width], 2 * moments[:width, :width]


def _refine(
    ladder: Ladder,
    inverse: Inverse,
    coef: Floats,
    intercept: Floats,
    rounds: int,
    *,
    exactly: bool,
    enough: Floats | float = 0.0,
) -> None:
    """Improve `coef` and `intercept` in place, in the user's units, where no digit is lost."""
    problem = ladder.problem
    last_gains = np.full(len(coef), np.inf)
    for _ in range(rounds):
        gradient = _gradient(problem, coef, intercept, exactly=exactly)
        step = -inverse(gradient)
        gains = -np.einsum("kj,kj->k", gradient, step)
        coef_step, intercept_step = problem.to_user(ladder.shortest(step))
        coef += coef_step
        intercept += intercept_step
        if not (gains < 0.1 * last_gains).any() or (gains <= enough).all():
            return
        last_gains = gains


def _gradient(problem: Problem, coef: Floats, intercept: Floats, *, exactly: bool) -> Floats:
    if not exactly:
        return problem.at(problem.from_user(coef, intercept)).gradient
    gradient = exact_gradient(problem.rows, problem.shift, np.column_stack((coef, intercept)))
    gradient[:, :-1] += problem.penalty.l2 * coef
    gradient[:, -1] *= problem.fit_intercept
    return gradient
