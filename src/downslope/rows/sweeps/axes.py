"""Rows seen along several directions at once: their coordinates, and their covariance's action."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import inner, kernel
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span, cut
from downslope.rows.kernels.expand import entry_scratch, number_tiles
from downslope.rows.kernels.hardware import prefetch
from downslope.rows.kernels.products import scattered_entries
from downslope.rows.sweeps.sweep import Sweeper
from downslope.rows.threads import count_threads, for_each, serial_blas


def about(origin: Floats, n_numbers: int, directions: Floats) -> tuple[Floats, Floats]:
    """The shift and the (columns + 1, count) vectors that give (x − origin)·directions.

    Only numbers can be shifted as they are read. The rest of the origin goes to the last row.
    """
    shift = origin.copy()
    shift[n_numbers:] = 0.0
    vectors = np.empty((len(origin) + 1, len(directions)))
    vectors[:-1], vectors[-1] = directions.T, -directions[:, n_numbers:] @ origin[n_numbers:]
    return shift, vectors


def tiles_with_products(
    span: Span, shift: Floats, vectors: Floats, order: Literal["C", "F"] = "C"
) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield (first row, its tile of shifted numbers and a 1, the whole rows' x·vectors).

    The products of dense rows are laid out in this `order`.
    """
    for_numbers = vectors if span.is_dense else vectors[np.r_[: span.n_numbers, -1]]
    scratch = None if span.is_dense else entry_scratch(len(shift))
    for first, tile in number_tiles(span, shift, np.ones(span.stop - span.start)):
        products = np.empty((len(tile), vectors.shape[1]), order="C" if scratch else order)
        np.matmul(tile, for_numbers, out=products)
        if scratch:
            _gather(span, first, *scratch, vectors, products)
        yield first, tile, products


def coordinates(
    block: Block, origin: Floats, directions: Floats, n_jobs: int | None = None
) -> Floats:
    """The (rows, directions) array (x − origin)·direction. NaN in a row stays in that row."""
    shift, vectors = about(origin, block.n_numbers, directions)
    out = np.empty((block.n_rows, len(directions)))

    def write(span: Span) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            for first, _, products in tiles_with_products(span, shift, vectors):
                out[first : first + len(products)] = products

    with serial_blas:
        for_each(write, cut(block), count_threads(n_jobs))
    return out


def covariance_times(rows: Sweeper, means: Floats, directions: Floats) -> Floats:
    """Each direction times the columns' covariance, in one pass that never forms that matrix."""
    shift, vectors = about(means, rows.n_numbers, directions)

    def add(span: Span, total: Floats) -> None:
        weights = span.row_weights()
        for first, tile, products in tiles_with_products(span, shift, vectors):
            if len(span.weights):
                products *= weights[first - span.start :][: len(tile), None]
            sums = tile.T @ products
            total[: span.n_numbers] += sums[:-1]
            total[-1] += sums[-1]
            if not span.is_dense:
                _scatter(span, first, *entry_scratch(len(shift)), products, total)

    total = rows.mean(add, vectors.shape, len(directions))
    return np.asarray(total[:-1].T - np.outer(total[-1], means - shift))


@inner
def _entries(span: Any, row: int, columns: Any, values: Any, by_column: Any) -> int:
    """List a row's entries, and start loading their rows of `by_column`, which lie far apart."""
    count, size = scattered_entries(span, row, columns, values), by_column.strides[0]
    for entry in range(count):
        start = np.intp(columns[entry]) * size
        prefetch(by_column, start)
        prefetch(by_column, start + size // 2)
        prefetch(by_column, start + size - 1)
    return count


@kernel
def _gather(span: Any, first: int, columns: Any, values: Any, vectors: Any, products: Any) -> None:
    for i in range(len(products)):
        out = products[i]
        for entry in range(_entries(span, first + i, columns, values, vectors)):
            vector, value = vectors[columns[entry]], values[entry]
            for k in range(len(out)):
                out[k] += value * vector[k]


@kernel
def _scatter(span: Any, first: int, columns: Any, values: Any, products: Any, total: Any) -> None:
    for i in range(len(products)):
        own = products[i]
        for entry in range(_entries(span, first + i, columns, values, total)):
            out, value = total[columns[entry]], values[entry]
            for k in range(len(own)):
                out[k] += value * own[k]
