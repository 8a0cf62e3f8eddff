"""The distance beyond which a row is called an anomaly."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy import special

from downslope.arrays import Floats, Indices
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows
from downslope.solvers.unlabelled.bulk import Reasons

# The share of normal rows that the automatic limit leaves beyond it.
FALSE_ALARMS = 0.001
_MOST_SKEW = 3.0
_ROWS_SORTED = 2**17
# Many rows' distances are rounded up to 10 bits, so that their tally stays small.
_BITS_DROPPED = 42


class Yardstick(Protocol):
    """What measures how odd a row is."""

    @property
    def degrees(self) -> int: ...

    @property
    def inflation(self) -> float: ...

    @property
    def is_calibrated(self) -> bool:
        """Whether a distance already says how rare its row is, whatever the others' are."""

    def squares(self, block: Block, n_jobs: int | None = None) -> Floats: ...

    def reasons(self, block: Block, rows: Indices, limit: float) -> Reasons: ...


def choose_limit(rows: Rows, yardstick: Yardstick, share: float | None) -> float:
    """The distance that this share of the weight lies beyond, or for None, that stands out.

    What stands out is rare among normal rows, and also beyond the tail that the middle of these
    distances suggests: real columns are skewed, and a normal limit alone would flag many rows.
    """

    def normal(level: float) -> float:
        return float(np.sqrt(special.chdtri(yardstick.degrees, 1 - level)))

    rare = normal(1 - FALSE_ALARMS) * float(np.sqrt(yardstick.inflation))
    if share is None and yardstick.is_calibrated:
        return rare
    distances, ends = _tally(rows, yardstick)

    def at(level: float) -> float:
        return float(distances[min(int(ends.searchsorted(level * (1 - 1e-12))), len(ends) - 1)])

    if share is not None:
        edge = at(1 - share)
        beyond = distances[distances > edge]
        # Halfway to the next, so that rounding cannot move a row across.
        return float((edge + beyond[0]) / 2 if len(beyond) else edge) * (1 + 1e-12)
    # Distances are taken as a power of normal rows', through their median and upper quartile.
    upper = at(0.75)
    # If most rows fit exactly, the median says nothing of the tail.
    middle = max(at(0.5), upper / _MOST_SKEW)
    steps = np.log(normal(1 - FALSE_ALARMS) / normal(0.5)) / np.log(normal(0.75) / normal(0.5))
    reach = (middle + 0.1) * ((upper + 0.1) / (middle + 0.1)) ** steps
    return float(max(rare, reach))


def _tally(rows: Rows, yardstick: Yardstick) -> tuple[Floats, Floats]:
    """Distinct distances in rising order, and the share of the weight at or below each."""
    is_rounded, n_jobs = rows.n_rows > _ROWS_SORTED, rows.n_threads

    def visit(block: Block) -> tuple[Floats, Floats]:
        distances = np.sqrt(yardstick.squares(block, n_jobs))
        weights = block.row_weights()
        distances, weights = distances[weights > 0], weights[weights > 0]
        if not is_rounded or not len(distances):
            return distances, weights
        bins = (distances.clip(1e-9, 1e30).view(np.int64) >> _BITS_DROPPED) + 1
        totals = np.bincount(bins - (lowest := bins.min()), weights)
        used = np.flatnonzero(totals)
        return ((used + lowest) << _BITS_DROPPED).view(np.float64), totals[used].astype(np.float64)

    distances, weights = np.empty(0), np.empty(0)
    for own, own_weights in rows.by_block(visit):
        distances, places = np.unique(np.append(distances, own), return_inverse=True)
        weights = np.bincount(places, np.append(weights, own_weights)).astype(np.float64)
    return distances, np.cumsum(weights) / weights.sum()
