"""Parse a regular block of delimited text quickly, or decline it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from downslope.tables.formats import duck
from downslope.tables.formats.dialect import Dialect
from downslope.tables.formats.layout import Row
from downslope.tables.formats.numpy_csv import load_columns
from downslope.tables.formats.parts import Part, Request, filled_rows
from downslope.tables.formats.streams import count_lines
from downslope.tables.labels import Labels
from downslope.tables.meaning.missing import COUNTRY_CODE

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_NUMBER, _TEXT = "DOUBLE", "VARCHAR"
_LINE_BYTES = 2**21  # a larger buffer slows every block, and longer lines are only declined
_NULLS = ("", "NA", "N/A", "n/a", "?", "null", "NULL")
_LENIENCIES = ("_", "+-")  # the libraries would take 2024_01 and +-5 for numbers


@dataclass(frozen=True)
class FastParser:
    """Reads the columns that started with plain numbers as numbers, and the rest as text."""

    separator: str
    names: list[str]
    header: Row | None
    types: list[str | duck.Vocabulary]
    decimal: str
    nulls: list[str]
    has_nulls: bool
    request: Request

    def parse(self, connection: Connection | None, block: bytes) -> Part | None:
        """The block's rows by DuckDB, or else by NumPy, or None if it needs the careful parser."""
        if self.separator == " ":
            block = b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
        elif b'"' in block and f'{self.separator} "'.encode() in block:
            return None
        if not block or block.isspace():
            return None
        part = self._fetch(connection, block) if connection else self._load(block)
        if part is None or self._repeats_header(part) or not filled_rows(part).all():
            return None
        if any(_is_in_numbers(mark, block, part) for mark in _LENIENCIES):
            return None
        numbers = (cells for cells in part.columns.values() if isinstance(cells, np.ndarray))
        proved = any((np.floor(cells) < cells).any() for cells in numbers)
        return replace(part, decimal=self.decimal if proved else None).packed()

    def taught_by(self, part: Part, connection: Connection) -> FastParser:
        """A parser that knows the labels of each column in which few more are to be expected."""
        types = list(self.types)
        for j, cells in enumerate(part.columns.values()):
            known = types[j]
            if known == _NUMBER or not isinstance(cells, Labels):
                continue
            if len(cells.values) > duck.Vocabulary.MOST_VALUES:
                types[j] = _TEXT
                continue
            earlier = known.values if isinstance(known, duck.Vocabulary) else []
            values = list(dict.fromkeys([*earlier, *cells.values]))
            if len(values) > len(earlier):
                # As many labels as came just once can be expected to be new in the next block.
                once = np.flatnonzero(cells.counts() == 1).tolist()
                n_surprises = len({cells.values[i] for i in once}.difference(earlier))
                settled = n_surprises < 2 and len(values) <= duck.Vocabulary.MOST_VALUES
                types[j] = duck.Vocabulary(connection, values) if settled else _TEXT
        return replace(self, types=types)

    def _load(self, block: bytes) -> Part | None:
        is_number = [sql_type == _NUMBER for sql_type in self.types]
        columns = load_columns(block, self.separator, is_number, self.decimal, set(self.nulls))
        if columns is None:
            return None
        part = Part(len(columns[0]), dict(zip(self.names, columns, strict=True)))
        # NumPy lets a quote that is never closed swallow the lines after it.
        return part if b'"' not in block or part.n_rows == count_lines(block) else None

    def _fetch(self, connection: Connection, block: bytes) -> Part | None:
        import duckdb

        types = list(self.types)
        # Each spelling of "missing" slows every cell, so they are tried only once they are needed.
        nulls = self.nulls if self.has_nulls else [""]
        with duck.as_file(block, self.request.source) as path:
            for attempt in range(5):
                try:
                    relation = self._relation(path, types, nulls)
                    return duck.fetch_part(connection, relation, self.names, types, self.request)
                except duckdb.InvalidInputException:
                    break
                except duckdb.ConversionException as error:  # a new label, or a cell such as "$5"
                    culprit = re.search(r'converting column "c(\d+)"', str(error))
                    suspects = [int(culprit[1])] if culprit and attempt < 3 else range(len(types))
                    for j in suspects if nulls is self.nulls else ():
                        types[j] = _TEXT
                    nulls = self.nulls
        return None

    def _relation(self, path: str, types: list[str | duck.Vocabulary], nulls: list[str]) -> str:
        columns = ", ".join(f"'c{j}': '{sql_type}'" for j, sql_type in enumerate(types))
        return (
            f"read_csv({path}, auto_detect = false, header = false, hive_partitioning = false, "
            f"columns = {{{columns}}}, delim = {duck.literal(self.separator)}, quote = '\"', "
            f"escape = '\"', new_line = '\\n', decimal_separator = '{self.decimal}', "
            f"nullstr = {nulls}, max_line_size = {_LINE_BYTES}, "
            f"buffer_size = {2 * _LINE_BYTES})"
        )

    def _repeats_header(self, part: Part) -> bool:
        pairs = zip(self.header or [], part.columns.values(), strict=False)
        named = [(name, cells) for name, cells in pairs if name]
        return bool(named) and all(
            isinstance(cells, Labels) and name.strip() in map(str.strip, cells.values)
            for name, cells in named
        )


def _is_in_numbers(mark: str, block: bytes, part: Part) -> bool:
    """Whether the block holds a mark more often than its text columns do."""
    if mark[0].encode() not in block or not (n_marks := block.count(mark.encode())):
        return False
    texts = (cells for cells in part.columns.values() if isinstance(cells, Labels))
    in_texts = (np.dot(cells.counts(), [v.count(mark) for v in cells.values]) for cells in texts)
    return bool(n_marks > sum(in_texts))


def plan_fast_parser(
    dialect: Dialect, names: list[str], header: Row | None, sample: list[Row], request: Request
) -> FastParser:
    """Choose each column's type from a sample of rows."""
    columns = [{row[j].strip() for row in sample} for j in range(len(names))]
    has_nulls = not all(cells.isdisjoint(_NULLS[1:]) for cells in columns)
    columns = [cells.difference(_NULLS) for cells in columns]
    decimal = request.options.decimal or _proved_decimal(columns)
    # Among semicolons 1.234 proves no decimal point. With a comma as the mark, DuckDB rejects it.
    unproved = decimal is None and dialect.separator == ";"
    mark = decimal or ("," if unproved else ".")
    digits = r"\d+" if unproved else rf"(\d+[{mark}]?\d*|[{mark}]\d+)"
    plain = re.compile(rf"(?i)[+-]?{digits}(e[+-]?\d+)?|nan")
    numeric = [bool(cells) and all(map(plain.fullmatch, cells)) for cells in columns]
    types: list[str | duck.Vocabulary] = [
        _NUMBER if is_numeric and not request.wants_text(name) else _TEXT
        for name, is_numeric in zip(names, numeric, strict=True)
    ]
    na_may_be_label = any(cells and all(map(COUNTRY_CODE.fullmatch, cells)) for cells in columns)
    nulls = [null for null in _NULLS if null != "NA" or not na_may_be_label]
    if mark == dialect.separator:  # DuckDB takes no comma for both
        types, mark = [_TEXT] * len(names), "."
    return FastParser(dialect.separator, names, header, types, mark, nulls, has_nulls, request)


def _proved_decimal(columns: list[set[str]]) -> str | None:
    cells = "\n".join(cell for column in columns for cell in column)
    for mark in ".,":
        if re.search(rf"(?m)^-?(\d+[{mark}](\d\d?|\d{{4,}})|0[{mark}]\d+)$", cells):
            return mark
    return None
