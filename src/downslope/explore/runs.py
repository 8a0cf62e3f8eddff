"""Runs of the textbook solvers, recorded closely enough to write out one step of each epoch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.loss import Loss
from downslope.objective.penalty import Penalty
from downslope.rows import Block, Rows
from downslope.rows.kernels.loads import ROW
from downslope.rows.scan.ordered import Scan
from downslope.solvers import Descent, Problem, Status, Watch
from downslope.solvers.textbook.fit import method_for
from downslope.solvers.textbook.loop import Goal, Loop
from downslope.solvers.textbook.rules import POSITION, Rule, take_step
from downslope.solvers.textbook.start import first_state, surface_of
from downslope.solvers.textbook.state import Logbook
from downslope.solvers.textbook.stochastic import arrange
from downslope.solvers.textbook.surface import Surface

N_EPOCHS = 50


class Run(NamedTuple):
    """Positions are (slope, intercept), in the coordinates that descent moves in.

    Attributes:
        positions, losses: At the start, and after each epoch.
        gradients: That of each epoch's first step, over that step's rows.
        before, after: The walker (position, velocity, squares) on either side of that step.
    """

    rate: float
    diverged: bool
    positions: Floats
    losses: Floats
    gradients: Floats
    before: Floats
    after: Floats


def least_squares(x: Floats, y: Floats) -> Problem:
    return Problem(Rows([Block(x[:, None].copy(), target=y)], 1), Loss.squared(), Penalty.none(1))


@dataclass(frozen=True)
class Course:
    """What the runs of one solver, with scaling on or off, have in common.

    Attributes:
        first_rows: The rows of each epoch's first step.
        design: The rows as descent sees them, and a 1 for the intercept.
    """

    surface: Surface
    descent: Descent
    first_rows: Indices
    design: Floats
    y: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats, descent: Descent) -> Course:
        descent = replace(descent, max_iter=N_EPOCHS, tol=None)
        surface = surface_of(least_squares(x, y), descent)
        first_rows = np.arange(len(x))[None]
        if descent.method != "batch":
            first_rows = np.array(list(visiting_orders(surface, descent)))[
                :, : descent.rows_per_step
            ]
        column = (x - surface.coordinates.shift) * surface.coordinates.factors
        return cls(surface, descent, first_rows, np.column_stack((column, np.ones(len(x)))), y)

    def stable_rate(self, optimizer: str) -> float | None:
        descent = replace(self.descent, optimizer=optimizer, learning_rate=1.0)
        state = first_state(self.surface, descent, None)
        return method_for(self.surface, descent).stable_rate(state)

    def run(self, optimizer: str, rate: float) -> Run:
        descent = replace(self.descent, optimizer=optimizer, learning_rate=rate)
        surface, rule = self.surface, Rule.of(descent)
        state, log = first_state(surface, descent, None), Logbook(None, N_EPOCHS)
        start = surface.at(state.walker[POSITION], 0.0)
        state.first_loss = start.value
        # A history keeps positions, but not the velocity and squares that a step also needs.
        moments = [(state.walker.copy(), state.steps)]
        watch = Watch(callback=lambda _: moments.append((state.walker.copy(), state.steps)))
        loop = Loop(method_for(surface, descent), state, log, Goal(), watch, N_EPOCHS)
        status, end, _ = loop.run(start)

        losses = log.history().loss
        before = np.array([walker for walker, _ in moments[: len(losses)]])
        positions = np.vstack((before[:, POSITION], state.walker[POSITION]))
        gradients, after = self._first_gradients(before[:, POSITION]), before.copy()
        for walker, gradient, (_, steps) in zip(after, gradients, moments, strict=False):
            take_step(rule, rate, steps + 1, walker, gradient)
        losses = np.append(losses, end.loss)
        return Run(rate, status is Status.DIVERGED, positions, losses, gradients, before, after)

    def _first_gradients(self, positions: Floats) -> Floats:
        rows = self.first_rows[: len(positions)]
        errors = np.vecdot(self.design[rows], positions[:, None]) - self.y[rows]
        return np.asarray(2 * (errors[..., None] * self.design[rows]).mean(axis=1))


def visiting_orders(surface: Surface, descent: Descent) -> Iterator[Indices]:
    """The order in which each stochastic epoch takes the rows."""
    slots, _ = arrange(surface.coordinates, 1)
    scan = Scan(surface.problem.rows, slots, by_dense_row=False)
    for epoch in range(N_EPOCHS):
        loads = scan.loads(np.random.default_rng([descent.random_state, epoch]), np.empty(0, int))
        yield np.concatenate([load.indices[ROW].astype(np.intp) for load in loads])
