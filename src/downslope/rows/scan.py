"""The ordered scan: rows handed over in a chosen order, a load at a time, in one standard form.

Whatever the storage, a loaded row is a dense vector, already centred and scaled, plus a list of
scattered entries. Stochastic steps are written, and compiled, once for that form. While they work
through one load, other threads fetch the next from memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.compiled import inner, kernel
from downslope.objective.loss import Floats
from downslope.rows.expand import entry_scratch
from downslope.rows.products import fetch_rows, scattered_entries
from downslope.rows.select import Indices
from downslope.rows.span import Span, whole_span
from downslope.rows.sweep import Sweeper
from downslope.rows.threads import in_order

# Rows too many for the cache are shuffled in runs, which memory serves twice as fast as single
# rows. Each load then mixes the rows of its many runs.
_CACHED_WORK, _RUN = 2**21, 16
_CELLS_PER_LOAD = 2**18
_LOADING_THREADS = 2
_FETCH_AHEAD = 6

# The rows of `Load.facts` and of `Load.indices`.
WEIGHT, OFFSET, TARGET = range(3)
ROW, BEGIN, END = range(3)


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
    indices: NDArray[np.uint64]  # (3, rows); ROW is the row's place in the whole table.
    places: NDArray[np.uint32]
    values: Floats


def new_load(dense: Floats, n_targets: int, n_entries: int) -> Load:
    return Load(
        dense,
        np.empty((TARGET + n_targets, len(dense))),
        np.empty((3, len(dense)), np.uint64),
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


class Scan:
    """Visits the rows that carry weight."""

    def __init__(self, rows: Sweeper, slots: Slots) -> None:
        self._slots, self._n_columns = slots, rows.n_columns
        self._spans = [whole_span(block) for block in rows.blocks]
        self._tops = np.cumsum([0] + [block.n_rows for block in rows.blocks])
        self._kept = None
        if any(len(span.weights) and not span.weights.all() for span in self._spans):
            self._kept = np.flatnonzero(np.hstack([span.row_weights() for span in self._spans]))
        self.n_rows = rows.n_rows if self._kept is None else len(self._kept)
        self._run = _RUN if rows.work > _CACHED_WORK else 1
        self._height = _load_height(max(len(slots.blank), rows.work // rows.n_rows))
        self._n_threads = min(rows.n_threads, _LOADING_THREADS) if self._run > 1 else 1
        # Loads in the making, the one in use, and the one before it.
        self._buffers = [np.empty((0, 0))] * (2 * self._n_threads + 2)

    def loads(self, rng: np.random.Generator | None, extra: Indices) -> Iterator[Load]:
        """Every row once, and `extra` rows again; shuffled if given `rng`.

        A load is good only until the next is asked for.
        """
        n_runs, n_loads = -(-self.n_rows // self._run), -(-self.n_rows // self._height)
        runs = np.arange(n_runs) if rng is None else rng.permutation(n_runs)
        extra = extra if rng is None else rng.permutation(extra)
        most = min(self._height, self.n_rows) + -(-len(extra) // n_loads)
        mix = np.arange(most) if rng is None else rng.permutation(most)
        per_load = self._height // self._run

        def fetch(number: int) -> Load:
            starts = runs[number * per_load : (number + 1) * per_load] * self._run
            rows = (starts[:, None] + np.arange(self._run)).ravel()
            rows = rows[rows < self.n_rows]
            rows = rows if self._kept is None else self._kept[rows]
            if len(extra):
                rows = np.concatenate((rows, extra[number::n_loads]))
            return self._load(rows, mix[mix < len(rows)], self._buffer(number, most))

        return in_order(fetch, range(n_loads), self._n_threads)

    def _buffer(self, number: int, height: int) -> Floats:
        turn = number % len(self._buffers) if self._n_threads > 1 else 0
        if len(self._buffers[turn]) < height:
            self._buffers[turn] = np.empty((height, len(self._slots.blank)))
        return self._buffers[turn]

    def _load(self, rows: Indices, spots: Indices, buffer: Floats) -> Load:
        parts = self._by_block(rows, spots)
        n_entries = sum(count_entries(span, own) for span, _, own, _ in parts)
        load = new_load(buffer[: len(rows)], self._spans[0].target.shape[1], n_entries)
        scratch, filled = entry_scratch(self._n_columns), 0
        for span, top, own, own_spots in parts:
            filled = load_rows(span, top, own, own_spots, self._slots, scratch, load, filled)
        return load

    def _by_block(
        self, rows: Indices, spots: Indices
    ) -> Sequence[tuple[Span, int, Indices, Indices]]:
        if len(self._spans) == 1:
            return [(self._spans[0], 0, rows, spots)]
        order = np.argsort(rows, kind="stable")
        rows, spots = rows[order], spots[order]
        cuts = rows.searchsorted(self._tops).tolist()
        return [
            (span, top, rows[begin:end] - top, spots[begin:end])
            for span, top, begin, end in zip(
                self._spans, self._tops.tolist(), cuts, cuts[1:], strict=False
            )
            if end > begin
        ]


def loads_in_order(block: Block, slots: Slots) -> Iterator[tuple[Load, bool]]:
    """One block's rows that carry weight, with no set-up to pay. The last load is marked."""
    span = whole_span(block)
    rows = np.flatnonzero(span.weights) if len(span.weights) else np.arange(span.stop)
    height = _load_height(len(slots.blank))
    for first in range(0, len(rows), height):
        own = rows[first : first + height]
        dense = np.empty((len(own), len(slots.blank)))
        load = new_load(dense, span.target.shape[1], count_entries(span, own))
        scratch = entry_scratch(len(slots.shift))
        load_rows(span, 0, own, np.arange(len(own)), slots, scratch, load, 0)
        yield load, first + height >= len(rows)


def _load_height(width: int) -> int:
    return max(1, min(_CELLS_PER_LOAD // width, 2**13) // _RUN) * _RUN


@kernel
def load_rows(
    span: Any, top: int, rows: Any, spots: Any, slots: Any, scratch: Any, load: Any, filled: int
) -> int:
    """Put `rows[i]` at `spots[i]` of a load that holds `filled` entries. Say how many it now has."""
    _load_by_row(span.by_row, rows, spots, slots, load.dense)
    _load_by_column(span.by_column, rows, spots, slots, load.dense)
    columns, values = scratch
    n_dense = len(slots.blank)
    for i in range(len(rows)):
        row, spot = np.uint64(rows[i]), np.uint64(spots[i])
        load.facts[WEIGHT, spot] = span.weights[row] if len(span.weights) else 1.0
        load.facts[OFFSET, spot] = span.offsets[row] if len(span.offsets) else 0.0
        for k in range(span.target.shape[1]):
            load.facts[TARGET + k, spot] = span.target[row, k]
        dense = load.dense[spot]
        for j in range(span.edges[0], n_dense):
            dense[j] = slots.blank[j]
        load.indices[ROW, spot], load.indices[BEGIN, spot] = top + rows[i], filled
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


@inner
def _load_by_row(numbers: Any, rows: Any, spots: Any, slots: Any, dense: Any) -> None:
    if numbers is None:
        return
    shift, factors = slots.shift, slots.factors
    for i in range(len(rows)):
        fetch_rows(numbers, rows[min(i + _FETCH_AHEAD, len(rows) - 1)], 1)
        row, out = numbers[np.uint64(rows[i])], dense[np.uint64(spots[i])]
        for j in range(len(row)):
            out[j] = (row[j] - shift[j]) * factors[j]


@inner
def _load_by_column(numbers: Any, rows: Any, spots: Any, slots: Any, dense: Any) -> None:
    if numbers is None:
        return
    for first in range(0, len(rows), 4 * _RUN):
        for j in range(len(numbers)):
            column, shift, factor = numbers[j], slots.shift[j], slots.factors[j]
            for i in range(first, min(first + 4 * _RUN, len(rows))):
                dense[np.uint64(spots[i]), j] = (column[np.uint64(rows[i])] - shift) * factor
