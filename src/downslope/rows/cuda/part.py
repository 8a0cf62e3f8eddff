"""A part: consecutive rows of a block on the GPU, in the form that kernels take."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from downslope.rows.blocks.block import Block

# Scratch arrays hold at most about this many numbers, however many rows there are.
SCRATCH_CELLS = 2**26


class Part(NamedTuple):
    """Absent arrays are None or empty, as in a `Span`."""

    numbers: Any
    codes: Any
    sparse: Any
    edges: Any
    target: Any
    weights: Any
    offsets: Any
    n_rows: int

    @classmethod
    def of(cls, block: Block) -> Part:
        matrix, nothing = block.sparse, cupy.empty(0)
        target, weights, offsets = (
            nothing if own is None else cupy.ascontiguousarray(own, np.float64)
            for own in (block.target, block.weights, block.offsets)
        )
        return cls(
            block.numbers if block.n_numbers else None,
            block.codes if block.levels else None,
            None if matrix is None else (matrix.data, matrix.indices, matrix.indptr),
            _edges((block.n_numbers, *block.levels), cupy.cuda.Device().id),
            target if target.ndim == 2 else target[:, None],
            weights,
            offsets,
            block.n_rows,
        )

    def pieces(self, cells_per_row: int) -> Iterator[Part]:
        """Equal runs of rows, short enough for scratch arrays of this width."""
        count = -(-self.n_rows // max(1, SCRATCH_CELLS // cells_per_row))
        for i in range(count):
            start, stop = self.n_rows * i // count, self.n_rows * (i + 1) // count
            yield self if count == 1 else self._between(start, stop)

    def row_weights(self) -> Any:
        return self.weights if len(self.weights) else cupy.ones(self.n_rows)

    def _between(self, start: int, stop: int) -> Part:
        numbers, codes, target, weights, offsets = (
            None if own is None else own[start:stop]
            for own in (self.numbers, self.codes, self.target, self.weights, self.offsets)
        )
        sparse = self.sparse and (*self.sparse[:2], self.sparse[2][start : stop + 1])
        return Part(numbers, codes, sparse, self.edges, target, weights, offsets, stop - start)


@lru_cache(maxsize=32)
def _edges(widths: tuple[int, ...], _gpu: int) -> Any:
    edges = cupy.asarray(np.cumsum(widths, dtype=np.int64))
    # Later calls may be on another stream.
    cupy.cuda.get_current_stream().synchronize()
    return edges
