"""Mini-batch steps on a GPU, with the CPU's slopes, guards and update rules.

One launch takes many steps. The threads share out a batch's rows, add up its gradient, and then
share out the parameters to move them. Every parameter moves at every step, so none has to catch up.
"""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np
from numba import cuda

from downslope.objective.loss import Loss
from downslope.rows.cuda import plan
from downslope.rows.cuda.compiler import launch
from downslope.rows.cuda.tiles import count_entries, entry_of, lane_sum
from downslope.rows.kernels.loads import OFFSET, ROW
from downslope.solvers.textbook.rules import POSITION, warm_up
from downslope.solvers.textbook.state import State
from downslope.solvers.textbook.steps import (
    ANCHOR,
    PENDING,
    SCORES,
    SLOPES,
    STEPS,
    SUM,
    Pace,
    Workspace,
    move_by_sum,
    set_slopes,
)
from downslope.solvers.textbook.stochastic import Stochastic

# Each launch gives these their values. LANES threads share each of a TILE's rows.
THREADS = LANES = TILE = KIND = N_SCORES = 1
_MOVES_PER_THREAD = 8


class CudaStochastic(Stochastic):
    def _visit_rows(self, state: State, work: Workspace, *how: Any) -> None:
        with cupy.cuda.Device(self.surface.problem.rows.gpu):
            super()._visit_rows(state, work._replace(walker=cupy.asarray(work.walker)), *how)

    def _step_through(
        self, load: Any, first: int, last: int, loss: Loss, pace: Pace, work: Workspace
    ) -> None:
        threads, lanes = 4 * plan.THREADS, max(1, plan.WARP // 2)
        chosen = {"THREADS": threads, "LANES": lanes, "TILE": threads // lanes, "REGISTERS": 128}
        for_rows = -(-pace.batch_size // chosen["TILE"])
        wanted = max(for_rows, work.walker.shape[1] // (threads * _MOVES_PER_THREAD))
        n_blocks = min(wanted, plan.count_processors(cupy.cuda.Device().id))
        room = cupy.empty((n_blocks, loss.n_scores, chosen["TILE"])), cupy.zeros(1, np.uint64)
        steps, pending = int(work.clock[STEPS]), int(work.clock[PENDING])
        launch(
            _take_steps,
            chosen | {"KIND": loss.kind, "N_SCORES": loss.n_scores},
            n_blocks,
            (load, first, last, steps, pending),
            (loss, self.rule, pace),
            Workspace(work.walker, None, None, None, None, work.visits, work.stiffness),  # type: ignore[arg-type]
            *room,
            together=n_blocks > 1,
        )
        taken, work.clock[PENDING] = divmod(pending + last - first, pace.batch_size)
        work.clock[STEPS] += taken

    def _settle(
        self, load: Any, loss: Loss, pace: Pace, work: Workspace, *, close_batch: bool
    ) -> None:
        if close_batch and (pending := int(work.clock[PENDING])):
            self._step_through(load, 0, 0, loss, pace._replace(batch_size=pending), work)


def _take_steps(place: Any, how: Any, work: Any, slopes: Any, arrivals: Any) -> None:
    """Take the load's rows from `first` to `last`. An unfinished batch stays open."""
    load, first, last, steps, pending = place
    loss, rule, pace = how
    own = slopes[cuda.blockIdx.x]
    while first < last or pending == pace.batch_size:
        end = min(last, first + pace.batch_size - pending)
        for top in range(first + cuda.blockIdx.x * TILE, end, cuda.gridDim.x * TILE):
            _find_slopes(load, top, min(TILE, end - top), loss, pace, work, own)
            cuda.syncthreads()
            _add_rows(load, top, min(TILE, end - top), own, work.walker[SUM])
            cuda.syncthreads()
        pending, first = pending + end - first, end
        if pending == pace.batch_size:
            steps, pending = steps + 1, 0
            _wait_for_all(arrivals)
            step = rule, pace.rate, warm_up(rule, steps), 1.0 / pace.batch_size
            for j in range(cuda.grid(1), work.walker.shape[1], cuda.gridsize(1)):
                move_by_sum(rule.kind, step, work.walker, j)
            _wait_for_all(arrivals)


def _wait_for_all(arrivals: Any) -> None:
    """A barrier for all blocks, which must be running at once."""
    cuda.syncthreads()
    if cuda.gridDim.x > 1:
        if cuda.threadIdx.x == 0:
            cuda.threadfence()
            count = cuda.gridDim.x
            goal = (np.int64(cuda.atomic.add(arrivals, 0, 1)) // count + 1) * count
            while np.int64(cuda.atomic.add(arrivals, 0, 0)) < goal:
                pass
            cuda.threadfence()
        cuda.syncthreads()


def _find_slopes(
    load: Any, top: int, count: int, loss: Any, pace: Any, work: Any, out: Any
) -> None:
    """Fill (scores, rows of the tile) with what each row is to be multiplied by."""
    lane, group = cuda.threadIdx.x % LANES, cuda.threadIdx.x // LANES
    i, width = top + min(group, count - 1), work.walker.shape[1] // N_SCORES
    scores, length = cuda.local.array((2, 3, N_SCORES, 1), np.float64), 0.0
    for k in range(N_SCORES):
        position, anchor = work.walker[POSITION, k * width :], work.walker[ANCHOR, k * width :]
        here, there, length = _products(load, load.indices[ROW, i], lane, position, anchor)
        scores[0, SCORES, k, 0] = lane_sum(here, LANES) + load.facts[OFFSET, i]
        scores[1, SCORES, k, 0] = lane_sum(there, LANES) + load.facts[OFFSET, i]
    length = lane_sum(length, LANES)
    if lane == 0 and group < count:
        mine = Workspace(work.walker, None, None, None, scores, work.visits, work.stiffness)  # type: ignore[arg-type]
        set_slopes(load, i, length, Loss(KIND, N_SCORES, loss.shape, loss.scale), pace, mine)
        for k in range(N_SCORES):
            out[k, group] = scores[0, SLOPES, k, 0]


def _products(load: Any, row: int, lane: int, u: Any, v: Any) -> tuple[float, float, float]:
    """This lane's share of x·u, x·v and x·x."""
    part, blank = load.part, load.slots.blank
    with_u = with_v = with_itself = 0.0
    for j in range(lane, len(blank), LANES):
        value = _dense_slot(part.numbers, load.slots, row, j)
        with_u += value * u[j]
        with_v += value * v[j]
        with_itself += value * value
    for entry in range(lane, count_entries(part.codes, part.sparse, row), LANES):
        j, value = _scattered_slot(load, row, entry)
        with_u += value * u[j]
        with_v += value * v[j]
        with_itself += value * (value + 2.0 * blank[j] if j < len(blank) else value)
    return with_u, with_v, with_itself


def _add_rows(load: Any, top: int, count: int, slopes: Any, total: Any) -> None:
    part, width, n_dense = load.part, len(total) // N_SCORES, len(load.slots.blank)
    for place in range(cuda.threadIdx.x, N_SCORES * n_dense, THREADS):
        k, j, own = place // n_dense, place % n_dense, 0.0
        for i in range(TILE):
            row = load.indices[ROW, top + min(i, count - 1)]
            value = slopes[k, i] * _dense_slot(part.numbers, load.slots, row, j)
            own += value if i < count else 0.0
        cuda.atomic.add(total, k * width + j, own)
    lane, group = cuda.threadIdx.x % LANES, cuda.threadIdx.x // LANES
    if group < count:
        row = load.indices[ROW, top + group]
        for entry in range(lane, count_entries(part.codes, part.sparse, row), LANES):
            j, value = _scattered_slot(load, row, entry)
            for k in range(N_SCORES if value else 0):
                cuda.atomic.add(total, k * width + j, slopes[k, group] * value)


def _dense_slot(numbers: Any, slots: Any, row: int, j: int) -> float:
    """Without the row's codes and sparse entries, which are added to it."""
    if numbers is None:
        return float(slots.blank[j])
    if j < numbers.shape[1]:
        return float((numbers[row, j] - slots.shift[j]) * slots.factors[j])
    return float(slots.blank[j])


def _scattered_slot(load: Any, row: int, entry: int) -> tuple[int, float]:
    column, value = entry_of(load.part.codes, load.part.sparse, load.part.edges, row, entry)
    return load.slots.places[column], value * load.slots.factors[column]
