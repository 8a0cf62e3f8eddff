"""The fit at one strength, helped by what a path has found."""

from __future__ import annotations

import numpy as np

from downslope.rows.threads import serial_blas
from downslope.solvers.dispatch import checked, solve, wants_polish
from downslope.solvers.normal import solve_normal
from downslope.solvers.options import Descent
from downslope.solvers.paths.path import Stop
from downslope.solvers.paths.quadratic import Quadratic
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result, Status
from downslope.solvers.tuned.ladder import Form, Ladder
from downslope.solvers.tuned.proximal import ProximalNewton
from downslope.solvers.tuned.run import Log, Run, where

# Below this much work a pass, a fresh Gram matrix costs next to nothing.
_CHEAP = 2**18
_SETTLED = 1e-12


def refit(problem: Problem, descent: Descent, near: Stop | None, known: Quadratic | None) -> Result:
    """Solve from a `near` optimum, and with the `known` Hessian where that is sure to do."""
    start = near and near.as_result(problem)
    result = None
    if known is not None and not descent.is_textbook:
        with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
            is_plain = problem.loss.n_scores == 1 and not problem.penalty.free.any()
            if problem.penalty.is_smooth:
                result = _in_closed_form(problem, known, polish=wants_polish(problem, descent))
            elif is_plain and problem.rows.work > _CHEAP:
                result = _two_newton_steps(problem, start, known)
    return solve(problem, descent, start) if result is None else checked(result)


def _in_closed_form(problem: Problem, known: Quadratic, *, polish: bool) -> Result | None:
    ladder = Ladder(problem)
    ladder.known = known.hessian[None]
    return solve_normal(ladder, polish=polish) if ladder.rungs[-1].form is Form.WHOLE else None


def _two_newton_steps(problem: Problem, start: Result | None, known: Quadratic) -> Result | None:
    """The first lands on the optimum. The second shows whether it has, and removes rounding."""
    model, log = ProximalNewton(problem, known.hessian.copy()), Log(2)
    parameters = known.origin if start is None else problem.from_user(start.coef, start.intercept)
    while not log.is_full:
        point = problem.at(parameters)
        step, gain = model.propose(point)
        log.add(problem, point, 1.0)
        parameters = parameters + step
    if not gain < _SETTLED * point.value:
        return None
    run = Run(parameters, point, Status.CONVERGED, gain / point.value, where(model.constant))
    return run.result(problem, log)
