"""The elastic net on a Gram matrix, by an active-set method that keeps its Cholesky factor.

    minimise  w·H·w/2 − pull·w + strength·Σ (l1·|w| + l2·w²/2)

With the signs of the non-zero coefficients fixed, this is a linear system. Step towards its
solution; drop a coefficient that reaches 0 on the way; on arrival, add those that want to leave 0
(Osborne, Presnell and Turlach 2000). Neighbouring strengths differ by a few coefficients, and
adding or dropping one costs the factor k² operations, where a new factor costs k³/3.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import inner, kernel
from downslope.objective.penalty import Penalty

# A column with less of its own than this is nearly a combination of the active ones.
_WEAK_PIVOT = 1e-7
# The least that it is credited with. That slows a step; it does not move the optimum.
_LEAST_PIVOT = 1e-12
_ROUNDING = 1e-13


class _Factor(NamedTuple):
    """For k active columns, the first k of each. `lower`·`lower`ᵀ is their part of H + diag(l2)."""

    lower: Floats
    columns: Any
    signs: Floats  # 0 for a coefficient that may take either
    step: Floats
    rotations: Floats


class ActiveSet:
    """H has a unit diagonal, or 0 for a constant column. It may be wider than `pull`, unused."""

    def __init__(
        self, hessian: Floats, pull: Floats, penalty: Penalty, start: Floats, exempt: Any = False
    ) -> None:
        """`exempt` marks the columns that may be negative even if the penalty is `positive`."""
        size = len(pull)
        self._hessian, self._pull, self._penalty = hessian, pull, penalty
        self.coef = np.zeros(size)
        self.coef[: len(start)] = start
        self._positive = np.full(size, penalty.positive) > exempt
        self._slope = np.empty(size)
        vectors = np.empty(size, dtype=np.intp), np.empty(size), np.empty(size), np.empty((size, 2))
        self._factor = _Factor(np.empty((size, size)), *vectors)
        self._count: int | None = None

    def solve(self, strength: float) -> bool:
        """Move `coef` to the optimum. False if rounding kept it from settling."""
        penalty = self._penalty
        l1, l2 = strength * penalty.l1, strength * penalty.l2
        if self._count is None or l2.any():
            self._count = self._factorise(l1, l2)
        arrays = self._hessian, self._pull, l1, l2, self.coef, self._slope
        # In bursts of a fraction of a second, so that Ctrl-C is heard.
        burst = max(2, 2**27 // max(1, len(l1)) ** 2)
        most = 100 + 4 * len(l1)
        for first in range(0, most, burst):
            attempts = first, min(most, first + burst)
            self._count, settled = _settle(
                *arrays, self._positive, self._factor, self._count, attempts
            )
            if settled:
                return True
        return False

    def _factorise(self, l1: Floats, l2: Floats) -> int:
        active, factor = self.coef.nonzero()[0], self._factor
        if not (count := len(active)):
            return 0
        matrix = self._hessian.take(active, axis=0).take(active, axis=1)
        matrix.flat[:: count + 1] += l2[active] + _LEAST_PIVOT
        try:
            factor.lower[:count, :count] = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            self.coef[:] = 0.0
            return 0
        factor.columns[:count] = active
        is_bounded = (l1[active] > 0) | self._positive[active]
        factor.signs[:count] = np.sign(self.coef[active]) * is_bounded
        return count


@kernel
def _settle(
    hessian: Any,
    pull: Any,
    l1: Any,
    l2: Any,
    coef: Any,
    slope: Any,
    positive: Any,
    factor: Any,
    count: int,
    attempts: tuple[int, int],
) -> tuple[int, bool]:
    """How many columns end up active, and whether that is the optimum."""
    for attempt in range(attempts[0], attempts[1]):
        noise = _find_slope(hessian, pull, l2, coef, slope, factor.columns, count)
        unsettled = 0.0
        for i in range(count):
            j = factor.columns[i]
            slope[j] += l1[j] * factor.signs[i]
            unsettled = max(unsettled, abs(slope[j]))
        before = count
        if attempt:
            count = _admit(hessian, l1, l2, coef, slope, positive, factor, count, noise)
            if count == before and unsettled <= 100 * noise:
                return count, True
        count = _advance(coef, slope, factor, count)
    return count, False


@inner
def _find_slope(
    hessian: Any, pull: Any, l2: Any, coef: Any, slope: Any, columns: Any, count: int
) -> float:
    """Fill in the gradient of the smooth part, and return the size of its rounding error."""
    size = 0.0
    for j in range(len(slope)):
        slope[j] = l2[j] * coef[j] - pull[j]
        size = max(size, abs(pull[j]), abs(coef[j]))
    for i in range(count):
        row, amount = hessian[columns[i]], coef[columns[i]]
        for j in range(len(slope)):
            slope[j] += amount * row[j]
    return _ROUNDING * size


@inner
def _admit(
    hessian: Any,
    l1: Any,
    l2: Any,
    coef: Any,
    slope: Any,
    positive: Any,
    factor: Any,
    count: int,
    noise: float,
) -> int:
    """Add the columns that most want to leave 0. Each gets its penalty's slope added to its own."""
    for added in range(2 + count // 16):
        best, most = -1, noise
        for j in range(len(slope)):
            excess = (-slope[j] if positive[j] else abs(slope[j])) - l1[j]
            if excess > most and coef[j] == 0.0 and not _is_among(j, factor.columns, count):
                best, most = j, excess
        if best < 0:
            break
        row, source = factor.lower[count], hessian[best]
        for i in range(count):
            row[i] = source[factor.columns[i]]
        _forward(factor.lower, row, count)
        pivot = source[best] + l2[best] - _dot(row, row, count)
        # A dependent column comes in alone, and its long step then pushes another out.
        if pivot < _WEAK_PIVOT and added:
            break
        row[count] = math.sqrt(max(pivot, _LEAST_PIVOT))
        sign = -math.copysign(1.0, slope[best]) if positive[best] or l1[best] > 0 else 0.0
        factor.columns[count], factor.signs[count] = best, sign
        slope[best] += l1[best] * sign
        count += 1
        if pivot < _WEAK_PIVOT:
            break
    return count


@inner
def _advance(coef: Any, slope: Any, factor: Any, count: int) -> int:
    """Go to the optimum for the active signs, dropping each coefficient that reaches 0."""
    lower, columns, signs, step, _ = factor
    while True:
        for i in range(count):
            step[i] = -slope[columns[i]]
        _forward(lower, step, count)
        for i in range(count - 1, -1, -1):
            row = lower[i]
            amount = step[i] = step[i] / row[i]
            for other in range(i):
                step[other] -= amount * row[other]
        share, first = 1.0, -1
        for i in range(count):
            if step[i] * signs[i] < 0.0 and -coef[columns[i]] / step[i] <= share:
                share, first = -coef[columns[i]] / step[i], i
        for i in range(count - 1, -1, -1):
            j = columns[i]
            coef[j] += share * step[i]
            slope[j] *= 1.0 - share
            if i == first or (step[i] * signs[i] < 0.0 and coef[j] * signs[i] <= 0.0):
                coef[j] = 0.0
                count -= 1
                _drop(factor, i, count)
        if first < 0:
            return count


@inner
def _drop(factor: Any, place: int, count: int) -> None:
    """Move the later rows up by one, and rotate away what then sticks out past the diagonal."""
    lower, columns, signs, _, rotations = factor
    for i in range(place, count):
        columns[i], signs[i] = columns[i + 1], signs[i + 1]
        old, new = lower[i + 1], lower[i]
        for j in range(place):
            new[j] = old[j]
        carried = old[place]
        for j in range(place, i):
            cosine, sine = rotations[j, 0], rotations[j, 1]
            new[j] = cosine * carried + sine * old[j + 1]
            carried = cosine * old[j + 1] - sine * carried
        new[i] = math.sqrt(carried * carried + old[i + 1] * old[i + 1])
        rotations[i, 0], rotations[i, 1] = carried / new[i], old[i + 1] / new[i]


@inner
def _forward(lower: Any, vector: Any, count: int) -> None:
    for i in range(count):
        vector[i] = (vector[i] - _dot(lower[i], vector, i)) / lower[i, i]


@inner
def _dot(a: Any, b: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@inner
def _is_among(column: int, columns: Any, count: int) -> bool:
    matches = 0
    for i in range(count):
        matches += columns[i] == column
    return matches > 0
