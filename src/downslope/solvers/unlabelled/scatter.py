"""The centre and covariance of the bulk of a sample, which outliers can neither move nor hide in.

1. Columns are put in robust units, and rows that are far out in any of them are set aside.
2. So are rows that stand apart along a direction of great skew. A tight group of outliers shrinks
   a covariance around itself, so the next step alone would take it for part of the bulk.
3. Rousseeuw's concentration steps find the share of rows with the least covariance determinant.
4. Every row that is not far from those is taken back in, for precision.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from downslope.arrays import Floats, Mask

# The share of normal rows that step 4 takes in.
COVERED = 0.975
_SPREADS_PER_MAD = 1.4826
_FAR_OUT = 4.0
_MOST_PEELS, _SKEW_STEPS, _SKEW_STARTS, _MOST_CONCENTRATIONS, _REWEIGHTINGS = 8, 12, 10, 12, 2
# A column is lumpy if one value holds more than this share of it.
_LUMP = 0.2
# However rare a column's other values are, a usual one among them is about 7 units away.
_RAREST = 0.02
_LEAST_VARIANCE = 1e-8


def quantile(values: Floats, weights: Floats, level: float) -> Floats:
    """Along the first axis: the least value with at least this share of the weight at or below."""
    if (weights == weights[0]).all():
        place = max(0, int(np.ceil(level * len(values) * (1 - 1e-12))) - 1)
        return np.partition(values.T, place, axis=-1)[..., place]
    return np.asarray(
        np.quantile(values, level * (1 - 1e-12), axis=0, weights=weights, method="inverted_cdf")
    )


class Units(NamedTuple):
    """Each column's median and robust spread, and the least variance it is allowed in those units.

    A column that is mostly one value would have no variance at all within the bulk.
    """

    medians: Floats
    spreads: Floats
    floors: Floats


def robust_units(cells: Floats, weights: Floats, fallback: Floats) -> Units:
    """`fallback` is the spread of a column that is constant in the sample."""
    medians, shares = quantile(cells, weights, 0.5), weights / weights.sum()
    spreads, ties = fallback.copy(), np.empty(len(medians))
    for j, column in enumerate(np.ascontiguousarray(cells.T)):
        ties[j] = np.bincount(np.unique(column, return_inverse=True)[1], shares).max()
        gaps = np.abs(column - medians[j])
        if (differs := gaps > 0).any():
            usual = quantile(gaps[differs], weights[differs], 0.5)
            among_others = np.sqrt(max(shares[differs].sum(), _RAREST)) * usual
            spreads[j] = max(_SPREADS_PER_MAD * quantile(gaps, weights, 0.5), among_others)
    return Units(medians, spreads, ((ties - _LUMP) / (1 - _LUMP)).clip(_LEAST_VARIANCE))


@dataclass(frozen=True)
class Ellipse:
    """A centre and a covariance in robust units, learned from `size` rows."""

    centre: Floats
    covariance: Floats
    size: float

    @classmethod
    def floored(cls, centre: Floats, covariance: Floats, size: float, floors: Floats) -> Ellipse:
        # Too few rows for the columns leave directions empty, in which any new row would be far.
        ridge = max(0.0, 1 - size / (3 * len(centre))) + 1e-13 * covariance.diagonal()
        return cls(centre, covariance + np.diag(floors + ridge), size)

    @cached_property
    def whitener(self) -> Floats:
        """The lower triangular W with ‖W·(z − centre)‖ a row's distance."""
        return np.tril(np.linalg.inv(np.linalg.cholesky(self.covariance)))

    def whitened(self, z: Floats) -> Floats:
        return (z - self.centre) @ self.whitener.T

    def squares(self, z: Floats) -> Floats:
        white = self.whitened(z)
        return np.asarray(np.vecdot(white, white))

    @property
    def log_volume(self) -> float:
        return -float(np.log(self.whitener.diagonal()).sum())

    @property
    def limit(self) -> float:
        """The squared distance that covers `COVERED` of new normal rows (Hotelling's T²)."""
        width = len(self.centre)
        spare = max(self.size - width, 2.0 * width, 8.0)
        return float(special.fdtri(width, spare, COVERED)) * width * (spare + width) / spare


def trimming_factor(width: int, share: float) -> float:
    """What the covariance of the innermost share of normal rows must be multiplied by."""
    if share >= 1:
        return 1.0
    return share / float(special.chdtr(width + 2, special.chdtri(width, 1 - share)))


class Scatter:
    """`z` is in robust units. `support` is the share of the weight that is trusted to be clean."""

    def __init__(self, z: Floats, weights: Floats, floors: Floats, support: float) -> None:
        # Weights count rows, unless they are so small that they can only be relative.
        self._z, self._weights = z, weights * max(1.0, len(z) / weights.sum())
        self._floors, self._support = floors, support

    def of_bulk(self) -> Ellipse:
        ellipse = self._of_support()
        is_far = ellipse.squares(self._z) > 2 * ellipse.limit
        if self._weights @ is_far <= (1 - self._support) * self._weights.sum():
            return ellipse
        # Too many to be outliers: the support ended at a gap between two parts of the bulk.
        wider = 1 - 0.4 * (1 - self._support)
        return Scatter(self._z, self._weights, self._floors, wider)._of_support()

    def _of_support(self) -> Ellipse:
        z, allowed = self._z, self._peeled()
        starts = self._ellipse(allowed).squares(z), np.vecdot(z, z)
        found = [self._concentrated(squares, allowed) for squares in starts]
        kept = found[int(found[1][0] < found[0][0] - 1e-9)][1]
        width = z.shape[1]
        share = self._weights[kept].sum() / self._weights[allowed].sum()
        ellipse = self._ellipse(kept, trimming_factor(width, share))
        for _ in range(_REWEIGHTINGS):
            kept = allowed & (ellipse.squares(z) <= ellipse.limit)
            ellipse = self._ellipse(kept, trimming_factor(width, COVERED))
        return ellipse

    def _ellipse(self, kept: Mask, factor: float = 1.0) -> Ellipse:
        z, weights = self._z[kept], self._weights[kept]
        centre = weights @ z / (size := weights.sum())
        z -= centre
        z *= np.sqrt(weights * (factor / size))[:, None]
        return Ellipse.floored(centre, z.T @ z, size, self._floors)

    def _innermost(self, outlyingness: Floats) -> Mask:
        edge = quantile(outlyingness, self._weights, self._support)
        return np.asarray(outlyingness <= edge * (1 + 1e-9))

    def _peeled(self) -> Mask:
        """The rows that are far out in no direction tried, but never fewer than the support."""
        far = np.abs(self._z).max(axis=1)
        kept = (far <= _FAR_OUT) | self._innermost(far)
        for _ in range(_MOST_PEELS):
            directions = self._skewed_directions(kept)
            along = self._z @ directions.T
            gaps = np.abs(along - quantile(along, self._weights, 0.5))
            spreads = _SPREADS_PER_MAD * quantile(gaps, self._weights, 0.5)
            gaps /= np.sqrt(spreads**2 + directions**2 @ self._floors + 1e-300)
            # A group that is too large to be outliers is a second part of the bulk.
            is_few = self._weights @ (gaps > _FAR_OUT) <= (1 - self._support) * self._weights.sum()
            far = np.maximum(far, (gaps * is_few).max(axis=1))
            before, kept = kept, (far <= _FAR_OUT) | self._innermost(far)
            if self._weights[before & ~kept].sum() <= 1e-3 * self._weights.sum():
                break
        return np.asarray(kept)

    def _skewed_directions(self, kept: Mask) -> Floats:
        """Local peaks of the third moment of the whitened rows, by the power method."""
        ellipse, weights = self._ellipse(kept), self._weights[kept]
        white = ellipse.whitened(self._z[kept])
        lengths = np.vecdot(white, white)
        pull = (weights * lengths) @ white
        others = white[np.argsort(-lengths)[:_SKEW_STARTS]]
        # A tight group lies nearer the centre than other rows do, so it pulls the other way.
        inner = (weights * (lengths <= quantile(lengths, weights, 0.1) * (1 + 1e-9))) @ white
        directions = np.vstack((pull, inner, others))
        for _ in range(_SKEW_STEPS):
            directions /= np.sqrt(np.vecdot(directions, directions))[:, None] + 1e-300
            directions = ((directions @ white.T) ** 2 * weights) @ white
        return np.asarray(directions / weights.sum() @ ellipse.whitener)

    def _concentrated(self, squares: Floats, allowed: Mask) -> tuple[float, Mask]:
        volume = np.inf
        for _ in range(_MOST_CONCENTRATIONS):
            kept = allowed & self._innermost(np.where(allowed, squares, np.inf))
            ellipse, before = self._ellipse(kept), volume
            volume = ellipse.log_volume
            if before - volume < 1e-4 * len(self._floors):
                break
            squares = ellipse.squares(self._z)
        return volume, kept
