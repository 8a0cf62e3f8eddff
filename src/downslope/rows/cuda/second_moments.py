"""Σ h·x·xᵀ on the GPU. Rows are written out a piece at a time, for cuBLAS and cuSOLVER."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any

import cupy
import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import SQUARED
from downslope.rows.blocks.block import Block
from downslope.rows.cuda import products
from downslope.rows.cuda.part import Part
from downslope.rows.sweeps.second_moments import Curvature, Weighting, by_row_weight

if TYPE_CHECKING:
    from downslope.rows.cuda.rows import CudaRows


def gram(
    rows: CudaRows,
    shift: Floats,
    weigh: Weighting = by_row_weight,
    n_sets: int = 1,
    *,
    single: bool = False,
) -> Floats:
    """Always in float64: cuBLAS's float32 sums over so many rows lose more than `single` allows."""
    size = rows.n_columns + 1

    def visit(block: Block, shift: Any) -> Any:
        totals = cupy.zeros((n_sets, size, size))
        for piece, sets in _weighed(block, weigh, size + 4 * n_sets):
            # The 1 is left out of the product, where it would often cost a whole row of tiles.
            totals[:, -1, :-1] += products.weighted_sums(piece, shift, sets)
            totals[:, -1, -1] += products.row_sums(sets)
            for total, roots in zip(totals, cupy.sqrt(sets), strict=True):
                tile = products.written(piece, shift, roots)
                total[:-1, :-1] += tile.T @ tile
        totals[:, :-1, -1] = totals[:, -1, :-1]
        return totals

    return rows.mean_of_blocks(visit, shift)


def diagonal(
    rows: CudaRows, shift: Floats, weigh: Weighting = by_row_weight, n_sets: int = 1
) -> Floats:
    def visit(block: Block, shift: Any) -> Any:
        totals = cupy.zeros((n_sets, 2, len(shift) + 1))
        for piece, sets in _weighed(block, weigh, 4 * n_sets):
            totals[:, 0, :-1] += products.weighted_sums(piece, shift, sets)
            totals[:, 1, :-1] += products.weighted_sums(piece, shift, sets, squares=True)
            totals[:, :, -1] += products.row_sums(sets)[:, None]
        return totals

    return rows.mean_of_blocks(visit, shift)


def triangular_factor(rows: CudaRows, shift: Floats, weigh: Weighting = by_row_weight) -> Floats:
    size, total_weight = rows.n_columns + 1, rows.total_weight

    def merge(upper: Any, lower: Any) -> Any:
        """NumPy hands CuPy's arrays on to CuPy."""
        return np.linalg.qr(np.vstack((upper, lower)), mode="r")

    def visit(block: Block) -> Any:
        tiles = (cupy.roll(tile, 1, axis=1) for tile in _tiles(block, shift, weigh, total_weight))
        return reduce(merge, tiles, cupy.zeros((size, size)))

    return np.asarray(reduce(merge, rows.by_block(visit)))


def written_out(rows: CudaRows, shift: Floats, weigh: Weighting = by_row_weight) -> Floats:
    total_weight = rows.total_weight

    def visit(block: Block) -> list[Floats]:
        return list(map(cupy.asnumpy, _tiles(block, shift, weigh, total_weight)))

    return np.concatenate([tile for tiles in rows.by_block(visit) for tile in tiles])


def _tiles(block: Block, shift: Floats, weigh: Weighting, total_weight: float) -> Iterator[Any]:
    """The rows √h·(x − shift, 1), for the first set."""
    for piece, sets in _weighed(block, weigh, 4 * (len(shift) + 1)):
        roots = cupy.sqrt(sets[0] / total_weight)
        yield cupy.column_stack((products.written(piece, cupy.asarray(shift), roots), roots))


def _weighed(block: Block, weigh: Weighting, cells_per_row: int) -> Iterator[tuple[Part, Any]]:
    """Pieces of the block, each with its (sets, rows) weights."""
    for piece in Part.of(block).pieces(cells_per_row):
        weights = piece.row_weights()
        if weigh is by_row_weight:
            yield piece, weights[None]
            continue
        assert isinstance(weigh, Curvature)
        if weigh.loss.kind == SQUARED:
            yield piece, 2.0 * weights[None]
            continue
        shift, parameters = map(cupy.asarray, (weigh.shift, np.ascontiguousarray(weigh.parameters)))
        found = products.judged(piece, weigh.loss, products.scores(piece, shift, parameters))[2]
        yield piece, weigh.sets(found) * weights
