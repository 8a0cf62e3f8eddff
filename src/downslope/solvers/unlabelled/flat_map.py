"""A sample of clustered rows, laid out on their first two principal components."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows
from downslope.rows.sweeps.axes import coordinates
from downslope.rows.sweeps.nearest import Centres, Labels, nearest
from downslope.solvers.unlabelled.components import principal_components

_ROWS_SHOWN, _FEWEST_SHOWN, _MOST_WORK = 2000, 300, 2**20


class FlatMap(NamedTuple):
    """`points` and `centres` have two columns, which hold `shares` of the variance."""

    points: Floats
    labels: Labels
    centres: Floats
    shares: Floats
    n_rows: int


def flat_map(rows: Rows, centres: Floats, scales: Floats) -> FlatMap:
    affordable = max(_FEWEST_SHOWN, _MOST_WORK * rows.n_rows // rows.work)
    sample = rows.sample(min(rows.n_rows, _ROWS_SHOWN, affordable))
    block, count = sample.blocks[0], min(2, sample.n_rows, rows.n_columns)
    found = principal_components(sample, count, scales)
    directions, shares = np.zeros((2, rows.n_columns)), np.zeros(2)
    directions[:count], shares[:count] = found.directions * scales, found.shares
    labels = nearest(block, Centres.at(centres, scales**2, block.n_numbers))[0]
    points, marks = (coordinates(own, found.means, directions) for own in (block, Block(centres)))
    return FlatMap(points, labels, marks, shares, rows.n_rows)
