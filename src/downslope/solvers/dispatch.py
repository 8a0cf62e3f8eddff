"""Which solver a fit goes to."""

from __future__ import annotations

import numpy as np

from downslope.errors import DataError
from downslope.rows.threads import serial_blas
from downslope.solvers.normal import solve_normal
from downslope.solvers.options import Descent
from downslope.solvers.pairing import check_pairing
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result, Status
from downslope.solvers.tuned.auto import solve_auto
from downslope.solvers.tuned.ladder import Ladder
from downslope.solvers.watch import UNWATCHED, Watch

# Up to this much work a pass (a million cells), full precision costs a few milliseconds.
_SMALL = 2**20
_MANY_COLUMNS = 1000


def solve(
    problem: Problem,
    descent: Descent,
    start: Result | None = None,
    *,
    polish: bool = False,
    watch: Watch = UNWATCHED,
) -> Result:
    """Minimise the problem's objective, from an earlier result if one is given.

    `polish` asks "auto" and "normal" for full precision, which small problems get anyway. Only
    the textbook solvers are watched by validation rows and callbacks.
    """
    check_pairing(descent, problem.loss, problem.penalty.is_smooth)
    polish = polish or wants_polish(problem, descent)
    # Solvers try steps that may overflow, and test for it themselves.
    with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        if descent.is_textbook:
            # Imported here so that the default fit neither loads nor compiles it.
            from downslope.solvers.textbook.fit import solve_textbook

            result = solve_textbook(problem, descent, start, watch)
        elif descent.solver == "normal":
            result = solve_normal(Ladder(problem), polish=polish)
        else:
            result = solve_auto(problem, descent, start, polish=polish, saver=watch.saver)
    return checked(result)


def wants_polish(problem: Problem, descent: Descent) -> bool:
    rows = problem.rows
    # Wide sparse rows are quick to read, but the last digits take a factor of all their cells.
    cells = rows.n_rows * rows.n_columns if rows.n_columns > _MANY_COLUMNS else 0
    return not descent.tol or max(rows.work, cells) * problem.loss.n_scores <= _SMALL


def checked(result: Result) -> Result:
    finite = np.isfinite(result.coef).all() and np.isfinite(result.intercept).all()
    if not finite and result.status is not Status.DIVERGED:
        raise DataError(
            "The coefficients overflow: the columns' units are too small for the target's."
        )
    return result
