"""Learning from batches of rows that are seen once: the state, and one call's work."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.errors import CellError, DataError, DivergenceError
from downslope.objective.formulas import HUBER, QUANTILE
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import Block
from downslope.rows.kernels.loads import Slots
from downslope.rows.scan.ordered import loads_in_order
from downslope.solvers.options import Descent
from downslope.solvers.problem import Problem
from downslope.solvers.textbook import stream_steps as steps
from downslope.solvers.textbook.coordinates import Coordinates
from downslope.solvers.textbook.rules import LOWEST, Rule, new_walker
from downslope.solvers.textbook.schedules import rate_at
from downslope.solvers.textbook.start import given_start, random_start, typical_curvature
from downslope.solvers.textbook.steps import Workspace
from downslope.solvers.textbook.stochastic import arrange


class Earlier(NamedTuple):
    """A fit for a stream to go on from: (scores, columns + 1) parameters, and its rows."""

    parameters: Floats
    scale: float
    n_rows: int
    weight: float


class _How(NamedTuple):
    is_automatic: bool
    rate: float
    batch_size: int
    l1: float
    l2: float
    curvature: float
    scales: bool
    centres: bool
    ends_call: bool


@dataclass
class Stream:
    """All that is kept between batches. Its size depends on the columns alone.

    Attributes:
        weight: That of all rows so far.
        n_batches: A schedule counts these as its epochs.
    """

    loss: Loss
    slots: Slots
    work: Workspace
    memory: tuple[Floats, Floats, Floats]  # The columns, models and totals of `stream_steps`.
    curvature: float
    positive: bool
    weight: float = 0.0
    n_batches: int = 0

    @classmethod
    def begin(cls, problem: Problem, descent: Descent, earlier: Earlier | None) -> Stream:
        """Set up from the first batch. `problem.penalty.l2` holds the penalty's factors."""
        rows, (n_scores, width) = problem.rows, problem.shape
        shift = problem.shift * bool(descent.scale)
        unscaled = Coordinates(shift, shift, np.ones(width - 1), float(problem.fit_intercept))
        slots, order = arrange(unscaled, rows.n_numbers)
        work = Workspace.of(new_walker(np.zeros(problem.shape)), n_scores, 0)
        if problem.penalty.positive:
            work.walker[LOWEST].reshape(problem.shape)[:, order < width - 1] = 0.0
        columns = np.zeros((steps.PENALTY_FACTOR + 1, width))
        columns[steps.PENALTY_FACTOR] = np.append(problem.penalty.l2, 0.0)[order]
        first = _first_parameters(problem, descent) if earlier is None else earlier.parameters
        models = np.tile(problem.from_user(first[:, :-1], first[:, -1])[:, order], (3, 1, 1))
        if not descent.scale:
            models[..., len(slots.blank) - 1] = first[:, -1] * problem.fit_intercept
        totals, curvature = np.zeros(steps.LARGEST_TARGET + 1), typical_curvature(problem)
        totals[steps.STIFFNESS] = curvature * (1 + rows.n_numbers + rows.scattered_per_row)
        totals[steps.ROWS] = 0 if earlier is None else earlier.n_rows
        rounds_corner = problem.loss.kind == QUANTILE and descent.learning_rate == "auto"
        if problem.loss.kind == HUBER or rounds_corner:
            totals[steps.SCALE] = (earlier and earlier.scale) or problem.typical_residual() or 1.0
        work, weight = work._replace(stiffness=np.zeros(1)), earlier.weight if earlier else 0.0
        memory = columns, models, totals
        return cls(problem.loss, slots, work, memory, curvature, problem.penalty.positive, weight)

    @property
    def fitted_loss(self) -> Loss:
        is_huber = self.loss.kind == HUBER
        return self.loss._replace(scale=self.memory[2][steps.SCALE]) if is_huber else self.loss

    def learn(
        self, block: Block, weight: float, descent: Descent, l1: float, l2: float
    ) -> tuple[Floats, Floats]:
        """One pass over a block of this total weight. Returns the coefficients and intercepts.

        If it raises, the stream is as it was.
        """
        rate = rate_at(descent, self.n_batches, descent.max_iter or 1000)
        size = block.n_rows if descent.method == "batch" else descent.rows_per_step
        how = descent.learning_rate == "auto", rate, size, l1, l2, self.curvature
        scaling = bool(descent.scale), bool(self.slots.blank[-1])
        work, rule = self.work, Rule.of(descent)
        changing = (work.walker, work.clock, work.seen, *self.memory)
        before = [array.copy() for array in changing]
        try:
            for load, is_last in loads_in_order(block, self.slots):
                options = _How(*how, *scaling, is_last)
                if not steps.learn_load(load, self.loss, rule, options, work, self.memory):
                    raise _failure(block, descent, rate)
        except BaseException:
            for array, old in zip(changing, before, strict=True):
                array[...] = old
            raise
        self.weight, self.n_batches = self.weight + weight, self.n_batches + 1
        coef = np.empty((self.loss.n_scores, len(self.slots.shift)))
        intercept = np.empty(self.loss.n_scores)
        steps.write_answer(self.slots, self.memory, bool(l1), coef, intercept)
        return coef, intercept


def _first_parameters(problem: Problem, descent: Descent) -> Floats:
    if not isinstance(descent.init, str):
        return given_start(descent, problem.shape, problem.fit_intercept)
    first = np.zeros(problem.shape)
    if descent.init == "random" and not descent.scale:
        first = random_start(descent, problem.shape)
    # A first batch may well hold one class, or only counts of 0, which would start at infinity.
    if descent.learning_rate == "auto" and not problem.loss.classifies:
        with suppress(DataError):
            first[:, -1] = problem.plain_intercept()
    return first


def _failure(block: Block, descent: Descent, rate: float) -> Exception:
    if (cell := block.first_unusable_cell()) is not None:
        return CellError(*cell)
    if descent.learning_rate == "auto":
        return DataError("The batch overflows the loss, so it was not used. Use a larger unit.")
    return DivergenceError(
        f"Training diverged at learning rate {rate:g}, so this batch was not used. Start again "
        "with a lower rate, or leave it at 'auto'."
    )
