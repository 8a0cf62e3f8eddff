"""The data seen column by column, which suits few rows. Every vector has an entry a row."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import joined, scattered_matrix, take_columns
from downslope.rows.rows import Rows
from downslope.rows.sweeps.sweep import added
from downslope.rows.threads import for_each

CELLS_A_PIECE = 2**20
_FEWEST_COLUMNS = 32
# A transposed copy is quick only while its source stays in the cache.
_CELLS_TRANSPOSED = 2**17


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

    def take_sparse(self, columns: Indices) -> Any:
        """The transpose of `take`, as a CSC matrix of float64."""
        from scipy import sparse

        numbers = columns[: columns.searchsorted(self._rows.n_numbers)]
        matrix = self._scattered(columns[len(numbers) :]).tocsc().astype(np.float64, copy=False)
        if len(numbers):
            return sparse.hstack((sparse.csc_array(self._numbers(numbers)), matrix), "csc")
        return matrix

    def quick_products(self, vectors: Floats) -> Floats:
        """(vectors, columns): many vectors' dot products with every column times `ones`.

        A column far from 0 loses digits, as it is shifted last.
        """
        total = -np.outer(vectors @ self.ones, self._shift)
        multiply = partial(_products, n_threads=self._rows.threads_within_block)
        return reduce(
            added, self._rows.by_block(multiply, self._by_block(vectors * self.ones)), total
        )

    def _by_block(self, vectors: Floats) -> list[Floats]:
        """Each block's part of them, with 0 for the rows that are not kept."""
        whole = np.zeros((*vectors.shape[:-1], len(self.kept)))
        whole[..., self._wanted] = vectors
        tops = accumulate((outline.n_rows for outline in self._rows.outlines), initial=0)
        return [whole[..., top:bottom] for top, bottom in pairwise(tops)]

    def _numbers(self, columns: Indices | slice, dtype: type = np.float64) -> Floats:
        """A new (kept rows, columns) array."""
        shift = self._shift[columns]

        def shifted(block: Any) -> Floats:
            numbers = block.numbers
            can_take = numbers.flags.c_contiguous and not isinstance(columns, slice)
            part = numbers.take(columns, axis=1) if can_take else numbers[:, columns]
            return np.asarray(np.subtract(part, shift, out=np.empty_like(part, dtype)))

        parts = list(self._rows.by_block(shifted))
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[self._wanted]

    def _scattered(self, columns: Indices) -> Any:
        """These indicator and sparse columns, as a (kept rows, columns) CSR matrix."""
        return self._as_matrix(self._rows.by_block(partial(take_columns, columns=columns)))

    def _as_matrix(self, blocks: Iterable[Block]) -> Any:
        matrix = scattered_matrix(joined(blocks))
        return matrix if self.kept.all() else matrix[self.kept]


def _facts(block: Block) -> tuple[Floats, Floats, Floats]:
    n_rows, target = block.n_rows, np.asarray(block.target)
    offsets = np.zeros(n_rows) if block.offsets is None else block.offsets
    return block.row_weights(), target if target.ndim == 2 else target[:, None], offsets


def _products(block: Block, factors: Floats, n_threads: int) -> Floats:
    total = np.empty((len(factors), block.n_columns))
    if (numbers := block.numbers) is not None:
        width = max(_FEWEST_COLUMNS, CELLS_A_PIECE // max(1, block.n_rows))

        def write(left: int) -> None:
            piece = slice(left, min(left + width, block.n_numbers))
            total[:, piece] = factors @ numbers[:, piece].astype(np.float64, copy=False)

        for_each(write, range(0, block.n_numbers, width), n_threads)
    if block.n_numbers < block.n_columns:
        total[:, block.n_numbers :] = factors @ scattered_matrix(block)
    return total
