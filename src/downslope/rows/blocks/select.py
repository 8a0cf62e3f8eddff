"""Copies of a few rows or a few columns of blocks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats, Indices
from downslope.compiled import kernel
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import sparse_part
from downslope.rows.devices import beside, gpu_of
from downslope.rows.threads import for_each

PER_ROW = ("numbers", "codes", "sparse", "target", "weights", "offsets")
_CELLS_PER_COPY = 2**18


def spread_marks(block_weights: Sequence[float], count: int, seed: int = 0) -> list[Floats]:
    """One point in each of `count` equal shares of the weight, measured from its block's start.

    Sorted rows are then covered evenly, and the rows picked all stand for the same weight.
    """
    if len(block_weights) == 1:
        return [_uneven_steps(count, seed) * block_weights[0]]
    tops = np.cumsum([0.0, *block_weights])
    marks = _uneven_steps(count, seed) * tops[-1]
    parts = np.split(marks, marks.searchsorted(tops[1:-1]))
    return [own - top for own, top in zip(parts, tops, strict=False)]


def rows_at(block: Block, marks: Floats) -> Indices:
    """The rows whose weight holds these points."""
    if block.weights is None or not len(marks):
        return np.minimum(marks.astype(np.intp), block.n_rows - 1)
    ends = block.weights.cumsum()
    # The block's weight was summed in another order, so a point may lie just past the end.
    return cast(Indices, ends.searchsorted(np.minimum(marks, np.nextafter(ends[-1], 0)), "right"))


@lru_cache(maxsize=8)
def _uneven_steps(count: int, seed: int) -> Floats:
    """One point in each 1/count of (0, 1). Even steps could keep time with periodic rows."""
    return (np.arange(count) + np.random.default_rng(seed).random(count)) / count


def copy_rows(block: Block, rows: Indices, n_threads: int = 1, *, weighted: bool = False) -> Block:
    """A copy of these rows, without their weights unless `weighted`."""

    def gather(name: str) -> Any:
        if (part := getattr(block, name)) is None or (name == "weights" and not weighted):
            return None
        return part[rows] if name == "sparse" else _take(part, rows, 0, n_threads)

    return Block(levels=block.levels, **{name: gather(name) for name in PER_ROW})


def joined(blocks: Iterable[Block]) -> Block:
    """One block of the rows of several."""
    blocks = list(blocks)
    blocks = [block for block in blocks if block.n_rows] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]

    def join(name: str) -> Any:
        parts = [getattr(block, name) for block in blocks]
        if all(part is None for part in parts):
            return None
        if name == "sparse":
            from scipy.sparse import vstack

            return vstack(parts, "csr")
        # Only weights may be absent from some blocks alone.
        pairs = zip(parts, blocks, strict=True)
        return np.concatenate([np.ones(b.n_rows) if part is None else part for part, b in pairs])

    return Block(levels=blocks[0].levels, **{name: join(name) for name in PER_ROW})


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
            codes[:, j] = beside(codes, new_code)[block.codes[:, j]]
    return replace(
        block,
        numbers=None if block.numbers is None else _take(block.numbers, numbers, 1, n_threads),
        codes=codes,
        levels=tuple(map(len, categories)),
        sparse=None if block.sparse is None else _take_sparse(block.sparse, sparse - edges[-1]),
    )


def _take_sparse(matrix: Any, columns: Indices) -> Any:
    """SciPy's indexing allows any order and repeats, and takes four times as long."""
    if gpu_of(matrix.data) is not None:
        return matrix[:, columns]
    places = np.full(matrix.shape[1], -1, dtype=matrix.indices.dtype)
    places[columns] = np.arange(len(columns))
    # Only the memory that is written to is taken up.
    values, indices = (np.empty(matrix.nnz + 1, own.dtype) for own in (matrix.data, places))
    starts = np.zeros_like(matrix.indptr)
    _keep_entries(sparse_part(matrix), places, values, indices, starts)
    for own in values, indices:
        own.resize(starts[-1], refcheck=False)
    return type(matrix)((values, indices, starts), (matrix.shape[0], len(columns)))


@kernel
def _keep_entries(sparse: Any, places: Any, values: Any, indices: Any, starts: Any) -> None:
    """Each entry is written, and overwritten unless it has a place, which spares a branch."""
    stored, columns, row_starts = sparse
    count = np.uint64(0)
    for row in range(1, len(starts)):
        for entry in range(np.uint64(row_starts[row - 1]), np.uint64(row_starts[row])):
            values[count], indices[count] = stored[entry], (place := places[columns[entry]])
            count += np.uint64(place >= 0)
        starts[row] = count


def scattered_matrix(block: Block) -> Any:
    """The block's codes and sparse part as one CSR matrix."""
    from scipy import sparse

    parts = []
    for j, width in enumerate(block.levels):
        codes = np.asarray(block.codes)[:, j]
        (rows,) = np.nonzero(codes >= 0)
        entries = np.ones(len(rows)), (rows, codes[rows])
        parts.append(sparse.csr_array(entries, (block.n_rows, width)))
    parts += [] if block.sparse is None else [block.sparse]
    return sparse.csr_array(parts[0] if len(parts) == 1 else sparse.hstack(parts))


def _take(array: NDArray[Any], indices: Indices, axis: int, n_threads: int) -> NDArray[Any]:
    """`array.take`, keeping the memory order, and shared among threads."""
    if gpu_of(array) is not None:
        return cast(NDArray[Any], array.take(beside(array, indices), axis))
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

    for_each(copy, range(0, len(out), step), n_threads)
    return out
