"""What rows can say of their own columns and targets, before any model is fitted."""

from __future__ import annotations

from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.errors import DataError
from downslope.objective.formulas import MULTINOMIAL
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import LARGEST_CELL, Block
from downslope.rows.blocks.select import rows_at, spread_marks
from downslope.rows.devices import beside, class_totals, on_host
from downslope.rows.sweeps.second_moments import diagonal
from downslope.rows.sweeps.sweep import Sweeper

_ROWS_FOR_CENTRE = 33
_CELLS_AT_ONCE = 2**20
# Of the mean square, what rounding can leave of a constant column's variance.
ROUNDING = 1e-13


class Surveyor(Sweeper):
    """What is worked out about the columns is kept, since the rows never change."""

    def first_unusable_cell(self) -> tuple[int, int, float] | None:
        top = 0
        cells = self.by_block(Block.first_unusable_cell)
        for found, outline in zip(cells, self.outlines, strict=True):
            if found is not None:
                return top + found[0], *found[1:]
            top += outline.n_rows
        return None

    @cached_property
    def centre(self) -> Floats:
        """A typical value of each number column, to shift it by; 0 for codes and sparse columns.

        The median of a few rows is one of the column's own values, so a constant column becomes
        exactly 0, and it lies in the bulk, so an outlier costs the other rows no digits.
        """
        centre = np.zeros(self.n_columns)
        if self.n_numbers:
            centre[: self.n_numbers] = self._few_numbers[_ROWS_FOR_CENTRE // 2]
        return centre

    @cached_property
    def wildness(self) -> float:
        """How many times further out than the rest of its column a cell may lie, or 1."""
        found = self._wildness_of_numbers() if self.n_numbers else 1.0
        if self.scattered_per_row > len(self.levels):
            found = max(found, *self.by_block(_wildness_of_sparse))
        return float(found) if found > 1000 else 1.0

    def _wildness_of_numbers(self) -> float:
        ranges = self._few_numbers[-2] - self._few_numbers[1]
        spreads = np.sqrt(self.moments()[1][: self.n_numbers])
        is_stretched = (spreads > 2 * ranges) & (ranges > 0)
        stretches = spreads[is_stretched] / ranges[is_stretched] * np.sqrt(self.n_rows)
        # In a column that is mostly one value, the others are compared among themselves.
        rare = np.flatnonzero((ranges == 0) & (spreads > 0))
        if len(rare):
            found = self.by_block(partial(_extreme_distances, rare, self.centre[rare]))
            less_least, most = reduce(np.maximum, chain.from_iterable(found))
            stretches = np.concatenate((stretches, most / -less_least))
        return float(stretches.max(initial=1.0))

    def refuse_tiny_column(self) -> None:
        """Refuse a number column that varies, but so little that its squares underflow."""
        ranges = np.ptp(self._few_numbers, axis=0) if self.n_numbers else np.empty(0)
        for column in np.flatnonzero((ranges > 0) & (ranges < 1 / LARGEST_CELL)):
            raise DataError(
                f"Column {column} (counting from 0) has values too small to square. Use a smaller "
                "unit."
            )

    @cached_property
    def _few_numbers(self) -> Floats:
        """Each number column's values in a few rows, sorted."""
        few = self._spread("numbers", _ROWS_FOR_CENTRE)
        few.sort(axis=0)
        return few.astype(np.float64, copy=False)

    def _spread(self, part: str, count: int) -> Floats:
        """One part of the blocks, in `count` rows that are spread evenly by weight."""

        def pick(block: Block, marks: Floats) -> Any:
            return getattr(block, part)[rows_at(block, marks)]

        return np.concatenate(list(self.by_block(pick, spread_marks(self.block_weights, count))))

    def moments(self) -> tuple[Floats, Floats]:
        """Each column's weighted mean and variance."""
        return self._moments

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        means, squares = diagonal(self, self.centre)[0, :, :-1]
        with np.errstate(over="ignore", invalid="ignore"):
            variances = squares - means**2
            return self.centre + means, np.where(variances < ROUNDING * squares, 0.0, variances)

    def mean_target(self, loss: Loss) -> Floats:
        """Each target's weighted mean, or for multinomial loss each class's share."""

        def add_up(block: Any) -> Any:
            target, weights = block.target, block.weights
            if loss.kind == MULTINOMIAL:
                return class_totals(target, weights, loss.n_scores)
            return target.sum(axis=0) if weights is None else weights @ target

        total: Floats = sum(self.by_block(add_up), np.zeros(loss.n_scores))
        return total / self.total_weight

    def mean_offset(self, loss: Loss) -> float:
        """The one offset that would give the same mean prediction."""
        if not self.has_offsets:
            return 0.0

        def add_up(block: Any) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                means = np.exp(block.offsets) if loss.has_log_link else block.offsets
                return float(means.sum() if block.weights is None else block.weights @ means)

        mean = sum(self.by_block(add_up)) / self.total_weight
        return float(np.log(max(mean, 1e-300))) if loss.has_log_link else mean

    def target_bulk(self) -> tuple[float, float, float]:
        """The middle of the targets, how far most lie from it, and how far the furthest does."""
        few = self._spread("target", 255)
        middle = float(np.median(few))

        def furthest(block: Any) -> float:
            target = block.target
            return float(max(target.max() - middle, middle - target.min())) if len(target) else 0.0

        return middle, float(np.quantile(np.abs(few - middle), 0.6)), max(self.by_block(furthest))

    @cached_property
    def scattered_per_row(self) -> float:
        """How many codes and sparse entries the average row holds."""
        stored = sum(outline.n_sparse_entries for outline in self.outlines)
        return float(len(self.levels) + stored / self.n_rows)

    @property
    def is_sparse(self) -> bool:
        """Whether rows are mostly zeros that are not stored."""
        return 4 * (self.n_numbers + self.scattered_per_row) < self.n_columns


def _extreme_distances(columns: Indices, usual: Floats, block: Any) -> list[Any]:
    """For runs of rows: each column's least distance from `usual` but 0, negated, and its most."""
    found, step = [], max(1, _CELLS_AT_ONCE // len(columns))
    for top in range(0, block.n_rows, step):
        distances = np.abs(block.numbers[top : top + step, columns] - beside(block.numbers, usual))
        least = np.where(distances > 0, distances, np.inf).min(axis=0)
        found.append(on_host(np.stack((-least, distances.max(axis=0)))))
    return found


def _wildness_of_sparse(block: Block) -> float:
    if not len(values := block.sparse.data):
        return 1.0
    usual = np.median(np.abs(values[:: 1 + len(values) // 1000]))
    return float(max(values.max(), -values.min()) / (usual or 1.0))
