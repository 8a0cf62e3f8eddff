"""Rows: what a solver may ask of the data, whatever its storage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import copy_rows, joined, rows_at, spread_marks, take_columns
from downslope.rows.blocks.span import Span, slices
from downslope.rows.kernels.passes import LOSS, SQUARED_SLOPE, add_pass, write_scores
from downslope.rows.sweeps.survey import Surveyor

if TYPE_CHECKING:
    from downslope.rows.cuda.scan import CudaScan
    from downslope.rows.kernels.loads import Slots
    from downslope.rows.scan.ordered import Scan
    from downslope.rows.scan.spilled import SpilledScan
    from downslope.rows.shelves import Shelf


class Evaluation(NamedTuple):
    """Weighted means over all rows, with one entry a score."""

    losses: Floats
    squared_slopes: Floats
    gradient: Floats  # (scores, columns + 1), the intercept last


class Rows(Surveyor):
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
            add_pass(span, loss, shift, parameters, *_parts(total, n_scores))

        total = self.mean(add, (2 * n_scores + parameters.size,), n_scores)
        sums, gradient = _parts(total, n_scores)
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

    @property
    def product_work(self) -> float:
        """What one row's x·xᵀ costs, in the cells of `work`."""
        numbers, scattered = self.n_numbers, self.scattered_per_row
        return 2 + numbers * (0.5 + numbers / 30) + scattered * (4 + 2 * scattered + numbers)

    @property
    def most_sampled(self) -> int:
        """How many rows a sample may have, unless the columns call for more."""
        return self._MOST_SAMPLED_WORK * self.n_rows // self.work

    def sample(self, count: int, seed: int = 0) -> Rows:
        """About `count` rows of equal weight that stand for all. The same call picks the same."""
        n_threads = self.threads_within_block

        def pick(block: Block, marks: Floats) -> Block:
            return copy_rows(block, rows_at(block, marks), n_threads)

        return self._gathered(self.by_block(pick, spread_marks(self.block_weights, count, seed)))

    def _gathered(self, blocks: Iterable[Block]) -> Rows:
        return Rows([joined(blocks)], self.n_threads)

    def of_columns(self, columns: Indices) -> Rows:
        """A copy of these columns, which must be in rising order."""
        n_threads = self.threads_within_block
        return self.derived(lambda block: take_columns(block, columns, n_threads))

    @property
    def threads_within_block(self) -> int:
        """Elsewhere the threads take a block each."""
        return self.n_threads if self.is_in_memory else 1

    def scan(self, slots: Slots, *, by_dense_row: bool) -> Scan | SpilledScan | CudaScan:
        """The rows one after another, for stochastic steps."""
        from downslope.rows.scan.ordered import Scan

        return Scan(self, slots, by_dense_row=by_dense_row)

    def with_targets_within(self, low: float, high: float) -> Rows:
        return self.derived(lambda b: replace(b, target=b.target.clip(low, high)))

    def of_target(self, index: int) -> Rows:
        """The same rows with one of their several targets."""
        return self.derived(lambda b: replace(b, target=b.target[:, index].copy()))


def _parts(total: Floats, n_scores: int) -> tuple[Floats, Floats]:
    return total[: 2 * n_scores].reshape(2, -1), total[2 * n_scores :].reshape(n_scores, -1)
