"""The area under the ROC curve, from a summary of bounded size."""

from __future__ import annotations

import numpy as np

from downslope.objective.loss import Floats
from downslope.training.splits import Positions

# Up to this many rows are kept, and give the exact area. More go into a histogram.
EXACT_ROWS = 100_000
_BINS = 2**14
# Bins widen in step with a score's distance from the baseline, so they suit any scale of scores.
_FINEST, _FARTHEST = 1e-6, 1e3


class Ranking:
    """The weight of each class at each score, for each batch of rows."""

    def __init__(self, n_batches: int) -> None:
        self._n_batches = n_batches
        self._kept: list[tuple[Floats, Positions, Floats]] = []
        self._n_rows = 0
        self._histogram = np.zeros((2 * n_batches, _BINS))

    def add(self, scores: Floats, labels: Positions, weights: Floats, batches: Positions) -> None:
        """Add rows. `scores` are log odds less the baseline's."""
        self._kept.append((scores, 2 * batches + labels, weights))
        self._n_rows += len(scores)
        while self._n_rows > EXACT_ROWS and self._kept:
            scores, lines, weights = self._kept.pop(0)
            np.add.at(self._histogram.reshape(-1), lines * _BINS + _bins(scores), weights)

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
        table = np.zeros((2 * self._n_batches, len(distinct)))
        np.add.at(table.reshape(-1), lines * len(distinct) + ranks, weights)
        return table


def _bins(scores: Floats) -> Positions:
    reach = np.log1p(np.abs(scores) / _FINEST) / np.log1p(_FARTHEST / _FINEST)
    places: Floats = (1 + np.copysign(reach, scores)) * (_BINS / 2)
    return places.clip(0, _BINS - 1).astype(np.intp)
