"""What a reader is asked for, and what it hands back."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from downslope.arrays import Floats, Mask
from downslope.errors import DataError
from downslope.tables.labels import Labels
from downslope.tables.limits import FREE_CELLS, MAX_CELLS_PER_BYTE, MAX_COLUMNS
from downslope.tables.names import made_unique, name_key, unnamed
from downslope.tables.options import ReadOptions

_CELLS_PER_PART = 2**21


@dataclass
class Progress:
    """How much of a source its reader has got through."""

    share: float = 0.0


@dataclass(frozen=True)
class Request:
    """One source to read.

    Attributes:
        source: What messages call it.
        text_names: `name_key` of each column whose cells must keep their spelling.
        known_names: `name_key` of each column that a model expects.
        for_model: Whether a trained model is to be applied to the rows.
        is_one_of_many: Whether other sources are read into the same table.
        notes: Readers add what they decide.
    """

    source: str
    options: ReadOptions
    text_names: frozenset[str] = frozenset()
    known_names: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)
    for_model: bool = False
    is_one_of_many: bool = False
    progress: Progress = field(default_factory=Progress)

    def keeps_empty_rows(self, n_columns: int) -> bool:
        """Whether a row with nothing in it, above other rows, is one whose cells are all missing.

        In one column it may well be. Under a model, its prediction keeps the later ones in line.
        """
        return self.for_model or n_columns == 1

    def wants_text(self, name: str) -> bool:
        return bool(self.text_names) and name_key(name) in self.text_names

    def column_names(self, given: Sequence[Any]) -> list[str]:
        """Unique, tidy names for columns, some of which may have none."""
        if len(given) > MAX_COLUMNS:
            raise DataError(
                f"{self.source} has {len(given):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Save a table this wide in LIBSVM format, or fit an estimator to an array."
            )
        names = [" ".join(str(name).split()) or unnamed(i) for i, name in enumerate(given)]
        return made_unique(names)

    def check_fullness(self, n_rows: int, n_columns: int, n_bytes: int) -> None:
        """A little text can stand for a vast table, if each row names few of many columns."""
        if n_rows * n_columns > max(FREE_CELLS, MAX_CELLS_PER_BYTE * n_bytes):
            raise DataError(
                f"{self.source} has {n_columns:,} columns, and its rows leave nearly all of them "
                "out. Save a table this sparse in LIBSVM format."
            )


@dataclass(frozen=True, eq=False)
class Dates:
    """Cells that their format marks as dates, in seconds since 1970."""

    seconds: Floats


@dataclass(frozen=True, eq=False)
class Categories:
    """Cells that their format marks as categories."""

    labels: Labels


@dataclass(frozen=True, eq=False)
class Part:
    """Consecutive rows. A column is float64, Labels, Dates, Categories or a CSR matrix.

    Attributes:
        decimal: The decimal mark of any numbers that were read from text already.
        point_is_usual: Whether 1.234 may be taken for a decimal without proof.
    """

    n_rows: int
    columns: dict[str, Any]
    decimal: str | None = None
    point_is_usual: bool = True

    def packed(self) -> Part:
        """The same rows with all numbers in one allocation, and all short codes in another.

        A block can then use the numbers where they lie. Besides, the many small arrays that a
        worker thread makes would not be given back to the system when they are freed.
        """
        numbers = {n: cells for n, cells in self.columns.items() if isinstance(cells, np.ndarray)}
        texts = {
            name: cells
            for name, cells in self.columns.items()
            if isinstance(cells, Labels) and len(cells.values) < np.iinfo(np.int16).max
        }
        codes = np.array([cells.codes for cells in texts.values()], np.int16)
        columns = self.columns | dict(zip(numbers, np.array(list(numbers.values())), strict=True))
        for (name, cells), short in zip(texts.items(), codes, strict=True):
            columns[name] = Labels(short, cells.values)
        return replace(self, columns=columns)

    def only(self, rows: Mask) -> Part:
        columns = {
            name: Dates(cells.seconds[rows]) if isinstance(cells, Dates) else cells[rows]
            for name, cells in self.columns.items()
        }
        return replace(self, n_rows=int(rows.sum()), columns=columns)


Parts = Generator[Part, None, None]
"""A source's rows. To name the columns cheaply, a reader may start with a part of no rows."""


def filled_rows(part: Part) -> Mask:
    """Which rows have anything in them."""
    filled = np.zeros(part.n_rows, bool)
    for cells in part.columns.values():
        if filled.all():
            break
        if isinstance(cells, Labels):
            inked = np.fromiter(map(bool, map(str.strip, cells.values)), bool, len(cells.values))
            filled |= cells.spread(inked, False)
        else:
            filled |= ~np.isnan(cells.seconds if isinstance(cells, Dates) else cells)
    return filled


def rows_per_part(n_columns: int) -> int:
    """Every part costs some time for each column, so those of a wide table have more cells."""
    return max(256, _CELLS_PER_PART * min(4, 1 + n_columns // 256) // max(n_columns, 8))
