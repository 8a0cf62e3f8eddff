"""Checks of what comes with each row: its target, weight and offset."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_series, is_pandas_series
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import column_or_1d

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.rows.blocks.block import Block
from downslope.rows.devices import beside, gpu_of, on_host
from downslope.tables.formats.frames import factorised

_MANY_LABELS = 4096


def read_numbers(values: Any, name: str, n_rows: int, *, several: bool = False) -> Floats:
    """One finite number a row, or with `several` a row of them."""
    array = _one_per_row(values, name, n_rows, several=several)
    try:
        numbers: Floats = array.astype(np.float64, order="C", copy=False)
    except (ValueError, TypeError) as error:
        raise DataError(f"{name} must hold numbers: {error}.") from None
    _refuse_non_finite(numbers, name)
    return numbers


def read_weights(weights: Any, n_rows: int, *, may_be_zero: bool = False) -> Floats | None:
    if weights is None:
        return None
    array = _as_array(weights)
    if array.ndim > 1:
        raise DataError(f"sample_weight must be one number a row, but has shape {array.shape}.")
    numbers = read_numbers(
        array if array.ndim else np.full(n_rows, on_host(array)), "sample_weight", n_rows
    )
    if numbers.min() < 0:
        row = int((numbers < 0).argmax())
        raise DataError(
            f"sample_weight is negative ({float(numbers[row]):g}) in row {row} (counting from 0)."
        )
    require_weight(may_be_zero or numbers.any())
    return numbers


def require_weight(has_any: object) -> None:
    if not has_any:
        raise DataError("Every sample_weight is zero, so there are no rows to learn from.")


def with_weights(block: Block, weights: Any, offset: Any, *, may_be_zero: bool = False) -> Block:
    """The block with its checked `sample_weight` and `offset`."""
    if weights is None and offset is None:
        return block
    offsets = None if offset is None else read_numbers(offset, "offset", block.n_rows)
    weights = read_weights(weights, block.n_rows, may_be_zero=may_be_zero)
    # Several times quicker than `replace`, which a stream of single rows would notice.
    parts = block.numbers, block.codes, block.levels, block.sparse
    return Block(*parts, block.target, weights, offsets)


def read_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sorted classes, and each row's place among them: whole numbers, or for two a mask."""
    if (found := _of_series(y, n_rows)) is not None:
        return found
    labels = _one_per_row(y, "y", n_rows, several=False)
    if labels.dtype.kind in "biuf":
        return _of_numbers(labels)
    if labels.dtype.kind == "U":
        # Two classes are the usual case, and need no sort.
        is_first = labels == labels[0]
        pair = labels[[0, is_first.argmin()]]
        if np.count_nonzero(is_first) + np.count_nonzero(labels == pair[1]) == n_rows:
            return (pair, ~is_first) if pair[0] < pair[1] else (pair[::-1].copy(), is_first)
    return _of_objects(labels)


def _of_series(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """A long column of text or categories is told apart by its own library, without objects."""
    if n_rows < _MANY_LABELS or not is_into_series(y) or len(y) != n_rows:
        return None
    series = nw.from_native(y, series_only=True)
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum) or series.null_count():
        return None
    codes, values = factorised(series)
    kind = np.asarray(series.head(1).to_native()).dtype.type
    classes, places = read_labels(np.array(values, kind), len(values))
    return classes, places[codes]


def _of_numbers(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    low, high = labels.min(), labels.max()
    if not np.isfinite(low) or not np.isfinite(high):
        _refuse_non_finite(labels, "y")
    is_high = labels == high
    if low != high and np.count_nonzero(is_high) + np.count_nonzero(labels == low) == len(labels):
        return on_host(np.stack((low, high))), is_high
    if gpu_of(labels) is None and labels.dtype.kind == "i" and 0 <= low <= high < len(labels):
        is_present = np.bincount(labels) > 0
        places = labels if is_present.all() else (is_present.cumsum() - 1)[labels]
        return np.flatnonzero(is_present).astype(labels.dtype), places
    classes = np.unique(labels)
    if (classes % 1).any():
        raise DataError(
            "Unknown label type: y is continuous, and a classifier needs classes. Use a "
            "regressor, or pass the classes as text."
        )
    return on_host(classes), classes.searchsorted(labels)


def _of_objects(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    listed = labels.tolist()
    distinct = set(listed)
    for label in distinct:
        if label is None or not isinstance(same := label == label, bool | np.bool_) or not same:
            row = next(row for row, other in enumerate(listed) if other is label)
            raise DataError(f"y has an empty label ({label}) in row {row} (counting from 0).")
    try:
        ordered = sorted(distinct)
    except TypeError:
        raise DataError("y mixes text and numbers. Make its labels all of one type.") from None
    if isinstance(ordered[0], float):
        return _of_numbers(np.array(listed, dtype=np.float64))
    places = {label: place for place, label in enumerate(ordered)}
    codes = np.fromiter(map(places.get, listed), np.intp, len(listed))
    return np.array(ordered, labels.dtype), codes


def _one_per_row(values: Any, name: str, n_rows: int, *, several: bool) -> NDArray[Any]:
    if values is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    if np.ma.is_masked(values):
        raise DataError(f"{name} has masked cells. Fill them or drop their rows.")
    if sparse.issparse(values):
        raise DataError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    array = _as_array(values)
    if array.dtype.kind == "c":
        raise DataError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind in "mM":
        raise DataError(f"{name} holds dates or durations. Convert them to numbers, such as days.")
    if array.ndim == 2 and array.shape[1] == 1 and not several:
        array = column_or_1d(array, warn=name == "y") if gpu_of(array) is None else array[:, 0]
    if not (array.ndim == 1 or (several and array.ndim == 2 and array.shape[1])):
        raise DataError(f"{name} should be a 1d array, but has shape {array.shape}.")
    if len(array) != n_rows:
        raise DataError(f"X has {n_rows:,} rows, but {name} has {len(array):,}.")
    return array


def _as_array(values: Any) -> NDArray[Any]:
    """Values that are on a GPU stay there, in a CuPy array."""
    if type(values) is np.ndarray:
        return values
    if is_pandas_series(values):
        # NumPy would first search the index for three attributes.
        return np.asarray(values.to_numpy())
    return np.asarray(values) if gpu_of(values) is None else beside(values, values)


def _refuse_non_finite(numbers: NDArray[Any], name: str) -> None:
    finite = np.isfinite(numbers)
    if not finite.all():
        place = tuple(np.argwhere(~finite)[0].tolist())
        what = "NaN" if np.isnan(numbers[place]) else "infinity"
        raise DataError(f"{name} has {what} in row {place[0]} (counting from 0).")
