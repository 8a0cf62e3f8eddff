"""A sample as scaled points in one matrix, for the jobs that go over the same rows many times."""

from __future__ import annotations

from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.compiled import inner, kernel
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import scattered_matrix
from downslope.rows.rows import Rows
from downslope.solvers.unlabelled.samples import dense, require_finite, weights_of

# So few columns are multiplied faster with their zeros written out.
_ALWAYS_DENSE = 128


class Points:
    """The rows that carry weight, in an order that depends on their values alone.

    Random draws then give the same points however the rows were sorted, and whether a row has a
    weight of 2 or comes twice.

    Attributes:
        cells: (points, columns), an array or a CSR matrix.
        rows: Each point's place in the sample.
        lengths: Squared.
    """

    def __init__(self, sample: Rows, scales: Floats) -> None:
        self.sample, self._shift, self._scales = sample, sample.centre, scales
        self.is_sparse = sample.is_sparse and sample.n_columns > _ALWAYS_DENSE
        if self.is_sparse:
            from scipy.sparse import vstack

            cells = vstack([_as_csr(block, self._shift) for block in sample.blocks], "csr")
            cells.data *= scales[cells.indices]
        else:
            cells = dense(sample, self._shift)
            cells = cells if (scales == 1).all() else cells * scales
        weights = weights_of(sample)
        order = np.argsort(cells @ np.random.default_rng(0).standard_normal(len(scales)))
        self.rows = order[weights[order] > 0]
        self.cells, self.weights = cells[self.rows], weights[self.rows] / weights.sum()
        own = self.cells
        self.lengths = (own * own).sum(axis=1) if self.is_sparse else np.vecdot(own, own)
        self._transposed = own.T.tocsr() if self.is_sparse else _transposed(own)
        require_finite(self.lengths)

    def __len__(self) -> int:
        return len(self.rows)

    def products(self, others: Any) -> Floats:
        """(others, points) inner products."""
        return _as_array(others @ self._transposed)

    def distances(self) -> Floats:
        """Between all pairs."""
        found = self.products(-2 * self.cells)
        found += self.lengths
        found += self.lengths[:, None]
        return np.sqrt(np.maximum(found, 0.0, out=found), out=found)

    def at(self, picked: Indices) -> Floats:
        return _as_array(self.cells[picked])

    def scaled(self, centres: Floats) -> Floats:
        return (centres - self._shift) * self._scales

    def unscaled(self, places: Floats) -> Floats:
        """In the columns' own units."""
        return places / np.where(self._scales > 0, self._scales, 1.0) + self._shift

    def seeds(self, draws: Floats) -> Indices:
        """Greedy k-means++: of a few points drawn by squared distance, take the best; repeat.

        `draws` are uniform, (starts, centres, trials). The starts share each matrix product.
        """
        picked, nearest = np.empty(draws.shape[:2], np.intp), np.ones((len(draws), len(self)))
        for turn in range(draws.shape[1]):
            own = draws[:, turn, : None if turn else 1].copy()
            trials = np.empty(own.shape, np.intp)
            _draw(self.weights, nearest, own, trials)
            if turn == 0:
                nearest[:] = np.inf
            products = self.products(self.cells[trials.ravel()])
            _take_best(products, self.lengths, self.weights, trials, nearest, picked[:, turn])
        return picked


def draws_for_seeds(n_starts: int, count: int, rng: np.random.Generator) -> Floats:
    n_trials = 2 + int(np.log(count))
    # The first centre has one trial.
    draws = rng.random((n_starts, 1 + (count - 1) * n_trials))
    return np.hstack([draws[:, :1]] * (n_trials - 1) + [draws]).reshape(n_starts, count, n_trials)


def _transposed(cells: Floats) -> Floats:
    """BLAS is fastest along the longer side."""
    return np.ascontiguousarray(cells.T) if len(cells) > 16 * cells.shape[1] else cells.T


def _as_array(cells: Any) -> Floats:
    return np.ascontiguousarray(cells if isinstance(cells, np.ndarray) else cells.toarray())


def _as_csr(block: Block, shift: Floats) -> Any:
    from scipy.sparse import csr_array, hstack

    parts = [] if block.numbers is None else [csr_array(block.numbers - shift[: block.n_numbers])]
    parts += [scattered_matrix(block)] if block.n_numbers < block.n_columns else []
    return hstack(parts, "csr", np.float64)


@kernel
def _draw(weights: Any, nearest: Any, draws: Any, trials: Any) -> None:
    """Turn each start's uniform draws into points, with chances of weight times `nearest`."""
    last = len(weights) - 1
    for start in range(len(draws)):
        own = nearest[start]
        total = _dot(weights, own)
        for trial in range(draws.shape[1]):
            left, i = draws[start, trial] * total, 0
            for end in range(64, last + 1, 64):
                run = _dot(weights[i:end], own[i:end])
                if run > left:
                    break
                left, i = left - run, end
            while i < last and weights[i] * own[i] <= left:
                left, i = left - weights[i] * own[i], i + 1
            trials[start, trial] = i


@inner
def _dot(a: Any, b: Any) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _take_best(
    products: Any, lengths: Any, weights: Any, trials: Any, nearest: Any, picked: Any
) -> None:
    """Pick the trial of each start that leaves the least loss, and bring `nearest` up to date."""
    for start in range(len(trials)):
        own, best, least = nearest[start], 0, np.inf
        for trial in range(trials.shape[1]):
            squares, length = (
                products[start * trials.shape[1] + trial],
                lengths[trials[start, trial]],
            )
            loss = 0.0
            for i in range(len(own)):
                squares[i] = min(max(lengths[i] + length - 2 * squares[i], 0.0), own[i])
                loss += weights[i] * squares[i]
            # Two points that are nearest to each other tie, and rounding must not decide.
            if loss * (1 + 1e-9) < least:
                best, least = trial, loss
        picked[start] = trials[start, best]
        for i in range(len(own)):
            own[i] = products[start * trials.shape[1] + best, i]
