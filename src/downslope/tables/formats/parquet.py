"""Parquet files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.tables.formats.arrow import part_of
from downslope.tables.formats.parts import Part, Parts, Request, rows_per_part
from downslope.tables.meaning.dates import DAY


def read_parquet(file: IO[bytes], request: Request) -> Parts:
    try:
        # By default whole row groups are loaded, and Spark's dates wrap round past the year 2262.
        parquet = ParquetFile(
            file, pre_buffer=False, buffer_size=2**16, coerce_int96_timestamp_unit="us"
        )
        names = request.column_names(parquet.schema_arrow.names)
        yield Part(0, dict.fromkeys(names))
        intervals = {c.path for c in parquet.schema if c.converted_type == "INTERVAL"}
        for batches in _gathered(parquet, request):
            yield _part(batches, names, intervals, request)
    except (pa.ArrowException, UnicodeError) as error:
        raise DataError(f"{request.source} cannot be read as Parquet: {error}") from None


def _gathered(parquet: ParquetFile, request: Request) -> Iterator[list[pa.RecordBatch]]:
    """Enough batches for a part. One with categories ends with its row group, however tiny."""
    size, n_rows = rows_per_part(len(parquet.schema_arrow)), parquet.metadata.num_rows
    held: list[pa.RecordBatch] = []
    n_held = n_read = 0
    for batch in parquet.iter_batches(size):
        held.append(batch)
        n_held, n_read = n_held + batch.num_rows, n_read + batch.num_rows
        request.progress.share = n_read / max(1, n_read, n_rows)
        if 2 * n_held > size:
            yield held
            held, n_held = [], 0
    if n_held:
        yield held


def _part(
    batches: list[pa.RecordBatch], names: list[str], intervals: set[str], request: Request
) -> Part:
    table = pa.Table.from_batches(batches)
    table.validate(full=True)  # the reader does not check that a category's code has a label
    part = part_of(table, names, request)
    # Categories come with all the labels of their row group.
    pairs = zip(part.columns.items(), table.schema.types, strict=True)
    used = {name: cells[:] for (name, cells), kind in pairs if pa.types.is_dictionary(kind)}
    named = zip(names, table.column_names, table.columns, strict=True)
    spans = {name: _seconds(cells) for name, given, cells in named if given in intervals}
    return replace(part, columns=part.columns | used | spans)


def _seconds(intervals: pa.ChunkedArray) -> Floats:
    """Arrow leaves Parquet's intervals as bytes: counts of months, days and milliseconds."""
    cells = intervals.to_pylist()
    counts = np.frombuffer(b"".join(cell or bytes(12) for cell in cells), "<u4").reshape(-1, 3)
    return np.where([cell is None for cell in cells], np.nan, counts @ [30 * DAY, DAY, 1e-3])
