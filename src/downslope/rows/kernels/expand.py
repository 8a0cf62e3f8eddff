"""Rows written out densely, a few at a time, for the routines that BLAS and LAPACK do best."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import kernel
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.products import scattered_entries

_CACHED_CELLS = 2**16
_FEWEST_ROWS = 256


def number_tiles(
    span: Span, shift: Floats, factors: Floats, height: int = 0, dtype: type = np.float64
) -> Iterator[tuple[int, Floats]]:
    """Yield (first row, tile), where a tile's rows are factor·(numbers − shift, 1).

    `factors` has one entry for each row of the span. Each tile overwrites the one before.
    """
    width = span.n_numbers + 1
    height = min(span.stop - span.start, height or max(_FEWEST_ROWS, _CACHED_CELLS // width))
    memory: Floats = np.empty(height * width, dtype)
    for first in range(span.start, span.stop, height):
        count = min(height, span.stop - first)
        own_factors = factors[first - span.start :]
        if span.by_column is None:
            tile = memory[: count * width].reshape(count, width)
            _write_rows(span.by_row, first, shift, own_factors, tile)
            yield first, tile
        else:
            tile = memory[: count * width].reshape(width, count)
            _write_columns(span.by_column, first, shift, own_factors, tile)
            yield first, tile.T


def full_tiles(span: Span, shift: Floats, factors: Floats) -> Iterator[tuple[int, Floats]]:
    """Like `number_tiles`, with the codes and sparse columns written out too."""
    if span.is_dense:
        yield from number_tiles(span, shift, factors)
        return
    width = len(shift) + 1
    height = max(_FEWEST_ROWS, 4 * _CACHED_CELLS // width)
    columns, values = entry_scratch(width)
    for first, numbers in number_tiles(span, shift, factors):
        for top in range(0, len(numbers), height):
            part = numbers[top : top + height]
            tile = np.zeros((len(part), width))
            tile[:, : span.n_numbers], tile[:, -1] = part[:, :-1], part[:, -1]
            _write_scattered(span, first + top, columns, values, tile)
            yield first + top, tile


def entry_scratch(n_columns: int) -> tuple[Any, Floats]:
    """Room for `scattered_entries` to list any row in."""
    return np.empty(n_columns + 1, dtype=np.uint32), np.empty(n_columns + 1)


@kernel
def _write_rows(numbers: Any, first: int, shift: Any, factors: Any, tile: Any) -> None:
    for i in range(len(tile)):
        out, factor = tile[i], factors[i]
        out[len(out) - 1] = factor
        if numbers is not None:
            row = numbers[first + i]
            for j in range(len(row)):
                out[j] = (row[j] - shift[j]) * factor


@kernel
def _write_columns(numbers: Any, first: int, shift: Any, factors: Any, tile: Any) -> None:
    base = np.uint64(first)
    for j in range(len(numbers)):
        column, centre, out = numbers[j], shift[j], tile[j]
        for i in range(len(out)):
            out[i] = (column[base + np.uint64(i)] - centre) * factors[i]
    for i in range(tile.shape[1]):
        tile[len(numbers), i] = factors[i]


@kernel
def _write_scattered(span: Any, first: int, columns: Any, values: Any, tile: Any) -> None:
    for i in range(len(tile)):
        for entry in range(scattered_entries(span, first + i, columns, values)):
            tile[i, columns[entry]] = values[entry] * tile[i, tile.shape[1] - 1]
