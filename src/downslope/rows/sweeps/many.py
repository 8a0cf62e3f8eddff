"""Products of the rows with many vectors at once, which BLAS does far faster than one by one.

A vector holds a number for each column less `shift`, and then one for the intercept's 1.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from downslope.arrays import Floats
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.expand import number_tiles
from downslope.rows.sweeps.sweep import Sweeper

_MOST_CELLS = 2**19
_ALONE = 1e-12


def product_tiles(span: Span, shift: Floats, vectors: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield (rows of the block, x·vectors), for (columns + 1, count) vectors in C order."""
    for_numbers = vectors if span.is_dense else vectors[np.r_[: span.n_numbers, -1]]
    height = max(64, _MOST_CELLS // max(1, vectors.shape[1]))
    for first, tile in number_tiles(span, shift, np.ones(span.stop - span.start)):
        for top in range(0, len(tile), height):
            products = tile[top : top + height] @ for_numbers
            here = slice(first + top, first + top + len(products))
            if span.codes is not None:
                for edge, codes in zip(span.edges, span.codes[here].T, strict=False):
                    products += vectors[edge + codes] * (codes >= 0)[:, None]
            if span.sparse is not None:
                products += _sparse_rows(span, here, len(shift)) @ vectors[span.edges[-1] : -1]
            yield here, products


def squared_lengths(rows: Sweeper, shift: Floats, vectors: Floats) -> Floats:
    """‖x·vectors‖² for each row."""
    vectors = np.ascontiguousarray(vectors)

    def visit(span: Span) -> Floats:
        tiles = product_tiles(span, shift, vectors)
        return np.concatenate([np.einsum("ij,ij->i", tile, tile) for _, tile in tiles])

    return np.concatenate([np.empty(0), *rows.each(visit)])


def left_out_errors(
    rows: Sweeper,
    shift: Floats,
    basis: Floats,
    gains: Floats,
    levels: Floats,
    moves: Floats,
    out: Floats,
) -> Floats:
    """(models, targets) weighted sums of squared residuals, each over 1 less its row's leverage.

    With z = x·basis, a model predicts levels[target] + z·moves[model, target] and gives a row the
    leverage weight·z²·gains[model]. `out`, unless empty, gets (rows, models, targets) residuals.
    """
    basis, directions = np.ascontiguousarray(basis), moves.reshape(-1, moves.shape[-1]).T
    keeps = bool(out.size)

    def visit(span: Span) -> tuple[Floats, Floats]:
        weights, total = span.row_weights(), np.zeros(moves.shape[:2])
        kept = np.empty((len(weights) * keeps, *total.shape))
        for here, z in product_tiles(span, shift, basis):
            inside = slice(here.start - span.start, here.stop - span.start)
            residuals = (z @ directions).reshape(-1, *total.shape)
            np.subtract((net_targets(span, here) - levels)[:, None], residuals, out=residuals)
            z *= z
            spare = 1.0 - z @ gains.T * weights[inside, None]
            if spare.min() < _ALONE:
                # A row that has an unpenalised column to itself says nothing about any penalty.
                spare[spare.max(axis=1) < _ALONE] = np.inf
            with np.errstate(all="ignore"):
                residuals /= spare[:, :, None]
                if keeps:
                    kept[inside] = residuals
                total += np.tensordot(weights[inside], np.square(residuals, out=residuals), 1)
        return total, kept

    errors, top = np.zeros(moves.shape[:2]), 0
    for total, kept in rows.each(visit):
        errors += total
        out[top : top + len(kept)] = kept
        top += len(kept)
    return errors


def net_targets(span: Span, here: slice) -> Floats:
    """(rows, targets): what x·w + b has to match once the offsets are taken off."""
    return span.target[here] - span.offsets[here, None] if len(span.offsets) else span.target[here]


def _sparse_rows(span: Span, here: slice, n_columns: int) -> Floats:
    from scipy.sparse import csr_array

    values, columns, starts = span.sparse
    starts = starts[here.start : here.stop + 1].astype(np.int64)
    entries = slice(starts[0], starts[-1])
    parts = values[entries], columns[entries].astype(np.int64), starts - starts[0]
    return csr_array(parts, (len(starts) - 1, n_columns - span.edges[-1]))  # type: ignore[no-any-return]
