"""Read one shard into pieces, and survey its columns on the way. This runs where the rows stay."""

from __future__ import annotations

import time
from collections.abc import Collection, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.errors import DataError
from downslope.phrases import listed
from downslope.progress import report_reading
from downslope.rows.shelves import Drawers
from downslope.tables.formats.parts import Categories, Dates, Request
from downslope.tables.labels import Labels
from downslope.tables.meaning.drafts import Survey
from downslope.tables.meaning.pieces import Piece, interpret, kinds_of
from downslope.tables.meaning.text import without_values
from downslope.tables.names import (
    find_name,
    is_unnamed,
    match_names,
    name_key,
    no_such_column,
    place_of,
    unnamed,
)
from downslope.tables.options import ReadOptions
from downslope.tables.sources import Shard
from downslope.tables.table import Column, Kind

_TEXT_KINDS = (Kind.BOOLEAN, Kind.CATEGORY, Kind.TEXT)


@dataclass
class Gathered:
    """What a shard has shown.

    Attributes:
        sizes: How many rows each of its chunks has.
        conventions: Those proved by any of its columns.
    """

    source: str
    notes: list[str]
    sizes: list[int] = field(default_factory=list)
    surveys: dict[str, Survey] = field(default_factory=dict)
    conventions: set[str] = field(default_factory=set)
    point_is_usual: bool = True


@dataclass
class Gatherer:
    """Reads the shards of one table, each by itself.

    Attributes:
        known: The columns that a model has learned, by name.
        expected: The names of those that must be there.
        named: Others that must be there, as the user typed them.
        names: The columns of the first shard, whose spelling the others take.
    """

    options: ReadOptions
    known: dict[str, Column]
    expected: tuple[str, ...]
    named: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    _began: float = field(default_factory=time.monotonic)
    _n_rows_read: int = 0  # only to show progress

    def first_names(self, shard: Shard) -> tuple[str, ...]:
        if not shard.is_rereadable:
            return ()
        with closing(shard.read(self._request(shard.name))) as parts:
            given = next((list(part.columns) for part in parts if part.columns), [])
        return tuple(self._matched(given, shard.name).values())

    def pieces(self, shard: Shard) -> Generator[Drawers, None, Gathered]:
        request = self._request(shard.name)
        found = Gathered(shard.name, request.notes)
        names: dict[str, str] = {}
        n_rows, has_header = 0, False
        with closing(shard.read(request)) as parts:
            for part in parts:
                if not part.n_rows:
                    has_header |= bool(part.columns)
                    continue
                if not part.columns.keys() <= names.keys():
                    names = self._matched(list(part.columns), shard.name) | names
                    if has_header:  # no column can come later, so there is no need to read on
                        self.check_expected(dict.fromkeys(names.values()), shard.name)
                pieces = Drawers()
                for given, cells in part.columns.items():
                    name = names[given]
                    survey = found.surveys.get(name) or found.surveys.setdefault(name, Survey())
                    pieces[name] = self._piece(name, cells, survey, request)
                    survey.add(pieces[name], shard.name, n_rows)
                clean = (p for p in pieces.values() if p.odd is None or not p.odd.any())
                proved = [part.decimal, *(piece.convention for piece in clean)]
                found.conventions.update(filter(None, proved))
                found.point_is_usual = part.point_is_usual
                found.sizes.append(part.n_rows)
                n_rows += part.n_rows
                self._report(part.n_rows, shard.span, request.progress.share)
                yield pieces
        return found

    def check_expected(self, names: Collection[str], source: str) -> None:
        if absent := [name for name in self.expected if name not in names]:
            more = f" It also lacks {listed(absent[1:])}." if absent[1:] else ""
            raise DataError(f"{no_such_column(absent[0], names, source)}{more}")
        for name in self.named:
            find_name(name, names, source)

    def missing(self, name: str) -> tuple[str, ...]:
        """The values that the model or the user calls missing in this column."""
        values = list(self.known[name].missing if name in self.known else ())
        for entry in self.options.missing:
            column, _, value = entry.rpartition("=")
            if not column.strip("<>!") or name_key(column) == name_key(name):
                text = value if column.strip("<>!") else entry
                values += [text] if kinds_of([text])[0] else [text, *text.split(",")]
        return tuple(dict.fromkeys(values))

    def _request(self, source: str) -> Request:
        listed_names = self.options.categorical
        as_text = [*listed_names, *(part for entry in listed_names for part in entry.split(","))]
        as_text += [name for name, column in self.known.items() if column.kind in _TEXT_KINDS]
        text_names = frozenset(map(name_key, as_text))
        known_names = frozenset(map(name_key, [*self.known, *self.names]))
        return Request(
            source,
            self.options,
            text_names,
            known_names,
            for_model=bool(self.known),
            is_one_of_many=bool(self.names),
        )

    def _matched(self, given: list[str], source: str) -> dict[str, str]:
        """The table's name for each of a shard's."""
        by_place = _match_places(given, self.known, source)
        return by_place or match_names(given, [*self.known, *self.names])

    def _piece(self, name: str, cells: Any, survey: Survey, request: Request) -> Piece:
        if isinstance(cells, Categories):
            survey.is_categorical = True
            cells = cells.labels
        if isinstance(cells, Dates):
            return Piece(cells.seconds, Kind.DATE)
        if isinstance(cells, np.ndarray):
            is_empty = cells[0] != cells[0] and np.isnan(cells).all()
            return Piece(cells, None if is_empty else Kind.NUMBER)
        if not isinstance(cells, Labels):
            return Piece(cells, Kind.SPARSE)
        if request.wants_text(name) or (survey.is_categorical and name not in self.known):
            return Piece(cells)
        are_numbers = name in self.known and self.known[name].kind is Kind.NUMBER
        return interpret(without_values(cells, self.missing(name)), self.options, are_numbers)

    def _report(self, n_rows: int, span: tuple[float, float], share: float) -> None:
        self._n_rows_read += n_rows
        done = span[0] + share * (span[1] - span[0])
        report_reading(self._n_rows_read, done, time.monotonic() - self._began)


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
