"""Principal component analysis."""

from __future__ import annotations

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from downslope.arrays import Floats
from downslope.checks import require_choice
from downslope.errors import ConvergenceWarning, DataError
from downslope.estimators.conventions import seed_from
from downslope.estimators.design import by_partition
from downslope.estimators.unlabelled.base import Unlabelled
from downslope.progress import ProgressBar
from downslope.rows.sweeps.axes import coordinates
from downslope.solvers.unlabelled.components import UNSETTLED, principal_components
from downslope.solvers.unlabelled.options import count_or_share

_IS_ITERATIVE = {"auto": None, "full": False, "covariance_eigh": False}
_IS_ITERATIVE |= {"arpack": True, "randomized": True}


@dataclass(eq=False, repr=False)
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Unlabelled):  # type: ignore[misc]
    """The directions in which the centred columns vary most. Columns are not scaled.

    Parameters:
        n_components: How many to keep, or the share of the variance to keep. None keeps all.
        whiten: Whether `transform` gives each component a variance of 1.
        svd_solver: "auto"; "full" or "covariance_eigh" for a direct method; "arpack" or
            "randomized" for the iterative one. All give the same answer.
        random_state: Where the iterative method starts.
        n_jobs: How many threads to use, BLAS included. None means every core.

    Attributes:
        components_, mean_, explained_variance_, explained_variance_ratio_, singular_values_,
        noise_variance_, n_components_, n_samples_: As in scikit-learn.
    """

    n_components: int | float | None = None
    _: KW_ONLY
    whiten: bool = False
    svd_solver: str = "auto"
    random_state: Any = 0
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        require_choice("svd_solver", self.svd_solver, _IS_ITERATIVE)
        wanted = self.n_components
        wanted = None if wanted is None else count_or_share("n_components", wanted)
        layout, design, rows = self._read(X)
        n_rows, most = rows.n_rows, min(rows.n_rows, rows.n_columns)
        if n_rows < 2:
            raise DataError("PCA needs two rows or more, and there is 1 sample.")
        if wanted is not None and wanted > most:
            raise DataError(
                f"n_components={wanted} is more than X allows, with n_samples={n_rows} and "
                f"n_features={rows.n_columns}."
            )
        how = {"iterative": _IS_ITERATIVE[self.svd_solver], "seed": seed_from(self.random_state)}
        with design.naming_cells(layout), ProgressBar():
            found = principal_components(rows, wanted or most, **how)  # type: ignore[arg-type]
        self._keep_design(layout, design)
        self.components_ = design.to_user_order(found.directions)
        self.mean_ = design.to_user_order(found.means)
        self.n_components_, self.n_samples_ = len(found.variances), n_rows
        self.explained_variance_ = found.variances * n_rows / (n_rows - 1)
        self.explained_variance_ratio_ = found.shares
        self.singular_values_ = np.sqrt(found.variances * n_rows)
        rest = max(0.0, found.total_variance - found.variances.sum()) * n_rows / (n_rows - 1)
        self.noise_variance_ = rest / (most - self.n_components_ or np.inf)
        if not found.converged:
            warnings.warn(UNSETTLED, ConvergenceWarning, stacklevel=2)
        return self

    @by_partition
    def transform(self, X: Any) -> Floats:
        """Each row's coordinates along the components."""
        design = self._matched(X)
        directions = design.to_block_order(self.components_) / self._units[:, None]
        origin = design.to_block_order(self.mean_)
        return self._checked(coordinates(design.block, origin, directions, self.n_jobs), design)

    def inverse_transform(self, X: Any) -> Floats:
        """The rows that have these coordinates, with a column for each level of a category."""
        check_is_fitted(self)
        return np.asarray(check_array(X) * self._units @ self.components_ + self.mean_)

    @property
    def _units(self) -> Floats:
        if not self.whiten:
            return np.ones(self.n_components_)
        spreads = np.sqrt(self.explained_variance_)
        # A component that is only rounding must not be blown up.
        return np.where(spreads > 1e-14 * spreads[0], spreads, 1.0)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
