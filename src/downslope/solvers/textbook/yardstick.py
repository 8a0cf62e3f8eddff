"""How far a descent is from the optimum.

A small gradient, or a loss that has stopped moving, may only mean a long flat valley. So the least
value of the objective is measured first, by the tuned solver, in a few passes. That one number
says when to stop. The optimum itself is thrown away, and no step depends on it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from downslope.objective.formulas import HUBER
from downslope.solvers.options import Descent
from downslope.solvers.problem import GAP_FLOOR, Problem
from downslope.solvers.result import Result, Status
from downslope.solvers.tuned.auto import solve_auto

# Where no finite optimum exists, descent only creeps towards the least value, and this will do.
_NEAR_INFIMUM = 1e-3


@dataclass(frozen=True)
class Yardstick:
    """`least` is the objective's least value, and `unit` what the gap is a share of."""

    least: float
    unit: float
    good_enough: float
    found: Result

    @classmethod
    def of(cls, problem: Problem, tol: float) -> Yardstick:
        # On its own terms: descent may be using no shift, or one that is not a column's own value.
        problem = Problem(problem.rows, problem.loss, problem.penalty, problem.fit_intercept)
        found = solve_auto(problem, Descent(tol=max(0.1 * tol, 1e-14)), None, polish=False)
        is_huber = problem.loss.kind == HUBER
        plain = problem.typical_residual() if is_huber else problem.intercept_only.value
        problem = replace(problem, loss=found.loss)
        optimum = problem.from_user(found.coef, found.intercept)
        value = problem.at(optimum).value
        unit = max(value, GAP_FLOOR * plain, 1e-300)
        least = max(0.0, value - found.gap * unit)
        rounding = 1e-15 * value + 10 * problem.resolution(optimum)
        tol = max(tol, _NEAR_INFIMUM) if found.separating else tol
        return cls(least, unit, least + tol * unit + rounding, found)

    def judged(self, result: Result, loss: float) -> Result:
        """The result with its gap, and with what is now known about the columns."""
        found, status = self.found, result.status
        if found.separating and status in (Status.CONVERGED, Status.OUT_OF_EPOCHS, Status.STALLED):
            status = Status.SEPARATED
        # Only scaling holds a constant column at 0. Without it, it shares the intercept's work.
        held = tuple(j for j in found.constant if not result.coef[:, j].any())
        return replace(
            result,
            status=status,
            gap=max(0.0, loss - self.least) / self.unit,
            constant=held,
            dependent=tuple(sorted({*found.dependent, *found.constant}.difference(held))),
            separating=found.separating,
        )
