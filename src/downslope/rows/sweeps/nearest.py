"""Each row's nearest centre, and the sums that move the centres, from one read of X."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.compiled import kernel
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span, cut
from downslope.rows.kernels.expand import entry_scratch
from downslope.rows.kernels.products import scattered_entries
from downslope.rows.sweeps.axes import tiles_with_products
from downslope.rows.threads import count_threads, for_each, serial_blas

Labels = NDArray[np.int32]

# A centre's sums are Σ weight·(x − centre) for each column, then these: Σ weight, Σ weight·d²
# and Σ weight·d⁴, where d is a row's distance from the centre.
WEIGHT, SQUARES, FOURTHS = -3, -2, -1
_ROWS_COMPARED = 512


class Centres(NamedTuple):
    """Centres in the form that kernels take. A squared distance is Σ metric·(x − centre)².

    Attributes:
        places: (centres, columns), less `shift`.
        vectors: (x − shift, 1)·vectors is the squared distance, less a part common to all centres.
        lengths: Each centre's squared length over the codes and sparse columns.
    """

    shift: Floats
    metric: Floats
    places: Floats
    vectors: Floats
    lengths: Floats

    @classmethod
    def at(cls, points: Floats, metric: Floats, n_numbers: int) -> Centres:
        shift = np.zeros(points.shape[1])
        # One centre that is far from the rest must not cost them their digits.
        shift[:n_numbers] = np.sort(points[:, :n_numbers], axis=0)[len(points) // 2]
        places = np.subtract(points, shift, order="C")
        pulls = places * metric
        vectors = np.empty((len(shift) + 1, len(points)))
        vectors[:-1], vectors[-1] = -2 * pulls.T, np.vecdot(pulls, places)
        lengths = np.vecdot(pulls[:, n_numbers:], places[:, n_numbers:])
        return cls(shift, metric, places, vectors, lengths)

    @property
    def shape_of_sums(self) -> tuple[int, int]:
        return len(self.places), len(self.shift) + 3


def add_nearest(span: Span, centres: Centres, sums: Floats) -> Labels:
    """Add the span's rows to their centres' sums, and return their labels.

    For codes and sparse columns the sums are of x itself, so that a row costs only its entries.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        return np.concatenate([tile.labels for tile in _tiles(span, centres, sums)])


def nearest(block: Block, centres: Centres, n_jobs: int | None = None) -> tuple[Labels, Floats]:
    """Each row's nearest centre, and its squared distance from it."""
    labels, squares = np.empty(block.n_rows, np.int32), np.empty(block.n_rows)

    def write(tile: _Tile) -> None:
        labels[tile.rows], squares[tile.rows] = tile.labels, tile.squares

    _each_tile(write, block, centres, n_jobs, measured=True)
    return labels, squares


def labels_of(block: Block, centres: Centres, n_jobs: int | None = None) -> Labels | None:
    """Each row's nearest centre, or None if a cell is no number or is very far out."""
    labels, reaches = np.empty(block.n_rows, np.int32), [0.0]

    def write(tile: _Tile) -> None:
        labels[tile.rows] = tile.labels
        reaches.append(float(tile.least @ tile.least))

    _each_tile(write, block, centres, n_jobs, measured=False)
    return labels if sum(reaches) < 1e250 else None


def distances(block: Block, centres: Centres, n_jobs: int | None = None) -> Floats:
    """The (rows, centres) distances."""
    found = np.empty((len(centres.places), block.n_rows))

    def write(tile: _Tile) -> None:
        squares = tile.products
        squares -= tile.least
        squares += tile.squares
        np.sqrt(squares, out=found[:, tile.rows])

    _each_tile(write, block, centres, n_jobs, measured=True)
    return found.T


class _Tile(NamedTuple):
    """`products` is (centres, rows), and `least` has the lowest of each row's."""

    rows: slice
    products: Floats
    least: Floats
    labels: Labels
    squares: Floats


def _each_tile(
    write: Callable[[_Tile], None],
    block: Block,
    centres: Centres,
    n_jobs: int | None,
    *,
    measured: bool,
) -> None:
    def visit(span: Span) -> None:
        sums = np.zeros(centres.shape_of_sums) if measured else None
        with np.errstate(over="ignore", invalid="ignore"):
            for tile in _tiles(span, centres, sums):
                write(tile)

    with serial_blas:
        for_each(visit, cut(block), count_threads(n_jobs))


def _tiles(span: Span, centres: Centres, sums: Floats | None) -> Iterator[_Tile]:
    """Without `sums`, the squared distances are not worked out."""
    scratch = entry_scratch(len(centres.shift))
    if span.by_column is not None and sums is not None:
        # The kernel works along a row, so it needs tiles in that order.
        span = span._replace(by_row=span.by_column.T, by_column=None)
    for first, tile, products in tiles_with_products(span, centres.shift, centres.vectors, "F"):
        labels, (least, squares) = np.empty(len(tile), np.int32), np.empty((2, len(tile)))
        find_least(products.T, np.zeros(products.shape[1]), labels, least)
        if sums is not None:
            _add(span, first, *scratch, tile, centres, sums, labels, squares)
        yield _Tile(slice(first, first + len(tile)), products.T, least, labels, squares)


@kernel
def find_least(products: Any, offsets: Any, labels: Any, least: Any) -> None:
    """For each row i, the k with the least `products[k, i] + offsets[k]`, and that sum."""
    for top in range(0, len(labels), _ROWS_COMPARED):
        best, low = labels[top : top + _ROWS_COMPARED], least[top : top + _ROWS_COMPARED]
        for k in range(len(offsets)):
            offset = offsets[k]
            for i in range(len(best)):
                value = products[k, np.uint64(top + i)] + offset
                is_lower = (value < low[i]) | (k == 0)
                best[i], low[i] = k if is_lower else best[i], value if is_lower else low[i]


@kernel
def _add(
    span: Any,
    first: int,
    columns: Any,
    values: Any,
    tile: Any,
    centres: Any,
    sums: Any,
    labels: Any,
    squares: Any,
) -> None:
    metric, end = centres.metric, sums.shape[1]
    for i in range(len(tile)):
        own = np.uint32(labels[i])
        row, place, out = tile[i], centres.places[own], sums[own]
        weight = span.weights[first + i] if len(span.weights) else 1.0
        # Worked out afresh, since the products lose the digits of a short distance.
        square = centres.lengths[own]
        for j in range(len(row) - 1):
            gap = row[j] - place[j]
            square += metric[j] * gap * gap
            out[j] += weight * gap
        for entry in range(scattered_entries(span, first + i, columns, values)):
            column, value = columns[entry], values[entry]
            square += metric[column] * value * (value - 2.0 * place[column])
            out[column] += weight * value
        squares[i] = square = 0.0 if square < 0.0 else square
        out[end + WEIGHT] += weight
        out[end + SQUARES] += weight * square
        out[end + FOURTHS] += weight * square * square
