"""Rows: what a solver may ask of the data, whatever its storage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from downslope.objective.formulas import MULTINOMIAL
from downslope.objective.loss import Floats, Loss
from downslope.rows.block import Block
from downslope.rows.devices import beside, class_totals, on_host
from downslope.rows.passes import (
    LOSS,
    NO_CURVATURES,
    SQUARED_SLOPE,
    add_gradient,
    new_scratch,
    write_scores,
)
from downslope.rows.second_moments import diagonal
from downslope.rows.select import Indices, copy_rows, joined, rows_at, spread_marks, take_columns
from downslope.rows.span import Span, slices
from downslope.rows.sweep import Sweeper

if TYPE_CHECKING:
    from downslope.rows.cuda.scan import CudaScan
    from downslope.rows.scan import Scan, Slots
    from downslope.rows.shelves import Shelf
    from downslope.rows.spilled_scan import SpilledScan

_ROWS_FOR_CENTRE = 33
_CELLS_AT_ONCE = 2**20
# Of the mean square, what rounding can leave of a constant column's variance.
ROUNDING = 1e-13
# Sums of squares of larger cells could overflow.
LARGEST_CELL = 1e140


class Evaluation(NamedTuple):
    """Weighted means over all rows, with one entry a score."""

    losses: Floats
    squared_slopes: Floats
    gradient: Floats  # (scores, columns + 1), the intercept last


class Rows(Sweeper):
    """Blocks with the same columns, seen as one table. A row of weight 0 takes no part."""

    # A sample is held in memory, so past this many cells it stops growing with the table.
    _MOST_SAMPLED_WORK = 2**23
    # How many times faster a pass runs here than on the host's processor.
    speedup = 1.0

    @staticmethod
    def of(blocks: Shelf[Block], n_jobs: int | None = None) -> Rows:
        """Rows for blocks wherever they are. The shelf is worked out once, and kept."""
        kept = blocks.keep()
        if kept.is_in_memory:
            return Rows(list(kept), n_jobs)
        from downslope.rows.shelved import ShelvedRows

        return ShelvedRows(kept, n_jobs)

    def derived(self, change: Callable[..., Block], *others: Iterable[Any]) -> Rows:
        """The rows of `change(block, *its entry in each of the others)`, kept in the same place."""
        return Rows(list(self.by_block(change, *others)), self.n_threads)

    def reweighed(self, weigh: Callable[..., Floats | None], *others: Iterable[Any]) -> Rows:
        """The same rows with the weights `weigh(block, *others)`, which must not look at X."""
        return self.derived(lambda block, *own: replace(block, weights=weigh(block, *own)), *others)

    def evaluate(self, loss: Loss, shift: Floats, parameters: Floats) -> Evaluation:
        """One pass: the loss and gradient of scores (x − shift)·w + b + offset."""
        n_scores = loss.n_scores

        def add(span: Span, total: Floats) -> None:
            sums, gradient = _parts(total, n_scores)
            scratch = new_scratch(span, n_scores)
            add_gradient(span, loss, shift, parameters, scratch, sums, gradient, NO_CURVATURES)

        sums, gradient = _parts(self.mean(add, (2 * n_scores + parameters.size,)), n_scores)
        return Evaluation(sums[LOSS], sums[SQUARED_SLOPE], gradient)

    def movement(self, shift: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """How far each direction moves the rows' scores: the root mean square, and the most."""
        parts = np.array(list(self._moves(shift, directions)))
        return np.sqrt(parts[:, 0].sum(axis=0) / self.total_weight), parts[:, 1].max(axis=0)

    def _moves(self, shift: Floats, directions: Floats) -> Iterator[Floats]:
        """For each run of rows, the weighted sum of the squared moves and the largest move."""

        def visit(span: Span) -> Floats:
            moves = np.empty((span.stop - span.start, len(directions)))
            bare = span._replace(offsets=span.offsets[:0])
            write_scores(bare, shift, directions, np.empty(span.tile), moves)
            weights = span.row_weights()
            moves[weights == 0] = 0.0
            return np.array((weights @ moves**2, np.abs(moves).max(axis=0)))

        def in_slices(span: Span) -> Floats:
            parts = np.array([visit(own) for own in slices(span, len(directions))])
            return np.array((parts[:, 0].sum(axis=0), parts[:, 1].max(axis=0)))

        return self.each(in_slices)

    def first_unusable_cell(self) -> tuple[int, int, float] | None:
        """The row, column and value of the first cell that is not a number of workable size."""
        top = 0
        cells = self.by_block(lambda block: block.first_cell_beyond(LARGEST_CELL))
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

    def first_tiny_column(self) -> int | None:
        """A number column that varies, but so little that its squares underflow."""
        ranges = np.ptp(self._few_numbers, axis=0) if self.n_numbers else np.empty(0)
        tiny = np.flatnonzero((ranges > 0) & (ranges < 1 / LARGEST_CELL))
        return int(tiny[0]) if len(tiny) else None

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

    @cached_property
    def scattered_per_row(self) -> float:
        """How many codes and sparse entries the average row holds."""
        stored = sum(outline.n_sparse_entries for outline in self.outlines)
        return float(len(self.levels) + stored / self.n_rows)

    @property
    def product_work(self) -> float:
        """What one row's x·xᵀ costs, in the cells of `work`."""
        numbers, scattered = self.n_numbers, self.scattered_per_row
        return 2 + numbers * (0.5 + numbers / 30) + scattered * (4 + 2 * scattered + numbers)

    @property
    def is_sparse(self) -> bool:
        """Whether rows are mostly zeros that are not stored."""
        return 4 * (self.n_numbers + self.scattered_per_row) < self.n_columns

    @property
    def most_sampled(self) -> int:
        """How many rows a sample may have, unless the columns call for more."""
        return self._MOST_SAMPLED_WORK * self.n_rows // self.work

    def sample(self, count: int, seed: int = 0) -> Rows:
        """About `count` rows of equal weight that stand for all. The same call picks the same."""
        n_threads = self._threads_within_block

        def pick(block: Block, marks: Floats) -> Block:
            return copy_rows(block, rows_at(block, marks), n_threads)

        return self._gathered(self.by_block(pick, spread_marks(self.block_weights, count, seed)))

    def _gathered(self, blocks: Iterable[Block]) -> Rows:
        return Rows([joined(blocks)], self.n_threads)

    def of_columns(self, columns: Indices) -> Rows:
        """A copy of these columns, which must be in rising order."""
        n_threads = self._threads_within_block
        return self.derived(lambda block: take_columns(block, columns, n_threads))

    @property
    def _threads_within_block(self) -> int:
        """Elsewhere the threads take a block each."""
        return self.n_threads if self.is_in_memory else 1

    def scan(self, slots: Slots, *, by_dense_row: bool) -> Scan | SpilledScan | CudaScan:
        """The rows one after another, for stochastic steps."""
        from downslope.rows.scan import Scan

        return Scan(self, slots, by_dense_row=by_dense_row)

    def target_bulk(self) -> tuple[float, float, float]:
        """The middle of the targets, how far most lie from it, and how far the furthest does."""
        few = self._spread("target", 255)
        middle = float(np.median(few))

        def furthest(block: Any) -> float:
            target = block.target
            return float(max(target.max() - middle, middle - target.min())) if len(target) else 0.0

        return middle, float(np.quantile(np.abs(few - middle), 0.6)), max(self.by_block(furthest))

    def with_targets_within(self, low: float, high: float) -> Rows:
        return self.derived(lambda b: replace(b, target=b.target.clip(low, high)))

    def of_target(self, index: int) -> Rows:
        """The same rows with one of their several targets."""
        return self.derived(lambda b: replace(b, target=b.target[:, index].copy()))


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


def _parts(total: Floats, n_scores: int) -> tuple[Floats, Floats]:
    return total[: 2 * n_scores].reshape(2, -1), total[2 * n_scores :].reshape(n_scores, -1)
