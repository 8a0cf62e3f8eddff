"""Each group's share of the gradient, for errors that let the rows of a group be alike."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.objective.formulas import MULTINOMIAL
from downslope.objective.loss import Loss
from downslope.rows import Block, predict_scores
from downslope.rows.blocks.select import copy_rows
from downslope.rows.shelves import Shelf
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result

# Past this many sums, groups are pooled. Pools are independent too, and a thousand are plenty.
_MOST_SUMS, _FEWEST_POOLS = 2**21, 1_000
_MOST_RUNS = 4

Grouped = tuple[Block, NDArray[np.int32]]


class Groups(NamedTuple):
    """A problem's blocks, each with its rows' groups, which are numbered below `n_groups`."""

    blocks: Shelf[Grouped]
    n_groups: int

    def gradients(self, problem: Problem, result: Result) -> Floats:
        """(groups, parameters): Σ s·g·(x − shift, 1) over each group that has any weight."""
        n_pools = min(self.n_groups, max(_FEWEST_POOLS, _MOST_SUMS // int(np.prod(problem.shape))))
        add = partial(_summed, problem.loss, problem.shift, result.coef, result.intercept, n_pools)
        sums = self.blocks.reduced(add, operator.add, _MOST_RUNS)
        return np.asarray(sums[sums[:, -1] > 0, :-1])


def _summed(
    loss: Loss, shift: Floats, coef: Floats, intercept: Floats, n_pools: int, run: Iterator[Grouped]
) -> Floats:
    """Each pool's gradient, and then its weight."""
    from scipy.sparse import csc_array

    width = len(shift) + 1
    sums = np.zeros((n_pools, len(coef) * width + 1))
    for block, groups in run:
        weights = block.row_weights()
        # A row of weight 0 may overflow.
        rows = np.flatnonzero(weights)
        block, weights, pools = copy_rows(block, rows), weights[rows], groups[rows] % n_pools
        sums[:, -1] += np.bincount(pools, weights, n_pools)
        numbers = np.empty((len(rows), 0)) if block.numbers is None else block.numbers
        numbers = np.subtract(numbers, shift[: block.n_numbers], order="C")
        for k, slopes in enumerate(_slopes(loss, block, coef, intercept) * weights):
            adding = csc_array((slopes, pools, np.arange(len(rows) + 1)), (n_pools, len(rows)))
            parts = [adding @ numbers]
            for j, n_levels in enumerate(block.levels):
                # The code -1 gets a first column, which is dropped.
                cells = pools.astype(np.intp) * (n_levels + 1) + np.asarray(block.codes)[:, j] + 1
                table = np.bincount(cells, slopes, n_pools * (n_levels + 1))
                parts.append(table.reshape(n_pools, -1)[:, 1:])
            parts += [] if block.sparse is None else [(adding @ block.sparse).toarray()]
            parts.append(np.bincount(pools, slopes, n_pools))
            sums[:, k * width : (k + 1) * width] += np.column_stack(parts)
    return sums


def _slopes(loss: Loss, block: Block, coef: Floats, intercept: Floats) -> Floats:
    """(scores, rows)."""
    scores, target = predict_scores(block, coef, intercept), np.asarray(block.target)
    if loss.kind == MULTINOMIAL:
        return np.asarray(loss.mean(scores).T - (target == np.c_[: loss.n_scores]))
    return loss.derivatives(target, scores)[1:2]
