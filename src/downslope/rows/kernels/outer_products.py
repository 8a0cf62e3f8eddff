"""Kernels that add a span's Σ h·x·xᵀ to running totals, for several sets of row weights h.

A total lists the numbers, then the 1, then the codes and sparse columns, whose rows are filled
only as far as the diagonal. It has `PADDING` spare rows and columns. The levels of one category may
be set `apart`. They then have no columns, and their rows, which are filled whole, come last.
"""

from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import inner, kernel
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.expand import entry_scratch, number_tiles
from downslope.rows.kernels.hardware import aligned_zeros
from downslope.rows.kernels.products import fetch_rows, scattered_entries

PADDING = 3
# BLAS is tuned for wide matrices. Up to this width a plain blocked loop is the faster.
NARROW = 128
_TILE_ROWS = 256
# With fewer rows at a time, adding up the products costs a good part of forming them.
_BLAS_ROWS = 1536
_NO_EXTRAS = np.empty((0, 0))


def add_products(
    span: Span,
    shift: Floats,
    weights: Floats,
    totals: Floats,
    extras: Floats = _NO_EXTRAS,
    *,
    single: bool = False,
    apart: range = range(0),
) -> None:
    """A narrow, dense span may have `extras`: (columns, its rows) to put after the 1.

    With `single`, wide numbers are multiplied in float32, which is twice as fast.
    """
    width = span.n_numbers + 1
    if not (weights.flags.writeable and weights.flags.c_contiguous):
        weights = weights.copy()
    if width <= NARROW:
        # Four spare rows hold weighted columns. The odd length keeps rows on distinct cache sets.
        tile = aligned_zeros((width + len(extras) + PADDING) // 4 * 4 + 4, _TILE_ROWS + 8)
        numbers = span.by_row, span.by_column
        _add_narrow(*numbers, span.start, shift, extras, weights, width, tile, totals)
    else:
        dtype = np.float32 if single else np.float64
        for total, roots in zip(totals, np.sqrt(weights), strict=True):
            for _, tile in number_tiles(span, shift, roots, _BLAS_ROWS, dtype):
                total[:width, :width] += tile.T @ tile
    if not span.is_dense:
        scratch = np.ones(width), *entry_scratch(len(shift))
        _add_scattered(span, shift, weights, apart.start, apart.stop, *scratch, totals)


@kernel
def _add_narrow(
    by_row: Any,
    by_column: Any,
    start: int,
    shift: Any,
    extras: Any,
    weights: Any,
    width: int,
    tile: Any,
    totals: Any,
) -> None:
    spare = len(tile) - 4
    rows_per_fetch = 1 + 32 * _TILE_ROWS // (spare * (spare + 4))
    for i in range(_TILE_ROWS):
        tile[width - 1, i] = 1.0
    for first in range(0, weights.shape[1], _TILE_ROWS):
        count = min(_TILE_ROWS, weights.shape[1] - first)
        if by_row is not None:
            for j in range(by_row.shape[1]):
                column, centre = tile[j], shift[j]
                for i in range(count):
                    column[i] = by_row[np.uint64(start + first + i), j] - centre
        if by_column is not None:
            for j in range(len(by_column)):
                for i in range(count):
                    tile[j, i] = by_column[j, np.uint64(start + first + i)] - shift[j]
        for j in range(len(extras)):
            for i in range(count):
                tile[width + j, i] = extras[j, np.uint64(first + i)]
        coming = first + count
        for k in range(len(weights)):
            for top in range(0, spare, 4):
                for j in range(4):
                    weighted, column = tile[spare + j], tile[top + j]
                    for i in range(count):
                        weighted[i] = column[i] * weights[k, np.uint64(first + i)]
                for left in range(0, top + 1, 4):
                    _add_four_by_four(tile, spare, left, count, totals[k], top)
                    # The next rows arrive from memory, a few at a time, while these are multiplied.
                    if coming < first + 2 * count:
                        fetch_rows(by_row, start + coming, rows_per_fetch)
                        coming += rows_per_fetch
    for k in range(len(weights)):
        for i in range(width + len(extras)):
            for j in range(i):
                totals[k, j, i] = totals[k, i, j]


@inner
def _add_four_by_four(tile: Any, spare: int, left: int, count: int, total: Any, top: int) -> None:
    """Sixteen dot products at once, so that each value loaded serves four of them."""
    a, b, c, d = tile[spare], tile[spare + 1], tile[spare + 2], tile[spare + 3]
    w, x, y, z = tile[left], tile[left + 1], tile[left + 2], tile[left + 3]
    from_a = from_b = from_c = from_d = (0.0, 0.0, 0.0, 0.0)
    for i in range(count):
        others = w[i], x[i], y[i], z[i]
        from_a, from_b = _plus(from_a, a[i], others), _plus(from_b, b[i], others)
        from_c, from_d = _plus(from_c, c[i], others), _plus(from_d, d[i], others)
    sums = from_a, from_b, from_c, from_d
    for i in range(4):
        for j in range(4):
            total[top + i, left + j] += sums[i][j]


@inner
def _plus(sums: Any, factor: float, values: Any) -> Any:
    return (
        sums[0] + factor * values[0],
        sums[1] + factor * values[1],
        sums[2] + factor * values[2],
        sums[3] + factor * values[3],
    )


@kernel
def _add_scattered(
    span: Any,
    shift: Any,
    weights: Any,
    first: int,
    last: int,
    numbers: Any,
    columns: Any,
    values: Any,
    totals: Any,
) -> None:
    spare = totals.shape[2] - 1
    for i in range(span.stop - span.start):
        _read_numbers(span.by_row, span.by_column, span.start + i, shift, numbers)
        count = scattered_entries(span, span.start + i, columns, values)
        apart, own_row = -1, 0
        for a in range(count):
            if first <= columns[a] < last:
                apart, own_row, columns[a] = a, spare + 1 + np.int64(columns[a]) - first, spare
            else:
                columns[a] += 1 if columns[a] < first else 1 + first - last
        for k in range(len(weights)):
            for a in range(count if weights[k, i] else 0):
                out = totals[k, own_row if a == apart else np.int64(columns[a])]
                value = values[a] * weights[k, i]
                for j in range(len(numbers)):
                    out[j] += value * numbers[j]
                # Entries come in the order of their columns, so these are left of the diagonal.
                for b in range(count if a == apart else a + 1):
                    out[columns[b]] += value * values[b]


@inner
def _read_numbers(by_row: Any, by_column: Any, row: int, shift: Any, out: Any) -> None:
    for j in range(len(out) - 1):
        if by_row is not None:
            out[j] = by_row[row, j] - shift[j]
        if by_column is not None:
            out[j] = by_column[j, row] - shift[j]
