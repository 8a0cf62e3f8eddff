"""Data frames of any library that Narwhals knows, dictionaries of columns, and lists of rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.errors import DataError
from downslope.tables.formats.parts import Categories, Dates, Part, Parts, Request, rows_per_part
from downslope.tables.labels import Labels

_IN_NUMPY = {f"{kind}{bits}" for kind in ("Float", "Int", "UInt") for bits in (8, 16, 32, 64)}


def read_frame(data: Any, request: Request) -> Parts:
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    given, columns = _columns(data)
    names = request.column_names(given)
    lengths = {len(column) for column in columns}
    if len(lengths) > 1:
        raise DataError(f"The columns differ in length, from {min(lengths)} to {max(lengths)}.")
    n_rows, step = max(lengths, default=0), rows_per_part(len(names))
    as_text = list(map(request.wants_text, names))
    columns = list(map(_as_array_if_numbers, columns, as_text))
    for start in range(0, n_rows, step):
        cells = map(_cells, (column[start : start + step] for column in columns), as_text)
        request.progress.share = min(1.0, (start + step) / n_rows)
        part = Part(min(step, n_rows - start), dict(zip(names, cells, strict=True)))
        # Training passes over a column many times, and a frame may hold its cells far apart.
        yield part if request.for_model else part.packed()


def _columns(data: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(data, Mapping):
        arrays = (v if hasattr(v, "__array__") else np.array(v, object) for v in data.values())
        return list(data), [np.atleast_1d(array) for array in arrays]
    import narwhals as nw

    try:
        frame = nw.from_native(data)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The data frame repeats a column name. {error}") from None
    except TypeError:
        raise DataError(
            f"A table is a path, a data frame or a dictionary of columns, not "
            f"{type(data).__name__}. To fit arrays, use an estimator such as LinearRegression."
        ) from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return frame.columns, list(frame.iter_columns())


def _as_array_if_numbers(column: Any, as_text: bool) -> Any:
    """Most often a view. A wide frame has many pieces, and each call on a series is slow."""
    if isinstance(column, np.ndarray) or as_text or type(column.dtype).__name__ not in _IN_NUMPY:
        return column
    array = column.to_numpy()
    return array if array.dtype.kind in "fiu" else column


def _cells(column: Any, as_text: bool) -> Any:
    return (_from_array if isinstance(column, np.ndarray) else _from_series)(column, as_text)


def _from_series(series: Any, as_text: bool) -> Any:
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_float() or (dtype.is_numeric() and not as_text):
        return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if isinstance(dtype, nw.Datetime | nw.Duration):
        return _from_array(series.to_numpy(), as_text)
    if isinstance(dtype, nw.Categorical | nw.Enum):
        # A frame's own categories stay categories, even when they are numbers.
        codes, values = factorised(series)
        return Categories(_as_text(Labels(codes.astype(np.int32), values)))
    if dtype in (nw.String, nw.Date) and not _holds_objects(series.to_native()):
        from downslope.tables.formats.arrow import cells_of

        return cells_of(series.to_arrow(), as_text)
    return _from_objects(series.to_list())


def _holds_objects(native: Any) -> bool:
    """pandas may keep text as Python objects, and with them anything else."""
    kind = getattr(native, "dtype", None)
    return str(kind) == "object" or getattr(kind, "storage", None) == "python"


def factorised(series: Any) -> tuple[NDArray[Any], list[Any]]:
    """The distinct values, and each row's place among them, or −1 where it is empty."""
    from narwhals import Int32

    if series.implementation.is_pandas_like():
        codes, distinct = series.to_native().factorize()
        return codes, list(distinct)
    values = series.drop_nulls().unique(maintain_order=True).to_list()
    places = series.replace_strict(values, range(len(values)), default=-1, return_dtype=Int32)
    return places.fill_null(-1).to_numpy(), values


def _from_array(array: Any, as_text: bool) -> Any:
    if array.ndim != 1:
        raise DataError(f"A column has one dimension, but one has the shape {array.shape}.")
    if array.dtype.kind == "M":
        return Dates(
            (array.astype("datetime64[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        )
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    if array.dtype.kind == "f" or (array.dtype.kind in "iu" and not as_text):
        numbers = array.astype(np.float64, copy=False)
        return numbers if type(numbers) is np.ndarray else np.ma.filled(numbers, np.nan)
    return _from_objects(array.tolist())


def _from_objects(cells: list[Any]) -> Labels:
    try:
        labels = Labels.of(cells)
    except TypeError:  # lists and the like cannot be dictionary keys
        labels = Labels.of([None if cell is None else str(cell) for cell in cells])
    return _as_text(labels)


def _as_text(labels: Labels) -> Labels:
    is_text = set(map(type, labels.values)) <= {str}
    return labels if is_text else labels.respelled(list(map(str, labels.values)))
