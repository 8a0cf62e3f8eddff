"""How well clusters stand apart, and the number of them that stand apart best.

A row's silhouette is (b − a) / max(a, b), where a is its mean distance from the other rows of its
cluster and b that from the rows of the next nearest. It needs all pairs, so a sample is used.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.rows.rows import Rows
from downslope.rows.sweeps.nearest import Centres, nearest
from downslope.solvers.unlabelled.clusters import find_clusters
from downslope.solvers.unlabelled.options import Search
from downslope.solvers.unlabelled.points import Points
from downslope.solvers.unlabelled.samples import stand_in, working_on

MOST_CLUSTERS = 12
_ROWS_PAIRED, _ROWS_CLUSTERED = 1500, 4096
_LUCK = 0.005


class Trial(NamedTuple):
    n_clusters: int
    silhouette: float
    loss: float


class Silhouettes:
    def __init__(self, rows: Rows, scales: Floats) -> None:
        self._rows, self._scales = rows, scales
        self._block = (sample := rows.sample(min(rows.n_rows, _ROWS_PAIRED))).blocks[0]
        with working_on(rows):
            self._points = Points(sample, scales)
        self._distances = self._points.distances()

    def of(self, centres: Floats) -> float:
        """The mean silhouette. A row that is alone in its cluster has 0."""
        placed = Centres.at(centres, self._scales**2, self._block.n_numbers)
        owners = nearest(self._block, placed)[0][self._points.rows]
        _, labels, sizes = np.unique(owners, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            return 0.0
        totals, own = self._distances @ np.eye(len(sizes))[labels], (np.arange(len(labels)), labels)
        inside = totals[own] / np.maximum(sizes[labels] - 1, 1)
        totals[own] = np.inf
        outside = (totals / sizes).min(axis=1)
        widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
        return float(np.mean(widths * (sizes[labels] > 1)))

    def trials(self, seed: int) -> list[Trial]:
        """From 2 clusters up to `MOST_CLUSTERS`, or to half the rows."""
        sample, found = stand_in(self._rows, _ROWS_CLUSTERED), []
        for count in range(2, max(2, min(MOST_CLUSTERS, sample.n_rows // 2)) + 1):
            with working_on(self._rows):
                clusters = find_clusters(sample, count, Search(seed=seed), self._scales)
            found.append(Trial(count, self.of(clusters.centres), float(clusters.losses.sum())))
        return found


def best_count(trials: list[Trial]) -> int:
    """The fewest clusters whose silhouette is as good as the best, but for a sample's luck."""
    best = max(trial.silhouette for trial in trials)
    return next(trial.n_clusters for trial in trials if trial.silhouette >= best - _LUCK)
