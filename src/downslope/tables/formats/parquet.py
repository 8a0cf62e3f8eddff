"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from downslope.tables.formats import duck
from downslope.tables.formats.parts import Part, Request, rows_per_part

_MANY_ROWS = 50_000


def read_parquet(path: Path, request: Request) -> Iterator[Part]:
    file = duck.path_literal(path)
    relation = f"read_parquet({file}, hive_partitioning = false)"
    with duck.connect(request.source) as connection:
        # Every part is a query, which would otherwise read the whole footer again.
        connection.execute("SET parquet_metadata_cache = true")
        types = duck.describe(connection, relation)
        names = request.column_names(list(types))
        yield Part(0, dict.fromkeys(names))
        # Renamed, so that no column of the file can hide `file_row_number`.
        relation += f" AS file({', '.join(f'c{j}' for j in range(len(names)))})"
        groups = connection.execute(
            f"SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata({file}) "
            "ORDER BY row_group_id"
        ).fetchall()
        sizes = [n_rows for _, n_rows in groups]
        fetched: list[str | duck.Vocabulary] = list(types.values())
        for j, sql_type in enumerate(fetched):
            if sql_type == "VARCHAR" and sum(sizes) > _MANY_ROWS:
                fetched[j] = _vocabulary(connection, f"c{j}", relation) or sql_type
        for start, stop in _spans(sizes, rows_per_part(len(names))):
            rows = f"{relation} WHERE file_row_number >= {start} AND file_row_number < {stop}"
            request.progress.share = stop / max(1, sum(sizes))
            yield duck.fetch_part(connection, rows, names, fetched, request).packed()


def _vocabulary(connection: Any, column: str, relation: str) -> duck.Vocabulary | None:
    """A column's values, if they are few. A sample rules out most columns where they are not."""
    most = duck.Vocabulary.MOST_VALUES
    for rows in (f"(SELECT {column} FROM {relation} LIMIT {_MANY_ROWS})", relation):
        query = f"SELECT DISTINCT {column} FROM {rows} WHERE {column} NOTNULL LIMIT {most + 1}"
        values = sorted(value for (value,) in connection.execute(query).fetchall())
        if not 0 < len(values) <= most:
            return None
    return duck.Vocabulary(connection, values)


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
