"""Data frames as estimators take them: numbers as they are, and categories as codes.

Nothing is filled, pooled or dropped here. `ds.train` is the way in that prepares a table.
"""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from traceback import walk_stack
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe, is_polars_dataframe
from numpy.typing import NDArray
from scipy import sparse

from downslope.errors import DataError, DataWarning
from downslope.estimators.matrices import FLOATS
from downslope.rows.blocks.block import Block
from downslope.tables.formats.frames import factorised

Levels = dict[int, tuple[str, ...]]

_MISSING = "(missing)"
_MANY_NUMBERS = 20
_POLARS_NUMBERS = {"Float32", "Float64", "Boolean"} | {
    f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}


class Frame:
    """Any frame that Narwhals knows.

    That costs up to 60 µs a column, so subclasses fetch *plain* columns themselves: those of a type
    of number that NumPy has too.
    """

    def __init__(self, native: Any) -> None:
        self._native = native
        self.labels, self.n_rows = tuple(self._labels()), len(native)

    def select(self, labels: tuple[Any, ...]) -> Frame:
        if self.labels == labels:
            return self
        places = {label: j for j, label in enumerate(self.labels)}
        if absent := [label for label in labels if label not in places]:
            raise DataError(f"X lacks columns that the model was fitted on: {absent[:8]}.")
        return type(self)(self._wrapped[:, [places[label] for label in labels]].to_native())

    def rows(self, positions: Any) -> Any:
        """These rows, as a frame of the user's own kind."""
        return self._wrapped[positions].to_native()

    def read(self, known: Levels | None = None) -> tuple[Block, Levels]:
        """The frame as a block, and each category's levels, which are learned unless `known`."""
        if not known and (matrix := self._plain_matrix()) is not None:
            return Block(matrix if matrix.dtype in FLOATS else matrix.astype(np.float64)), {}
        columns, codes, levels = [], [], {}
        for j, (label, values) in enumerate(zip(self.labels, self._plain_columns(), strict=True)):
            if values is None or (known and j in known):
                series = self._wrapped.get_column(label)
                values = None if known and j in known else _as_numbers(series)
            if values is not None:
                columns.append(values)
            elif known is not None and j not in known:
                raise DataError(
                    f"Column {label!r} held numbers when the model was fitted, but not now."
                )
            else:
                own_codes, levels[j] = _as_codes(series, known and known[j])
                codes.append(own_codes)
        numbers = np.array(columns, dtype=np.float64).T if columns else None
        sizes = tuple(map(len, levels.values()))
        return Block(numbers, np.column_stack(codes) if codes else None, sizes), levels

    def separate_columns(self) -> list[Any] | None:
        """The columns, if all are plain and `read` would have to copy them together."""
        columns = self._plain_columns()
        return None if any(column is None for column in columns) else columns

    @cached_property
    def _wrapped(self) -> Any:
        return nw.from_native(self._native, eager_only=True)

    def _labels(self) -> Any:
        return self._wrapped.columns

    def _plain_matrix(self) -> Any:
        """All the columns at once, or None if they cannot be had so."""
        return None

    def _plain_columns(self) -> list[Any]:
        """Each column's numbers, with NaN where it is empty; None if it is not plain."""
        return [None] * len(self.labels)


class _Pandas(Frame):
    def separate_columns(self) -> list[Any] | None:
        top = self._native.iloc[:1]
        is_one_array = np.may_share_memory(top.to_numpy(), top.iloc[:, 0].to_numpy())
        return None if is_one_array else super().separate_columns()

    def _labels(self) -> Any:
        return self._native.columns.tolist()

    def _plain_matrix(self) -> Any:
        types = set(self._native.dtypes.tolist())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in types):
            return None
        return self._native.to_numpy(None if len(types) == 1 else np.float64)

    def _plain_columns(self) -> list[Any]:
        def numbers(column: Any) -> Any:
            if isinstance(column.dtype, np.dtype):
                return column.to_numpy()
            return column.to_numpy(np.float64, na_value=np.nan)

        columns = (column for _, column in self._native.items())
        return [numbers(column) if column.dtype.kind in "biuf" else None for column in columns]


class _Polars(Frame):
    def _labels(self) -> Any:
        return self._native.columns

    def _plain_matrix(self) -> Any:
        kinds = {kind.__name__ for kind in set(map(type, self._native.dtypes))}
        return self._native.to_numpy() if kinds <= _POLARS_NUMBERS else None

    def _plain_columns(self) -> list[Any]:
        return [
            column.to_numpy() if type(column.dtype).__name__ in _POLARS_NUMBERS else None
            for column in self._native.get_columns()
        ]


def as_frame(X: Any) -> Frame | None:
    if isinstance(X, np.ndarray | list) or sparse.issparse(X):
        return None
    kind = _Pandas if is_pandas_dataframe(X) else _Polars if is_polars_dataframe(X) else Frame
    if kind is Frame and not is_into_dataframe(X):
        return None
    try:
        frame = kind(X)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"X's columns need distinct names. {error}") from None
    if len(set(frame.labels)) < len(frame.labels):
        label, count = Counter(frame.labels).most_common(1)[0]
        raise DataError(f"X's columns need distinct names, but {count} are called {label!r}.")
    if not (frame.n_rows and frame.labels):
        raise DataError(f"X is empty: it has {frame.n_rows} rows and {len(frame.labels)} columns.")
    return frame


def _as_numbers(series: Any) -> NDArray[Any] | None:
    """The column's numbers, with NaN where it is empty; None if it is a category."""
    kind = series.dtype
    if kind.is_numeric() or kind == nw.Boolean:
        return np.asarray(series.cast(nw.Float64).to_numpy())
    if kind in (nw.Categorical, nw.Enum):
        return None
    if kind not in (nw.String, nw.Object):
        raise DataError(
            f"Column {series.name!r} is of type {kind}, but an estimator takes numbers and "
            "categories. Convert it, or use ds.train, which understands dates."
        )
    codes, values = factorised(series)
    parsed = np.full(len(values) + 1, np.nan)
    for i, value in enumerate(values):
        with suppress(ValueError, TypeError):
            parsed[i] = float(value)
    odd = np.flatnonzero(np.isnan(parsed[:-1]))
    if not len(odd):
        return np.asarray(parsed[codes])
    if len(values) - len(odd) >= max(_MANY_NUMBERS, 4 * len(odd)):
        raise DataError(
            f"Column {series.name!r} is mostly numbers, but holds {values[odd[0]]!r}. Clean it, "
            "give it a categorical type, or use ds.train, which reads such columns."
        )
    return None


def _as_codes(series: Any, levels: Any) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Codes into `levels`, or into the levels present if none are given. Empty is a level too."""
    codes, values = factorised(series)
    if not levels:
        in_order = sorted(values, key=lambda value: (str(type(value)), value))
        levels = tuple(dict.fromkeys(map(_spelling, in_order))) + (_MISSING,) * int(codes.min() < 0)
    places = {level: place for place, level in enumerate(levels)}
    spellings = [*map(_spelling, values), _MISSING]
    recoded = np.array([places.get(text, -1) for text in spellings], dtype=np.int32)[codes]
    if recoded.min() < 0:
        warnings.warn(
            f"{np.count_nonzero(recoded < 0):,} rows of column {series.name!r} have levels that "
            f"training never saw, such as {spellings[codes[recoded.argmin()]]!r}. They get no "
            "level's coefficient.",
            DataWarning,
            stacklevel=_depth_in_estimators() + 1,
        )
    return recoded, levels


def _depth_in_estimators() -> int:
    """How many calls deep the caller is, so that a warning can name the user's line."""
    modules = (frame.f_globals.get("__package__") for frame, _ in walk_stack(sys._getframe(1)))
    return len(list(takewhile(lambda name: str(name).startswith(str(__package__)), modules)))


def _spelling(value: Any) -> str:
    """A level is the same whether it comes as 3, 3.0 or "3"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
