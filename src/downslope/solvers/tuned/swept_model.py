"""Coordinate descent on a quadratic model, with Anderson's extrapolation (Bertrand, Massias 2021).

Columns come as a pair: a (columns, rows) array and None, or None and the parts of a CSC matrix.
"""

from __future__ import annotations

import math
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats
from downslope.compiled import inner, kernel
from downslope.objective.penalty import Penalty

_MOST_BURSTS, _SWEEPS = 60, 5


class SweptModel:
    """A quadratic in the rows' scores, plus the penalty. Centring takes the intercept out of it.

    A state is the coefficients followed by the model's slope in each row's score.
    """

    def __init__(self, vectors: Any, penalty: Penalty, curvatures: Floats, centre: bool) -> None:
        self._penalty, self._curvatures = penalty, curvatures + 1e-9 * curvatures.mean() + 1e-300
        self.is_slow = False
        self._per_intercept = centre / self._curvatures.sum()
        self._means, spreads = np.empty((2, len(penalty.l1)))
        dense, sparse = vectors
        _measure(dense, sparse, self._curvatures, self._per_intercept, self._means, spreads)
        facts = np.array((self._means, self._means * self._curvatures.sum(), spreads))
        self._fixed = dense, sparse, self._curvatures, facts, penalty.l1, penalty.l2

    def minimum(self, start: Floats, slopes: Floats, enough: float, patience: float) -> Floats:
        """Sweep until a burst gains less than `enough`, or than that share of the earlier ones."""
        size = len(start) - 1
        level = -slopes.sum() * self._per_intercept
        states = np.empty((_SWEEPS + 1, size + len(slopes)))
        states[0] = np.append(start[:-1], slopes + level * self._curvatures)
        first = last = self._value(states[0])
        for _ in range(_MOST_BURSTS):
            _sweep(*self._fixed, self._penalty.positive, states)
            value, states[0] = min(
                ((self._value(own), own) for own in (states[-1], self._extrapolated(states))),
                key=itemgetter(0),
            )
            if not last - value > max(enough, patience * (first - value)):
                break
            last = value
        else:
            self.is_slow = True
        coef = states[0, :size]
        return np.append(coef, start[-1] + level - self._means @ (coef - start[:-1]))

    def _value(self, state: Floats) -> float:
        coef, slopes = state[None, : len(self._means)], state[len(self._means) :]
        if self._penalty.positive and coef.min() < 0:
            return np.inf
        return float(0.5 * slopes @ (slopes / self._curvatures) + self._penalty.value(coef))

    def _extrapolated(self, states: Floats) -> Floats:
        """The mixture of the states whose mixture of moves is shortest."""
        moves = states[1:, len(self._means) :] - states[:-1, len(self._means) :]
        _, mixture, failed = lapack.dposv(moves @ moves.T, np.ones(len(moves)))
        return np.asarray(states[-1] if failed else mixture / mixture.sum() @ states[1:])


@kernel
def _measure(
    dense: Any, sparse: Any, weights: Any, per_weight: float, means: Any, spreads: Any
) -> None:
    for j in range(len(means)):
        total, squares = _dot(dense, sparse, j, weights)
        means[j] = total * per_weight
        spread = squares - means[j] * total
        spreads[j] = spread if spread > 1e-10 * squares else 0.0


@kernel
def add_combination(dense: Any, sparse: Any, amounts: Any, out: Any) -> None:
    for j in range(len(amounts) - 1):
        if amounts[j]:
            _add(dense, sparse, j, amounts[j], None, out)


@kernel
def _sweep(
    dense: Any,
    sparse: Any,
    curvatures: Any,
    facts: Any,
    l1: Any,
    l2: Any,
    positive: bool,
    states: Any,
) -> None:
    """Fill each state by a sweep from the one before. Only the first visits coefficients at 0."""
    means, totals, spreads = facts[0], facts[1], facts[2]
    for turn in range(1, len(states)):
        for i in range(states.shape[1]):
            states[turn, i] = states[turn - 1, i]
        coef, slopes = states[turn, : len(means)], states[turn, len(means) :]
        # The intercept follows each move, but the slopes are told only at the end of the sweep.
        level = 0.0
        for j in range(len(means)):
            if not spreads[j] or (turn > 1 and not coef[j]):
                continue
            pull = spreads[j] * coef[j] - _dot(dense, sparse, j, slopes)[0] - level * totals[j]
            excess = max((pull if positive else abs(pull)) - l1[j], 0.0)
            new = math.copysign(excess, pull) / (spreads[j] + l2[j])
            move, coef[j] = new - coef[j], new
            if move:
                _add(dense, sparse, j, move, curvatures, slopes)
                level -= move * means[j]
        for i in range(len(slopes)):
            slopes[i] += level * curvatures[i]


@inner
def _dot(dense: Any, sparse: Any, j: int, vector: Any) -> tuple[float, float]:
    """The vector's product with a column, and with its squares."""
    total = squares = 0.0
    if dense is not None:
        column = dense[j]
        for i in range(len(column)):
            total += vector[i] * column[i]
            squares += vector[i] * column[i] * column[i]
    if sparse is not None:
        values, rows, starts = sparse
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total += vector[rows[entry]] * values[entry]
            squares += vector[rows[entry]] * values[entry] * values[entry]
    return total, squares


@inner
def _add(dense: Any, sparse: Any, j: int, amount: float, weights: Any, out: Any) -> None:
    """out += amount·weights·column."""
    if dense is not None:
        column = dense[j]
        for i in range(len(column)):
            out[i] += amount * column[i] * (1.0 if weights is None else weights[i])
    if sparse is not None:
        values, rows, starts = sparse
        for entry in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            i = rows[entry]
            out[i] += amount * values[entry] * (1.0 if weights is None else weights[i])
