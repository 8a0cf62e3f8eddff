"""L-BFGS (Nocedal 1980): a rough inverse Hessian, corrected by how the gradient really changed."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats, Mask
from downslope.solvers.curvature.factored import Inverse
from downslope.solvers.curvature.wide import Diagonal
from downslope.solvers.problem import Point, Problem


class Memory:
    """The last few steps, and the gradient's change over each, in rows that are used in turn."""

    def __init__(self, length: int = 10) -> None:
        self._length, self._count = length, 0
        self._steps = self._changes = np.empty((0, 0))
        # Each step's product with each change that is no older.
        self._products = np.zeros((length, length))

    def add(self, before: Point, after: Point) -> None:
        if not self._count:
            self._steps, self._changes = np.empty((2, self._length, after.parameters.size))
        place, self._count = self._count % self._length, self._count + 1
        np.subtract(after.parameters.ravel(), before.parameters.ravel(), out=self._steps[place])
        np.subtract(after.gradient.ravel(), before.gradient.ravel(), out=self._changes[place])
        self._products[: self._count, place] = self._steps[: self._count] @ self._changes[place]

    def stiffen(self, added: Floats) -> None:
        """Allow for so much more curvature along each parameter, given in the parameters' shape."""
        if count := min(self._count, self._length):
            self._changes[:count] += added.ravel() * self._steps[:count]
            self._products[:count, :count] = self._steps[:count] @ self._changes[:count].T

    def corrected(
        self, downhill: Floats, inverse: Inverse, *, rescale: bool, moving: Mask | None = None
    ) -> Floats:
        """The corrected inverse times `downhill`, with only the `moving` parameters free.

        This is the compact form (Byrd, Nocedal and Schnabel 1994), which needs no loop.
        """
        steps, changes = self._steps[: self._count], self._changes[: self._count]
        products = self._products
        if moving is not None and self._count:
            changes = changes * moving.ravel().astype(np.float64)
            products = steps @ changes.T
        order = np.arange(self._count - len(steps), self._count) % self._length
        # Only pairs with positive curvature keep the inverse positive definite.
        if not len(order := order[products[order, order] > 0]):
            return inverse(downhill)
        upper, shape = products[order][:, order], downhill.shape
        amounts = np.zeros(len(steps))
        amounts[order] = lapack.dtrtrs(upper, (steps @ downhill.ravel())[order])[0]
        result = inverse(downhill - (amounts @ changes).reshape(shape))
        if rescale:
            change, product = changes[order[-1]].reshape(shape), upper[-1, -1]
            result *= product / max(float(np.vdot(change, inverse(change))), 1e-6 * product)
        left = upper.diagonal() * amounts[order] - (changes @ result.ravel())[order]
        amounts[order] = lapack.dtrtrs(upper, left, trans=1)[0]
        result += (amounts @ steps).reshape(shape)
        return result if moving is None else result * moving


class QuasiNewton:
    """`rescale` is for an inverse whose shape is useful but whose size is not known."""

    def __init__(self, inverse: Inverse, *, rescale: bool = False, memory: int = 10) -> None:
        self.inverse, self.rescale, self.memory = inverse, rescale, Memory(memory)

    def propose(self, point: Point) -> tuple[Floats, float]:
        """A step, and the decrease that it should bring."""
        step = self.memory.corrected(-point.gradient, self.inverse, rescale=self.rescale)
        return step, -0.5 * float(np.vdot(point.gradient, step))

    def learn(self, before: Point, after: Point) -> None:
        self.memory.add(before, after)


class OrthantWise(QuasiNewton):
    """L-BFGS for L1 (after Andrew and Gao 2007), where the objective is smooth while signs hold.

    Steps move only the coefficients that are not 0 or want to leave it, and stop each at 0.

    Attributes:
        on_the_flat: The most that one coefficient would gain if its slope held all the way to 0.
            Where sparse columns depend on one another it does hold, and no step predicts that.
    """

    def __init__(self, problem: Problem, diagonal: Diagonal) -> None:
        super().__init__(diagonal, rescale=True)
        self.problem, self.diagonal = problem, diagonal
        self.bounded = np.append((problem.penalty.l1 > 0) | problem.penalty.positive, False)
        self.on_the_flat = 0.0

    def propose(self, point: Point) -> tuple[Floats, float]:
        start, slope = point.parameters, self.problem.steepest(point)
        self.on_the_flat = float(np.abs(slope * start)[:, :-1].max(initial=0.0))
        sides = start - slope * (start == 0)
        above, below = (sides > 0) & self.bounded, (sides < 0) & self.bounded
        moving = above | below | ~self.bounded
        inverse = partial(self.diagonal, moving=moving)
        step = self.memory.corrected(-slope, inverse, rescale=True, moving=moving)
        for _ in range(30):
            end = start + step
            clipped = np.where((above & (end <= 0)) | (below & (end >= 0)), -start, step)
            if (change := float(np.vdot(slope, clipped))) < 0:
                break
            step *= 0.5
        return clipped, -0.5 * change
