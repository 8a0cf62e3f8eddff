"""Sweeps for Σ h·x·xᵀ, where x is (shifted columns, 1) and h is a weight a row.

They give it whole, as its diagonal, or as a triangular factor, each divided by the rows' total
weight. A `Weighting` gives several sets of h at once, and the results have one entry a set.
Rows on a GPU register their own sweeps.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, reduce, singledispatch
from itertools import chain
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.compiled import kernel
from downslope.objective.formulas import MULTINOMIAL, SQUARED
from downslope.objective.loss import Loss
from downslope.rows.blocks.span import Span, slices
from downslope.rows.kernels.expand import entry_scratch, full_tiles
from downslope.rows.kernels.outer_products import NARROW, PADDING, add_products
from downslope.rows.kernels.passes import add_pass
from downslope.rows.kernels.products import scattered_entries
from downslope.rows.sweeps.sweep import Adder, Sweeper

Weighting = Callable[[Span], Floats]  # (sets, rows of the span), none negative


def by_row_weight(span: Span) -> Floats:
    return span.row_weights()[None]


@dataclass(frozen=True)
class Curvature:
    """Weighs each row by the loss's curvature at its score, plus `damping`.

    Multinomial curvature is a matrix a row. It comes as p_k·p_l for each pair of classes k < l,
    or without `pairs` as p_k·(1 − p_k) for each class.
    """

    loss: Loss
    shift: Floats
    parameters: Floats
    pairs: bool = True
    damping: float = 0.0

    def __call__(self, span: Span) -> Floats:
        loss, parameters = self.loss, self.parameters
        if loss.kind == SQUARED:
            return 2.0 * by_row_weight(span)
        found = np.empty((loss.n_scores, span.stop - span.start))
        add_pass(span, loss, self.shift, parameters, np.zeros((2, len(found))), curvatures=found)
        if loss.kind != MULTINOMIAL:
            # The pass has weighted these already.
            return found + self.damping * span.row_weights() if self.damping else found
        return self.sets(found) * span.row_weights() if len(span.weights) else self.sets(found)

    def sets(self, found: Floats) -> Floats:
        """For rows of weight 1, from their (scores, rows) curvatures or probabilities."""
        if self.loss.kind != MULTINOMIAL:
            return found + self.damping
        return _pair_products(found) if self.pairs else found * (1.0 - found) + self.damping


@cache
def _pairs(n_classes: int) -> tuple[Indices, ...]:
    return np.triu_indices(n_classes, 1)


def _pair_products(probabilities: Floats) -> Floats:
    first, second = _pairs(len(probabilities))
    products: Floats = probabilities[first] * probabilities[second]
    return products


def of_all_classes(by_pair: Floats, n_classes: int) -> Floats:
    """The multinomial Hessian from each pair's Σ p_k·p_l·x·xᵀ, flattened class by class."""
    (first, second), own, width = _pairs(n_classes), np.arange(n_classes), by_pair.shape[1]
    hessian = np.zeros((n_classes, width, n_classes, width))
    hessian[first, :, second] = hessian[second, :, first] = -by_pair
    # Each row of blocks sums to 0. Adding up the others keeps the digits that 1 − p would lose.
    hessian[own, :, own] = -hessian.sum(axis=2)
    return hessian.reshape(n_classes * width, -1)


@singledispatch
def gram(
    rows: Sweeper,
    shift: Floats,
    weigh: Weighting = by_row_weight,
    n_sets: int = 1,
    *,
    single: bool = False,
) -> Floats:
    """The (sets, columns + 1, columns + 1) matrices. With `single`, float32's digits will do."""
    size, apart = rows.n_columns + 1 + PADDING, rows.large_category

    def visit(span: Span, totals: Floats) -> None:
        add_products(span, shift, weigh(span), totals, single=single, apart=apart)

    passes, shape = n_sets * (1 + rows.n_numbers // 32), (n_sets, size, size - len(apart))
    return _in_column_order(rows, rows.mean(_in_slices(visit, n_sets), shape, passes))


def _in_slices(add: Adder, n_sets: int) -> Adder:
    """So that the weights of many sets are held for only a few rows at a time."""

    def add_slices(span: Span, totals: Floats) -> None:
        for own in slices(span, n_sets):
            add(own, totals)

    return add if n_sets == 1 else add_slices


def gram_with_targets(rows: Sweeper, shift: Floats, levels: Floats) -> Floats | None:
    """The matrix for x = (shifted columns, 1, targets − offset − levels), from one read of X.

    None where a second read would hardly matter: for wide or scattered rows, and on a GPU.
    """
    size = rows.n_columns + 1 + len(levels)
    if rows.n_numbers < rows.n_columns or size > NARROW or rows.gpu is not None:
        return None

    def visit(span: Span, totals: Floats) -> None:
        targets = np.subtract(span.target[span.start : span.stop].T, levels[:, None], order="C")
        if len(span.offsets):
            targets -= span.offsets[span.start : span.stop]
        add_products(span, shift, by_row_weight(span), totals, targets)

    totals = rows.mean(visit, (1, size + PADDING, size + PADDING), 1 + size // 32)
    return totals[0, :size, :size]


def second_order(
    rows: Sweeper, loss: Loss, shift: Floats
) -> Callable[[Floats], tuple[Floats, Floats, Floats]]:
    """A function from parameters to the sums, gradient and Hessian, for one target.

    It is for rows in memory that are so few that setting up a sweep costs more than running it.
    """
    n_scores, size, scale = loss.n_scores, rows.n_columns + 1, 1.0 / rows.total_weight
    shape = max(1, math.comb(n_scores, 2)), size + PADDING, size + PADDING
    spans = [(span, np.empty((n_scores, span.stop - span.start))) for span in rows.spans]

    def differentiate(parameters: Floats) -> tuple[Floats, Floats, Floats]:
        sums, gradient, totals = np.zeros((2, n_scores)), np.zeros_like(parameters), np.zeros(shape)
        for span, found in spans:
            add_pass(span, loss, shift, parameters, sums, gradient, found)
            sets = found if n_scores == 1 else _pair_products(found) * span.row_weights()
            add_products(span, shift, sets, totals)
        grams = _in_column_order(rows, totals) * scale
        hessian = grams[0] if n_scores == 1 else of_all_classes(grams, n_scores)
        return sums * scale, gradient * scale, hessian

    return differentiate


def _in_column_order(rows: Sweeper, totals: Floats) -> Floats:
    """Whole matrices, with the 1 last, from the totals that `add_products` fills."""
    size, n_numbers, apart = rows.n_columns + 1, rows.n_numbers, rows.large_category
    kept = size - len(apart)
    whole = totals[:, :kept, :kept]
    if n_numbers == rows.n_columns:
        return whole
    np.copyto(whole, whole.swapaxes(1, 2), where=~np.tri(kept, dtype=bool))
    for side in (totals[:, :, :kept].swapaxes(1, 2), whole):
        side[:, n_numbers:] = np.roll(side[:, n_numbers:], -1, axis=1)
    if not apart:
        return whole
    out, rest = np.zeros((len(totals), size, size)), np.delete(np.arange(size), apart)
    levels, across = slice(apart.start, apart.stop), totals[:, -len(apart) :, :kept]
    out[:, rest[:, None], rest] = whole
    out[:, levels, rest], out[:, rest, levels] = across, across.swapaxes(1, 2)
    # An indicator is its own square.
    out[:, apart, apart] = across[..., -1]
    return out


@singledispatch
def diagonal(
    rows: Sweeper, shift: Floats, weigh: Weighting = by_row_weight, n_sets: int = 1
) -> Floats:
    """(sets, 2, columns + 1): the matrices' last rows Σ h·x, and their diagonals Σ h·x²."""

    def visit(span: Span, totals: Floats) -> None:
        for total, weights in zip(totals, weigh(span), strict=True):
            total[:, -1] += weights.sum()
            if span.n_numbers:
                _add_number_moments(
                    span.by_row, span.by_column, span.start, shift, weights.copy(), total
                )
            if not span.is_dense:
                _add_scattered_moments(span, weights.copy(), *entry_scratch(len(shift)), total)

    return rows.mean(_in_slices(visit, n_sets), (n_sets, 2, rows.n_columns + 1))


@singledispatch
def triangular_factor(rows: Sweeper, shift: Floats, weigh: Weighting = by_row_weight) -> Floats:
    """R with RᵀR the first set's matrix, but with the 1 first, by Householder QR of the rows.

    It keeps twice the digits that the matrix itself does, and costs several times as much.
    """

    def merge(upper: Floats, lower: Floats) -> Floats:
        return np.asarray(np.linalg.qr(np.vstack((upper, lower)), mode="r"))

    size, total_weight = rows.n_columns + 1, rows.total_weight

    def visit(span: Span) -> Floats:
        tiles = full_tiles(span, shift, np.sqrt(weigh(span)[0] / total_weight))
        return reduce(
            merge, (np.roll(tile, 1, axis=1) for _, tile in tiles), np.zeros((size, size))
        )

    return rows.reduced(visit, merge)


@singledispatch
def written_out(rows: Sweeper, shift: Floats, weigh: Weighting = by_row_weight) -> Floats:
    """The rows √h·x themselves: the smallest factor when columns outnumber rows."""
    out = np.empty((rows.n_rows, rows.n_columns + 1))
    top, total_weight = 0, rows.total_weight

    def tiles(span: Span) -> Iterator[Floats]:
        found = full_tiles(span, shift, np.sqrt(weigh(span)[0] / total_weight))
        return (tile for _, tile in found)

    # A tile is good only until the next is made, so those that travel are copied.
    copies = lambda span: [tile.copy() for tile in tiles(span)]  # noqa: E731
    by_span = map(tiles, rows.spans) if rows.is_in_memory else rows.each(copies)
    for tile in chain.from_iterable(by_span):
        out[top : top + len(tile)] = tile
        top += len(tile)
    return out


@kernel
def _add_number_moments(
    by_row: Any, by_column: Any, first: int, shift: Any, weights: Any, total: Any
) -> None:
    sums, squares = total[0], total[1]
    if by_row is not None:
        for i in range(len(weights)):
            row, weight = by_row[first + i], weights[i]
            for j in range(len(row)):
                weighted = weight * (row[j] - shift[j])
                sums[j] += weighted
                squares[j] += weighted * (row[j] - shift[j])
    if by_column is not None:
        for j in range(len(by_column)):
            column, own_sum, own_squares = by_column[j, first:], 0.0, 0.0
            for i in range(len(weights)):
                weighted = weights[i] * (column[i] - shift[j])
                own_sum += weighted
                own_squares += weighted * (column[i] - shift[j])
            sums[j] += own_sum
            squares[j] += own_squares


@kernel
def _add_scattered_moments(span: Any, weights: Any, columns: Any, values: Any, total: Any) -> None:
    for i in range(len(weights)):
        for entry in range(scattered_entries(span, span.start + i, columns, values)):
            weighted = weights[i] * values[entry]
            total[0, columns[entry]] += weighted
            total[1, columns[entry]] += weighted * values[entry]
