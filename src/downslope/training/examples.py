"""A bounded sample of the training rows as the table held them, for pictures to draw on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from downslope.rows.select import Indices
from downslope.tables import Chunk, Table
from downslope.tables.labels import Labels, Mask

MOST_EXAMPLES = 2_000
_MOST_CELLS, _FEWEST = 500_000, 100


def take_examples(table: Table, names: Sequence[str], part: Mask) -> Chunk:
    """These columns of all the rows in `part`, or of a fixed random choice of them."""
    rows = np.flatnonzero(part)
    most = int(np.clip(_MOST_CELLS // len(names), _FEWEST, MOST_EXAMPLES))
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    by_chunk = np.split(rows, rows.searchsorted([chunk.start for chunk in table.chunks[1:]]))
    picks = [(c, own - c.start) for c, own in zip(table.chunks, by_chunk, strict=True) if len(own)]
    cells = {name: _joined([(c.cells[name], own) for c, own in picks]) for name in names}
    return Chunk(0, len(rows), table.source, 0, cells)


def _joined(parts: list[tuple[Any, Indices]]) -> Any:
    if isinstance(parts[0][0], np.ndarray):
        return np.concatenate([cells[rows] for cells, rows in parts])
    if isinstance(parts[0][0], Labels):
        codes = ((cells.values, cells.codes[rows].tolist()) for cells, rows in parts)
        return Labels.of([values[c] if c >= 0 else None for values, own in codes for c in own])
    from scipy.sparse import vstack

    matrices = [cells[rows] for cells, rows in parts]
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    return vstack(matrices, "csr")
