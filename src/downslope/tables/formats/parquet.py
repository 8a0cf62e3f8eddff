"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

from downslope.tables.formats import duck
from downslope.tables.formats.parts import Part, Request, rows_per_part


def read_parquet(path: Path, request: Request) -> Iterator[Part]:
    file = duck.path_literal(path)
    relation = f"read_parquet({file}, hive_partitioning = false)"
    with duck.connect(request.source) as connection:
        types = duck.describe(connection, relation)
        names = request.column_names(list(types))
        # Renamed, so that no column of the file can hide `file_row_number`.
        relation += f" AS file({', '.join(f'c{j}' for j in range(len(names)))})"
        groups = connection.execute(
            f"SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata({file}) "
            "ORDER BY row_group_id"
        ).fetchall()
        for start, stop in _spans([n_rows for _, n_rows in groups], rows_per_part(len(names))):
            rows = f"{relation} WHERE file_row_number >= {start} AND file_row_number < {stop}"
            yield duck.fetch_part(connection, rows, names, list(types.values()), request)


def _spans(group_sizes: list[int], usual: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows that follow the row groups, since a cut makes DuckDB decode a group twice."""
    start = stop = 0
    for size in group_sizes:
        stop += size
        while stop - start >= usual:
            end = min(stop, start + 4 * usual)
            yield start, end
            start = end
    if stop > start or not stop:
        yield start, stop
