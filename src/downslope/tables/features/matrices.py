"""The few things that features need from CSR matrices. SciPy loads only when one is made."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def csr(row_lengths: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], width: int) -> Any:
    """The matrix with these entries, which come row by row."""
    from scipy.sparse import csr_array

    index = np.int32 if max(width, len(values)) < 2**31 else np.int64
    starts = np.concatenate([[0], np.cumsum(row_lengths)]).astype(index)
    entries = (values, columns.astype(index, copy=False), starts)
    return csr_array(entries, shape=(len(row_lengths), width))


def side_by_side(matrices: list[Any]) -> Any:
    from scipy.sparse import hstack

    joined = matrices[0] if len(matrices) == 1 else hstack(matrices, format="csr")
    joined.sort_indices()
    return joined


def keep_columns(matrix: Any, wanted: NDArray[Any]) -> Any:
    """`matrix[:, wanted]`, in memory that does not grow with the matrix's width."""
    top = int(wanted.max()) + 1
    if top <= 4 * (matrix.nnz + len(wanted)):
        lookup = np.full(top + 1, -1, np.int32)
        lookup[wanted] = np.arange(len(wanted))
        positions = lookup.take(matrix.indices, mode="clip")
    else:
        order = np.argsort(wanted)
        positions = order.take(np.searchsorted(wanted[order], matrix.indices), mode="clip")
        positions[wanted[positions] != matrix.indices] = -1
    kept = positions >= 0
    lengths = np.diff(np.concatenate([[0], np.cumsum(kept)])[matrix.indptr])
    return csr(lengths, positions[kept], matrix.data[kept], len(wanted))


def row_products(left: Any, right: Any) -> Any:
    """In each row, every entry of `left` times every entry of `right`.

    The product of columns i and j is column `i * right.shape[1] + j`.
    """
    left_lengths, right_lengths = np.diff(left.indptr), np.diff(right.indptr)
    repeats = np.repeat(right_lengths, left_lengths)
    from_left = np.repeat(np.arange(left.nnz), repeats)
    shifts = np.repeat(right.indptr[:-1], left_lengths) - (np.cumsum(repeats) - repeats)
    from_right = np.arange(len(from_left)) + np.repeat(shifts, repeats)
    columns = left.indices[from_left].astype(np.int64) * right.shape[1] + right.indices[from_right]
    values = left.data[from_left] * right.data[from_right]
    return csr(left_lengths * right_lengths, columns, values, left.shape[1] * right.shape[1])


def column_totals(matrix: Any, row_amounts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The columns where `row_amounts @ matrix` is positive, and what it is there."""
    return add_up(matrix.indices, np.repeat(row_amounts, np.diff(matrix.indptr)) * matrix.data)


def add_up(keys: NDArray[Any], amounts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The whole-number keys with a positive total, in order, and those totals."""
    if keys.max(initial=0) <= 4 * len(keys):
        totals = np.bincount(keys, amounts)
        distinct = np.arange(len(totals))
    else:
        distinct, inverse = np.unique(keys, return_inverse=True)
        totals = np.bincount(inverse, amounts)
    return distinct[totals > 0], totals[totals > 0]
