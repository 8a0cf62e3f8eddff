"""The ordered scan on a GPU. A load only lists its rows, which are read where they lie."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import cupy
import numpy as np

from downslope.arrays import Indices
from downslope.rows.blocks.block import Block
from downslope.rows.cuda.part import Part
from downslope.rows.kernels.loads import OFFSET, TARGET, WEIGHT, Slots
from downslope.rows.scan.ordered import Stretch
from downslope.rows.sweeps.scored import count_rows

if TYPE_CHECKING:
    from downslope.rows.cuda.rows import CudaRows

# Small batches take about a fifth of a second for these, which is as long as Ctrl-C should wait.
_ROWS_PER_LOAD = 2**20


class CudaLoad(NamedTuple):
    """`facts` and `indices` are as in a `Load`, but of the indices only ROW is there."""

    part: Part
    slots: Slots
    facts: Any
    indices: Any
    n_rows: int


class CudaScan:
    """Visits the rows that carry weight, as `Scan` does. Their GPU must be the current one.

    Each block is a stretch, so streamed rows are shuffled only within loads of the card's memory.
    """

    def __init__(self, rows: CudaRows, slots: Slots) -> None:
        self._rows, self._slots = rows, slots
        self._tops = list(accumulate((outline.n_rows for outline in rows.outlines), initial=0))
        self.n_rows = count_rows(rows)[0]

    def stretches(self, rng: np.random.Generator | None, extra: Indices) -> Iterator[Stretch]:
        """An epoch: every row once, and the sorted rows `extra` again; shuffled if given `rng`."""
        count, slots = len(self._rows.outlines), Slots(*map(cupy.asarray, self._slots))
        order = range(count) if rng is None else rng.permutation(count).tolist()
        for number, block in zip(order, self._rows.visiting(order), strict=True):
            top, end = self._tops[number : number + 2]
            again = extra[slice(*extra.searchsorted((top, end)))] - top
            weights = block.weights
            kept = cupy.arange(block.n_rows) if weights is None else cupy.flatnonzero(weights)
            positions = None if count == 1 else np.arange(top, end)
            loads: Any = _loads(block, slots, _in_order(kept, again, rng))
            yield Stretch(block.n_rows, len(kept), again, positions, loads)


def _in_order(kept: Any, again: Indices, rng: np.random.Generator | None) -> Any:
    rows = cupy.concatenate((kept, cupy.asarray(again)))
    if rng is not None:
        keys = cupy.random.default_rng(int(rng.integers(2**63))).random(len(rows))
    elif len(again):
        spread = cupy.arange(len(again)) * len(kept) // len(again) - 0.5
        keys = cupy.concatenate((cupy.arange(len(kept)), spread))
    else:
        return rows
    return rows[keys.argsort()]


def _loads(block: Block, slots: Slots, order: Any) -> Iterator[CudaLoad]:
    part = Part.of(block)
    for first in range(0, len(order), _ROWS_PER_LOAD):
        rows = order[first : first + _ROWS_PER_LOAD]
        facts = cupy.empty((TARGET + part.target.shape[1], len(rows)))
        facts[WEIGHT] = part.weights[rows] if len(part.weights) else 1.0
        facts[OFFSET] = part.offsets[rows] if len(part.offsets) else 0.0
        facts[TARGET:] = part.target[rows].T
        yield CudaLoad(part, slots, facts, rows[None], len(rows))
