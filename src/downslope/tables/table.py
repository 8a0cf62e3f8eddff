"""A parsed table: what each column is, and its rows as a stream of chunks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Codes, Floats
from downslope.errors import DataError
from downslope.phrases import counted, listed, quoted
from downslope.tables.labels import TRUTH, LabelIndex, Labels, LabelTally, in_natural_order
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.names import find_name, row_of
from downslope.tables.questions import Question, ask
from downslope.tables.records import UNSAVED

if TYPE_CHECKING:
    from downslope.rows.shelves import Shelf


class Kind(StrEnum):
    """What a column holds, and so how a chunk stores it."""

    NUMBER = "number"  # float64, NaN where missing
    DATE = "date"  # float64 seconds since 1970
    TIME = "time"  # float64 seconds since midnight
    BOOLEAN = "boolean"  # Labels
    CATEGORY = "category"  # Labels
    TEXT = "text"  # Labels
    SPARSE = "sparse"  # a CSR matrix: all the features of a LIBSVM file


@dataclass(frozen=True)
class Column:
    """What is known of a column. Pass it to `read_table` to read another file the same way.

    Attributes:
        missing: Values that stand for a missing cell here, besides the usual ones.
        low, high: The range of a number, date or time column that has values.
        unit: The sign or word written beside its numbers, such as "%".
        na_is_label: Whether "NA" is a label here, as among country codes.
        table_width: How many columns its table had, if they had no names.
        n_missing: How many cells are missing.
        problem: Why it cannot be used. This is raised on use, so an unused column does no harm.
        is_id: Whether it only tells rows apart.
        decisions: What was decided about it, in sentences.
        codes_found: Numbers that were found to stand for a missing cell, with their counts.
    """

    name: str
    kind: Kind
    missing: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    unit: str = ""
    na_is_label: bool = False
    table_width: int | None = None
    n_missing: int = field(default=0, compare=False, metadata=UNSAVED)
    problem: str | None = field(default=None, compare=False, metadata=UNSAVED)
    is_id: bool = field(default=False, compare=False, metadata=UNSAVED)
    decisions: tuple[str, ...] = field(default=(), compare=False, metadata=UNSAVED)
    codes_found: tuple[tuple[str, int], ...] = field(default=(), compare=False, metadata=UNSAVED)

    def remarked(self, remark: str) -> Column:
        return replace(self, decisions=(*self.decisions, remark))


def remarks_on(columns: Sequence[Column]) -> tuple[str, ...]:
    """What was decided about some columns, with each missing-value code named once."""
    codes: dict[str, dict[str, int]] = {}
    for column in columns:
        for code, n_cells in column.codes_found:
            codes.setdefault(code, {})[column.name] = n_cells
    return tuple(decision for column in columns for decision in column.decisions) + tuple(
        f"{code} lies far outside the other values and is taken as missing in "
        f"{counted(sum(found.values()), 'cell')} of {listed(list(found), 20)}. If it is real, "
        "pass --keep-codes."
        for code, found in codes.items()
    )


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows of a table. Nothing here is ever written to.

    Attributes:
        start: The position of its first row in the whole table.
        source: The file it came from, as messages name it.
        source_start: The position of its first row in that file.
        cells: Each usable column, stored as its `Kind` says.
    """

    start: int
    n_rows: int
    source: str
    source_start: int
    cells: Mapping[str, Any]

    def where(self, row: int) -> str:
        """Where this chunk's row `row` stands, for a message."""
        return row_of(self.source, self.source_start + row)

    def numbers(self, name: str) -> Floats:
        """A number, date, time or boolean column, with NaN where it is missing."""
        cells = self.cells[name]
        if not isinstance(cells, Labels):
            return np.asarray(cells)
        unreadable = np.array([key not in TRUTH for key in cells.keys], bool)
        if unreadable.any():
            row = int(cells.spread(unreadable, False).argmax())
            raise DataError(
                f"Column {name!r} must hold numbers or yes and no, but {self.where(row)} holds "
                f"{quoted(cells.values[cells.codes[row]])}."
            )
        return cells.spread(np.array([TRUTH[key] for key in cells.keys], np.float64), np.nan)

    def labels(self, name: str) -> Labels:
        """Any column as text. `labels.keys[code]` is the same for all spellings of a label."""
        cells = self.cells[name]
        return cells if isinstance(cells, Labels) else Labels.of_numbers(cells)

    def codes(self, name: str, levels: Sequence[str]) -> Codes:
        """Each row's position in `levels`, or MISSING, or UNKNOWN, whatever the spelling."""
        return LabelIndex(levels).codes(self.labels(name))


@dataclass(frozen=True, eq=False)
class Table:
    """A file, a set of files or a data frame, parsed once.

    Attributes:
        source: What messages call it.
        columns: Every column by name, in the file's order.
        chunks: The rows, in order.
        bounds: The position of each chunk's first row, and then the number of rows.
        notes: What was decided about the file. `remarks_on` gives those on single columns.
    """

    source: str
    columns: dict[str, Column]
    chunks: Shelf[Chunk]
    bounds: tuple[int, ...]
    notes: tuple[str, ...] = ()

    @property
    def n_rows(self) -> int:
        return self.bounds[-1]

    def find(self, name: str) -> str:
        """The exact name of the usable column that a user means by `name`.

        Letter case and stray spaces do not matter; "last" and a position from 1 also work.
        Raises DataError if there is no such column, or if it could not be read.
        """
        column = self.columns[find_name(str(name), self.columns, self.source)]
        if column.problem:
            raise DataError(column.problem)
        return column.name

    def levels(self, name: str, most: int = MAX_LEVELS) -> tuple[str, ...] | None:
        """A column's distinct labels in natural order, or None if there are more than `most`."""

        def tallied(chunk: Chunk) -> LabelTally:
            cells = chunk.cells[name]
            if not isinstance(cells, Labels) and len(distinct := np.unique(cells)) > most + 2:
                return LabelTally.of(Labels.of_numbers(distinct[: most + 1]))
            return LabelTally.of(chunk.labels(name))

        def are_too_many(tally: LabelTally) -> bool:
            return len(tally) > most and len(tally.spellings) > most

        tally = ask(self.chunks, Question(tallied, LabelTally.merge, are_too_many))
        return None if are_too_many(tally) else tuple(in_natural_order(tally.totals()))
