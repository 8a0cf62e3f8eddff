"""A start for L1 on wide rows: coordinate descent on a few columns that are copied out.

Each round takes a quadratic model of the loss, as glmnet does (Friedman, Hastie and Tibshirani
2010), and sweeps a working set. That finds nearly the right coefficients quickly, but the last
digits slowly, so other steps follow.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.formulas import HUBER, QUANTILE, SQUARED
from downslope.rows.blocks.span import sparse_part
from downslope.rows.columns import Columns
from downslope.solvers.joining import WANTED, most_urgent, urgencies
from downslope.solvers.problem import Point, Problem
from downslope.solvers.tuned.run import Log
from downslope.solvers.tuned.swept_model import SweptModel, add_combination

_MOST_ROUNDS, _MOST_MODELS = 25, 6
_FIRST_SET = 500
_FIRST_DAMPING = 0.1  # As a share of the mean curvature.
# A model is left once a burst of sweeps gains this share of what all the earlier ones did.
_ROUGH, _FINE = 1e-2, 1e-3


class _Depth(NamedTuple):
    """How far to go. Sparse sweeps are cheaper than the steps that follow, so they go further."""

    most_rows: int
    least_burst: float  # The least gain worth another burst, as a share of the objective.
    least_model: float  # And worth another model.
    few_joining: float  # The share of the kept columns that may still want to join.


_DENSE, _SPARSE = _Depth(20_000, 1e-6, 1e-3, 0.05), _Depth(3000, 1e-8, 1e-5, 0.002)


def suits_coordinates(problem: Problem) -> bool:
    rows, loss = problem.rows, problem.loss
    is_smooth = loss.n_scores == 1 and loss.kind not in (HUBER, QUANTILE)
    most_rows = min((_SPARSE if rows.is_sparse else _DENSE).most_rows, 10 * rows.n_columns)
    is_short = rows.is_in_memory and rows.n_rows <= most_rows
    return is_smooth and is_short and bool(problem.penalty.l1.any())


def start_by_coordinates(problem: Problem, log: Log, point: Point) -> Point:
    """A point no worse than this one. Each round is an epoch."""
    rows, penalty = problem.rows, problem.penalty
    working = _SparseSet(problem) if rows.is_sparse else _DenseSet(problem)
    is_tall = not rows.is_sparse and rows.n_rows > 2 * rows.n_columns
    is_settled, is_tall_squares = False, is_tall and problem.loss.kind == SQUARED
    for _ in range(_MOST_ROUNDS):
        kept = point.parameters[0, :-1] != 0
        urgency = np.where(kept, np.inf, urgencies(point.gradient[0, :-1], penalty))
        n_kept = int(np.count_nonzero(kept))
        n_joining = int(np.count_nonzero(urgency > WANTED)) - n_kept
        is_near = is_settled and n_joining <= working.depth.few_joining * n_kept
        # Least squares that keeps so many columns is going to form its whole Hessian anyway.
        is_near |= is_tall_squares and 3 * n_kept > rows.n_columns
        if is_near or not n_kept + n_joining or working.is_slow or log.is_full:
            break
        room = min(max(_FIRST_SET, 2 * n_kept), 3 * n_joining + n_kept // 4 + 20)
        working.change_to(most_urgent(urgency, n_kept + room))
        is_settled = n_joining < 0.25 * n_kept
        parameters = working.descend(point, finely=is_settled)
        # Pure L1 keeps no more columns than rows. Many more mean that sweeps are too slow here.
        is_crowded = np.count_nonzero(parameters) > 1.3 * rows.n_rows and not penalty.l2.any()
        if is_crowded and not rows.is_sparse:
            break
        if not (reached := problem.at(parameters)).value < point.value:
            break
        log.add(problem, point, 1.0)
        point = reached
    return point


class _WorkingSet:
    """Some columns, whose `_vectors` are in the form that `SweptModel` takes."""

    depth: _Depth
    _vectors: tuple[Any, Any]

    def __init__(self, problem: Problem) -> None:
        self._problem, self._source = problem, Columns(problem.rows, problem.shift)
        self._columns: Indices = np.empty(0, dtype=np.intp)
        self.is_slow = False
        self._damping = _FIRST_DAMPING * (problem.loss.can_separate and problem.rows.is_sparse)

    def descend(self, point: Point, *, finely: bool) -> Floats:
        """Parameters near the optimum on these columns."""
        problem, source = self._problem, self._source
        penalty, loss = problem.penalty.of_columns(self._columns), problem.loss
        places = np.append(self._columns, -1)

        def judge(parameters: Floats) -> tuple[float, Floats, Floats]:
            scores = parameters[-1] + source.offsets
            add_combination(*self._vectors, parameters, scores)
            values, slopes, curvatures = loss.derivatives(source.targets, scores) * source.shares
            return values.sum() + penalty.value(parameters[None, :-1]), slopes, curvatures

        here = point.parameters[0, places]
        value, slopes, curvatures = judge(here)
        patience = _FINE * (loss.kind != SQUARED) if finely else _ROUGH
        for _ in range(1 if loss.kind == SQUARED else _MOST_MODELS):
            # A rare column whose rows are all fitted has almost no curvature, and takes wild steps.
            damped = curvatures + self._damping * curvatures.sum() * source.shares
            model = SweptModel(self._vectors, penalty, damped, problem.fit_intercept)
            step = model.minimum(here, slopes, self.depth.least_burst * value, patience) - here
            self.is_slow = model.is_slow and self.depth is _DENSE
            for share in 0.25 ** np.arange(8):
                if (found := judge(here + share * step))[0] < value:
                    break
            else:
                break
            self._damping *= 0.3 if share == 1 else 10
            gain, here = value - found[0], here + share * step
            value, slopes, curvatures = found
            if self.is_slow or gain < share * (self.depth.least_model if finely else 0.1) * value:
                break
        parameters = np.zeros(problem.shape)
        parameters[0, places] = here
        return parameters


class _DenseSet(_WorkingSet):
    """It is held in float32, which is enough for a start and halves the reading."""

    depth = _DENSE

    def change_to(self, columns: Indices) -> None:
        stays = np.isin(self._columns, columns, assume_unique=True)
        fresh = columns[~np.isin(columns, self._columns, assume_unique=True)]
        vectors = self._source.take(fresh, np.float32)
        if len(stays):
            vectors = np.concatenate((self._vectors[0][stays], vectors))
        self._columns = np.concatenate((self._columns[stays], fresh))
        self._vectors = vectors, None


class _SparseSet(_WorkingSet):
    depth = _SPARSE

    def change_to(self, columns: Indices) -> None:
        self._columns, self._matrix = columns, self._source.take_sparse(columns)
        self._vectors = None, sparse_part(self._matrix)

    def descend(self, point: Point, *, finely: bool) -> Floats:
        """Rare columns often have twins. Sweeps favour the first, but the least norm shares."""
        parameters, columns = super().descend(point, finely=finely), self._columns
        if finely:
            penalty = self._problem.penalty
            mixture = np.random.default_rng(0).random(self._matrix.shape[0]) + 1.0
            marks = mixture @ self._matrix + 1j * (penalty.l1 + np.pi * penalty.l2)[columns]
            twins = np.unique(marks, return_inverse=True)[1]
            shares = np.bincount(twins, parameters[0, columns]) / np.bincount(twins)
            parameters[0, columns] = shares[twins]
        return parameters
