"""Which allocation an array is a view of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def root_of(array: NDArray[Any]) -> NDArray[Any]:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def address_of(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The memory of an array that is contiguous in either order."""
    return array.ravel(order="K").view(np.uint8)


def side_by_side(columns: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
    """The columns as one column-major matrix with no copy, if that is how they lie already."""
    first, root = columns[0], root_of(columns[0])
    start = address_of(first)
    for j, column in enumerate(columns):
        is_alike = column.shape == first.shape and column.dtype == first.dtype
        is_next = root_of(column) is root and address_of(column) == start + j * first.nbytes
        if not (is_alike and is_next and column.flags.c_contiguous and root.flags.forc):
            return None
    shape = len(first), len(columns)
    return np.ndarray(shape, first.dtype, as_bytes(root), start - address_of(root), order="F")
