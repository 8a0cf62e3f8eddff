"""When standard errors would mislead, and how to say so."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from downslope.objective.formulas import HUBER, MULTINOMIAL, QUANTILE
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.problem import GAP_FLOOR, Point, Problem
from downslope.solvers.result import Result, Status

WIDEST_GAP = 1e-6


@dataclass(frozen=True)
class Withheld:
    """`reason` completes the sentence "There are no standard errors, because ..."."""

    reason: str


SEPARATED = Withheld("some targets are predicted perfectly, so no finite optimum exists")
DEPENDENT = Withheld("some columns are combinations of others, so the coefficients are not unique")
UNFINISHED = Withheld("training stopped short of the optimum")
TOO_FEW_ROWS = Withheld("there are no more rows than coefficients")


def against_problem(problem: Problem) -> Withheld | None:
    """A reason that holds whatever the fit."""
    loss = problem.loss
    if not problem.penalty.free.all():
        return Withheld("the penalty pulls the coefficients towards 0")
    if problem.penalty.positive:
        return Withheld("the coefficients are constrained to be 0 or more")
    if loss.kind in (HUBER, QUANTILE):
        return Withheld(f"for {loss.name} loss they depend on the errors' unknown distribution")
    size = np.prod(problem.shape) if loss.kind == MULTINOMIAL else problem.shape[1]
    if size > MOST_PARAMETERS:
        return Withheld(f"there are more than {MOST_PARAMETERS:,} coefficients")
    return None


def against_result(result: Result) -> Withheld | None:
    """A reason that the solver has already found."""
    if result.status is Status.SEPARATED:
        return SEPARATED
    if result.dependent:
        return DEPENDENT
    return UNFINISHED if result.status is Status.DIVERGED else None


def is_negligible(problem: Problem, point: Point, gain: float) -> bool:
    """Whether a loss that could still fall by `gain` counts as being at its optimum."""
    # Columns far from 0 make a large intercept, whose rounding an exact fit cannot hide.
    carried = 1e-15 * np.einsum("kj,j->k", np.abs(point.parameters[:, :-1]), np.abs(problem.shift))
    rounding = 100 * (problem.resolution(point.parameters) + float((carried**2).sum()))
    scale = max(point.value, GAP_FLOOR * problem.intercept_only.value)
    return bool(gain <= WIDEST_GAP * scale + rounding)
