"""L-BFGS (Nocedal 1980): a rough inverse Hessian, corrected by how the gradient really changed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy.linalg.blas import daxpy

from downslope.arrays import Floats
from downslope.solvers.curvature.factored import Inverse
from downslope.solvers.curvature.wide import Diagonal
from downslope.solvers.problem import Point, Problem

_MEMORY = 10

Pair = tuple[Floats, Floats, float]  # A step, the gradient's change over it, and their product.


class QuasiNewton:
    """`rescale` is for an inverse whose shape is useful but whose size is not known."""

    def __init__(self, inverse: Inverse, *, rescale: bool = False) -> None:
        self.inverse = inverse
        self.rescale = rescale
        self.pairs: deque[Pair] = deque(maxlen=_MEMORY)

    def propose(self, point: Point) -> tuple[Floats, float]:
        """A step, and the decrease that it should bring."""
        step = _two_loops(-point.gradient, self.pairs, self.inverse, self.rescale)
        return step, -0.5 * float(np.vdot(point.gradient, step))

    def learn(self, before: Point, after: Point) -> None:
        self.remember([(after.parameters - before.parameters, after.gradient - before.gradient)])

    def remember(self, steps_and_changes: Iterable[tuple[Floats, Floats]]) -> None:
        self.pairs.extend(_curved(steps_and_changes))


class OrthantWise(QuasiNewton):
    """L-BFGS for L1 (after Andrew and Gao 2007), where the objective is smooth while signs hold.

    Steps move only the coefficients that are not 0 or want to leave it, and stop each at 0.
    """

    def __init__(self, problem: Problem, diagonal: Diagonal) -> None:
        super().__init__(diagonal, rescale=True)
        self.problem, self.diagonal = problem, diagonal
        self.bounded = np.append((problem.penalty.l1 > 0) | problem.penalty.positive, False)

    def propose(self, point: Point) -> tuple[Floats, float]:
        start, slope = point.parameters, self.problem.steepest(point)
        signs = np.where(start == 0, -np.sign(slope), np.sign(start))
        moving = (signs != 0) | ~self.bounded
        inverse = partial(self.diagonal, moving=moving[:, :-1])
        pairs = _curved((step * moving, change * moving) for step, change, _ in self.pairs)
        step = _two_loops(-slope, pairs, inverse, rescale=True)
        for _ in range(30):
            clipped = np.where(self.bounded & ((start + step) * signs <= 0), -start, step)
            if np.vdot(slope, clipped) < 0:
                break
            step *= 0.5
        return clipped, -0.5 * float(np.vdot(slope, clipped))


def _curved(candidates: Iterable[tuple[Floats, Floats]]) -> list[Pair]:
    """Only pairs with positive curvature keep the inverse positive definite."""
    pairs = ((step, change, float(np.vdot(step, change))) for step, change in candidates)
    return [pair for pair in pairs if pair[2] > 0]


def _two_loops(
    downhill: Floats, pairs: deque[Pair] | list[Pair], inverse: Inverse, rescale: bool
) -> Floats:
    """The corrected inverse times `downhill`, which is overwritten."""
    amounts = []
    for step, change, product in reversed(pairs):
        amounts.append(np.vdot(step, downhill) / product)
        daxpy(change.ravel(), downhill.ravel(), a=-amounts[-1])
    result = np.ascontiguousarray(inverse(downhill))
    if rescale and pairs:
        _, change, product = pairs[-1]
        result *= product / max(float(np.vdot(change, inverse(change))), 1e-6 * product)
    for (step, change, product), amount in zip(pairs, reversed(amounts), strict=True):
        daxpy(step.ravel(), result.ravel(), a=amount - np.vdot(change, result) / product)
    return result
