"""A table whose columns are not yet settled: chunks of pieces, and what was seen of each column."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.tables.labels import MISSING, Labels
from downslope.tables.meaning.pieces import Piece
from downslope.tables.table import Chunk, Column, Kind


@dataclass(frozen=True, eq=False)
class Draft(Chunk):
    """A chunk whose cells are pieces.

    Attributes:
        conventions: Those proved by any column of its file.
        point_is_usual: Whether 1.234 may be taken for a decimal without proof.
    """

    conventions: frozenset[str] = frozenset()
    point_is_usual: bool = True

    def piece(self, name: str) -> Piece:
        piece: Piece | None = self.cells.get(name)
        return piece or Piece(Labels(np.full(self.n_rows, MISSING, np.int32), []))


Recipe = Callable[[Draft], Any]
"""Makes a column's final cells for one chunk."""


class Settled(NamedTuple):
    """A column that has a problem has no recipe."""

    column: Column
    recipe: Recipe | None


class Extent(NamedTuple):
    """The least and greatest of some numbers, both NaN if there are none, and their count."""

    low: float = np.nan
    high: float = np.nan
    n_present: int = 0

    @classmethod
    def of(cls, values: Floats) -> Extent:
        low = float(values.min(initial=np.inf))
        if low == low and len(values):
            return cls(low, float(values.max()), len(values))
        n_present = len(values) - int(np.count_nonzero(np.isnan(values)))
        if not n_present:
            return cls()
        return cls(float(np.fmin.reduce(values)), float(np.fmax.reduce(values)), n_present)

    def merged(self, other: Extent) -> Extent:
        if not (self.n_present and other.n_present):
            return self if self.n_present else other
        n_present = self.n_present + other.n_present
        return Extent(min(self.low, other.low), max(self.high, other.high), n_present)


@dataclass(slots=True)
class Survey:
    """What a column's pieces showed as they were read. A column of plain numbers needs no more.

    Attributes:
        kinds: How many pieces are of each kind.
        extent: That of its numbers, or None if some piece is still text.
        has_odd_cells: Whether some text is perhaps neither a value nor missing.
        has_text: Whether some text that is no value is more than blanks.
        has_bare_numbers: Whether some numbers have come without their spelling.
        is_categorical: Whether its format marks it as categories.
        is_abbreviated: Whether some numbers are written like 1.2k.
        proved: The conventions that it proves, each with the file in which it does.
        units: Each unit, with the file and row at which the first piece in that unit starts.
    """

    kinds: dict[Kind, int] = field(default_factory=dict)
    extent: Extent | None = field(default_factory=Extent)
    has_odd_cells: bool = False
    has_text: bool = False
    has_bare_numbers: bool = False
    is_categorical: bool = False
    is_abbreviated: bool = False
    proved: set[tuple[str, str]] = field(default_factory=set)
    units: dict[str, tuple[str, int]] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not self.kinds and not self.has_text

    def add(self, piece: Piece, source: str, first_row: int) -> None:
        if piece.kind:
            self.kinds[piece.kind] = self.kinds.get(piece.kind, 0) + 1
            self.units.setdefault(piece.unit, (source, first_row))
        self.is_abbreviated |= piece.is_abbreviated
        if piece.convention:
            self.proved.add((source, piece.convention))
        if isinstance(piece.cells, Labels):
            self.extent = None
            self.has_odd_cells |= piece.odd is None or bool(piece.odd.any())
            self.has_text = self.has_text or any(map(str.strip, piece.cells.values))
        elif piece.kind is not Kind.SPARSE:
            self.has_bare_numbers |= piece.kind is Kind.NUMBER
            self.extent = self.extent and self.extent.merged(Extent.of(piece.cells))

    def merge(self, later: Survey) -> None:
        self.kinds |= {kind: self.kinds.get(kind, 0) + n for kind, n in later.kinds.items()}
        self.extent = self.extent and later.extent and self.extent.merged(later.extent)
        self.has_odd_cells |= later.has_odd_cells
        self.has_bare_numbers |= later.has_bare_numbers
        self.has_text |= later.has_text
        self.is_categorical |= later.is_categorical
        self.is_abbreviated |= later.is_abbreviated
        self.proved |= later.proved
        for unit, start in later.units.items():
            self.units.setdefault(unit, start)
