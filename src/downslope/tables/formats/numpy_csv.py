"""Parse a block with NumPy, which unlike DuckDB costs nothing to start and nothing a column."""

import io
from collections.abc import Callable, Collection
from itertools import groupby
from typing import Any

import numpy as np

from downslope.tables.labels import Labels

_SWAPPED_MARKS = str.maketrans(".,", ",.")


def load_columns(
    block: bytes, separator: str, is_number: list[bool], decimal: str, nulls: Collection[str]
) -> list[Any] | None:
    """Each column's cells, or None if the rows are uneven. One with an odd cell comes as text."""
    if decimal == "." and (columns := _load(block, separator, is_number, None)):
        return columns
    odd: set[int] = set()

    def reader(position: int) -> Callable[[str], float]:
        def read(cell: str) -> float:
            if cell in nulls:
                return np.nan
            try:
                return float(cell if decimal == "." else cell.translate(_SWAPPED_MARKS))
            except ValueError:
                odd.add(position)
                return np.nan

        return read

    for _ in range(2):
        readers = {j: reader(j) for j, numeric in enumerate(is_number) if numeric}
        columns = _load(block, separator, is_number, readers)
        if columns is None or not odd.intersection(readers):
            break
        is_number = [numeric and j not in odd for j, numeric in enumerate(is_number)]
    return columns


def _load(block: bytes, separator: str, is_number: list[bool], readers: Any) -> list[Any] | None:
    runs = [(float if numeric else object, len(list(run))) for numeric, run in groupby(is_number)]
    record = np.dtype([(f"run{i}", kind, (width,)) for i, (kind, width) in enumerate(runs)])
    try:
        rows = np.loadtxt(
            io.BytesIO(block),
            record,
            comments=None,
            delimiter=separator,
            converters=readers,
            ndmin=1,
            encoding="utf-8",
            quotechar='"',
        )
    except ValueError:
        return None
    columns = (cells for name in record.names or () for cells in rows[name].T)
    return [Labels.of(cells.tolist()) if cells.dtype == object else cells for cells in columns]
