"""The ordered scan: rows handed over in a chosen order, a load at a time.

While the steps work through one load, other threads fetch the next from memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span, whole_span
from downslope.rows.kernels.expand import entry_scratch
from downslope.rows.kernels.hardware import LINE, aligned_zeros
from downslope.rows.kernels.loads import (
    UPCOMING,
    Load,
    Slots,
    count_entries,
    load_facts,
    load_rows,
    new_load,
)
from downslope.rows.sweeps.sweep import Sweeper
from downslope.rows.threads import in_order

# Rows too many for the cache are shuffled in runs, which memory serves much faster than single
# rows. The rows of the several runs in a window, which does fit the cache, are then mixed.
_CACHED_WORK, _RUN = 2**21, 32
_CELLS_PER_WINDOW, _FEWEST_RUNS_MIXED = 2**15, 8
_CELLS_PER_LOAD = 2**18
_LOADING_THREADS = 2
_NO_SCRATCH = entry_scratch(0)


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
            load_facts(self._spans[0], 0, rows, spots, load)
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
