"""How far a row lies from the bulk of the rows.

    distance² = (x − centre)ᵀ·covariance⁻¹·(x − centre)  +  Σ 2·log(largest share / its level's)

The first part is over the number and sparse columns, and the second over the categories. Both are
twice a negative log-likelihood, so they add. An indicator in the covariance would instead put a
level of one row in 1,000 as far out as 32 standard deviations.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from downslope.arrays import Floats, Indices, Mask
from downslope.errors import DataError
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span
from downslope.rows.rows import Rows
from downslope.rows.sweeps.axes import about, tiles_with_products
from downslope.rows.sweeps.second_moments import gram
from downslope.rows.threads import serial_blas
from downslope.solvers.unlabelled.options import SUPPORT
from downslope.solvers.unlabelled.samples import (
    dense,
    require_finite,
    stand_in,
    weights_of,
    working_on,
)
from downslope.solvers.unlabelled.scatter import (
    COVERED,
    Ellipse,
    Scatter,
    robust_units,
    trimming_factor,
)

MOST_MEASURES = 1000
MOST_REASONS = 3
_FEWEST_SAMPLED, _SAMPLED_PER_MEASURE, _MOST_SAMPLED_CELLS = 5000, 200, 2**22
_CELLS_SOLVED = 2**21


class Reasons(NamedTuple):
    """What makes rows odd, as (rows, reasons) arrays with the strongest reason first.

    Attributes:
        columns: Of the block; for a category, that of its first level. -1 is no reason.
        expected: The number, or the level's code, that would have been usual there.
    """

    columns: Indices
    expected: Floats


@dataclass(frozen=True, eq=False)
class Bulk:
    """The measures are a block's numbers and then its sparse columns.

    Attributes:
        whitener: (measures, measures), lower triangular: ‖whitener·(x − centre)‖ is the distance.
        surprises: For each category, what each level adds, and last what the code -1 does.
        inflation: How much further out a new row's square is, for the bulk having few rows.
    """

    centre: Floats
    whitener: Floats
    surprises: tuple[Floats, ...]
    inflation: float = 1.0

    is_calibrated = False

    @property
    def degrees(self) -> int:
        """Squared distances of normal rows are about χ² with this many degrees of freedom."""
        return len(self.centre) + len(self.surprises)

    @cached_property
    def precision(self) -> Floats:
        return self.whitener.T @ self.whitener

    def squares(self, block: Block, n_jobs: int | None = None) -> Floats:
        """Each row's squared distance."""
        squares = self._surprises_of(block).sum(axis=1)
        if len(self.centre) and block.n_rows:
            measures = Rows([_measures(block)], n_jobs)
            with serial_blas:
                squares += np.concatenate(list(measures.each(self.squared_measures)))
        return np.asarray(squares)

    def squared_measures(self, span: Span) -> Floats:
        """The first part of the distance, for a span that has no categories."""
        shift, vectors = about(self.centre, span.n_numbers, self.whitener)
        with np.errstate(over="ignore", invalid="ignore"):
            tiles = tiles_with_products(span, shift, vectors)
            return np.concatenate([np.vecdot(white, white) for _, _, white in tiles])

    def _surprises_of(self, block: Block) -> Floats:
        found = np.empty((len(self.surprises), block.n_rows))
        for j, table in enumerate(self.surprises):
            found[j] = table[np.asarray(block.codes)[:, j]]
        return found.T

    def completed(self, block: Block) -> Block:
        """The block with each NaN replaced by the number that makes its row least odd."""
        if block.numbers is None or not (absent := np.isnan(block.numbers)).any():
            return block
        numbers, counts = np.array(block.numbers), absent.sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            step = 1 + _CELLS_SOLVED // (count**2 + len(self.centre))
            for rows in np.split(alike, range(step, len(alike), step)):
                columns = absent[rows].nonzero()[1].reshape(-1, count)
                gaps = np.nan_to_num(self._gaps(block, rows), nan=0.0)
                numbers[rows[:, None], columns] = self.centre[columns] - self._excess(gaps, columns)
        return replace(block, numbers=numbers)

    def _gaps(self, block: Block, rows: Indices) -> Floats:
        parts = [np.empty((len(rows), 0)) if block.numbers is None else block.numbers[rows]]
        parts += [] if block.sparse is None else [block.sparse[rows].toarray()]
        return np.asarray(np.hstack(parts) - self.centre)

    def _excess(self, gaps: Floats, columns: Indices) -> Floats:
        """How far each row's own columns are above what its other columns predict."""
        pulls = np.take_along_axis(gaps @ self.precision, columns, axis=1)
        among = self.precision[columns[:, :, None], columns[:, None, :]]
        return np.asarray(np.linalg.solve(among, pulls[..., None])[..., 0])

    def reasons(self, block: Block, rows: Indices, limit: float) -> Reasons:
        """Free the column that brings each row nearest, and repeat while it is beyond `limit`."""
        gaps, levels = self._gaps(block, rows), self._surprises_of(block)[rows]
        picked = _strongest(gaps, levels, self.precision, limit**2)
        width, expected = len(self.centre), np.zeros(picked.shape)
        is_measure = (picked >= 0) & (picked < width)
        for count in range(1, MOST_REASONS + 1):
            alike = is_measure.sum(axis=1) == count
            inside = is_measure & alike[:, None]
            columns = picked[inside].reshape(-1, count)
            own = np.take_along_axis(gaps[alike], columns, axis=1) + self.centre[columns]
            expected[inside] = (own - self._excess(gaps[alike], columns)).ravel()
        usual = np.array([table[:-1].argmin() for table in self.surprises])
        expected[picked >= width] = usual[picked[picked >= width] - width]
        edges = np.cumsum((block.n_numbers, *block.levels))
        places = np.r_[: edges[0], edges[-1] : block.n_columns, edges[:-1], -1]
        return Reasons(places[picked], expected)


# Of no columns. It also stands in for a yardstick that has yet to be learned.
NO_BULK = Bulk(np.empty(0), np.empty((0, 0)), ())


def _strongest(gaps: Floats, levels: Floats, precision: Floats, limit: float) -> Indices:
    """Positions among the measures and then the categories. Freeing is a step of elimination."""
    n_rows, width = gaps.shape
    every, pulls = np.arange(n_rows), gaps @ precision
    left, levels = np.vecdot(pulls, gaps) + levels.sum(axis=1), levels.copy()
    pivots, steps = np.tile(precision.diagonal(), (n_rows, 1)), list[Floats]()
    picked, wanted = np.full((n_rows, MOST_REASONS), -1), np.ones(n_rows, bool)
    # A later reason must be a fair part of the whole, or far beyond the limit on its own.
    least = np.minimum(0.1 * left, 9 * limit)
    for turn in range(MOST_REASONS):
        is_open = pivots > 1e-12 * precision.diagonal()
        gains = np.hstack((pulls**2 / np.where(is_open, pivots, np.inf), levels))
        best = gains.argmax(axis=1)
        gain = gains[every, best]
        wanted &= (gain > 0) & (((left > limit) & (gain > least)) | (turn == 0))
        picked[wanted, turn] = best[wanted]
        left -= gain
        levels[best >= width, best[best >= width] - width] = 0.0
        if width:
            j, frees = np.minimum(best, width - 1), wanted & (best < width)
            root = np.sqrt(np.where(frees, pivots[every, j], np.inf))[:, None]
            steps.append((precision[j] - sum(s * s[every, j, None] for s in steps)) / root)
            pulls = pulls - steps[-1] * pulls[every, j, None] / root
            pivots -= steps[-1] ** 2
    return picked


def find_bulk(rows: Rows, support: float = SUPPORT) -> Bulk:
    """Up to 1 − `support` of the weight may be outliers."""
    width = rows.n_columns - sum(rows.levels)
    if width > MOST_MEASURES:
        raise DataError(
            f"A distance from the bulk takes up to {MOST_MEASURES:,} number columns, and there are "
            f"{width:,}. Use fewer, or their principal components."
        )
    with working_on(rows):
        means, variances = rows.moments()
        require_finite(variances)
        is_measure: Mask = np.ones(rows.n_columns, bool)
        is_measure[rows.n_numbers : rows.n_numbers + sum(rows.levels)] = False
        by_category = np.split(means[~is_measure], np.cumsum(rows.levels))[:-1]
        surprises = tuple(_surprises(shares, rows.n_rows) for shares in by_category)
        if not width:
            return replace(NO_BULK, surprises=surprises)
        measures = rows.derived(_measures) if rows.levels else rows
        bulk = _of_measures(measures, means[is_measure], variances[is_measure], support)
    return replace(bulk, surprises=surprises)


def _measures(block: Block) -> Block:
    return replace(block, codes=None, levels=())


def _surprises(shares: Floats, n_rows: int) -> Floats:
    """A level that never came counts as half a row."""
    shares = np.append(shares, 1 - shares.sum())
    rarest = min(0.5 / n_rows, shares[shares > 1e-12].min())
    return np.asarray(2 * np.log(shares.max() / np.maximum(shares, rarest)))


def _of_measures(rows: Rows, means: Floats, variances: Floats, support: float) -> Bulk:
    width = rows.n_columns
    size = max(_FEWEST_SAMPLED, min(_SAMPLED_PER_MEASURE * width, _MOST_SAMPLED_CELLS // width))
    sample = stand_in(rows, size)
    weights = weights_of(sample)
    cells, weights = dense(sample, rows.centre)[weights > 0], weights[weights > 0]
    fallback = np.where(variances > 0, np.sqrt(variances * size / 50), 1e-6 * (1 + np.abs(means)))
    medians, spreads, floors = robust_units(cells, weights, fallback)
    # Beyond this a cell is simply far, and its square would drown the sums.
    z = ((cells - medians) / spreads).clip(-1e6, 1e6)
    ellipse, origin = Scatter(z, weights, floors, support).of_bulk(), rows.centre + medians

    def in_own_units(found: Ellipse) -> Bulk:
        inflation = found.limit / float(special.chdtri(width, 1 - COVERED))
        return Bulk(origin + found.centre * spreads, found.whitener / spreads, (), inflation)

    if rows.n_rows > size:
        shift = np.where(np.arange(width) < rows.n_numbers, origin, 0.0)
        moments = _moments_within(rows, shift, in_own_units(ellipse), ellipse.limit)
        offsets = moments[-1, :-1] / moments[-1, -1]
        covariance = moments[:-1, :-1] / moments[-1, -1] - np.outer(offsets, offsets)
        covariance *= trimming_factor(width, COVERED) / np.outer(spreads, spreads)
        centre = (shift - origin + offsets) / spreads
        ellipse = Ellipse.floored(centre, covariance, moments[-1, -1] * rows.n_rows, floors)
    return in_own_units(ellipse)


def _moments_within(rows: Rows, shift: Floats, bulk: Bulk, limit: float) -> Floats:
    def weigh(span: Span) -> Floats:
        return np.asarray(span.row_weights() * (bulk.squared_measures(span) <= limit))[None]

    return np.asarray(gram(rows, shift, weigh)[0])
