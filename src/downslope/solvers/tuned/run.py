"""What the parts of the tuned solver hand to one another."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats, Mask
from downslope.objective.formulas import MULTINOMIAL
from downslope.progress import report
from downslope.solvers.problem import Point, Problem
from downslope.solvers.result import FEW_PARAMETERS, History, Result, Status
from downslope.solvers.watch import Saver

# A gap at which about 13 digits of the coefficients are right.
FULL_PRECISION = 1e-26


@dataclass
class Log:
    """The epochs so far, and how many are allowed."""

    most_epochs: int
    epochs: list[tuple[float, float, float]] = field(default_factory=list)
    parameters: list[Floats] = field(default_factory=list)
    saver: Saver | None = None

    @property
    def is_full(self) -> bool:
        return len(self.epochs) >= self.most_epochs

    def add(self, problem: Problem, point: Point, step: float) -> None:
        slope = problem.steepest(point)
        self.epochs.append((point.value, float(np.vdot(slope, slope)) ** 0.5, step))
        report(len(self.epochs), point.value)
        if point.parameters.size <= FEW_PARAMETERS:
            self.parameters.append(point.parameters)
        self.offer(problem, point)

    def offer(self, problem: Problem, point: Point) -> None:
        if self.saver is not None and self.saver.is_due():
            self.saver.save(Run(point.parameters, point, Status.STOPPED, 1.0).result(problem, self))

    def history(self, problem: Problem) -> History:
        loss, gradient_norm, step = np.array(self.epochs).T
        if np.prod(problem.shape) > FEW_PARAMETERS:
            return History(loss, gradient_norm, step)
        return History(loss, gradient_norm, step, *problem.to_user(np.array(self.parameters)))


class Goal(NamedTuple):
    """When to stop.

    Attributes:
        gap: The gap that counts as the optimum.
        polish: Whether to go on from there to full precision.
        floor: The least loss that the gap is measured against; 0 has it worked out.
        rough: Whether this is only a start for another descent, and so needs no guarantee.
    """

    gap: float
    polish: bool = False
    floor: float = 0.0
    rough: bool = False


class Run(NamedTuple):
    """Where a descent ended. `point` is the last one evaluated, at most one tiny step before."""

    parameters: Floats
    point: Point
    status: Status
    gap: float
    constant: tuple[int, ...] = ()
    dependent: tuple[int, ...] = ()
    separating: tuple[int, ...] = ()

    def result(self, problem: Problem, log: Log) -> Result:
        coef, intercept = problem.to_user(self.parameters)
        if problem.loss.kind == MULTINOMIAL:
            # Classes' intercepts are decided only up to a common shift.
            intercept -= intercept.mean()
        return Result(
            coef,
            intercept,
            problem.loss,
            self.status,
            self.gap,
            log.history(problem),
            self.constant,
            self.dependent,
            self.separating,
        )


def where(mask: Mask) -> tuple[int, ...]:
    return tuple(mask.nonzero()[0].tolist())


def felt(step: Floats) -> Floats:
    """A step less what moves all classes' scores alike, which changes no probability."""
    return step - step.mean(axis=0) if len(step) > 1 else step
