"""The area under the ROC curve, from a summary of bounded size."""

from __future__ import annotations

import numpy as np

from downslope.arrays import Floats, Indices

# Up to this many rows are kept, and give the exact area. More go into a histogram.
EXACT_ROWS = 100_000
_BINS = 2**14
# Bins widen in step with a score's distance from the baseline, so they suit any scale of scores.
_FINEST, _FARTHEST = 1e-6, 1e3


class Ranking:
    """The weight of each class at each score, for each batch of the `n_rows` that will come."""

    def __init__(self, n_batches: int, n_rows: int) -> None:
        self._n_lines = 2 * n_batches
        self._kept: list[tuple[Floats, Indices, Floats]] = []
        self._histogram = np.zeros((self._n_lines, _BINS if n_rows > EXACT_ROWS else 0))

    def add(self, scores: Floats, lines: Indices, weights: Floats | None) -> None:
        """`scores` are log odds less the baseline's. A line is twice the batch, plus the class."""
        if self._histogram.size:
            cells = lines * _BINS + _bins(scores)
            np.add.at(self._histogram.reshape(-1), cells, 1.0 if weights is None else weights)
        else:
            self._kept.append((scores, lines, np.ones(len(lines)) if weights is None else weights))

    def merge(self, other: Ranking) -> None:
        self._kept += other._kept
        self._histogram = self._histogram + other._histogram

    def areas(self, subsets: Floats) -> Floats:
        """The area for each row of `subsets`, which holds 1 for the batches to count."""
        table = self._exact_table() if self._kept else self._histogram
        # pairs[a, b] weighs the pairs that are in order: a negative of batch a, a positive of b.
        negatives, positives = table[0::2], table[1::2]
        pairs = (negatives.cumsum(axis=1) - 0.5 * negatives) @ positives.T
        in_order: Floats = ((subsets @ pairs) * subsets).sum(axis=1)
        n_pairs: Floats = (subsets @ negatives.sum(axis=1)) * (subsets @ positives.sum(axis=1))
        return in_order / n_pairs

    def _exact_table(self) -> Floats:
        scores, lines, weights = map(np.concatenate, zip(*self._kept, strict=True))
        distinct, ranks = np.unique(scores, return_inverse=True)
        table = np.zeros((self._n_lines, len(distinct)))
        np.add.at(table.reshape(-1), lines * len(distinct) + ranks, weights)
        return table


def _bins(scores: Floats) -> Indices:
    reach = np.log1p(np.abs(scores) / _FINEST) / np.log1p(_FARTHEST / _FINEST)
    places: Floats = (1 + np.copysign(reach, scores)) * (_BINS / 2)
    return places.clip(0, _BINS - 1).astype(np.intp)
