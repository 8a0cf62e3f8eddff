"""Data frames as estimators take them: numbers as they are, and categories as codes.

Nothing is filled, pooled or dropped here. `ds.train` is the way in that prepares a table.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from downslope.errors import DataError, DataWarning
from downslope.rows.blocks.block import Block
from downslope.tables.formats.frames import factorised

Levels = dict[int, tuple[str, ...]]

_MISSING = "(missing)"
_MANY_NUMBERS = 20


def as_frame(X: Any) -> Any:
    """A Narwhals frame, or None if X is not a data frame."""
    if isinstance(X, np.ndarray | list):
        return None
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"X's columns need distinct names. {error}") from None
    if not isinstance(frame, nw.DataFrame):
        return None
    if 0 in frame.shape:
        raise DataError(f"X is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    return frame


def select(frame: Any, names: Sequence[Any]) -> Any:
    if frame.columns == list(names):
        return frame
    places = {name: j for j, name in enumerate(frame.columns)}
    if absent := [name for name in names if name not in places]:
        raise DataError(f"X lacks columns that the model was fitted on: {absent[:8]}.")
    return frame[:, [places[name] for name in names]]


def read_frame(frame: Any, known: Levels | None = None) -> tuple[Block, Levels]:
    """The frame as a block, and each category's levels, which are learned unless `known`."""
    kinds = list(frame.schema.values())
    if not known and all(kind in (nw.Float32, nw.Float64) for kind in kinds):
        numbers = frame.to_numpy()
        if numbers.dtype.kind == "f":
            return Block(numbers), {}
    columns, codes, levels = [], [], {}
    for j, (name, kind) in enumerate(zip(frame.columns, kinds, strict=True)):
        series = frame.get_column(name)
        values = None if known and j in known else _as_numbers(series, kind)
        if values is not None:
            columns.append(values)
        elif known is not None and j not in known:
            raise DataError(f"Column {name!r} held numbers when the model was fitted, but not now.")
        else:
            own_codes, levels[j] = _as_codes(series, known and known[j])
            codes.append(own_codes)
    numbers = np.array(columns, dtype=np.float64).T if columns else None
    sizes = tuple(map(len, levels.values()))
    return Block(numbers, np.column_stack(codes) if codes else None, sizes), levels


def _as_numbers(series: Any, kind: Any) -> NDArray[Any] | None:
    """The column's numbers, with NaN where it is empty; None if it is a category."""
    if kind.is_numeric() or kind == nw.Boolean:
        return np.asarray(series.cast(nw.Float64).to_numpy())
    if kind in (nw.Categorical, nw.Enum):
        return None
    if str(getattr(series.to_native(), "dtype", "")).startswith("Sparse"):
        return np.asarray(series.to_native(), dtype=np.float64)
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
            stacklevel=7,
        )
    return recoded, levels


def _spelling(value: Any) -> str:
    """A level is the same whether it comes as 3, 3.0 or "3"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
