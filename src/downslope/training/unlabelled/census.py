"""One pass over a table for its oddest rows, and for tallies of the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.tables import Chunk, Table
from downslope.tables.labels import number_label
from downslope.training.unlabelled.inspector import Inspector, Reason

# Distances are tallied in bins of equal ratio. The first and last take all beyond them.
BIN_EDGES = np.logspace(-2, 12, 14 * 24 + 1)


@dataclass(frozen=True)
class OddRow:
    """`row` counts a file's rows from 1, and `id` is the cell of its id column, if it has one."""

    source: str
    row: int
    id: str | None
    distance: float
    reasons: tuple[Reason, ...]


@dataclass(frozen=True)
class Census:
    """What a pass found.

    Attributes:
        count: How many rows are anomalies.
        by_column: How many of them have each column as their strongest reason.
        by_distance: How many rows fall in each bin of `BIN_EDGES`.
    """

    oddest: list[OddRow]
    count: int
    by_column: Counter[str]
    by_distance: Indices
    id_column: str | None


def take_census(table: Table, inspector: Inspector, top: int) -> Census:
    used = {column.name for column in inspector.encoder.columns}
    ids = (c.name for c in table.columns.values() if c.is_id and c.name not in used)
    count, merge = partial(_of_chunk, inspector, top, next(ids, None)), partial(_merged, top)

    def of_run(chunks: Iterator[Chunk]) -> Census:
        return reduce(merge, map(count, chunks))

    found: Census = table.chunks.reduced(of_run, merge)
    return found


def _of_chunk(inspector: Inspector, top: int, id_column: str | None, chunk: Chunk) -> Census:
    block = inspector.block(chunk)
    distances = inspector.distances(block)
    judged = np.flatnonzero(~np.isnan(distances))
    own = distances[judged]
    near_top = judged[own >= np.partition(own, -top)[-top]] if len(own) > top else judged
    oddest = near_top[np.argsort(-distances[near_top], kind="stable")[:top]]
    ids = [None] * len(oddest) if id_column is None else _labels(chunk, id_column, oddest)
    found = zip(oddest.tolist(), ids, inspector.reasons(chunk, block, oddest), strict=True)
    flagged = judged[own > inspector.limit]
    return Census(
        [
            OddRow(
                chunk.source, chunk.source_start + row + 1, label, float(distances[row]), reasons
            )
            for row, label, reasons in found
        ],
        len(flagged),
        Counter(inspector.columns_at_fault(block, flagged)),
        by_distance(own),
        id_column,
    )


def by_distance(distances: Floats) -> Indices:
    return np.bincount(BIN_EDGES[1:-1].searchsorted(distances), minlength=len(BIN_EDGES) - 1)


def _labels(chunk: Chunk, name: str, rows: Indices) -> list[str | None]:
    if isinstance(cells := chunk.cells[name], np.ndarray):
        return [None if np.isnan(value) else number_label(value) for value in cells[rows].tolist()]
    return [cells.values[code] if code >= 0 else None for code in cells.codes[rows].tolist()]


def _merged(top: int, earlier: Census, later: Census) -> Census:
    oddest = sorted(earlier.oddest + later.oddest, key=lambda odd: -odd.distance)[:top]
    return Census(
        oddest,
        earlier.count + later.count,
        earlier.by_column + later.by_column,
        earlier.by_distance + later.by_distance,
        earlier.id_column,
    )
