"""Products of wide data with itself and with vectors, for solving with one unknown a row."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span
from downslope.rows.columns import CELLS_A_PIECE, Columns
from downslope.rows.kernels.passes import there_and_back
from downslope.rows.rows import Rows
from downslope.rows.sweeps.sweep import added
from downslope.rows.threads import in_order

# With less than this many products, a second thread would take longer to wake than to help.
_WORTH_SHARING = 2**25
_ROWS_MEASURED = 8
# Centring lengthens an empty row, so none counts as shorter than this share of the mean.
_SHORTEST_ROW = 0.02
_NO_PARAMETERS = np.empty((0, 0))


class WideColumns(Columns):
    """Below, Z is the columns times `scale`, with the rows times `ones`."""

    def row_products(self, scale: Floats, dtype: type = np.float64) -> Floats:
        """Z·Zᵀ."""
        rows, size = self._rows, len(self.shares)
        is_plain = bool((scale == 1).all())

        def multiply(columns: slice) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):
                piece = self._numbers(columns, dtype)
                if not is_plain:
                    piece *= scale[columns]
                return piece @ piece.T

        pieces = in_order(multiply, list(self._pieces()), rows.threads_within_block)
        total: Floats = reduce(added, pieces) if rows.n_numbers else np.zeros((size, size), dtype)
        if rows.n_numbers < rows.n_columns:
            matrix = copy.copy(self._all_scattered)
            matrix.data = matrix.data * scale[rows.n_numbers :][matrix.indices]
            total += (matrix @ matrix.T).toarray()
        total *= self.ones.astype(dtype)
        total *= self.ones.astype(dtype)[:, None]
        return total

    def row_squares(self, scale: Floats) -> Floats:
        """The diagonal of Z·Zᵀ, but with every row's numbers taken to be of the usual size."""
        n_numbers, squares = self._rows.n_numbers, np.zeros(len(self.shares))
        if n_numbers:
            few = np.concatenate(list(self._rows.by_block(_first_numbers)))
            squares += ((few - self._shift[:n_numbers]) ** 2 @ scale[:n_numbers] ** 2).mean()
        if n_numbers < self._rows.n_columns:
            matrix = copy.copy(self._all_scattered)
            matrix.data = np.square(matrix.data, dtype=np.float64)
            squares += matrix @ scale[n_numbers:] ** 2
        return np.asarray(squares.clip(min=_SHORTEST_ROW * squares.mean()) * self.shares)

    def scores(self, parameters: Floats) -> Floats:
        """(scores, kept rows), without the offsets, times `ones`."""
        return self.there_and_back(parameters, np.zeros((len(parameters), len(self.ones))), None)[0]

    def products(self, vectors: Floats) -> Floats:
        """(vectors, columns): each vector's dot product with every column times `ones`."""
        return self.there_and_back(_NO_PARAMETERS, vectors, 1.0)[1]

    def there_and_back(
        self, parameters: Floats, vectors: Floats, factors: Floats | float | None
    ) -> tuple[Floats, Floats]:
        """From one read: `scores` plus the vectors, and the `products` of that times `factors`."""
        weights = self._by_block(self.shares * (0.0 if factors is None else factors))
        starts, count = self._by_block(vectors / self.ones), len(vectors) * (factors is not None)
        visit = partial(_there_and_back, self._shift, parameters, count)
        if self._rows.is_in_memory:
            found: Iterator[tuple[Floats, Floats]] = map(visit, self._bare, starts, weights)
        else:
            found = self._rows.by_block(lambda b, *own: visit(_bare(b, 1), *own), starts, weights)
        scores, totals = zip(*found, strict=True)
        return np.concatenate(scores, 1)[:, self._wanted] * self.ones, reduce(added, totals)[:, :-1]

    @cached_property
    def _bare(self) -> list[Rows]:
        return [_bare(block, self._rows.n_threads) for block in self._rows.blocks]

    @cached_property
    def _all_scattered(self) -> Any:
        return self._as_matrix(self._rows.by_block(lambda block: replace(block, numbers=None)))

    def _pieces(self) -> Iterator[slice]:
        """Runs of number columns, wide enough that adding up their products costs little."""
        n_rows, n_numbers = len(self.kept), self._rows.n_numbers
        width = max(2 * n_rows, CELLS_A_PIECE // n_rows * (1 if self._rows.is_in_memory else 8))
        count = 2 + n_numbers // (2 * width) * 2 if n_rows**2 * n_numbers > _WORTH_SHARING else 1
        bounds = (n_numbers * i // count for i in range(count + 1))
        return (slice(*pair) for pair in pairwise(bounds))


def _first_numbers(block: Any) -> Any:
    return block.numbers[:_ROWS_MEASURED]


def _bare(block: Block, n_threads: int) -> Rows:
    return Rows([replace(block, weights=None, offsets=None)], n_threads)


def _there_and_back(
    shift: Floats, parameters: Floats, count: int, rows: Rows, starts: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    scores, factors, shape = starts.copy(), weights * rows.n_rows, (count, len(shift) + 1)

    def add(span: Span, total: Floats) -> None:
        there_and_back(span, shift, parameters, factors, np.empty(span.tile), scores, total)

    return scores, rows.mean(add, shape) if rows.n_rows else np.zeros(shape)
