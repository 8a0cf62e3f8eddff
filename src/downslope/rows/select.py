"""Copies of a few rows or a few columns of blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.objective.loss import Floats
from downslope.rows.block import Block
from downslope.rows.threads import in_order

Indices = NDArray[np.intp]

_CELLS_PER_COPY = 2**18


def spread_rows(blocks: Sequence[Block], count: int) -> list[Indices]:
    """Each block's part of a sample that takes one row from each of `count` equal shares of weight.

    Sorted rows are then covered evenly, and the rows picked all stand for the same weight.
    """
    ends = [None if block.weights is None else block.weights.cumsum() for block in blocks]
    totals = [
        block.n_rows if end is None or not len(end) else end[-1]
        for block, end in zip(blocks, ends, strict=True)
    ]
    marks = _uneven_steps(count) * sum(totals)
    picked = []
    for end, total in zip(ends, totals, strict=True):
        inside = marks.searchsorted(total)
        own, marks = marks[:inside], marks[inside:] - total
        picked.append(own.astype(np.intp) if end is None else end.searchsorted(own, "right"))
    return picked


@lru_cache(maxsize=8)
def _uneven_steps(count: int) -> Floats:
    """One point in each 1/count of (0, 1). Even steps could keep time with periodic rows."""
    return (np.arange(count) + np.random.default_rng(0).random(count)) / count


def take_rows(blocks: Sequence[Block], picked: Sequence[Indices], n_threads: int = 1) -> Block:
    """One block of the rows picked from each, without their weights."""

    def gather(name: str) -> Any:
        parts = [getattr(block, name) for block in blocks]
        if parts[0] is None:
            return None
        if name == "sparse":
            from scipy.sparse import vstack

            return vstack([part[rows] for part, rows in zip(parts, picked, strict=True)], "csr")
        if len(parts) == 1:
            return _take(parts[0], picked[0], 0, n_threads)
        return np.concatenate([part[rows] for part, rows in zip(parts, picked, strict=True)])

    names = ("numbers", "codes", "sparse", "target", "offsets")
    return Block(levels=blocks[0].levels, **{name: gather(name) for name in names})


def take_columns(block: Block, columns: Indices, n_threads: int = 1) -> Block:
    """The same rows with only these columns, which must be in rising order."""
    edges = np.cumsum((block.n_numbers, *block.levels))
    numbers, *categories, sparse = np.split(columns, columns.searchsorted(edges))
    codes = None
    if block.codes is not None:
        codes = np.empty_like(block.codes)
        for j, kept in enumerate(categories):
            # The last entry serves the code -1.
            new_code = np.full(block.levels[j] + 1, -1, dtype=np.int32)
            new_code[kept - edges[j]] = np.arange(len(kept))
            codes[:, j] = new_code[block.codes[:, j]]
    return replace(
        block,
        numbers=None if block.numbers is None else _take(block.numbers, numbers, 1, n_threads),
        codes=codes,
        levels=tuple(map(len, categories)),
        sparse=None if block.sparse is None else block.sparse[:, sparse - edges[-1]],
    )


def _take(array: NDArray[Any], indices: Indices, axis: int, n_threads: int) -> NDArray[Any]:
    """`array.take`, keeping the memory order, and shared among threads."""
    if array.ndim == 2 and array.flags.f_contiguous and not array.flags.c_contiguous:
        return _take(array.T, indices, 1 - axis, n_threads).T
    if not array.flags.c_contiguous:
        # `take` would first copy the whole of a strided array.
        return array[indices] if axis == 0 else np.ascontiguousarray(array[:, indices])
    out = np.empty((*array.shape[:axis], len(indices), *array.shape[axis + 1 :]), array.dtype)
    step = max(1, _CELLS_PER_COPY * len(out) // max(1, out.size))

    def copy(top: int) -> None:
        part = slice(top, top + step)
        source, wanted = (array, indices[part]) if axis == 0 else (array[part], indices)
        # The default mode writes to a buffer first.
        source.take(wanted, axis, out[part], mode="clip")

    for _ in in_order(copy, range(0, len(out), step), n_threads):
        pass
    return out
