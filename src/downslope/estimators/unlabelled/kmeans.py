"""K-means clustering."""

from __future__ import annotations

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from downslope.arrays import Floats
from downslope.checks import require_whole
from downslope.errors import DataError, OptionError
from downslope.estimators.conventions import seed_from
from downslope.estimators.design import Design, answers_beside, by_partition
from downslope.estimators.targets import read_weights
from downslope.estimators.unlabelled.base import Unlabelled
from downslope.progress import ProgressBar
from downslope.rows.rows import Rows
from downslope.rows.sweeps.nearest import Centres, Labels, distances, labels_of, nearest
from downslope.solvers.unlabelled.clusters import find_clusters
from downslope.solvers.unlabelled.options import Search
from downslope.solvers.unlabelled.silhouette import Silhouettes, best_count


@dataclass(eq=False, repr=False)
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Unlabelled):  # type: ignore[misc]
    """Centres that minimise the sum of squared distances to the nearest. Columns are not scaled.

    Parameters:
        n_clusters: How many, or "auto" for the number from 2 to 12 with the best silhouette.
        init: "k-means++", or the (clusters, columns) centres to start from.
        n_init: How many starts to try, or "auto".
        n_jobs: How many threads to use, BLAS included. None means every core.
        The others say how to descend: see `Search`.

    Attributes:
        cluster_centers_, labels_, inertia_, n_iter_: As in scikit-learn.
        converged_, history_: How the descent went. Its loss is the mean squared distance.
    """

    n_clusters: int | str = 8
    _: KW_ONLY
    init: Any = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = Search.max_iter
    tol: float = Search.tol
    solver: str = Search.solver
    batch_size: int = Search.batch_size
    random_state: Any = 0
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        search = self._search()
        layout, design, rows = self._read(X, sample_weight)
        start = self._start(design, rows)
        with design.naming_cells(layout), ProgressBar():
            count, is_here = self._count(rows, search.seed), not design.is_partitioned
            found = find_clusters(rows, count, search, start=start, labelled=is_here)
        self._keep_design(layout, design)
        self.cluster_centers_ = design.to_user_order(found.centres)
        self.inertia_ = float(found.losses.sum() * rows.total_weight)
        self.history_, self.n_iter_ = found.history, len(found.history)
        self.converged_ = found.converged
        self.labels_ = found.labels if is_here else self.predict(X)
        for concern in found.concerns():
            warnings.warn(concern, stacklevel=2)
        return self

    def _search(self) -> Search:
        if self.n_clusters != "auto":
            require_whole("n_clusters", self.n_clusters)
        names = ("solver", "max_iter", "tol", "batch_size")
        n_init: Any = None if self.n_init == "auto" else self.n_init
        options = {name: getattr(self, name) for name in names}
        return Search(**options, n_init=n_init, seed=seed_from(self.random_state))

    def _start(self, design: Design, rows: Rows) -> Floats | None:
        if isinstance(self.init, str) and self.init == "k-means++":
            return None
        start = np.asarray(self.init)
        is_sound = start.dtype.kind in "iuf" and start.shape == (self.n_clusters, rows.n_columns)
        if not (is_sound and np.isfinite(start).all()):
            raise OptionError(
                f"init is 'k-means++', or {self.n_clusters} by {rows.n_columns} finite numbers: a "
                "centre for each cluster."
            )
        return design.to_block_order(start.astype(np.float64))

    def _count(self, rows: Rows, seed: int) -> int:
        least = 2 if isinstance(self.n_clusters, str) else int(self.n_clusters)
        if rows.n_rows < least:
            raise DataError(f"n_samples={rows.n_rows} should be >= n_clusters={least}.")
        if not isinstance(self.n_clusters, str):
            return least
        return best_count(Silhouettes(rows, np.ones(rows.n_columns)).trials(seed))

    @by_partition
    def predict(self, X: Any) -> Labels:
        """Each row's nearest centre."""
        design = self._matched(X)
        labels = labels_of(design.block, self._centres(design), self.n_jobs)
        return self._nearest(X)[0] if labels is None else labels

    @by_partition
    def transform(self, X: Any) -> Floats:
        """Each row's distance from each centre."""
        design = self._matched(X)
        found = distances(design.block, self._centres(design), self.n_jobs)
        self._checked(found[:, 0], design)
        return found

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The negative of the inertia."""
        squares, sample_weight = answers_beside(self._squares, X, None, sample_weight)
        weights = read_weights(sample_weight, len(squares))
        return -float(squares.sum() if weights is None else squares @ weights)

    def _squares(self, X: Any) -> Floats:
        return self._nearest(X)[1]

    def _nearest(self, X: Any) -> tuple[Labels, Floats]:
        design = self._matched(X)
        labels, squares = nearest(design.block, self._centres(design), self.n_jobs)
        return labels, self._checked(squares, design)

    def _centres(self, design: Design) -> Centres:
        points = design.to_block_order(self.cluster_centers_)
        return Centres.at(points, np.ones(points.shape[1]), design.block.n_numbers)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)
