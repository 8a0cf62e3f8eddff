"""Lloyd's steps on a sample, at the cost of one matrix product each.

A step changes the clusters' sums only for the points that change sides.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.compiled import inner, kernel
from downslope.rows.sweeps.nearest import find_least
from downslope.solvers.unlabelled.lloyd import Entry
from downslope.solvers.unlabelled.points import Points

# Inner products lose the digits of a squared distance below this share of the squared length.
_SHORT = 1e-6


class Walk:
    """One start's descent. `places` are its centres among the points, and `entries` its history."""

    def __init__(self, points: Points, places: Floats) -> None:
        self._points, self.places = points, places
        self._next, self._sums = np.empty(places.shape), np.zeros(places.shape)
        self._shares = np.zeros(len(places))
        # Each point's cluster in the sums, and then its nearest centre.
        self._labels = np.full((2, len(points)), -1, np.int32)
        self._squares = np.empty(len(points))
        self._rounding = _SHORT * float(points.weights @ points.lengths)
        self.entries: list[Entry] = []
        self._look()

    @property
    def loss(self) -> float:
        return self.entries[-1][0]

    def until(self, tol: float, max_iter: int) -> Walk:
        """Step until the next step would take less than `tol` of the loss off."""
        while len(self.entries) <= max_iter:
            has_revived = not self._shares.all() and self._revive()
            if self._gain <= tol * self.loss + 1e-24 * self._rounding and not has_revived:
                break
            self.places, self._next = self._next, self.places
            self._look()
        return self

    def _look(self) -> None:
        points, cells = self._points, self._points.cells
        dense = None if points.is_sparse else cells
        sparse = (cells.data, cells.indices, cells.indptr) if points.is_sparse else None
        products, lengths = points.products(-2 * self.places), np.vecdot(self.places, self.places)
        find_least(products, lengths, self._labels[1], self._squares)
        loss = self._measure()
        self._gain, gradient_norm = _move(
            (dense, sparse),
            points.weights,
            self._labels,
            self._sums,
            self._shares,
            self.places,
            self._next,
        )
        self.entries.append((loss, gradient_norm, 1.0))

    def _measure(self) -> float:
        """Add what `find_least` left out of the squared distances, and give the loss."""
        points, squares = self._points, self._squares
        squares += points.lengths
        if (loss := float(points.weights @ squares)) > self._rounding:
            return loss
        spoiled = np.flatnonzero(squares < _SHORT * points.lengths)
        for some in np.array_split(spoiled, 1 + len(spoiled) * self.places.shape[1] // 2**20):
            gaps = points.at(some) - self.places[self._labels[1, some]]
            squares[some] = np.vecdot(gaps, gaps)
        return float(points.weights @ squares)

    def _revive(self) -> bool:
        empty = np.flatnonzero(self._shares == 0)
        picked = furthest(self._squares, len(empty), float(self._points.lengths.max()))
        self._next[empty[: len(picked)]] = self._points.at(picked)
        return len(picked) > 0


def furthest(squares: Floats, count: int, length: float) -> Indices:
    """Up to `count` points for centres that have no rows: those furthest from their own."""
    order = np.argsort(-squares, kind="stable")[:count]
    return order[squares[order] > 1e-14 * length]


@kernel
def _move(
    cells: Any,
    weights: Any,
    labels: Any,
    sums: Any,
    shares: Any,
    places: Any,
    means: Any,
) -> tuple[float, float]:
    """Move the points from `labels[0]` to `labels[1]`. Returns the gain and gradient norm."""
    for k in range(len(shares)):
        shares[k] = 0.0
    for i in range(len(weights)):
        old, new = labels[0, i], labels[1, i]
        shares[np.uint64(new)] += weights[i]
        if old != new:
            labels[0, i] = new
            _add_point(cells[0], cells[1], i, weights[i], sums[new])
            if old >= 0:
                _add_point(cells[0], cells[1], i, -weights[i], sums[old])
    gain = slope = 0.0
    for k in range(len(shares)):
        square, share = 0.0, shares[k]
        for j in range(places.shape[1]):
            means[k, j] = sums[k, j] / share if share else places[k, j]
            square += (means[k, j] - places[k, j]) ** 2
        gain += share * square
        slope += share * share * square
    return gain, 2 * np.sqrt(slope)


@inner
def _add_point(dense: Any, sparse: Any, i: int, weight: float, out: Any) -> None:
    if dense is not None:
        for j in range(len(out)):
            out[j] += weight * dense[i, j]
    if sparse is not None:
        values, columns, starts = sparse
        for entry in range(starts[i], starts[i + 1]):
            out[columns[entry]] += weight * values[entry]
