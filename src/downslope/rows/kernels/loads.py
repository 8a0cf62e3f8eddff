"""A load: a few rows in the one form that stochastic steps take, whatever their storage.

A loaded row is a dense vector, already centred and scaled, plus a list of scattered entries. The
steps are written, and compiled, once for that form.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats, Indices
from downslope.compiled import inner, kernel
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.products import fetch_rows, scattered_entries

_FETCH_AHEAD = 6
_ROWS_TRANSPOSED = 128

# The rows of `Load.facts` and of `Load.indices`.
WEIGHT, OFFSET, TARGET = range(3)
ROW, BEGIN, END, UPCOMING = range(4)


class Slots(NamedTuple):
    """Where each column goes. The first slots are dense, and number columns keep their places.

    Attributes:
        places: Each column's slot.
        shift: What is taken from each number column.
        factors: What each column is then multiplied by.
        blank: The dense slots of a row that has no codes or sparse entries.
    """

    places: Indices
    shift: Floats
    factors: Floats
    blank: Floats


class Load(NamedTuple):
    """Row i's scattered entries are those from `indices[BEGIN, i]` to `indices[END, i]`."""

    dense: Floats  # (rows, dense slots)
    facts: Floats  # (2 + targets, rows)
    indices: NDArray[np.uint64]  # (4, rows); ROW is the row's place in its stretch.
    places: NDArray[np.uint32]
    values: Floats
    in_place: Any = None  # The numbers, shift and factors, if left for `dense_row` to read.

    @property
    def n_rows(self) -> int:
        return int(self.facts.shape[1])


def new_load(dense: Floats, n_rows: int, n_targets: int, n_entries: int) -> Load:
    return Load(
        dense,
        np.empty((TARGET + n_targets, n_rows)),
        np.empty((4, n_rows), np.uint64),
        np.empty(n_entries, np.uint32),
        np.empty(n_entries),
    )


def count_entries(span: Span, rows: Indices) -> int:
    """The most codes and sparse entries that these rows can hold."""
    count = 0 if span.codes is None else len(rows) * span.codes.shape[1]
    if span.sparse is not None:
        starts = span.sparse[2]
        count += int((starts[rows + 1] - starts[rows]).sum())
    return count


@kernel
def load_rows(
    span: Any, top: int, rows: Any, spots: Any, slots: Any, scratch: Any, load: Any, filled: int
) -> int:
    """Put `rows[i]` at `spots[i]` of a load that holds `filled` entries. Returns the new count."""
    _load_by_row(span.by_row, rows, spots, slots, load.dense)
    _load_by_column(span.by_column, rows, spots, slots, load.dense)
    load_facts(span, top, rows, spots, load)
    columns, values = scratch
    n_dense = len(slots.blank)
    for i in range(len(rows)):
        spot = np.uint64(spots[i])
        dense = load.dense[spot]
        for j in range(span.edges[0], n_dense):
            dense[j] = slots.blank[j]
        load.indices[BEGIN, spot] = filled
        for entry in range(scattered_entries(span, rows[i], columns, values)):
            place = slots.places[columns[entry]]
            value = values[entry] * slots.factors[columns[entry]]
            if place < n_dense:
                dense[place] += value
            else:
                load.places[filled], load.values[filled] = place, value
                filled += 1
        load.indices[END, spot] = filled
    return filled


@kernel
def load_facts(span: Any, top: int, rows: Any, spots: Any, load: Any) -> None:
    for i in range(len(rows)):
        row, spot = np.uint64(rows[i]), np.uint64(spots[i])
        load.indices[ROW, spot] = top + rows[i]
        load.facts[WEIGHT, spot] = span.weights[row] if len(span.weights) else 1.0
        load.facts[OFFSET, spot] = span.offsets[row] if len(span.offsets) else 0.0
        for k in range(span.target.shape[1]):
            load.facts[TARGET + k, spot] = span.target[row, k]


@inner
def dense_row(load: Any, i: Any, u: Any, v: Any) -> tuple[int, float, float, float]:
    """Where in `load.dense` row i lies until the next call, and its products x·u, x·v and x·x."""
    return _dense_row(load.in_place, load, np.int64(i), u, v)


@inner
def _dense_row(source: Any, load: Any, i: Any, u: Any, v: Any) -> tuple[int, float, float, float]:
    with_u = with_v = with_itself = 0.0
    if source is None:
        fetch_rows(load.dense, i + _FETCH_AHEAD, 1)
        row = load.dense[i]
        for j in range(len(row)):
            with_u += row[j] * u[j]
            with_v += row[j] * v[j]
            with_itself += row[j] * row[j]
        return i, with_u, with_v, with_itself
    numbers, shift, factors = source
    upcoming: Any = np.int64(load.indices[UPCOMING, i])
    fetch_rows(numbers, upcoming, 1)
    row, out, last = numbers[load.indices[ROW, i]], load.dense[0], np.uint64(numbers.shape[1])
    for j in range(len(row)):
        out[j] = value = (row[j] - shift[j]) * factors[j]
        with_u += value * u[j]
        with_v += value * v[j]
        with_itself += value * value
    one = out[last]
    return 0, with_u + one * u[last], with_v + one * v[last], with_itself + one * one


@inner
def _load_by_row(numbers: Any, rows: Any, spots: Any, slots: Any, dense: Any) -> None:
    if numbers is None:
        return
    shift, factors = slots.shift, slots.factors
    for i in range(len(rows)):
        ahead = min(i + _FETCH_AHEAD, len(rows) - 1)
        fetch_rows(numbers, rows[ahead], 1)
        fetch_rows(dense, spots[ahead], 1)
        row, out = numbers[np.uint64(rows[i])], dense[np.uint64(spots[i])]
        for j in range(len(row)):
            out[j] = (row[j] - shift[j]) * factors[j]


@inner
def _load_by_column(numbers: Any, rows: Any, spots: Any, slots: Any, dense: Any) -> None:
    if numbers is None:
        return
    for first in range(0, len(rows), _ROWS_TRANSPOSED):
        for j in range(len(numbers)):
            column, shift, factor = numbers[j], slots.shift[j], slots.factors[j]
            for i in range(first, min(first + _ROWS_TRANSPOSED, len(rows))):
                dense[np.uint64(spots[i]), j] = (column[np.uint64(rows[i])] - shift) * factor
