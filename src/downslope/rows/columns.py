"""The data seen column by column, which suits few rows. Every vector has an entry a row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import joined, scattered_matrix, take_columns
from downslope.rows.rows import Rows
from downslope.rows.sweeps.predict import predict_scores
from downslope.rows.sweeps.sweep import added
from downslope.rows.threads import for_each, in_order

_CELLS_A_PIECE = 2**20
_FEWEST_COLUMNS = 32
# A transposed copy is quick only while its source stays in the cache.
_CELLS_TRANSPOSED = 2**17
# With less than this many products, a second thread would take longer to wake than to help.
_WORTH_SHARING = 2**25


class Columns:
    """Columns less their shift, over the rows that carry weight.

    Attributes:
        kept: Which rows carry weight.
        shares: Their shares of it.
        targets, offsets: (targets, kept rows) and (kept rows,).
        ones: The roots of the shares. Once two vectors are multiplied by these, their dot product
            is a weighted mean.
    """

    def __init__(self, rows: Rows, shift: Floats) -> None:
        self._rows, self._shift = rows, shift
        weights, targets, offsets = map(np.concatenate, zip(*rows.by_block(_facts), strict=True))
        self.kept = weights > 0
        self.shares = weights[self.kept] / rows.total_weight
        self.targets, self.offsets = targets[self.kept].T, offsets[self.kept]
        self.ones = np.sqrt(self.shares)
        self._wanted = slice(None) if self.kept.all() else self.kept

    @cached_property
    def net_targets(self) -> Floats:
        """What least squares has to match: the targets less the offsets, times `ones`."""
        return np.asarray((self.targets - self.offsets) * self.ones)

    def take(self, columns: Indices, dtype: type = np.float64) -> Floats:
        """(columns, kept rows), for columns in rising order."""
        out: Floats = np.empty((len(columns), len(self.shares)), dtype)
        width = max(_FEWEST_COLUMNS, _CELLS_TRANSPOSED // len(self.kept))
        n_numbers = int(columns.searchsorted(self._rows.n_numbers))

        def write(left: int) -> None:
            own = slice(left, min(left + width, n_numbers))
            with np.errstate(over="ignore", invalid="ignore"):
                out[own] = self._numbers(columns[own]).T

        # Elsewhere each visit reads every block whole, so there is only one.
        width = width if self._rows.is_in_memory else max(1, n_numbers)
        for_each(write, range(0, n_numbers, width), self._rows.threads_within_block)
        if n_numbers < len(columns):
            out[n_numbers:] = self._scattered(columns[n_numbers:]).T.toarray()
        return out

    def row_products(self, scale: Floats) -> Floats:
        """Z·Zᵀ, where Z is the columns times `scale` and the rows times `ones`."""
        rows, size = self._rows, len(self.shares)
        is_plain = bool((scale == 1).all())

        def multiply(columns: slice) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):
                piece = self._numbers(columns)
                if not is_plain:
                    piece *= scale[columns]
                return piece @ piece.T

        pieces = in_order(multiply, list(self._pieces()), self._rows.threads_within_block)
        total = reduce(added, pieces) if rows.n_numbers else np.zeros((size, size))
        if rows.n_numbers < rows.n_columns:
            matrix = self._scattered(np.arange(rows.n_numbers, rows.n_columns))
            matrix.data = matrix.data * scale[rows.n_numbers :][matrix.indices]
            total += (matrix @ matrix.T).toarray()
        total *= self.ones
        total *= self.ones[:, None]
        return total

    def scores(self, parameters: Floats) -> Floats:
        """(scores, kept rows), without the offsets."""
        coef = parameters[:, :-1]
        intercept = parameters[:, -1] - coef @ self._shift
        found = self._rows.by_block(lambda block: predict_scores(block, coef, intercept, 1))
        return np.asarray(np.concatenate(list(found))[self.kept].T - self.offsets)

    def products(self, vectors: Floats) -> Floats:
        """(vectors, columns): each vector's dot product with every column times `ones`."""
        rows, count = self._rows, len(vectors)
        # It is the gradient of least squares at 0, for these targets.
        parts = [own.T * (-0.5 * rows.n_rows) for own in self._by_block(vectors)]
        pulled = rows.derived(lambda b, y: replace(b, target=y, weights=None, offsets=None), parts)
        origin = np.zeros((count, rows.n_columns + 1))
        return pulled.evaluate(Loss.squared(count), self._shift, origin).gradient[:, :-1]

    def quick_products(self, vectors: Floats) -> Floats:
        """The same for many vectors. A column far from 0 loses digits, as it is shifted last."""
        parts = self._by_block(vectors)
        total = -np.outer(vectors @ self.ones, self._shift)
        multiply = partial(_products, n_threads=self._rows.threads_within_block)
        return reduce(added, self._rows.by_block(multiply, parts), total)

    def _by_block(self, vectors: Floats) -> list[Floats]:
        factors = np.zeros((len(vectors), len(self.kept)))
        factors[:, self.kept] = vectors * self.ones
        tops = np.cumsum([outline.n_rows for outline in self._rows.outlines[:-1]], dtype=np.intp)
        return np.split(factors, tops, axis=1)

    def _pieces(self) -> Iterator[slice]:
        """Runs of number columns, wide enough that adding up their products costs little."""
        n_rows, n_numbers = len(self.kept), self._rows.n_numbers
        width = max(2 * n_rows, _CELLS_A_PIECE // n_rows * (1 if self._rows.is_in_memory else 8))
        count = 2 + n_numbers // (2 * width) * 2 if n_rows**2 * n_numbers > _WORTH_SHARING else 1
        bounds = (n_numbers * i // count for i in range(count + 1))
        return (slice(*pair) for pair in pairwise(bounds))

    def _numbers(self, columns: Indices | slice) -> Floats:
        """A new (kept rows, columns) array."""
        shift = self._shift[columns]

        def shifted(block: Block) -> Floats:
            numbers: Any = block.numbers
            if isinstance(columns, slice) or not numbers.flags.c_contiguous:
                return np.asarray(numbers[:, columns] - shift)
            return np.asarray(numbers.take(columns, axis=1) - shift)

        parts = list(self._rows.by_block(shifted))
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[self._wanted]

    def _scattered(self, columns: Indices) -> Any:
        """These indicator and sparse columns, as a (kept rows, columns) CSR matrix."""
        block = joined(self._rows.by_block(partial(take_columns, columns=columns)))
        return scattered_matrix(block)[self._wanted]


def _facts(block: Block) -> tuple[Floats, Floats, Floats]:
    n_rows, target = block.n_rows, np.asarray(block.target)
    offsets = np.zeros(n_rows) if block.offsets is None else block.offsets
    return block.row_weights(), target if target.ndim == 2 else target[:, None], offsets


def _products(block: Block, factors: Floats, n_threads: int) -> Floats:
    total = np.empty((len(factors), block.n_columns))
    if (numbers := block.numbers) is not None:
        width = max(_FEWEST_COLUMNS, _CELLS_A_PIECE // max(1, block.n_rows))

        def write(left: int) -> None:
            piece = slice(left, min(left + width, block.n_numbers))
            total[:, piece] = factors @ numbers[:, piece].astype(np.float64, copy=False)

        for_each(write, range(0, block.n_numbers, width), n_threads)
    if block.n_numbers < block.n_columns:
        total[:, block.n_numbers :] = factors @ scattered_matrix(block)
    return total
