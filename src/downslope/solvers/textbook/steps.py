"""The compiled inner loop of stochastic descent. For each batch B of rows:

    g = 1/|B| · Σ slope_i(θ)·x_i + l2·θ          and then θ moves by the update rule

With an anchor θ̃, at which the gradient μ over all rows is known, slope_i(θ) − slope_i(θ̃) takes
the slope's place and μ is added. The mean is the same, but the noise fades near the optimum.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.compiled import inner, kernel
from downslope.objective.formulas import (
    MULTINOMIAL,
    QUANTILE,
    SQUARED,
    derivatives,
    multinomial,
    squared,
)
from downslope.rows.kernels.hardware import aligned_zeros
from downslope.rows.kernels.loads import BEGIN, END, OFFSET, ROW, TARGET, WEIGHT, dense_row
from downslope.solvers.textbook.rules import (
    ADAGRAD,
    ADAM,
    EPSILON,
    L1,
    LOWEST,
    PLAIN,
    POSITION,
    SQUARES,
    move,
    warm_up,
)
from downslope.solvers.textbook.skipped import after_skipping

# `Workspace.walker` has these rows after the walker's own: l2, θ̃, μ, and the batch's sum so far.
L2, ANCHOR, STEADY, SUM = range(LOWEST + 1, LOWEST + 5)
# `Workspace.clock`: steps taken, rows in the open batch, and scattered slots that it has touched.
STEPS, PENDING, N_TOUCHED = range(3)
# `Workspace.scores` holds these for θ, and then for θ̃.
SCORES, SLOPES, PROBABILITIES = range(3)

# AS_WRITTEN is the textbook's step. ANCHORED reduces its variance. GUARDED, for streams, keeps a
# row from moving its own score past the point that it asks for.
AS_WRITTEN, ANCHORED, GUARDED = range(3)
# A correction may carry its row's score this many times the way back to the anchor's.
_MOST_CORRECTION = 1.5
_LONGEST_LEAP = 2.0


class Pace(NamedTuple):
    """How to step.

    Attributes:
        per_weight: What a row's weight is multiplied by, so that the mean visit has weight 1.
        gain: How far a unit of one row's gradient finally moves θ. 0 turns the guards off.
    """

    mode: int
    rate: float
    batch_size: int
    per_weight: float
    gain: float


class Workspace(NamedTuple):
    """Parameters are in the order of the scan's slots, one score after another.

    Attributes:
        seen: For each scattered slot, twice the step that it is up to, plus 1 if in the open batch.
        visits: How many times each row is visited in an epoch. Empty means once.
        stiffness: Unless empty, gets each row's weight·curvature·‖x‖².
    """

    walker: Floats
    clock: NDArray[np.int64]
    seen: NDArray[np.int64]
    touched: NDArray[np.uint32]
    scores: Floats
    visits: NDArray[np.float32]
    stiffness: Floats

    @classmethod
    def of(cls, walker: Floats, n_scores: int, steps: int, padding: int = 0) -> Workspace:
        extended = aligned_zeros(SUM + 1, walker.shape[1] + padding)
        extended[: len(walker), : walker.shape[1]] = walker
        width = extended.shape[1] // n_scores
        return cls(
            extended,
            np.array((steps, 0, 0)),
            np.full(width, 2 * steps),
            np.empty(width, np.uint32),
            np.empty((2, 3, n_scores, 1)),
            np.empty(0, np.float32),
            np.empty(0),
        )


@kernel
def step_through(
    load: Any, first: int, last: int, loss: Any, rule: Any, pace: Any, work: Any
) -> None:
    """Take the rows from `first` to `last`. An unfinished batch stays open for the next call."""
    walker, clock, n_dense = work.walker, work.clock, load.dense.shape[1]
    width, slopes = len(work.seen), work.scores[0, SLOPES]
    for i in range(np.uint64(first), np.uint64(last)):
        entries = range(load.indices[BEGIN, i], load.indices[END, i])
        for entry in entries:
            _touch(load.places[entry], rule, pace.rate, work)
        length = _score(load, i, pace.mode == ANCHORED, work)
        set_slopes(load, i, length, loss, pace, work)
        row = load.dense[i]
        for k in range(loss.n_scores):
            total, slope = walker[SUM, k * width :], slopes[k, 0]
            for j in range(n_dense):
                total[j] += slope * row[j]
            for entry in entries:
                total[load.places[entry]] += slope * load.values[entry]
        clock[PENDING] += 1
        if clock[PENDING] == pace.batch_size:
            _step(n_dense, rule, pace.rate, work)


@kernel
def step_through_dense(
    load: Any, first: int, last: int, loss: Any, rule: Any, pace: Any, work: Any, shrinks: bool
) -> None:
    """The same for one score a row and no scattered entries, where it is three times as fast."""
    walker, clock, width = work.walker, work.clock, load.dense.shape[1]
    position, anchor, total = walker[POSITION], walker[ANCHOR], walker[SUM]
    steps_at_once = pace.batch_size == 1 and rule.kind == PLAIN and not shrinks
    for i in range(np.uint64(first), np.uint64(last)):
        place, score, anchor_score, length = dense_row(load, i, position, anchor)
        row, target = load.dense[place], load.facts[TARGET, i]
        _, slope, curvature = derivatives(loss, target, score + load.facts[OFFSET, i])
        if pace.mode == ANCHORED:
            _, there, curvature = derivatives(loss, target, anchor_score + load.facts[OFFSET, i])
            slope -= there
        row_facts = length, curvature, slope * slope, (score - anchor_score) ** 2
        slope *= _weight(load, i, row_facts, loss, pace, work)
        if steps_at_once:
            for j in range(width):
                gradient = slope * row[j] + walker[STEADY, j] + walker[L2, j] * position[j]
                move(PLAIN, rule, pace.rate, (1.0, 1.0), walker, j, gradient, False)
            clock[STEPS] += 1
            continue
        for j in range(width):
            total[j] += slope * row[j]
        clock[PENDING] += 1
        if clock[PENDING] == pace.batch_size:
            _step(width, rule, pace.rate, work)


@kernel
def settle(n_dense: int, rule: Any, rate: float, work: Any, close_batch: bool) -> None:
    """Bring every parameter up to date, as is needed before the rate changes."""
    if close_batch and work.clock[PENDING]:
        _step(n_dense, rule, rate, work)
    for slot in range(n_dense, len(work.seen)):
        _catch_up(slot, rule, rate, work)


@inner
def _score(load: Any, i: Any, anchored: bool, work: Any) -> float:
    """Set the row's scores at θ and at θ̃, and return ‖x‖²."""
    row, width, length = load.dense[i], len(work.seen), 0.0
    for k in range(work.scores.shape[2]):
        position, anchor = work.walker[POSITION, k * width :], work.walker[ANCHOR, k * width :]
        score = anchor_score = length = 0.0
        for j in range(len(row)):
            score += row[j] * position[j]
            anchor_score += row[j] * anchor[j]
            length += row[j] * row[j]
        for entry in range(load.indices[BEGIN, i], load.indices[END, i]):
            value, place = load.values[entry], load.places[entry]
            score += value * position[place]
            anchor_score += value * anchor[place] if anchored else 0.0
            length += value * value
        work.scores[0, SCORES, k, 0] = score + load.facts[OFFSET, i]
        work.scores[1, SCORES, k, 0] = anchor_score + load.facts[OFFSET, i]
    return length


@inner
def set_slopes(load: Any, i: Any, length: float, loss: Any, pace: Any, work: Any) -> None:
    """Leave in θ's slopes what the row is to be multiplied by."""
    here, there = work.scores[0], work.scores[1]
    distance = curvature = size = 0.0
    for k in range(loss.n_scores):
        distance += (here[SCORES, k, 0] - there[SCORES, k, 0]) ** 2
    for side in range(2 if pace.mode == ANCHORED else 1):
        curvature = _differentiate(load, i, loss, work.scores[side])
    for k in range(loss.n_scores):
        here[SLOPES, k, 0] -= there[SLOPES, k, 0] if pace.mode == ANCHORED else 0.0
        size += here[SLOPES, k, 0] ** 2
    weight = _weight(load, i, (length, curvature, size, distance), loss, pace, work)
    for k in range(loss.n_scores):
        here[SLOPES, k, 0] *= weight


@inner
def _weight(load: Any, i: Any, row_facts: Any, loss: Any, pace: Any, work: Any) -> float:
    """The weight of this visit, less whatever the mode's guard takes off."""
    length, curvature, size, distance = row_facts  # The last two: slope² and (score − anchor's)².
    weight, row = load.facts[WEIGHT, i], load.indices[ROW, i]
    if len(work.stiffness):
        work.stiffness[row] = weight * curvature * length
    weight *= pace.per_weight / work.visits[row] if len(work.visits) else pace.per_weight
    # How far a unit of slope will move this row's own score.
    reach = pace.gain * weight * length
    if pace.mode == ANCHORED and reach * reach * size > _MOST_CORRECTION**2 * distance:
        weight *= _MOST_CORRECTION * math.sqrt(distance / size) / reach
    elif pace.mode == GUARDED:
        weight /= max(1.0, reach * _bend(loss, curvature, size))
    return float(weight)


@inner
def _differentiate(load: Any, i: Any, loss: Any, out: Any) -> float:
    """Turn a row's scores into slopes, and return its greatest curvature."""
    curvature = 0.0
    if loss.kind == MULTINOMIAL:
        multinomial(load.facts[TARGET, i:], out[SCORES], out[SLOPES], out[PROBABILITIES], 1)
        for k in range(loss.n_scores):
            share = out[PROBABILITIES, k, 0]
            curvature = max(curvature, 2.0 * share * (1.0 - share))
        return curvature
    for k in range(loss.n_scores):
        y, z = load.facts[TARGET + k, i], out[SCORES, k, 0]
        found = squared(loss, y, z) if loss.kind == SQUARED else derivatives(loss, y, z)
        _, out[SLOPES, k, 0], curvature = found
    return curvature


@inner
def _bend(loss: Any, curvature: float, squared_slope: float) -> float:
    """The curvature, or more where a step of slope/curvature would leap far beyond its range."""
    if loss.kind == QUANTILE:
        # Its slope is bounded, and trimming the steeper side would shift the quantile.
        return 0.0
    if loss.kind == SQUARED:
        return curvature
    return max(curvature, math.sqrt(squared_slope) / (_LONGEST_LEAP * (loss.scale or 1.0)))


@inner
def _step(n_dense: int, rule: Any, rate: float, work: Any) -> None:
    walker, clock, width = work.walker, work.clock, len(work.seen)
    clock[STEPS] += 1
    how = rule, rate, warm_up(rule, clock[STEPS]), 1.0 / clock[PENDING]
    for first in range(0, walker.shape[1], width):
        places = range(np.uint64(first), np.uint64(first + n_dense))
        # Naming the commonest rules lets their loops be vectorised.
        if rule.kind == PLAIN:
            for j in places:
                move_by_sum(PLAIN, how, walker, j)
        elif rule.kind == ADAM:
            for j in places:
                move_by_sum(ADAM, how, walker, j)
        else:
            for j in places:
                move_by_sum(rule.kind, how, walker, j)
        for entry in range(clock[N_TOUCHED]):
            move_by_sum(rule.kind, how, walker, np.uint64(first + work.touched[entry]))
    for entry in range(clock[N_TOUCHED]):
        work.seen[work.touched[entry]] = 2 * clock[STEPS]
    clock[PENDING] = clock[N_TOUCHED] = 0


@inner
def move_by_sum(kind: int, how: Any, walker: Any, j: Any) -> None:
    rule, rate, warmth, per_row = how
    gradient = per_row * walker[SUM, j] + walker[STEADY, j] + walker[L2, j] * walker[POSITION, j]
    walker[SUM, j] = 0.0
    move(kind, rule, rate, warmth, walker, j, gradient, True)


@inner
def _touch(slot: Any, rule: Any, rate: float, work: Any) -> None:
    """Add a scattered slot to the open batch."""
    if not work.seen[slot] & 1:
        _catch_up(np.int64(slot), rule, rate, work)
        work.seen[slot] += 1
        work.touched[work.clock[N_TOUCHED]] = slot
        work.clock[N_TOUCHED] += 1


@inner
def _catch_up(slot: Any, rule: Any, rate: float, work: Any) -> None:
    """Exact for the plain rule. The others coast at the speed that a steady gradient gives them."""
    walker, count = work.walker, work.clock[STEPS] - (work.seen[slot] >> 1)
    if not count:
        return
    work.seen[slot] += 2 * count
    for j in range(np.uint64(slot), np.uint64(walker.shape[1]), np.uint64(len(work.seen))):
        position, steady = walker[POSITION, j], walker[STEADY, j]
        l2, l1, own_rate = walker[L2, j], walker[L1, j], rate
        if rule.kind >= ADAGRAD:
            pull = (abs(steady + l2 * position) + l1) * math.sqrt(count)
            own_rate /= max(math.sqrt(walker[SQUARES, j]), pull) + EPSILON
        elif rule.kind != PLAIN:
            own_rate /= 1.0 - rule.momentum
        if rule.kind != PLAIN and own_rate * l2 > 0.5:
            own_rate = 0.5 / l2
        lowest = walker[LOWEST, j]
        walker[POSITION, j] = after_skipping(position, count, own_rate, steady, l2, l1, lowest)
