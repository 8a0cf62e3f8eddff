"""From a source to a table: gather the parts of every file, then settle each column."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from downslope.errors import DataError
from downslope.tables.formats.files import STANDARD_INPUT, read_file
from downslope.tables.formats.frames import read_frame
from downslope.tables.formats.parts import Categories, Dates, Part, Request
from downslope.tables.labels import MISSING, Labels
from downslope.tables.meaning.kinds import known_column, new_column, without_values
from downslope.tables.meaning.pieces import Piece, interpret, kinds_of
from downslope.tables.meaning.values import Located
from downslope.tables.names import (
    find_name,
    is_unnamed,
    listed,
    match_names,
    name_key,
    no_such_column,
    place_of,
    split_names,
    unnamed,
)
from downslope.tables.options import ReadOptions
from downslope.tables.table import Chunk, Column, Kind, Table

_TEXT_KINDS = (Kind.BOOLEAN, Kind.CATEGORY, Kind.TEXT)


def read_table(
    source: Any,
    options: ReadOptions | None = None,
    expected: Iterable[Column] = (),
    optional: Iterable[Column] = (),
) -> Table:
    """Parse a table, and decide what each column is.

    Args:
        source: A path, a glob, a list of either, "-" for standard input, a data frame, or a
            dictionary of columns.
        expected: Columns of an earlier table. Each must be here, and is read under that name and
            as that kind, by this source's own conventions.
        optional: The same, for columns that may be absent.
    """
    expected = list(expected)
    known = {column.name: column for column in (*optional, *expected)}
    gathering = _Gathering(options or ReadOptions(), known)
    if _are_paths(source):
        paths = source_paths(source) or [Path(STANDARD_INPUT)]
        names = ["standard input" if str(p) == STANDARD_INPUT else str(p) for p in paths]
        for path, name in zip(paths, names, strict=True):
            request = gathering.request(name)
            gathering.add(read_file(path, request), request)
        label = names[0] if len(names) == 1 else f"{names[0]} (with {len(names) - 1} more)"
    else:
        request = gathering.request(label := "the data frame")
        gathering.add(read_frame(source, request), request)
    table = gathering.finish(label)
    for column in expected:
        if column.name not in table.columns:
            raise no_such_column(column.name, table.columns, label)
    for name in known.keys() & table.columns.keys():
        table.find(name)
    if not known:
        _refuse_totals(table)
    return table


def _refuse_totals(table: Table) -> None:
    """A row of totals under a label that is not known for one would ruin a fit without a sign."""
    last = table.chunks[-1]
    chunks = [chunk for chunk in table.chunks if chunk.source == last.source]
    summed = []
    for name, column in table.columns.items():
        if column.kind is Kind.NUMBER and not column.problem:
            total = last.numbers(name)[-1]
            if total == column.high and total > 0:
                terms = sum(np.count_nonzero(chunk.numbers(name) > 0) for chunk in chunks)
                rest = sum(np.nansum(chunk.numbers(name) / total) for chunk in chunks) - 1
                summed += [name] * bool(terms > 10 and abs(rest - 1) < 1e-6)
    if len(summed) > 1:
        raise DataError(
            f"The last row, {last.where(last.n_rows - 1)}, holds the totals of {listed(summed)}. "
            "Delete it, or label it 'Total'."
        )


def _are_paths(source: Any) -> bool:
    items = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(item, str | os.PathLike) for item in items)


def source_paths(source: Any) -> list[Path]:
    """The files that a source names, in the order they are read. Other sources name none."""
    if not _are_paths(source):
        return []
    paths = []
    for item in source if isinstance(source, list | tuple) else [source]:
        if (text := os.fspath(item)) == STANDARD_INPUT:
            continue
        path = Path(text).expanduser()
        if path.is_dir():
            raise DataError(f"{text} is a folder. Name its files, as in '{path / '*.csv'}'.")
        pattern = [] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        found = [Path(name) for name in sorted(pattern, key=_natural) if Path(name).is_file()]
        if not found and not path.exists():
            problem = "No file matches" if set(text) & set("*?[") else "There is no file"
            raise DataError(f"{problem} {text}.")
        paths += found or [path]
    return paths


def _natural(name: str) -> list[str]:
    """Sorts part-2 before part-10."""
    return [run.zfill(20) if run.isdecimal() else run for run in re.split(r"(\d+)", name)]


@dataclass
class _File:
    """What the parts of one file have shown."""

    names: dict[str, str] = field(default_factory=dict)
    conventions: set[str] = field(default_factory=set)
    point_is_usual: bool = True


class _Gathering:
    """Collects parts as chunks of pieces, which `finish` turns into the table's own cells."""

    def __init__(self, options: ReadOptions, known: dict[str, Column]) -> None:
        self.options, self.known = options, known
        self.chunks: list[Chunk] = []
        self.files: dict[str, _File] = {}
        self.names: dict[str, None] = {}
        self.categorical: set[str] = set()
        self.notes: list[str] = []
        self.n_rows = 0

    def request(self, source: str) -> Request:
        listed_names = self.options.categorical
        as_text = [*listed_names, *(part for entry in listed_names for part in entry.split(","))]
        as_text += [name for name, column in self.known.items() if column.kind in _TEXT_KINDS]
        text_names = frozenset(map(name_key, as_text))
        known_names = frozenset(map(name_key, [*self.known, *self.names]))
        return Request(source, self.options, text_names, known_names, self.notes, bool(self.known))

    def add(self, parts: Iterator[Part], request: Request) -> None:
        file = self.files[request.source] = _File()
        earlier = list(self.names)
        file_start = self.n_rows
        for part in parts:
            if not part.n_rows:
                continue
            if unmatched := [name for name in part.columns if name not in file.names]:
                by_place = _match_places(list(part.columns), self.known, request.source)
                file.names |= by_place or match_names(unmatched, [*self.known, *self.names])
                self.names |= dict.fromkeys(file.names.values())
            pieces = {
                file.names[name]: self._piece(file.names[name], cells, request)
                for name, cells in part.columns.items()
            }
            clean = (p for p in pieces.values() if p.odd is None or not p.odd.any())
            proved = [part.decimal, *(piece.convention for piece in clean)]
            file.conventions.update(filter(None, proved))
            file.point_is_usual = part.point_is_usual
            place = (request.source, self.n_rows - file_start)
            self.chunks.append(Chunk(self.n_rows, part.n_rows, *place, pieces))
            self.n_rows += part.n_rows
        differing = set(earlier) ^ set(file.names.values())
        if earlier and file.names and differing:
            self._check_differing([n for n in self.names if n in differing], request.source)

    def _check_differing(self, names: list[str], source: str) -> None:
        """Files read together may differ only by empty columns that have no name."""
        pieces = (c.cells[name] for c in self.chunks for name in names if name in c.cells)
        if not all(map(is_unnamed, names)) or not all(map(_is_empty, pieces)):
            raise DataError(
                f"{source} and {self.chunks[0].source} are read as one table, but only one of "
                f"them has {listed(names)}."
            )

    def _missing(self, name: str) -> tuple[str, ...]:
        """The values that the model or the user calls missing in this column."""
        values = list(self.known[name].missing if name in self.known else ())
        for entry in self.options.missing:
            column, _, value = entry.rpartition("=")
            if not column.strip("<>!") or name_key(column) == name_key(name):
                text = value if column.strip("<>!") else entry
                values += [text] if kinds_of([text])[0] else [text, *text.split(",")]
        return tuple(dict.fromkeys(values))

    def _piece(self, name: str, cells: Any, request: Request) -> Piece:
        if isinstance(cells, Categories):
            self.categorical.add(name)
            cells = cells.labels
        if isinstance(cells, Dates):
            return Piece(cells.seconds, Kind.DATE)
        if isinstance(cells, np.ndarray):
            return Piece(
                cells, None if np.isnan(cells[0]) and np.isnan(cells).all() else Kind.NUMBER
            )
        if not isinstance(cells, Labels):
            return Piece(cells, Kind.SPARSE)
        if request.wants_text(name) or (name in self.categorical and name not in self.known):
            return Piece(cells)
        return interpret(without_values(cells, self._missing(name)), self.options)

    def finish(self, source: str) -> Table:
        if not self.n_rows:
            raise DataError(f"{source} has no rows of data.")
        for entry in self.options.missing:
            if (column := entry.rpartition("=")[0]).strip("<>!"):
                find_name(column, self.names, source, by_position=False)
        given = split_names(self.options.categorical, self.names)
        self.categorical.update(find_name(name, self.names, source) for name in given)
        columns = {}
        for name in self.names:
            pieces = [self._take(chunk, name) for chunk in self.chunks]
            if (
                is_unnamed(name)
                and name not in self.known
                and all(_is_empty(p.piece) for p in pieces)
            ):
                continue
            columns[name], cells = self._settle(name, pieces)
            for chunk, chunk_cells in zip(self.chunks, cells, strict=False):
                chunk.cells[name] = chunk_cells
        if columns and not self.known and all(map(is_unnamed, columns)):
            width = place_of(list(columns)[-1])
            columns = {name: replace(c, table_width=width) for name, c in columns.items()}
        return Table(source, self.n_rows, columns, self.chunks, tuple(self.notes))

    def _take(self, chunk: Chunk, name: str) -> Located:
        piece = chunk.cells.pop(name, None) or Piece(
            Labels(np.full(chunk.n_rows, MISSING, np.int32), [])
        )
        file = self.files[chunk.source]
        return Located(piece, chunk, frozenset(file.conventions), file.point_is_usual)

    def _settle(self, name: str, pieces: list[Located]) -> tuple[Column, list[Any]]:
        missing, detect_codes = self._missing(name), not self.options.keep_codes
        if name in self.known:
            return known_column(replace(self.known[name], missing=missing), pieces, detect_codes)
        if name in self.categorical:
            return known_column(Column(name, Kind.CATEGORY, missing), pieces, False, learned=False)
        return new_column(name, missing, pieces, detect_codes)


def _match_places(names: list[str], known: dict[str, Column], source: str) -> dict[str, str]:
    """For a model from a file with no header: which columns a narrower such file holds."""
    width = max((column.table_width or 0 for column in known.values()), default=0)
    headless = names == [unnamed(i) for i in range(len(names))]
    if len(names) >= width or not headless or not all(map(is_unnamed, known)):
        return {}
    wanted = sorted(known, key=place_of)
    if len(names) == len(wanted):
        return dict(zip(names, wanted, strict=True))
    if names[: len(wanted)] == wanted:
        return {}
    raise DataError(
        f"{source} has no header and {len(names)} columns, but the model was trained on {width}, "
        "so they cannot be matched. Give all of them, if need be empty, or add a header that "
        f"names {listed(wanted)}."
    )


def _is_empty(piece: Piece) -> bool:
    is_text = isinstance(piece.cells, Labels)
    return piece.kind is None and not (is_text and any(map(str.strip, piece.cells.values)))
