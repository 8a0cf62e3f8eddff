"""The ordered scan of rows on disk, which are too many to shuffle all at once.

The table is cut into slices. Each stretch of an epoch copies a random set of slices into memory
and scans them there, so rows that are sorted by label still come well mixed.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from downslope.arrays import Indices
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import copy_rows, joined
from downslope.rows.kernels.loads import Slots
from downslope.rows.scan.ordered import Scan, Stretch
from downslope.rows.sweeps.scored import count_rows
from downslope.rows.sweeps.sweep import Sweeper

if TYPE_CHECKING:
    from downslope.rows.shelved import ShelvedRows

# A stretch takes about 64 MB at most, twice over while it is put together.
_WORK_PER_STRETCH, _SLICES_PER_STRETCH = 2**23, 64


class SpilledScan:
    """Visits the rows that carry weight, as `Scan` does."""

    def __init__(self, rows: ShelvedRows, slots: Slots, *, by_dense_row: bool) -> None:
        self._rows, self._slots, self._by_dense_row = rows, slots, by_dense_row
        self.n_rows = count_rows(rows)[0]
        self._height = 1 + _WORK_PER_STRETCH * rows.n_rows // (_SLICES_PER_STRETCH * rows.work)
        heights = [outline.n_rows for outline in rows.outlines]
        self._tops = np.array(list(accumulate(heights, initial=0)))
        # Each slice's block, and its first row there.
        self._slices = np.array(
            [(i, top) for i, height in enumerate(heights) for top in range(0, height, self._height)]
        )

    def stretches(self, rng: np.random.Generator | None, extra: Indices) -> Iterator[Stretch]:
        """An epoch: every row once, and the sorted rows `extra` again; shuffled if given `rng`."""
        count = len(self._slices)
        order = np.arange(count) if rng is None else rng.permutation(count)
        for chosen in np.array_split(order, -(-count // _SLICES_PER_STRETCH)):
            block, positions = self._gathered(self._slices[np.sort(chosen)])
            if block.n_rows:
                rows = Sweeper([block], self._rows.n_threads)
                scan = Scan(rows, self._slots, by_dense_row=self._by_dense_row)
                repeats = extra.searchsorted(positions, "right") - extra.searchsorted(positions)
                again = np.repeat(np.arange(block.n_rows), repeats)
                yield Stretch(block.n_rows, block.n_rows, again, positions, scan.loads(rng, again))

    def _gathered(self, slices: Indices) -> tuple[Block, Indices]:
        blocks, firsts = np.unique(slices[:, 0], return_index=True)
        height = self._height

        def pick(block: Block, tops: Indices, block_top: int) -> tuple[Block, Indices]:
            rows = (tops[:, None] + np.arange(height)).ravel()
            rows = rows[rows < block.n_rows]
            rows = rows if block.weights is None else rows[block.weights[rows] > 0]
            return copy_rows(block, rows, weighted=True), block_top + rows

        shelf = self._rows.shelf.only(blocks.tolist())
        found = shelf.map(pick, np.split(slices[:, 1], firsts[1:]), self._tops[blocks])
        parts, positions = zip(*found, strict=True)
        return joined(parts), np.concatenate(positions)
