"""Arrow's columns as ours.

`to_numpy`, and any call that is given a Python value for a cell, would import pandas. That takes
longer than a small fit, so numbers are taken from their buffers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from downslope.tables.formats.parts import Dates, Part, Request
from downslope.tables.labels import MISSING, Labels

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def part_of(table: pa.Table, names: Sequence[str], request: Request) -> Part:
    cells = map(cells_of, table.columns, map(request.wants_text, names))
    return Part(table.num_rows, dict(zip(names, cells, strict=True))).packed()


def cells_of(array: pa.Array | pa.ChunkedArray, as_text: bool) -> Any:
    """Numbers, Dates or Labels. A duration is a number of seconds."""
    if not len(array):
        return np.empty(0)
    if pa.types.is_dictionary(array.type) and array.type.index_type != pa.int32():
        array = array.cast(pa.dictionary(pa.int32(), array.type.value_type))  # room for all labels
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if kind == pa.float64() and not as_text:
        return _values(array, np.float64, np.nan)
    if pa.types.is_date(kind):
        return cells_of(array.cast(pa.timestamp("ms"), safe=False), as_text)
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        seconds = _values(array, np.int64, np.nan) / _PER_SECOND[kind.unit]
        return Dates(seconds) if pa.types.is_timestamp(kind) else seconds
    if pa.types.is_null(kind):
        return np.full(len(array), np.nan)
    if _is_number(kind) and not as_text:
        # Arrow's own way from a decimal to a float may miss the nearest.
        exact = array.cast(pa.string()) if pa.types.is_decimal(kind) else array
        return _values(exact.cast(pa.float64(), safe=False), np.float64, np.nan)
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return Labels.of([None if cell is None else str(cell) for cell in array.to_pylist()])
    coded = array if pa.types.is_dictionary(kind) else array.dictionary_encode()
    return Labels(_values(coded.indices, np.int32, MISSING), _texts(coded.dictionary))


def _is_number(kind: pa.DataType) -> bool:
    return any(t(kind) for t in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def _values(array: pa.Array, dtype: type, missing: float) -> NDArray[Any]:
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values: NDArray[Any] = np.frombuffer(data, dtype, rows.stop)[rows]
    if not array.null_count:
        return values
    present = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")
    return np.where(present[rows], values, missing)


def _texts(array: pa.Array) -> list[str]:
    if "binary" in str(array.type):  # older writers do not mark text as such
        return [cell.decode(errors="backslashreplace") for cell in array.to_pylist()]
    texts: list[str] = (array if array.type == pa.string() else array.cast("string")).to_pylist()
    return [repr(float(text)) for text in texts] if pa.types.is_floating(array.type) else texts
