"""Least-squares paths for more columns than a Gram matrix can hold."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.rows.columns import Columns
from downslope.solvers.active_set import ActiveSet
from downslope.solvers.curvature.wide import RowSpace
from downslope.solvers.joining import WANTED, most_urgent, urgencies
from downslope.solvers.paths.path import Stop
from downslope.solvers.paths.quadratic import in_units
from downslope.solvers.problem import EPSILON, Problem

_STRENGTHS_A_PASS = 8
_FEWEST_JOINING = 100
# A column whose gradient is this near its penalty will probably be wanted soon.
_NEARLY_WANTED = 0.85
_LARGEST_WORKING_SET = 3000
_FEW_CELLS = 2**20


def ridge_stops(problem: Problem, strengths: Floats) -> Iterator[Stop]:
    """The rows' singular vectors serve every strength, since the gradient lies in their span."""
    start = problem.intercept_only
    space = RowSpace(problem, start.parameters)
    along = space.centring.gradient(start.gradient) * space.scale @ space.vectors.T
    shrunk = along / (space.values**2 + strengths[:, None, None])
    coef_steps = shrunk.reshape(len(strengths) * len(along), -1) @ space.vectors * space.scale
    columns = np.arange(problem.rows.n_columns)
    for coef_step in np.split(coef_steps, len(strengths)):
        step = space.centring.step(coef_step, start.gradient)
        yield Stop(columns, start.parameters - step, problem.loss)


def elastic_net_stops(problem: Problem, strengths: Floats) -> Iterator[Stop]:
    """For one target: solve several strengths on a working set, then check them all in one pass.

    Those before the first at which another column wants to join are the true optima. It ends early
    if the working set outgrows its memory.
    """
    rows, penalty = problem.rows, problem.penalty
    # Written out, sparse columns soon cost more than all the passes that they save.
    most = min(_LARGEST_WORKING_SET, max(2 * rows.work, _FEW_CELLS) // rows.n_rows)
    working, start = _WorkingSet(problem), np.empty(0)
    while len(strengths):
        ahead = strengths[:_STRENGTHS_A_PASS]
        if (coefs := working.solve(ahead, start)) is None:
            return
        gradients = working.gradients(coefs)
        urgency = urgencies(gradients / ahead[:, None], penalty)
        urgency[:, working.columns] = 0.0
        n_right = int(np.append(urgency.max(axis=1) > WANTED, True).argmax())
        yield from map(working.stop, coefs[:n_right])
        strengths, start = strengths[n_right:], coefs[min(n_right, len(ahead) - 1)]
        # Without a strength's worth of progress no column leaves, so the search cannot circle.
        if n_right:
            start = working.keep_likely(coefs[n_right - 1 :], gradients[-1], ahead[-1], start)
        room = max(_FEWEST_JOINING, int(np.count_nonzero(start)))
        joining = _joining(urgency, n_right, room)
        if not len(strengths) or len(working.columns) + len(joining) > most:
            return
        working.add(joining)


def _joining(urgency: Floats, n_right: int, room: int) -> Indices:
    """Columns wanted at the first strength that failed come before those wanted later."""
    score = urgency.max(axis=0)
    if n_right < len(urgency):
        score = np.where(urgency[n_right] > 1, urgency[n_right] + score.max(), score)
    return most_urgent(score, min(room, int(np.count_nonzero(score > _NEARLY_WANTED))))


class _WorkingSet:
    """Some columns written out, centred and of length 1, with their Gram matrix."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._source = problem, Columns(problem.rows, problem.shift)
        self._ones = self._source.ones * problem.fit_intercept
        self._level = float(self._source.net_targets[0] @ self._ones)
        self._target = self._source.net_targets[0] - self._level * self._ones
        self.columns: Indices = np.empty(0, dtype=np.intp)
        self._means, self._scale = np.empty(0), np.empty(0)
        self._room, self._gram = np.empty((0, len(self._ones))), np.empty((0, 0))

    @property
    def _vectors(self) -> Floats:
        return self._room[: len(self.columns)]

    def _make_room(self, size: int) -> None:
        old, vectors, gram = len(self.columns), self._vectors, self._gram
        self._room, self._gram = np.empty((size, len(self._ones))), np.empty((size, size))
        self._room[:old], self._gram[:old, :old] = vectors, gram[:old, :old]

    def add(self, columns: Indices) -> None:
        if not len(columns):
            return
        new = self._source.take(columns)
        new *= self._source.ones
        means = new @ self._ones
        new -= np.outer(means, self._ones)
        lengths = np.sqrt(np.einsum("ij,ij->i", new, new))
        if not np.isfinite(lengths).all():
            self._problem.refuse_overflow()
        varies = lengths > 100 * EPSILON * np.abs(means)
        new *= (varies / (lengths + ~varies))[:, None]
        old, size = len(self.columns), len(self.columns) + len(new)
        if size > len(self._gram):
            self._make_room(2 * size)
        self._room[old:size] = new
        products = new @ self._room[:size].T
        self._gram[old:size, :size], self._gram[:size, old:size] = products, products.T
        self.columns = np.append(self.columns, columns)
        self._means = np.append(self._means, means)
        # The loss's Hessian is twice the Gram matrix.
        self._scale = np.append(self._scale, varies / (np.sqrt(2) * lengths + ~varies))

    def keep_likely(
        self, coefs: Floats, gradient: Floats, strength: float, start: Floats
    ) -> Floats:
        """Let go of the columns that have drifted far from being wanted; return `start` to suit."""
        wanted_at = strength * self._problem.penalty.l1[self.columns]
        is_near = np.abs(gradient[self.columns]) >= _NEARLY_WANTED**2 * wanted_at
        kept = np.flatnonzero(coefs.any(axis=0) | is_near)
        if len(kept) > 0.8 * len(self.columns):
            return start
        self.columns, self._room[: len(kept)] = self.columns[kept], self._room[kept]
        self._means, self._scale = self._means[kept], self._scale[kept]
        self._gram[: len(kept), : len(kept)] = self._gram[np.ix_(kept, kept)]
        return start[kept]

    def solve(self, strengths: Floats, start: Floats) -> Floats | None:
        """(strengths, working columns) scaled coefficients; None if rounding defeats the solver."""
        penalty = in_units(self._problem.penalty.of_columns(self.columns), self._scale)
        pull = np.sqrt(2) * (self._vectors @ self._target)
        active_set = ActiveSet(self._gram, pull, penalty, start)
        coefs = np.empty((len(strengths), len(pull)))
        for strength, out in zip(strengths, coefs, strict=True):
            if not active_set.solve(strength):
                return None
            out[:] = active_set.coef
        return coefs

    def gradients(self, coefs: Floats) -> Floats:
        """(strengths, all columns) gradients of the loss."""
        return self._source.quick_products(np.sqrt(2) * (coefs @ self._vectors) - 2 * self._target)

    def stop(self, scaled: Floats) -> Stop:
        used = np.flatnonzero(scaled)
        coef = scaled[used] * self._scale[used]
        parameters = np.append(coef, self._level - self._means[used] @ coef)
        return Stop(self.columns[used], parameters[None], self._problem.loss)
