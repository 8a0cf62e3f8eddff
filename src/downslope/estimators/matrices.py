"""Arrays, lists and sparse matrices, checked and in the forms that kernels read."""

from __future__ import annotations

import struct
from itertools import starmap
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from downslope.errors import DataError

FLOATS = (np.float64, np.float32)


def as_matrix(X: Any) -> Any:
    """A float array or CSR matrix. NaN is left for the first pass over the rows to find."""
    matrix = _packed(X) if type(X) is list else X
    is_usual = type(matrix) is np.ndarray or (sparse.issparse(matrix) and matrix.format == "csr")
    if not (is_usual and matrix.ndim == 2 and all(matrix.shape) and matrix.dtype.kind in "biuf"):
        matrix = _converted(X)
    elif matrix.dtype not in FLOATS:
        matrix = matrix.astype(np.float64)
    if sparse.issparse(matrix):
        _check_indices(matrix)
    return matrix


def without_repeats(matrix: Any) -> Any:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _packed(rows: list[Any]) -> Any:
    """Lists of numbers as an array, in half the time that NumPy takes. None for anything else."""
    if not rows or not set(map(type, rows)) <= {list, tuple}:
        return None
    try:
        cells = bytearray().join(starmap(struct.Struct(f"{len(rows[0])}d").pack, rows))
    except (struct.error, OverflowError):
        return None
    return np.frombuffer(cells).reshape(len(rows), len(rows[0]))


def _converted(X: Any) -> Any:
    """By scikit-learn, which knows every odd input, but takes 50 µs over any."""
    if np.ma.is_masked(X):
        raise DataError("X has masked cells. Fill them or drop their rows.")
    try:
        return check_array(X, "csr", dtype=FLOATS, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        raise DataError(str(error)) from None


def _check_indices(matrix: Any) -> None:
    """SciPy does not check the indices, and kernels would read and write out of bounds."""
    columns, starts = matrix.indices[: matrix.nnz], matrix.indptr
    # Read without their sign, negative indices are too large.
    largest = columns.view(f"u{columns.itemsize}").max(initial=0)
    if largest >= matrix.shape[1] or (starts[1:] < starts[:-1]).any():
        raise DataError(
            f"X is a malformed sparse matrix: it has {matrix.shape[1]:,} columns, numbered from 0, "
            f"but its indices run from {columns.min(initial=matrix.shape[1]):,} to "
            f"{columns.max(initial=0):,}, or its row starts are out of order."
        )
