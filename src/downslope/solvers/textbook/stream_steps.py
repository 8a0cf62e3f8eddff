"""The compiled part of learning from a stream, whose scaling is learned along the way.

Rows are taken a few at a time. Each piece first joins the columns' running moments; the model is
rewritten in the coordinates that those give, which changes none of its predictions; and stochastic
steps follow. At an automatic rate the answer is a running average of the models, weighted towards
recent ones (Shamir and Zhang, 2013), and the rate falls as one over the root of the rows seen.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from downslope.compiled import inner, kernel
from downslope.objective.formulas import HUBER, QUANTILE
from downslope.objective.loss import Loss
from downslope.rows.kernels.loads import BEGIN, END, ROW, TARGET, WEIGHT
from downslope.rows.sweeps.survey import ROUNDING
from downslope.solvers.textbook.rules import ADAGRAD, L1, PLAIN, POSITION
from downslope.solvers.textbook.steps import (
    AS_WRITTEN,
    GUARDED,
    L2,
    SCORES,
    SLOPES,
    STEPS,
    Pace,
    settle,
    step_through,
)

# The rows of `columns`, which has one entry a slot. Sums are weighted, and taken about the shift.
SUM, SQUARES, MEAN, FACTOR, PENALTY_FACTOR = range(5)
# The planes of `models`, each (scores, slots), for the columns less the shift.
CURRENT, AVERAGE, FIRST = range(3)
# The entries of `totals`. ROWS includes those of an earlier fit; OWN_ROWS and OWN_WEIGHT do not.
ROWS, OWN_ROWS, OWN_WEIGHT, STIFFNESS, SQUARED_SLOPE, RESIDUAL, SCALE, LARGEST_TARGET = range(8)

_LONGEST_PIECE = 32
# An automatic rate starts to fall after this many rows a parameter.
_ROWS_AT_FULL_RATE = 20
# A score this many times the largest target means divergence.
_EXPLOSION = 1e6


@kernel
def learn_load(load: Any, loss: Any, rule: Any, how: Any, work: Any, memory: Any) -> bool:
    """Learn from every row, overwriting the load. Return False if anything overflowed."""
    totals = memory[2]
    (n_rows, n_dense), width, first = load.dense.shape, len(work.seen), 0
    while first < n_rows:
        # A piece costs as much as all the columns, which a few sparse rows cannot repay.
        longest = max(_LONGEST_PIECE, 4 * width * n_rows // (load.dense.size + len(load.values)))
        last = min(n_rows, first + min(longest, 1 + int(totals[OWN_ROWS]) // 4))
        if not math.isfinite(_add_moments(load, first, last, memory)):
            return False
        _change_coordinates(n_dense, how, work.walker, memory)
        _standardise(load, first, last, memory[0])
        pace = _pace(rule, how, work, totals)
        scaled_loss = Loss(loss.kind, loss.n_scores, loss.shape, totals[SCALE])
        for i in range(first, last):
            load.indices[ROW, i] = 0
            step_through(load, i, i + 1, scaled_loss, rule, pace, work)
            _take_stock(load.facts[TARGET, i], loss, pace, work, totals)
        settle(n_dense, rule, pace.rate, work, how.ends_call and last == n_rows)
        kept = (1.0 - (last - first) / totals[ROWS]) ** 4 if how.is_automatic else 0.0
        size = _write_models(n_dense, kept, work.walker, memory)
        limit = math.inf if how.is_automatic else _EXPLOSION * (1.0 + totals[LARGEST_TARGET])
        if not (math.isfinite(size) and abs(work.scores[0, SCORES, 0, 0]) < limit):
            return False
        first = last
    return True


@inner
def _add_moments(load: Any, first: int, last: int, memory: Any) -> float:
    """Returns a sum that is finite only if every cell is usable."""
    columns, _, totals = memory
    check = 0.0
    for i in range(first, last):
        row, weight = load.dense[i], load.facts[WEIGHT, i]
        totals[OWN_ROWS] += 1.0
        totals[OWN_WEIGHT] += weight
        for j in range(len(row)):
            columns[SUM, j] += weight * row[j]
            columns[SQUARES, j] += weight * row[j] * row[j]
            check += row[j] * row[j]
        for entry in range(load.indices[BEGIN, i], load.indices[END, i]):
            square = load.values[entry] * load.values[entry]
            columns[SQUARES, load.places[entry]] += weight * square
            check += square
    return check * 1e28


@inner
def _change_coordinates(n_dense: int, how: Any, walker: Any, memory: Any) -> None:
    columns, models, totals = memory
    (_, n_scores, width), last = models.shape, n_dense - 1
    for k in range(n_scores):
        walker[POSITION, k * width + last] = models[CURRENT, k, last]
    for j in range(width):
        if j == last:
            continue
        l2, old_factor = how.l2 * columns[PENALTY_FACTOR, j], columns[FACTOR, j]
        mean, factor = 0.0, 1.0
        if how.scales:
            mean = columns[SUM, j] / totals[OWN_WEIGHT] if how.centres else 0.0
            square = columns[SQUARES, j] / totals[OWN_WEIGHT]
            variance = square - mean * mean
            varies = variance > ROUNDING * square
            factor = 1.0 / math.sqrt(variance + l2 / how.curvature) if varies else 0.0
        for k in range(n_scores):
            if 0.0 < 2.0 * factor < old_factor:
                _forget(models, k, j, last, columns[MEAN, j], 2.0 * factor / old_factor, walker)
            place, coefficient = k * width + j, models[CURRENT, k, j]
            walker[POSITION, place] = coefficient / factor if factor else 0.0
            walker[POSITION, k * width + last] += mean * coefficient
            walker[L1, place] = how.l1 * columns[PENALTY_FACTOR, j] * factor
            walker[L2, place] = l2 * factor * factor
        columns[MEAN, j], columns[FACTOR, j] = mean, factor


@inner
def _forget(models: Any, k: int, j: int, last: int, mean: float, kept: float, walker: Any) -> None:
    """A column has turned out far wider than it seemed, so what was learned of it is too bold."""
    for plane in (CURRENT, AVERAGE):
        excess = (1.0 - kept) * (models[plane, k, j] - models[FIRST, k, j])
        models[plane, k, j] -= excess
        models[plane, k, last] += mean * excess
        if plane == CURRENT:
            walker[POSITION, k * models.shape[2] + last] += mean * excess


@inner
def _standardise(load: Any, first: int, last: int, columns: Any) -> None:
    for i in range(first, last):
        row = load.dense[i]
        for j in range(len(row) - 1):
            row[j] = (row[j] - columns[MEAN, j]) * columns[FACTOR, j]
        for entry in range(load.indices[BEGIN, i], load.indices[END, i]):
            load.values[entry] *= columns[FACTOR, load.places[entry]]


@inner
def _pace(rule: Any, how: Any, work: Any, totals: Any) -> Pace:
    per_weight = totals[OWN_ROWS] / totals[OWN_WEIGHT]
    if not how.is_automatic:
        return Pace(AS_WRITTEN, how.rate, how.batch_size, per_weight, 0.0)
    steepest_l2 = 0.0
    for j in range(len(work.seen)):
        steepest_l2 = max(steepest_l2, work.walker[L2, j])
    curvature = totals[STIFFNESS] * (1.0 + 1.0 / how.batch_size) + steepest_l2
    rate = how.rate * _cooling(work, totals) / curvature
    if rule.kind < ADAGRAD:
        gain = 1.0 if rule.kind == PLAIN else 1.0 / (1.0 - rule.momentum)
        return Pace(GUARDED, rate / gain, how.batch_size, per_weight, rate / how.batch_size)
    # These rules divide by the gradient's size, or by that of all gradients so far.
    count = work.clock[STEPS] + 1.0 if rule.kind == ADAGRAD else 1.0
    rate *= 0.3 * math.sqrt(count * totals[SQUARED_SLOPE] / how.batch_size)
    return Pace(GUARDED, rate, how.batch_size, per_weight, 0.0)


@inner
def _cooling(work: Any, totals: Any) -> float:
    return 1.0 / math.sqrt(1.0 + totals[ROWS] / (_ROWS_AT_FULL_RATE * len(work.seen)))


@inner
def _take_stock(target: float, loss: Any, pace: Any, work: Any, totals: Any) -> None:
    """Update the running means with the row just seen."""
    totals[ROWS] += 1.0
    share = 4.0 / (totals[OWN_ROWS] + 4.0)
    residual = abs(work.scores[0, SCORES, 0, 0] - target)
    totals[STIFFNESS] += share * (pace.per_weight * work.stiffness[0] - totals[STIFFNESS])
    totals[SQUARED_SLOPE] += share * (work.scores[0, SLOPES, 0, 0] ** 2 - totals[SQUARED_SLOPE])
    totals[RESIDUAL] += share * (residual - totals[RESIDUAL])
    totals[LARGEST_TARGET] = max(totals[LARGEST_TARGET], abs(target))
    finest = 1e-14 * totals[LARGEST_TARGET] + 1e-100
    if loss.kind == HUBER:
        # At Huber's best scale, the clipped residuals have a mean square of 1.
        excess = min(residual / totals[SCALE], loss.shape) ** 2
        scale = totals[SCALE] * math.sqrt(1.0 + share * (excess - 1.0))
        totals[SCALE] = max(scale, share * totals[RESIDUAL], finest)
    elif loss.kind == QUANTILE and pace.mode == GUARDED:
        totals[SCALE] = max(0.2 * totals[RESIDUAL] * _cooling(work, totals), finest)


@inner
def _write_models(n_dense: int, kept: float, walker: Any, memory: Any) -> float:
    """Read the model back from θ and add it to the average. Returns the sum of its sizes."""
    columns, models, _ = memory
    (_, n_scores, width), last, size = models.shape, n_dense - 1, 0.0
    for k in range(n_scores):
        current, average = models[CURRENT, k], models[AVERAGE, k]
        intercept = walker[POSITION, k * width + last]
        for j in range(width):
            if columns[FACTOR, j]:
                current[j] = columns[FACTOR, j] * walker[POSITION, k * width + j]
            intercept -= columns[MEAN, j] * current[j]
        current[last] = intercept
        for j in range(width):
            average[j] = current[j] + kept * (average[j] - current[j])
            size += abs(current[j])
    return size


@kernel
def write_answer(slots: Any, memory: Any, is_sparse: bool, coef: Any, intercept: Any) -> None:
    """The averaged model in the user's units. If `is_sparse`, a current 0 stays exactly 0."""
    columns, models, _ = memory
    for k in range(len(coef)):
        total = models[AVERAGE, k, len(slots.blank) - 1]
        for j in range(coef.shape[1]):
            slot = np.uint64(slots.places[j])
            coef[k, j] = models[AVERAGE, k, slot]
            if is_sparse and not models[CURRENT, k, slot]:
                total += columns[MEAN, slot] * coef[k, j]
                coef[k, j] = 0.0
            total -= slots.shift[j] * coef[k, j]
        intercept[k] = total
