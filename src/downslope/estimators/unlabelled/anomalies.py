"""Anomaly detection by a robust distance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from downslope.arrays import Floats
from downslope.checks import is_whole
from downslope.errors import CellError, DataError, OptionError
from downslope.estimators.design import Design, Layout, by_partition
from downslope.estimators.unlabelled.base import Unlabelled
from downslope.progress import ProgressBar
from downslope.rows.rows import Rows
from downslope.solvers.unlabelled.bulk import Bulk, find_bulk
from downslope.solvers.unlabelled.cutoff import Yardstick, choose_limit
from downslope.solvers.unlabelled.expectation import find_expectation
from downslope.solvers.unlabelled.options import SUPPORT, read_contamination, read_support


@dataclass(eq=False, repr=False, kw_only=True)
class AnomalyDetector(OutlierMixin, Unlabelled):  # type: ignore[misc]
    """A distance from the bulk of the rows, in which the columns' units do not matter.

    Parameters:
        contamination: The share of training rows to call anomalies, or "auto" for those that
            stand out.
        support_fraction: The share of the rows, from 0.5 to 1, that is trusted to be clean.
        target: A column of X, by name or position. The distance is then that of this column from
            what a robust model of the others predicts.
        n_jobs: How many threads to use, BLAS included. None means every core.

    Attributes:
        offset_: The score below which a row is an anomaly.
        location_, covariance_, precision_: Without a target, of the bulk's number columns.
    """

    contamination: float | str = 0.1
    support_fraction: float = SUPPORT
    target: str | int | None = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored: see `target`."""
        share = read_contamination("contamination", self.contamination)
        support = read_support("support_fraction", self.support_fraction)
        layout, design, rows = self._read(X)
        if rows.n_rows < 2:
            raise DataError(
                "A distance from the bulk needs two rows or more, and there is 1 sample."
            )
        with design.naming_cells(layout), ProgressBar():
            yardstick = self._learn(rows, support, layout, design)
            limit = choose_limit(rows, yardstick, share)
        self._keep_design(layout, design)
        self._yardstick, self.offset_ = yardstick, -limit
        for name in ("location_", "covariance_", "precision_"):
            self.__dict__.pop(name, None)
        if isinstance(yardstick, Bulk):
            width = len(yardstick.centre)
            order = np.arange(width) if design.order is None else np.argsort(design.order[:width])
            root = np.linalg.inv(yardstick.whitener)[order]
            self.location_, self.covariance_ = yardstick.centre[order], root @ root.T
            self.precision_ = yardstick.precision[np.ix_(order, order)]
        return self

    def _learn(self, rows: Rows, support: float, layout: Layout, design: Design) -> Yardstick:
        if self.target is None:
            return find_bulk(rows, support)
        if layout.names is not None and self.target in layout.names:
            position = layout.names.index(self.target)
        elif is_whole(self.target, -layout.n_features) and int(self.target) < layout.n_features:
            position = int(self.target) % layout.n_features
        else:
            raise OptionError(f"target is a column of X, by name or position, not {self.target!r}.")
        if (cell := rows.first_unusable_cell()) is not None:
            raise CellError(*cell)
        first = sum(layout.widths()[:position])
        column = design.to_user_order(np.arange(rows.n_columns, dtype=np.float64))[first]
        return find_expectation(rows, int(column), support)

    @by_partition
    def score_samples(self, X: Any) -> Floats:
        """The negative of each row's distance, so that lower is odder."""
        design = self._matched(X)
        return -np.sqrt(self._checked(self._yardstick.squares(design.block, self.n_jobs), design))

    def decision_function(self, X: Any) -> Floats:
        """Negative for an anomaly."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int64]:
        """−1 for an anomaly, and otherwise 1."""
        return 1 - 2 * (self.decision_function(X) < 0)

    def explain(self, X: Any) -> list[dict[str, float | str]]:
        """For each row, the columns that make it odd, strongest first, with what was expected."""
        design = self._matched(X)
        self._checked(self._yardstick.squares(design.block, self.n_jobs), design)
        layout, every = self._layout, np.arange(design.block.n_rows)
        names, of_each = layout.feature_names(), np.arange(layout.n_features)
        owners = design.to_block_order(of_each.repeat(layout.widths())).tolist()

        def usual(j: int, value: float) -> float | str:
            return layout.levels[j][int(value)] if j in layout.levels else value

        found = self._yardstick.reasons(design.block, every, -self.offset_)
        return [
            {names[owners[c]]: usual(owners[c], v) for c, v in zip(*row, strict=True) if c >= 0}
            for row in zip(found.columns.tolist(), found.expected.tolist(), strict=True)
        ]
