"""DuckDB, kept off the network and out of the current folder, and its results as columns."""

from __future__ import annotations

import glob
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from downslope.errors import DataError
from downslope.rows.threads import count_threads
from downslope.tables.formats.copies import copied
from downslope.tables.formats.parts import Dates, Part, Request
from downslope.tables.labels import MISSING, Labels

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

Outcome = TypeVar("Outcome")

_MOST_WORKERS = 8
_NUMBER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)")
_DATE_TYPE = re.compile(r"DATE|TIMESTAMP[A-Z_ ]*")
_type_numbers = count()


@contextmanager
def connect(source: str, threads: int | None = None) -> Iterator[Connection]:
    """A private database. Its errors leave as DataError."""
    import duckdb

    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
        "enable_external_file_cache": False,
    }
    with duckdb.connect(config=config | ({"threads": threads} if threads else {})) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except RuntimeError as error:
            # This is how DuckDB reports a signal that arrives during a query.
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise
        except duckdb.Error as error:
            cause = re.sub(r' in file "[^"]*"| Try auto-detect.*', "", str(error).splitlines()[0])
            raise DataError(f"{source} cannot be read: {cause}") from None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """DuckDB takes any path for a pattern, and some relative ones for addresses."""
    return literal(glob.escape(str(path.absolute())))


@contextmanager
def as_file(content: bytes, source: str) -> Iterator[str]:
    """The SQL for a temporary file with this content. DuckDB reads text from files only."""
    with copied([content], source, is_small=True) as path:
        yield path_literal(path)


def in_turn(
    jobs: Iterable[tuple[Callable[[Connection, bytes], Outcome], bytes]], connection: Connection
) -> Iterator[tuple[bytes, Outcome]]:
    """Each job's block with the outcome of the work on it, in order. A few run at once."""
    n_workers = min(_MOST_WORKERS, count_threads(None))
    pending: deque[tuple[bytes, Future[Outcome]]] = deque()

    def run(work: Callable[..., Outcome], cursor: Connection, block: bytes) -> Outcome:
        with cursor:
            return work(cursor, block)

    def oldest() -> tuple[bytes, Outcome]:
        block, future = pending.popleft()
        return block, future.result()

    with ThreadPoolExecutor(n_workers) as pool:
        for work, block in jobs:
            pending.append((block, pool.submit(run, work, connection.cursor(), block)))
            if len(pending) > n_workers:
                yield oldest()
        while pending:
            yield oldest()


def describe(connection: Connection, relation: str) -> dict[str, str]:
    """The name and type of each column."""
    rows = connection.execute(f"DESCRIBE SELECT * FROM {relation}").fetchall()
    return {row[0]: row[1] for row in rows}


def is_number_type(sql_type: str) -> bool:
    return _NUMBER_TYPE.fullmatch(sql_type) is not None


class Vocabulary:
    """A text column's values as an ENUM type. Fetching its codes makes no string for each cell."""

    MOST_VALUES = 10_000

    def __init__(self, connection: Connection, values: list[str]) -> None:
        self.values = values
        self._name = f"words{next(_type_numbers)}"
        connection.execute(f"CREATE TYPE {self._name} AS ENUM (SELECT unnest(?))", [values])

    def __str__(self) -> str:
        return self._name


def fetch_part(
    connection: Connection,
    relation: str,
    names: Sequence[str],
    types: Sequence[str | Vocabulary],
    request: Request,
) -> Part:
    """The first columns of a relation. They are chosen by position, so no name enters the SQL."""
    selected = []
    for position, (name, sql_type) in enumerate(zip(names, types, strict=True), 1):
        if isinstance(sql_type, Vocabulary):
            selected.append(f"enum_code(#{position}::{sql_type})::INTEGER AS code{position}")
        elif is_number_type(sql_type) and not request.wants_text(name):
            selected.append(f"#{position}::DOUBLE AS number{position}")
        elif _DATE_TYPE.fullmatch(sql_type):
            selected.append(f"epoch(#{position}) AS date{position}")
        elif sql_type == "INTERVAL":
            selected.append(f"epoch(#{position}) AS number{position}")
        else:
            selected.append(f"#{position}::VARCHAR AS text{position}")
    arrays = connection.execute(f"SELECT {', '.join(selected)} FROM {relation}").fetchnumpy()
    columns = map(_column, arrays, arrays.values(), types)
    return Part(len(next(iter(arrays.values()))), dict(zip(names, columns, strict=True)))


def _column(alias: str, array: Any, sql_type: str | Vocabulary) -> Any:
    if alias.startswith("text"):
        return Labels.of(array.tolist())  # a masked cell becomes None
    is_masked = type(array) is not np.ndarray
    if isinstance(sql_type, Vocabulary):
        return Labels(array.filled(MISSING) if is_masked else array, sql_type.values)[:]
    numbers = array.filled(np.nan) if is_masked else array
    return Dates(numbers) if alias.startswith("date") else numbers
