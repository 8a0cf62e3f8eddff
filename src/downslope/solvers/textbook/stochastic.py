"""Stochastic and mini-batch gradient descent: many steps an epoch, each from a few rows.

    θ ← θ − η · 1/|B| · Σ ∇loss_i(θ),   over the rows i of one batch B after another

At a set rate that is all, and θ ends up hovering around the optimum. With an automatic rate three
things make it arrive:

- Variance reduction (Johnson and Zhang's SVRG, 2013), anchored at the start of each epoch.
- The rate comes from the rows' mean stiffness, weight·curvature·‖x‖². A row that is much stiffer,
  such as an outlier, is visited several times with a share of its weight each time.
- The rate falls in the second half of each epoch, which shakes out the noise that is left.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from downslope import progress
from downslope.arrays import Floats, Indices
from downslope.objective.loss import Loss
from downslope.rows.devices import beside, on_host
from downslope.rows.kernels.hardware import LINE
from downslope.rows.kernels.loads import Load, Slots
from downslope.rows.scan.ordered import Stretch
from downslope.solvers.textbook.coordinates import Coordinates
from downslope.solvers.textbook.loop import Method
from downslope.solvers.textbook.rules import POSITION, Rule
from downslope.solvers.textbook.start import FEW_SCATTERED
from downslope.solvers.textbook.state import State
from downslope.solvers.textbook.steps import (
    ANCHOR,
    ANCHORED,
    AS_WRITTEN,
    L2,
    STEADY,
    STEPS,
    Pace,
    Workspace,
    settle,
    step_through,
    step_through_dense,
)
from downslope.solvers.textbook.surface import Surface
from downslope.solvers.textbook.terrain import Spot

# Where each stage of an automatic epoch ends, and its share of the rate.
_STAGES = ((0.6, 1.0), (0.8, 0.3), (0.9, 0.08), (1.0, 0.02))
_ONE_STAGE = ((1.0, 1.0),)
# The rate suits rows of this many times the mean stiffness, and is safe up to the second figure.
# Stiffer rows are split into visits that it suits.
_STIFFEST, _TOO_STIFF = 2.0, 3.0
_SAMPLED_CELLS = 2**20


@dataclass
class _Stiffness:
    """What an epoch has shown of the rows' stiffness: its sum, and the visits that it calls for."""

    total: float = 0.0
    extra_visits: list[Indices] = field(default_factory=list)

    def add(self, stiffness: Floats, stretch: Stretch) -> None:
        self.total += (total := float(stiffness.sum()))
        if 0 < total < math.inf:
            mean = total / stretch.n_weighted
            stiff = np.flatnonzero(stiffness > _TOO_STIFF * mean)
            repeats = (stiffness[stiff] / (_STIFFEST * mean)).astype(np.intp)
            again = np.repeat(on_host(stiff), on_host(repeats))
            positions = stretch.positions
            self.extra_visits.append(again if positions is None else positions[again])


class Stochastic(Method):
    def __init__(self, surface: Surface, rule: Rule, batch_size: int) -> None:
        super().__init__(surface, rule)
        self.surface, rows = surface, surface.problem.rows
        slots, order = arrange(surface.coordinates, rows.n_numbers)
        self._order = (np.arange(surface.problem.shape[0])[:, None] * len(order) + order).ravel()
        self._is_dense = len(slots.blank) == len(self._order)
        # Idle slots that fill the last cache line let every loop run in whole vectors.
        self._padding = -len(order) % LINE if self._is_dense and len(order) > 4 * LINE else 0
        slots = slots._replace(blank=np.append(slots.blank, np.zeros(self._padding)))
        self._n_dense = len(slots.blank)
        self._scan = rows.scan(slots, by_dense_row=self._is_dense)
        self.batch_size = min(batch_size, self._scan.n_rows)
        self.growth, self.most_trust = 1.15, 1e30 if rule.is_adaptive else 1.0

    def run_epoch(self, state: State, spot: Spot, rate: float) -> None:
        if state.descent.learning_rate != "auto":
            self._visit_rows(state, self._workspace(state), AS_WRITTEN, rate)
            return
        work = self._workspace(state, spot)
        if state.epoch and self.surface.is_quadratic:
            # No row's stiffness has changed since the first epoch.
            self._visit_rows(state, work, ANCHORED, rate)
            return
        self._visit_rows(state, work, ANCHORED, rate, found := _Stiffness())
        stiffness = self._split_stiff_rows(state, found)
        if not self.rule.is_adaptive:
            state.safe_rate = min(self._plain_rate(state, stiffness), 2 * state.safe_rate)

    def safe_rate(self, state: State, spot: Spot) -> float:
        stiffness, steepest = self._survey(state)
        state.steepest_share = min(1.0, steepest / stiffness) if stiffness else 1.0
        rate = self._plain_rate(state, stiffness)
        if self.rule.is_adaptive:
            # These rules divide by the size of a batch's gradient, which noise adds to.
            rate *= float(np.abs(spot.gradient).max() or 1.0)
        return rate

    def stable_rate(self, state: State) -> float | None:
        stiffness, steepest = self._survey(state)
        noise = stiffness / self.batch_size * (1 - self.batch_size / self._scan.n_rows)
        steady = self.rule.stable_rate(steepest + float(self.surface.l2.max()) * (not steepest))
        if self.rule.is_adaptive or not 0 < noise < math.inf:
            return steady
        return 1 / (self.rule.gain * noise / 2 + (1 / steady if steady else 0.0))

    def _plain_rate(self, state: State, stiffness: float) -> float:
        """A batch's curvature is that of all rows, plus a part that falls with the batch's size."""
        curvature = stiffness * (state.steepest_share + _STIFFEST / self.batch_size)
        curvature += float(self.surface.l2.max())
        return 1 / (self.rule.gain * curvature) if 0 < curvature < math.inf else 1.0

    def _survey(self, state: State) -> tuple[float, float]:
        """The rows' mean stiffness, and for batches the greatest curvature, from a sample."""
        rows = self.surface.problem.rows
        sample = self.surface.sampled(max(1024, _SAMPLED_CELLS * rows.n_rows // rows.work))
        is_whole = sample is self.surface
        still = replace(state, walker=state.walker.copy(), scale=self.surface.curved(state.scale))
        method = self if is_whole else type(self)(sample, self.rule, self.batch_size)
        work = method._workspace(still, Spot(0.0, 0.0, np.zeros(len(self._order))))
        method._visit_rows(still, work, AS_WRITTEN, 0.0, found := _Stiffness())
        stiffness = method._split_stiff_rows(state if is_whole else still, found)
        if self.batch_size == 1:
            return stiffness, 0.0
        return stiffness, sample.curvatures(state.walker[POSITION], state.scale)[1]

    def _split_stiff_rows(self, state: State, found: _Stiffness) -> float:
        """Choose the next epoch's extra visits, and return the mean stiffness."""
        if found.extra_visits:
            state.extra_visits = np.sort(np.concatenate(found.extra_visits))
        return found.total / self.surface.problem.rows.total_weight

    def _workspace(self, state: State, anchor: Spot | None = None) -> Workspace:
        order = self._order
        work = Workspace.of(
            state.walker[:, order], self.surface.problem.shape[0], state.steps, self._padding
        )
        walker = work.walker[:, : len(order)]
        walker[L2] = self.surface.l2[order]
        if anchor is None:
            return work
        walker[ANCHOR] = walker[POSITION]
        walker[STEADY] = anchor.gradient[order] - walker[L2] * walker[POSITION]
        return work

    def _loads(
        self, state: State, work: Workspace, extra: Indices, found: _Stiffness | None
    ) -> Iterator[tuple[Load, Workspace]]:
        """An epoch's loads, each with a workspace that has an entry for each row of its stretch."""
        rng = np.random.default_rng([state.descent.random_state, state.epoch])
        for stretch in self._scan.stretches(rng if state.descent.shuffle else None, extra):
            visits = np.ones(stretch.n_rows if len(stretch.extra) else 0, np.float32)
            np.add.at(visits, stretch.extra, np.float32(1))
            # CuPy would take a bare 0 to mean the walker's own shape.
            stiffness = np.zeros_like(work.walker, shape=(stretch.n_rows if found else 0,))
            own = work._replace(visits=beside(work.walker, visits), stiffness=stiffness)
            for load in stretch.loads:
                yield load, own
            if found:
                found.add(own.stiffness, stretch)

    def _visit_rows(
        self, state: State, work: Workspace, mode: int, rate: float, found: _Stiffness | None = None
    ) -> None:
        problem, rule = self.surface.problem, self.rule
        loss = problem.loss._replace(scale=state.scale)
        extra = state.extra_visits[: None if mode == ANCHORED or found else 0]
        n_visits = self._scan.n_rows + len(extra)
        gain = 0.0 if rule.is_adaptive else rule.gain / self.batch_size
        per_weight = n_visits / problem.rows.total_weight
        loads = self._loads(state, work, extra, found)
        (load, work), first, done = next(loads), 0, 0
        for end, share in _STAGES if mode == ANCHORED else _ONE_STAGE:
            pace = Pace(mode, rate * share, self.batch_size, per_weight, rate * share * gain)
            while (to_go := math.ceil(end * n_visits) - done) > 0:
                if first == load.n_rows:
                    (load, work), first = next(loads), 0
                    progress.report_still_going()
                last = min(load.n_rows, first + to_go)
                self._step_through(load, first, last, loss, pace, work)
                first, done = last, done + last - first
            self._settle(load, loss, pace, work, close_batch=end == 1.0)
        # Asking for one more load has the last stretch's stiffness counted.
        next(loads, None)
        state.walker[:, self._order] = on_host(work.walker[: len(state.walker), : len(self._order)])
        state.steps = int(work.clock[STEPS])

    def _step_through(
        self, load: Load, first: int, last: int, loss: Loss, pace: Pace, work: Workspace
    ) -> None:
        if self._is_dense:
            shrinks = not self.surface.problem.penalty.is_smooth
            step_through_dense(load, first, last, loss, self.rule, pace, work, shrinks)
        else:
            step_through(load, first, last, loss, self.rule, pace, work)

    def _settle(
        self, load: Load, loss: Loss, pace: Pace, work: Workspace, *, close_batch: bool
    ) -> None:
        settle(self._n_dense, self.rule, pace.rate, work, close_batch)


def arrange(coordinates: Coordinates, n_numbers: int) -> tuple[Slots, Indices]:
    """The scan's slots, and the parameter that each belongs to.

    Dense slots go to the numbers, to other columns if centred or few, and to the intercept.
    """
    shift, means, factors, intercept = coordinates
    is_dense = (means != 0) | (len(shift) - n_numbers <= FEW_SCATTERED)
    is_dense[:n_numbers] = True
    order = np.concatenate((np.flatnonzero(is_dense), [len(shift)], np.flatnonzero(~is_dense)))
    blank = np.append((-means * factors)[is_dense], intercept)
    return Slots(np.argsort(order, kind="stable"), shift, factors, blank), order
