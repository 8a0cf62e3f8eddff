"""The ordered scan: rows handed over in a chosen order, a load at a time, in one standard form.

Whatever the storage, a loaded row is a dense vector, already centred and scaled, plus a list of
scattered entries. Stochastic steps are written, and compiled, once for that form. While they work
through one load, other threads fetch the next from memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.compiled import inner, kernel
from downslope.objective.loss import Floats
from downslope.rows.block import Block
from downslope.rows.expand import entry_scratch
from downslope.rows.products import fetch_rows, scattered_entries
from downslope.rows.select import Indices
from downslope.rows.span import Span, whole_span
from downslope.rows.sweep import Sweeper
from downslope.rows.threads import in_order

# Rows too many for the cache are shuffled in runs, which memory serves much faster than single
# rows. The rows of the several runs in a window, which does fit the cache, are then mixed.
_CACHED_WORK, _RUN = 2**21, 32
_CELLS_PER_WINDOW, _FEWEST_RUNS_MIXED = 2**15, 8
_CELLS_PER_LOAD = 2**18
_LOADING_THREADS = 2
_FETCH_AHEAD = 6
# The numbers in a cache line.
LINE = 8
_NO_SCRATCH = entry_scratch(0)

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


def aligned_zeros(*shape: int) -> Floats:
    """An array that starts on a cache line. Vector loads that straddle two cost a third more."""
    size = math.prod(shape)
    memory = np.zeros(size + LINE)
    start = -memory.ctypes.data // memory.itemsize % LINE
    return memory[start : start + size].reshape(shape)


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


class Stretch(NamedTuple):
    """A part of an epoch. Its loads number the rows from 0 to `n_rows`.

    Attributes:
        extra: The rows that are visited again, in that numbering.
        positions: Each row's place in the whole table; None if the stretch is the whole table.
    """

    n_rows: int
    n_weighted: int
    extra: Indices
    positions: Indices | None
    loads: Iterator[Load]


class Scan:
    """Visits the rows that carry weight.

    A caller that reads them only through `dense_row` may say so. Rows that already lie one after
    another in memory are then not copied first.
    """

    def __init__(self, rows: Sweeper, slots: Slots, *, by_dense_row: bool) -> None:
        self._slots, self._n_columns = slots, rows.n_columns
        self._spans = [whole_span(block) for block in rows.blocks]
        self._tops = np.cumsum([0] + [block.n_rows for block in rows.blocks])
        self._kept = None
        if any(len(span.weights) and not span.weights.all() for span in self._spans):
            self._kept = np.flatnonzero(np.hstack([span.row_weights() for span in self._spans]))
        self.n_rows = rows.n_rows if self._kept is None else len(self._kept)
        self._run = _RUN if rows.work > _CACHED_WORK else 1
        (first, *others), self._in_place = self._spans, None
        if by_dense_row and not others and first.is_dense and first.by_row is not None:
            room = aligned_zeros(2, -(-rows.n_columns // LINE) * LINE)
            room[:, : rows.n_columns] = slots.shift, slots.factors
            self._in_place = first.by_row, *room
        width = max(len(slots.blank), rows.work // rows.n_rows)
        self._window = self._height = _load_height(width)
        if self._run > 1:
            self._window = _RUN * max(_FEWEST_RUNS_MIXED, _CELLS_PER_WINDOW // (_RUN * width))
        if self._run > 1 and self._in_place:
            # With no buffer to fill, only Ctrl-C limits a load.
            self._height *= 16
        self._n_threads = min(rows.n_threads, _LOADING_THREADS) if self._run > 1 else 1
        # Loads in the making, the one in use, and the one before it.
        self._buffers = [np.empty((0, 0))] * (2 * self._n_threads + 2)

    def stretches(self, rng: np.random.Generator | None, extra: Indices) -> Iterator[Stretch]:
        """An epoch. Rows in memory need only one stretch."""
        yield Stretch(int(self._tops[-1]), self.n_rows, extra, None, self.loads(rng, extra))

    def loads(self, rng: np.random.Generator | None, extra: Indices) -> Iterator[Load]:
        """Every row once, and `extra` rows again; shuffled if given `rng`.

        A load is good only until the next is asked for.
        """
        n_runs, n_loads = -(-self.n_rows // self._run), -(-self.n_rows // self._height)
        runs = np.arange(n_runs) if rng is None else rng.permutation(n_runs)
        extra = extra if rng is None else rng.permutation(extra)
        most = min(self._height, self.n_rows) + -(-len(extra) // n_loads)
        mix = np.arange(most)
        if rng is not None:
            window = self._window if self._run > 1 else most
            mix = (mix[::window, None] + rng.permutation(window)).ravel()
        per_load = self._height // self._run

        def fetch(number: int) -> Load:
            starts = runs[number * per_load : (number + 1) * per_load] * self._run
            rows = (starts[:, None] + np.arange(self._run)).ravel()
            rows = rows[rows < self.n_rows]
            rows = rows if self._kept is None else self._kept[rows]
            if len(extra):
                own = extra[number::n_loads]
                rows = np.insert(rows, np.arange(len(own)) * len(rows) // max(1, len(own)), own)
            return self._load(
                rows, mix[mix < len(rows)], self._buffer(number, 1 if self._in_place else most)
            )

        return in_order(fetch, range(n_loads), self._n_threads)

    def _buffer(self, number: int, height: int) -> Floats:
        turn = number % len(self._buffers) if self._n_threads > 1 else 0
        if len(self._buffers[turn]) < height:
            self._buffers[turn] = aligned_zeros(height, len(self._slots.blank))
        return self._buffers[turn]

    def _load(self, rows: Indices, spots: Indices, buffer: Floats) -> Load:
        parts = self._by_block(rows, spots)
        n_entries = sum(count_entries(span, own) for span, _, own, _ in parts)
        load = new_load(buffer[: len(rows)], len(rows), self._spans[0].target.shape[1], n_entries)
        if self._in_place:
            _load_facts(self._spans[0], 0, rows, spots, load)
            # Fetching the next window in the order of memory is what makes the mixing free.
            load.indices[UPCOMING] = np.roll(rows, -self._window)
            buffer[0] = self._slots.blank
            return load._replace(in_place=self._in_place)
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
        load = new_load(dense, len(own), span.target.shape[1], count_entries(span, own))
        scratch = _NO_SCRATCH if span.is_dense else entry_scratch(len(slots.shift))
        spots = own if len(own) == span.stop else np.arange(len(own))
        load_rows(span, 0, own, spots, slots, scratch, load, 0)
        yield load, first + height >= len(rows)


def _load_height(width: int) -> int:
    return max(1, min(_CELLS_PER_LOAD // width, 2**13) // _RUN) * _RUN


@kernel
def load_rows(
    span: Any, top: int, rows: Any, spots: Any, slots: Any, scratch: Any, load: Any, filled: int
) -> int:
    """Put `rows[i]` at `spots[i]` of a load that holds `filled` entries. Returns the new count."""
    _load_by_row(span.by_row, rows, spots, slots, load.dense)
    _load_by_column(span.by_column, rows, spots, slots, load.dense)
    _load_facts(span, top, rows, spots, load)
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
def _load_facts(span: Any, top: int, rows: Any, spots: Any, load: Any) -> None:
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
    for first in range(0, len(rows), 4 * _RUN):
        for j in range(len(numbers)):
            column, shift, factor = numbers[j], slots.shift[j], slots.factors[j]
            for i in range(first, min(first + 4 * _RUN, len(rows))):
                dense[np.uint64(spots[i]), j] = (column[np.uint64(rows[i])] - shift) * factor
