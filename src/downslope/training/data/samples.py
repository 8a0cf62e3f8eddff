"""A bounded sample of rows as the table held them, for findings and pictures to draw on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.arrays import Indices, Mask
from downslope.tables import Chunk, Table
from downslope.tables.labels import Labels
from downslope.training.splits.dealing import SAMPLE, uniform
from downslope.training.splits.parts import Part

MOST_EXAMPLES = 2_000
_MOST_CELLS, _FEWEST_EXAMPLES = 500_000, 100
_FEWEST_ROWS, _MOST_ROWS = 300, 5_000


@dataclass(frozen=True)
class Sample:
    """Rows picked by a hash of their place in the table, so the same however it is cut.

    Attributes:
        positions: Those places.
        n_drawn_from: The size of the part that they stand for.
    """

    rows: Chunk
    positions: Indices
    n_drawn_from: int

    @classmethod
    def of(cls, table: Table, names: Sequence[str], part: Part, n_columns: int) -> Sample:
        """Enough rows to diagnose `n_columns` by: 5,000, or down to 300 if they are many."""
        share = _share(n_columns, part.size)

        def pick(chunk: Chunk, mask: Mask, is_first: bool) -> tuple[Indices, dict[str, Any]]:
            rows = np.flatnonzero(mask)
            rows = rows[_drawn(chunk.start + rows, share, is_first)]
            return chunk.start + rows, {name: _taken(chunk.cells[name], rows) for name in names}

        are_first = (part.by_chunk.cumsum() == part.by_chunk).tolist()
        positions, parts = zip(*table.chunks.map(pick, part.masks, are_first), strict=True)
        cells = {name: _joined([each[name] for each in parts]) for name in names}
        rows = Chunk(0, sum(map(len, positions)), table.source, 0, cells)
        return cls(rows, np.concatenate(positions), part.size)

    def for_columns(self, n_columns: int) -> Chunk:
        """The rows that `of` would give for more columns."""
        share = _share(n_columns, self.n_drawn_from)
        return self._only(np.flatnonzero(_drawn(self.positions, share, is_first=True)))

    def examples(self) -> Chunk:
        """Few enough to draw."""
        most = int(np.clip(_MOST_CELLS // len(self.rows.cells), _FEWEST_EXAMPLES, MOST_EXAMPLES))
        if self.rows.n_rows <= most:
            return self.rows
        rows = np.random.default_rng(0).choice(self.rows.n_rows, most, replace=False)
        return self._only(np.sort(rows))

    def _only(self, rows: Indices) -> Chunk:
        if len(rows) == self.rows.n_rows:
            return self.rows
        cells = {name: _taken(cells, rows) for name, cells in self.rows.cells.items()}
        return replace(self.rows, n_rows=len(rows), cells=cells)


def _share(n_columns: int, n_rows: int) -> float:
    return float(np.clip(_MOST_CELLS / max(1, n_columns), _FEWEST_ROWS, _MOST_ROWS) / n_rows)


def _drawn(positions: Indices, share: float, is_first: bool) -> Mask:
    """The very first row is always drawn, so that no sample is empty."""
    drawn = uniform(positions, 0, SAMPLE) < share
    drawn[:1] |= is_first
    return drawn


def _taken(cells: Any, rows: Indices) -> Any:
    if not isinstance(cells, Labels):
        return cells[rows]
    values = cells.values
    return Labels.of([values[code] if code >= 0 else None for code in cells.codes[rows].tolist()])


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if isinstance(parts[0], Labels):
        return Labels.of(
            np.concatenate([p.spread(np.array(p.values, object), None) for p in parts])
        )
    from scipy.sparse import vstack

    width = max(matrix.shape[1] for matrix in parts)
    for matrix in parts:
        matrix.resize(matrix.shape[0], width)
    return vstack(parts, "csr")
