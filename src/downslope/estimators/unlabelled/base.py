"""What the estimators without a target share: the road from X to rows, and back to its columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from downslope.arrays import Floats
from downslope.estimators.conventions import Estimator
from downslope.estimators.design import Design, Layout, learn_design, match_design
from downslope.estimators.targets import require_weight, with_weights
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import copy_rows
from downslope.rows.rows import Rows


class Unlabelled(Estimator):
    """Results are worked out in the order of a block's columns, and shown in the user's."""

    n_jobs: int | None

    def _read(self, X: Any, sample_weight: Any = None) -> tuple[Layout, Design, Rows]:
        layout, design = learn_design(X)
        if not design.is_partitioned:
            block = with_weights(design.block, sample_weight, None)
            return layout, design, Rows([block], self.n_jobs)

        def prepare(block: Block, sample_weight: Any) -> tuple[Block, None]:
            return with_weights(block, sample_weight, None, may_be_zero=True), None

        blocks, _ = design.shelve(prepare, sample_weight=sample_weight)  # type: ignore[attr-defined]
        rows = Rows.of(blocks, self.n_jobs)
        require_weight(rows.total_weight > 0)
        return layout, design, rows

    def _keep_design(self, layout: Layout, design: Design) -> None:
        self._keep_layout(layout)
        self._like = None
        if design.order is not None and not layout.levels:
            # Columns far from 0 were lifted out of a sparse matrix, and must be again.
            self._like = Design(copy_rows(design.block, np.empty(0, np.intp)), design.order)

    def _matched(self, X: Any) -> Design:
        check_is_fitted(self)
        design = match_design(X, self._layout, type(self).__name__)
        return design if self._like is None else self._like.stored_alike(design)

    def _checked(self, found: Floats, design: Design) -> Floats:
        """A cell that is no number shows in its row's result, so only then is it looked for."""
        if not np.isfinite(found).all():
            design.refuse_unusable_cell(self._layout)
        return found

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_layout")
