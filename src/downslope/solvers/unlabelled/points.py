"""A sample as scaled points, for the jobs that need distances between rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import scattered_matrix
from downslope.rows.rows import Rows
from downslope.solvers.unlabelled.samples import dense, require_finite, weights_of


class Points:
    """The rows that carry weight, in an order that depends on their values alone.

    Random draws then give the same points however the rows were sorted, and whether a row has a
    weight of 2 or comes twice.
    """

    def __init__(self, sample: Rows, scales: Floats) -> None:
        self._shift, self._scales = sample.centre, scales
        if sample.is_sparse:
            from scipy.sparse import vstack

            cells = vstack([_as_csr(block, self._shift) for block in sample.blocks], "csr")
            cells.data *= scales[cells.indices]
        else:
            cells = dense(sample, self._shift) * scales
        weights = weights_of(sample)
        order = np.argsort(cells @ np.random.default_rng(0).standard_normal(len(scales)))
        self.rows = order[weights[order] > 0]
        self._cells, self.weights = cells[self.rows], weights[self.rows]
        self._lengths = (self._cells * self._cells).sum(axis=1)
        require_finite(self._lengths)

    def __len__(self) -> int:
        return len(self.rows)

    def squared_distances(self, picked: Indices) -> Floats:
        """(picked, all) squared distances."""
        squares = _as_array(-2 * self._cells[picked] @ self._cells.T)
        squares += self._lengths
        squares += self._lengths[picked, None]
        return np.maximum(squares, 0.0, out=squares)

    def at(self, picked: Indices) -> Floats:
        """These points in the columns' own units."""
        scales = np.where(self._scales > 0, self._scales, 1.0)
        return _as_array(self._cells[picked]) / scales + self._shift

    def seeds(self, count: int, rng: np.random.Generator) -> Floats:
        """Greedy k-means++: of a few points drawn by squared distance, take the best; repeat."""
        n_trials = 2 + int(np.log(count))
        picked = [int(self._draw(self.weights, 1, rng)[0])]
        nearest = self.squared_distances(np.array(picked))[0]
        while len(picked) < count:
            trials = self._draw(self.weights * nearest, n_trials, rng)
            squares = np.minimum(self.squared_distances(trials), nearest)
            # Two points that are nearest to each other tie, and rounding must not decide.
            totals = squares @ self.weights
            best = int((totals <= (1 + 1e-9) * totals.min()).argmax())
            picked.append(int(trials[best]))
            nearest = squares[best]
        return self.at(np.array(picked))

    def _draw(self, chances: Floats, count: int, rng: np.random.Generator) -> Indices:
        ends = np.cumsum(chances)
        drawn: Indices = ends.searchsorted(rng.random(count) * ends[-1], "right")
        return np.minimum(drawn, len(self) - 1)


def _as_array(cells: Any) -> Floats:
    return cells if isinstance(cells, np.ndarray) else np.asarray(cells.toarray())


def _as_csr(block: Block, shift: Floats) -> Any:
    from scipy.sparse import csr_array, hstack

    parts = [] if block.numbers is None else [csr_array(block.numbers - shift[: block.n_numbers])]
    parts += [scattered_matrix(block)] if block.n_numbers < block.n_columns else []
    return hstack(parts, "csr", np.float64)
