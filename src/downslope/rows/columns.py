"""The data seen column by column, which suits few rows. Every vector has an entry a row."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import joined, scattered_matrix, take_columns
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.passes import there_and_back
from downslope.rows.rows import Rows
from downslope.rows.sweeps.sweep import added
from downslope.rows.threads import for_each, in_order

_CELLS_A_PIECE = 2**20
_FEWEST_COLUMNS = 32
# A transposed copy is quick only while its source stays in the cache.
_CELLS_TRANSPOSED = 2**17
# With less than this many products, a second thread would take longer to wake than to help.
_WORTH_SHARING = 2**25
_ROWS_MEASURED = 8
# Centring lengthens an empty row, so none counts as shorter than this share of the mean.
_SHORTEST_ROW = 0.02
_NO_PARAMETERS = np.empty((0, 0))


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

    def row_products(self, scale: Floats, dtype: type = np.float64) -> Floats:
        """Z·Zᵀ, where Z is the columns times `scale` and the rows times `ones`."""
        rows, size = self._rows, len(self.shares)
        is_plain = bool((scale == 1).all())

        def multiply(columns: slice) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):
                piece = self._numbers(columns, dtype)
                if not is_plain:
                    piece *= scale[columns]
                return piece @ piece.T

        pieces = in_order(multiply, list(self._pieces()), self._rows.threads_within_block)
        total: Floats = reduce(added, pieces) if rows.n_numbers else np.zeros((size, size), dtype)
        if rows.n_numbers < rows.n_columns:
            matrix = self._all_scattered.copy()
            matrix.data = matrix.data * scale[rows.n_numbers :][matrix.indices]
            total += (matrix @ matrix.T).toarray()
        total *= self.ones.astype(dtype)
        total *= self.ones.astype(dtype)[:, None]
        return total

    def row_squares(self, scale: Floats) -> Floats:
        """The diagonal of Z·Zᵀ, but with every row's numbers taken to be of the usual size."""
        n_numbers, squares = self._rows.n_numbers, np.zeros(len(self.shares))
        if n_numbers:
            few = next(b for b in self._rows.blocks if b.n_rows).numbers[:_ROWS_MEASURED]  # type: ignore[index]
            squares += ((few - self._shift[:n_numbers]) ** 2 @ scale[:n_numbers] ** 2).mean()
        if n_numbers < self._rows.n_columns:
            matrix = copy.copy(self._all_scattered)
            matrix.data = np.square(matrix.data, dtype=np.float64)
            squares += matrix @ scale[n_numbers:] ** 2
        return np.asarray(squares.clip(min=_SHORTEST_ROW * squares.mean()) * self.shares)

    def scores(self, parameters: Floats) -> Floats:
        """(scores, kept rows), without the offsets, times `ones`."""
        return self._pass(parameters, np.zeros((len(parameters), len(self.ones))), None)[0]

    def products(self, vectors: Floats) -> Floats:
        """(vectors, columns): each vector's dot product with every column times `ones`."""
        return self._pass(_NO_PARAMETERS, vectors, 1.0)[1]

    def there_and_back(
        self, parameters: Floats, vectors: Floats, factors: Floats
    ) -> tuple[Floats, Floats]:
        """From one read: `scores` plus the vectors, and the `products` of that times `factors`."""
        return self._pass(parameters, vectors, factors)

    def _pass(self, parameters: Floats, vectors: Floats, factors: Any) -> tuple[Floats, Floats]:
        """Only for rows in memory."""
        found, weights = np.zeros((len(vectors), len(self.kept))), np.zeros(len(self.kept))
        found[:, self._wanted] = vectors / self.ones
        if factors is not None:
            weights[self._wanted] = factors * self.shares
        shape, totals = (len(vectors) * (factors is not None), len(self._shift) + 1), []
        for own, rows in self._parts:
            scores = np.ascontiguousarray(found[:, own])
            add = partial(
                _there_and_back, self._shift, parameters, weights[own] * rows.n_rows, scores
            )
            totals.append(rows.mean(add, shape))
            found[:, own] = scores
        return found[:, self._wanted] * self.ones, reduce(added, totals)[:, :-1]

    @cached_property
    def _parts(self) -> list[tuple[slice, Rows]]:
        """Each block's place among the rows, and the block alone with no weights or offsets."""
        blocks, n_threads = self._rows.blocks, self._rows.n_threads
        places = starmap(slice, pairwise(accumulate((b.n_rows for b in blocks), initial=0)))
        alone = (Rows([replace(block, weights=None, offsets=None)], n_threads) for block in blocks)
        return [(own, rows) for own, rows in zip(places, alone, strict=True) if rows.n_rows]

    def quick_products(self, vectors: Floats) -> Floats:
        """`products` for many vectors. A column far from 0 loses digits, as it is shifted last."""
        factors = np.zeros((len(vectors), len(self.kept)))
        factors[:, self.kept] = vectors * self.ones
        tops = np.cumsum([outline.n_rows for outline in self._rows.outlines[:-1]], dtype=np.intp)
        parts = np.split(factors, tops, axis=1)
        total = -np.outer(vectors @ self.ones, self._shift)
        multiply = partial(_products, n_threads=self._rows.threads_within_block)
        return reduce(added, self._rows.by_block(multiply, parts), total)

    def _pieces(self) -> Iterator[slice]:
        """Runs of number columns, wide enough that adding up their products costs little."""
        n_rows, n_numbers = len(self.kept), self._rows.n_numbers
        width = max(2 * n_rows, _CELLS_A_PIECE // n_rows * (1 if self._rows.is_in_memory else 8))
        count = 2 + n_numbers // (2 * width) * 2 if n_rows**2 * n_numbers > _WORTH_SHARING else 1
        bounds = (n_numbers * i // count for i in range(count + 1))
        return (slice(*pair) for pair in pairwise(bounds))

    def _numbers(self, columns: Indices | slice, dtype: type = np.float64) -> Floats:
        """A new (kept rows, columns) array."""
        shift = self._shift[columns]

        def shifted(block: Any) -> Floats:
            numbers = block.numbers
            can_take = numbers.flags.c_contiguous and not isinstance(columns, slice)
            part = numbers.take(columns, axis=1) if can_take else numbers[:, columns]
            return np.subtract(part, shift, out=np.empty_like(part, dtype))  # type: ignore[no-any-return]

        parts = list(self._rows.by_block(shifted))
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[self._wanted]

    def _scattered(self, columns: Indices) -> Any:
        """These indicator and sparse columns, as a (kept rows, columns) CSR matrix."""
        return self._as_matrix(self._rows.by_block(partial(take_columns, columns=columns)))

    @cached_property
    def _all_scattered(self) -> Any:
        return self._as_matrix(self._rows.by_block(_without_numbers))

    def _as_matrix(self, blocks: Iterable[Block]) -> Any:
        matrix = scattered_matrix(joined(blocks))
        return matrix if self.kept.all() else matrix[self.kept]


def _without_numbers(block: Block) -> Block:
    return replace(block, numbers=None)


def _there_and_back(
    shift: Floats, parameters: Floats, factors: Floats, scores: Floats, span: Span, total: Floats
) -> None:
    there_and_back(span, shift, parameters, factors, np.empty(span.tile), scores, total)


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
