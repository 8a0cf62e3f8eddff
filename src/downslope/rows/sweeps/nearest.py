"""Each row's nearest centre, and the sums that move the centres, from one read of X."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.compiled import kernel
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span, cut
from downslope.rows.kernels.expand import entry_scratch
from downslope.rows.kernels.products import scattered_entries
from downslope.rows.sweeps.axes import coordinates, tiles_with_products
from downslope.rows.threads import count_threads, in_order, serial_blas

Labels = NDArray[np.int32]

# A centre's sums are Σ weight·(x − centre) for each column, then these: Σ weight, Σ weight·d²
# and Σ weight·d⁴, where d is a row's distance from the centre.
WEIGHT, SQUARES, FOURTHS = -3, -2, -1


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


def add_nearest(span: Span, centres: Centres, sums: Floats) -> tuple[Labels, Floats]:
    """Add the span's rows to their centres' sums. Returns their labels and squared distances.

    For codes and sparse columns the sums are of x itself, so that a row costs only its entries.
    """
    labels = np.empty(span.stop - span.start, np.int32)
    squares, scratch = np.empty(len(labels)), entry_scratch(len(centres.shift))
    if span.by_column is not None:
        # The kernel works along a row, so it needs tiles in that order.
        span = span._replace(by_row=span.by_column.T, by_column=None)
    with np.errstate(over="ignore", invalid="ignore"):
        for first, tile, products in tiles_with_products(span, centres.shift, centres.vectors):
            top = first - span.start
            _add(span, first, *scratch, tile, products, centres, sums, labels[top:], squares[top:])
    return labels, squares


def nearest(block: Block, centres: Centres, n_jobs: int | None = None) -> tuple[Labels, Floats]:
    """Each row's nearest centre, and its squared distance from it."""

    def visit(span: Span) -> tuple[Labels, Floats]:
        return add_nearest(span, centres, np.zeros(centres.shape_of_sums))

    with serial_blas:
        parts = [(np.empty(0, np.int32), np.empty(0))]
        parts += in_order(visit, cut(block), count_threads(n_jobs))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def distances(block: Block, centres: Centres, n_jobs: int | None = None) -> Floats:
    """The (rows, centres) distances."""
    labels, squares = nearest(block, centres, n_jobs)
    found = coordinates(block, centres.shift, centres.vectors[:-1].T, n_jobs)
    with np.errstate(invalid="ignore"):
        found += centres.vectors[-1]
        found += (squares - found[np.arange(len(found)), labels])[:, None]
        return np.sqrt(found.clip(0.0, out=found), out=found)


@kernel
def _add(
    span: Any,
    first: int,
    columns: Any,
    values: Any,
    tile: Any,
    products: Any,
    centres: Any,
    sums: Any,
    labels: Any,
    squares: Any,
) -> None:
    metric, end = centres.metric, sums.shape[1]
    for i in range(len(products)):
        best, least = 0, products[i, 0]
        for k in range(1, products.shape[1]):
            best = k if products[i, k] < least else best
            least = min(least, products[i, k])
        labels[i] = best
    for i in range(len(products)):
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
