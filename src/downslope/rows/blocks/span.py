"""A span: the piece of a block that one thread visits at a time, in the form that kernels take."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.rows.blocks.block import Block
from downslope.rows.threads import power_of_two_below

# Below the first size a span is not worth handing to a thread. Above the second, Ctrl-C would wait.
FEWEST_CELLS, _MOST_CELLS = 2**19, 2**24
_SPANS_WANTED = 32
_MOST_FUSED = 3072
_NUMBERS_A_SLICE, _FEWEST_SLICED = 2**21, 1024
# What a row's loss costs to evaluate, in cells of X read.
_LOSS_CELLS = 16


class Span(NamedTuple):
    """Rows `start` to `stop` of a block. Absent parts are None, so their code is not compiled.

    Spans hold the block's whole arrays, since a slice of a column-major array is not contiguous.
    """

    by_row: Any  # (rows, numbers)
    by_column: Any  # (numbers, rows): the numbers of a column-major block
    codes: Any
    sparse: Any  # CSR's (values, columns, row starts)
    edges: NDArray[np.int64]  # The first column of each category, then of the sparse part.
    target: Floats  # (rows, targets)
    weights: Floats  # Empty if all are 1.
    offsets: Floats  # Empty if all are 0.
    tile: int  # Rows that are scored at once, and are still in the cache for their gradient.
    start: int
    stop: int

    @property
    def n_numbers(self) -> int:
        return int(self.edges[0])

    @property
    def is_dense(self) -> bool:
        return self.codes is None and self.sparse is None

    def row_weights(self) -> Floats:
        if len(self.weights):
            return self.weights[self.start : self.stop]
        return np.ones(self.stop - self.start)


def whole_span(block: Block) -> Span:
    by_row = by_column = None
    tile = 128
    if block.numbers is not None and block.n_numbers:
        if block.numbers.flags.f_contiguous and not block.numbers.flags.c_contiguous:
            by_column = _frozen(block.numbers.T)
            tile = min(512, max(64, 2**16 // block.n_numbers))
        else:
            by_row = _frozen(block.numbers)
            tile = min(128, max(4, power_of_two_below(2**11 // block.n_numbers)))
    target = block.target
    return Span(
        by_row,
        by_column,
        _frozen(np.ascontiguousarray(block.codes)) if block.levels else None,
        None if block.sparse is None else sparse_part(block.sparse),
        np.array((block.n_numbers, *block.levels), dtype=np.int64).cumsum(),
        _NO_TARGET if target is None else _floats(target if target.ndim == 2 else target[:, None]),
        _NOTHING if block.weights is None else _floats(block.weights),
        _NOTHING if block.offsets is None else _floats(block.offsets),
        tile,
        0,
        block.n_rows,
    )


def sparse_part(matrix: Any) -> tuple[NDArray[Any], ...]:
    """A CSR or CSC matrix as kernels take it."""
    return _frozen(matrix.data), _unsigned(matrix.indices), _unsigned(matrix.indptr)


def work_in(block: Block) -> int:
    """What a pass over the block costs, counted in dense cells."""
    scattered = block.n_rows * len(block.levels) + (0 if block.sparse is None else block.sparse.nnz)
    return int(block.n_rows * (block.n_numbers + _LOSS_CELLS) + 4 * scattered)


def cut(block: Block) -> list[Span]:
    """Equal spans whose bounds depend on the block's shape alone."""
    whole, work = whole_span(block), work_in(block)
    count = max(min(_SPANS_WANTED, power_of_two_below(work // FEWEST_CELLS)), work // _MOST_CELLS)
    # Outer products of many columns are worth sharing even where a pass is not.
    count = max(count, 2 * (block.n_rows * block.n_numbers**2 > 64 * FEWEST_CELLS))
    count = min(count, block.n_rows // 8)
    if count <= 1:
        return [whole] if block.n_rows else []
    bounds = [block.n_rows * i // count for i in range(count + 1)]
    return [whole._replace(start=start, stop=stop) for start, stop in pairwise(bounds)]


def fused(spans: list[Span]) -> list[Span]:
    """The same rows with short neighbours joined, since BLAS is slow on a few rows at a time."""
    longer = spans[:1]
    for span in spans[1:]:
        if span.edges is longer[-1].edges and span.stop - longer[-1].start <= _MOST_FUSED:
            longer[-1] = longer[-1]._replace(stop=span.stop)
        else:
            longer.append(span)
    return longer


def halves(span: Span) -> list[Span]:
    if (middle := (span.start + span.stop) // 2) == span.start:
        return [span]
    return [span._replace(stop=middle), span._replace(start=middle)]


def slices(span: Span, per_row: int) -> list[Span]:
    """The span in pieces short enough to hold so many numbers for each row."""
    height = max(_FEWEST_SLICED, _NUMBERS_A_SLICE // max(1, per_row))
    starts = range(span.start, span.stop, height)
    return [span._replace(start=start, stop=min(span.stop, start + height)) for start in starts]


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Numba compiles apart for read-only arrays, so make them all so."""
    view = array.view()
    view.setflags(write=False)
    return view


def _floats(array: NDArray[Any]) -> Floats:
    return _frozen(np.ascontiguousarray(array, dtype=np.float64))


def _unsigned(indices: NDArray[Any]) -> NDArray[Any]:
    """Numba checks every signed index for being negative."""
    return _frozen(indices.view(np.uint32 if indices.itemsize == 4 else np.uint64))


_NOTHING = _frozen(np.empty(0))
_NO_TARGET = _frozen(np.empty((0, 1)))
