"""A block: consecutive rows of the design matrix, with what is known about each row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.rows.devices import gpu_of

# Sums of squares of larger cells could overflow.
LARGEST_CELL = 1e140


@dataclass(frozen=True)
class Block:
    """Rows whose columns are, in this order, `numbers`, the levels of `codes`, and `sparse`.

    Any of the three parts may be absent, but not all. Nothing here is ever written to.

    Attributes:
        numbers: (rows, d) float32 or float64, in any memory order.
        codes: (rows, c) int32 in C order. Column j stands for `levels[j]` indicator columns, and
            holds the position of the one that is on, or -1 where none is.
        levels: How many indicator columns each column of `codes` stands for.
        sparse: A SciPy CSR matrix of float32 or float64, with no repeated entries.
        target: (rows,) or (rows, targets) float64. Classes are numbered 0, 1, ...
        weights: (rows,) float64, not negative. A row of weight 0 takes no part in a fit.
        offsets: (rows,) float64, added to each row's score.
    """

    numbers: NDArray[np.floating[Any]] | None = None
    codes: NDArray[np.int32] | None = None
    levels: tuple[int, ...] = ()
    sparse: Any = None
    target: Floats | None = None
    weights: Floats | None = None
    offsets: Floats | None = None

    @property
    def n_rows(self) -> int:
        parts = (self.numbers, self.codes, self.sparse)
        return int(next(part for part in parts if part is not None).shape[0])

    @property
    def n_numbers(self) -> int:
        return 0 if self.numbers is None else int(self.numbers.shape[1])

    @property
    def n_columns(self) -> int:
        n_sparse = 0 if self.sparse is None else int(self.sparse.shape[1])
        return self.n_numbers + sum(self.levels) + n_sparse

    @property
    def gpu(self) -> int | None:
        """The GPU that holds X, if one does. Its arrays are then CuPy's."""
        return gpu_of(self.numbers if self.sparse is None else self.sparse.data)

    def row_weights(self) -> Floats:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def first_unusable_cell(self) -> tuple[int, int, float] | None:
        """The row, column and value of the first cell that is not a number of workable size."""
        limit = np.float64(LARGEST_CELL)
        if self.numbers is not None:
            step = max(1, 2**20 // max(1, self.n_numbers))
            for top in range(0, self.n_rows, step):
                part = self.numbers[top : top + step]
                for row, column in np.argwhere(~(np.abs(part) <= limit))[:1]:
                    return top + int(row), int(column), float(part[row, column])
        if self.sparse is not None:
            for entry in np.flatnonzero(~(np.abs(self.sparse.data) <= limit))[:1]:
                row = self.sparse.indptr.searchsorted(entry, "right") - 1
                column = self.n_numbers + sum(self.levels) + self.sparse.indices[entry]
                return int(row), int(column), float(self.sparse.data[entry])
        return None
