"""A CSR matrix on a GPU, with the few parts of SciPy's interface that blocks use.

CuPy's own cannot share PyTorch's 64-bit indices, or hold 2³¹ entries.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from downslope.errors import DataError


@dataclass(frozen=True)
class Csr:
    data: Any
    indices: Any
    indptr: Any
    n_columns: int

    @classmethod
    def of(cls, matrix: Any) -> Csr:
        """A copy of one of SciPy's."""
        parts = matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz], matrix.indptr
        data, indices, indptr = map(cupy.asarray, parts)
        return cls(data, indices, indptr, matrix.shape[1])

    @classmethod
    def stacked(cls, matrices: list[Csr]) -> Csr:
        data = cupy.concatenate([matrix.data for matrix in matrices])
        indices = cupy.concatenate([matrix.indices for matrix in matrices])
        counts = cupy.concatenate([cupy.diff(matrix.indptr) for matrix in matrices])
        return cls(data, indices, _running(counts), matrices[0].n_columns)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.n_columns

    @property
    def nnz(self) -> int:
        return len(self.data)

    def checked(self) -> Csr:
        """Neither CuPy nor PyTorch checks these, and kernels would read and write out of bounds."""
        starts, columns = self.indptr, self.indices
        is_sound = starts[0] == 0 and starts[-1] <= self.nnz and (starts[1:] >= starts[:-1]).all()
        if not is_sound or (self.nnz and (columns.min() < 0 or columns.max() >= self.n_columns)):
            raise DataError(
                f"X is a malformed sparse matrix: it has an index outside its {self.n_columns:,} "
                "columns, or its row starts are out of order."
            )
        nnz = int(starts[-1])
        return Csr(self.data[:nnz], columns[:nnz], starts, self.n_columns)

    def __getitem__(self, key: Any) -> Csr:
        """A copy of `[rows]`, or of `[:, columns]` in rising order."""
        return self._of_columns(key[1]) if isinstance(key, tuple) else self._of_rows(key)

    def _of_rows(self, rows: Any) -> Csr:
        rows = cupy.asarray(rows)
        firsts = self.indptr[rows]
        starts = _running(self.indptr[rows + 1] - firsts)
        entries = cupy.arange(int(starts[-1]))
        entries += (firsts - starts[:-1])[cupy.searchsorted(starts, entries, "right") - 1]
        return Csr(self.data[entries], self.indices[entries], starts, self.n_columns)

    def _of_columns(self, columns: Any) -> Csr:
        places = np.full(self.n_columns, -1, self.indices.dtype)
        places[columns] = np.arange(len(columns))
        indices = cupy.asarray(places)[self.indices]
        kept = cupy.flatnonzero(indices >= 0)
        indptr = cupy.searchsorted(kept, self.indptr)
        return Csr(self.data[kept], indices[kept], indptr, len(columns))

    def toarray(self) -> Any:
        dense, entries = cupy.zeros(self.shape, self.data.dtype), cupy.arange(self.nnz)
        dense[cupy.searchsorted(self.indptr, entries, "right") - 1, self.indices] = self.data
        return dense

    def get(self) -> Any:
        """A copy as one of SciPy's."""
        from scipy.sparse import csr_array

        parts = map(cupy.asnumpy, (self.data, self.indices, self.indptr))
        return csr_array(tuple(parts), self.shape)


def _running(counts: Any) -> Any:
    return cupy.concatenate((cupy.zeros(1, np.int64), counts.cumsum(dtype=np.int64)))
