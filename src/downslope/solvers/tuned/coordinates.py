"""A start for L1 on wide, dense rows: coordinate descent on a few columns that are written out.

Each round takes a quadratic model of the loss, as glmnet does (Friedman, Hastie and Tibshirani
2010), and sweeps a working set with Anderson's extrapolation (Bertrand and Massias 2021). That
finds nearly the right coefficients quickly, but the last digits slowly, so exact steps follow.
"""

from __future__ import annotations

import math
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats, Indices
from downslope.compiled import kernel
from downslope.objective.formulas import HUBER, QUANTILE, SQUARED
from downslope.objective.penalty import Penalty
from downslope.rows.columns import Columns
from downslope.solvers.joining import WANTED, most_urgent, urgencies
from downslope.solvers.problem import Point, Problem
from downslope.solvers.tuned.run import Log

_MOST_ROWS, _MOST_SPARSE_ROWS = 20_000, 1000
_MOST_ROUNDS, _MOST_BURSTS, _SWEEPS = 25, 60, 5
_MOST_MODELS = 6
_FIRST_SET = 500
# A round ends when a burst of sweeps gains this share of what all the earlier ones did.
_ROUGH = 0.01
_SETTLED = 1e-6
# The exact steps take over once so small a share of the kept columns wants to join.
_FEW_JOINING = 0.05


def suits_coordinates(problem: Problem) -> bool:
    rows, loss = problem.rows, problem.loss
    is_smooth = loss.n_scores == 1 and loss.kind not in (HUBER, QUANTILE)
    is_short = rows.n_rows <= min(_MOST_ROWS, 10 * rows.n_columns)
    is_dense = rows.is_in_memory and (not rows.is_sparse or rows.n_rows <= _MOST_SPARSE_ROWS)
    return is_smooth and is_short and is_dense and bool(problem.penalty.l1.any())


def start_by_coordinates(problem: Problem, log: Log, point: Point) -> Point:
    """A point no worse than this one. Each round is an epoch."""
    working, n_rows = _WorkingSet(problem), problem.rows.n_rows
    for _ in range(_MOST_ROUNDS):
        kept = point.parameters[0, :-1] != 0
        urgency = np.where(kept, np.inf, urgencies(point.gradient[0, :-1], problem.penalty))
        n_kept = int(np.count_nonzero(kept))
        n_joining = int(np.count_nonzero(urgency > WANTED)) - n_kept
        is_near = working.is_settled and n_joining <= _FEW_JOINING * n_kept
        if is_near or working.is_slow or log.is_full:
            break
        room = min(max(_FIRST_SET, 2 * n_kept), 3 * n_joining + n_kept // 4 + 20)
        working.change_to(most_urgent(urgency, n_kept + room))
        parameters = working.descend(point, finely=n_joining < 0.25 * n_kept)
        # Pure L1 keeps no more columns than rows. Many more mean that sweeps are too slow here.
        if np.count_nonzero(parameters) > 1.3 * n_rows and not problem.penalty.l2.any():
            break
        if not (reached := problem.at(parameters)).value < point.value:
            break
        log.add(problem, point, 1.0)
        point = reached
    return point


class _WorkingSet:
    """The columns are held in float32, which is enough for a start and halves the reading."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._source = problem, Columns(problem.rows, problem.shift)
        self._columns: Indices = np.empty(0, dtype=np.intp)
        self._vectors = self._source.take(self._columns, np.float32)
        self.is_settled = self.is_slow = False

    def change_to(self, columns: Indices) -> None:
        stays = np.isin(self._columns, columns, assume_unique=True)
        fresh = columns[~np.isin(columns, self._columns, assume_unique=True)]
        self._columns = np.concatenate((self._columns[stays], fresh))
        self._vectors = np.concatenate((self._vectors[stays], self._source.take(fresh, np.float32)))

    def descend(self, point: Point, *, finely: bool) -> Floats:
        """Parameters near the optimum on these columns."""
        problem, source = self._problem, self._source
        penalty, loss = problem.penalty.of_columns(self._columns), problem.loss
        places = np.append(self._columns, -1)

        def judge(parameters: Floats) -> tuple[float, Floats, Floats]:
            scores = parameters[-1] + source.offsets
            _add_combination(self._vectors, parameters, scores)
            values, slopes, curvatures = loss.derivatives(source.targets, scores) * source.shares
            return values.sum() + penalty.value(parameters[None, :-1]), slopes, curvatures

        here = point.parameters[0, places]
        value, slopes, curvatures = judge(here)
        enough = _SETTLED * value if finely else None
        for _ in range(1 if loss.kind == SQUARED else _MOST_MODELS):
            model = _Model(self._vectors, penalty, curvatures, problem.fit_intercept)
            step = model.minimum(here, slopes, enough) - here
            self.is_slow = model.is_slow
            for share in 0.25 ** np.arange(8):
                if (found := judge(here + share * step))[0] < value:
                    break
            else:
                break
            gain, here = value - found[0], here + share * step
            value, slopes, curvatures = found
            if self.is_slow or gain < (1e-3 if finely else 0.1) * value:
                break
        self.is_settled = finely
        parameters = np.zeros(problem.shape)
        parameters[0, places] = here
        return parameters


class _Model:
    """A quadratic in the rows' scores, plus the penalty. Centring takes the intercept out of it.

    A state is the coefficients followed by the model's slope in each row's score.
    """

    def __init__(self, vectors: Floats, penalty: Penalty, curvatures: Floats, centre: bool) -> None:
        self._penalty, self._curvatures = penalty, curvatures + 1e-9 * curvatures.mean() + 1e-300
        self.is_slow = False
        self._per_intercept = centre / self._curvatures.sum()
        self._means, spreads = np.empty((2, len(vectors)))
        _measure(vectors, self._curvatures, self._per_intercept, self._means, spreads)
        self._fixed = vectors, self._curvatures, self._means, spreads, penalty.l1, penalty.l2

    def minimum(self, start: Floats, slopes: Floats, enough: float | None) -> Floats:
        """Sweep until a burst gains less than `enough`, or else little beside the earlier ones."""
        size = len(start) - 1
        level = -slopes.sum() * self._per_intercept
        states = np.empty((_SWEEPS + 1, size + len(slopes)))
        states[0] = np.append(start[:-1], slopes + level * self._curvatures)
        first = last = self._value(states[0])
        for _ in range(_MOST_BURSTS):
            _sweep(*self._fixed, self._penalty.positive, states)
            value, states[0] = min(
                ((self._value(own), own) for own in (states[-1], self._extrapolated(states))),
                key=itemgetter(0),
            )
            if not last - value > (_ROUGH * (first - value) if enough is None else enough):
                break
            last = value
        else:
            self.is_slow = True
        coef = states[0, :size]
        return np.append(coef, start[-1] + level - self._means @ (coef - start[:-1]))

    def _value(self, state: Floats) -> float:
        coef, slopes = state[None, : len(self._means)], state[len(self._means) :]
        if self._penalty.positive and coef.min() < 0:
            return np.inf
        return float(0.5 * slopes @ (slopes / self._curvatures) + self._penalty.value(coef))

    def _extrapolated(self, states: Floats) -> Floats:
        """The mixture of the states whose mixture of moves is shortest."""
        moves = np.diff(states[:, len(self._means) :], axis=0)
        _, mixture, failed = lapack.dposv(moves @ moves.T, np.ones(len(moves)))
        return np.asarray(states[-1] if failed else mixture / mixture.sum() @ states[1:])


@kernel
def _measure(vectors: Any, weights: Any, per_weight: float, means: Any, spreads: Any) -> None:
    for j in range(len(vectors)):
        column, total, squares = vectors[j], 0.0, 0.0
        for i in range(len(column)):
            total += weights[i] * column[i]
            squares += weights[i] * column[i] * column[i]
        means[j] = total * per_weight
        spread = squares - means[j] * total
        spreads[j] = spread if spread > 1e-10 * squares else 0.0


@kernel
def _add_combination(vectors: Any, amounts: Any, out: Any) -> None:
    for j in range(len(vectors)):
        column, amount = vectors[j], amounts[j]
        for i in range(len(column) if amount else 0):
            out[i] += amount * column[i]


@kernel
def _sweep(
    vectors: Any,
    curvatures: Any,
    means: Any,
    spreads: Any,
    l1: Any,
    l2: Any,
    positive: bool,
    states: Any,
) -> None:
    """Fill each state by a sweep from the one before. Only the first visits coefficients at 0."""
    for turn in range(1, len(states)):
        for i in range(states.shape[1]):
            states[turn, i] = states[turn - 1, i]
        coef, slopes = states[turn, : len(vectors)], states[turn, len(vectors) :]
        for j in range(len(vectors)):
            if not spreads[j] or (turn > 1 and not coef[j]):
                continue
            column, slope = vectors[j], 0.0
            for i in range(len(column)):
                slope += column[i] * slopes[i]
            pull = spreads[j] * coef[j] - slope
            excess = max((pull if positive else abs(pull)) - l1[j], 0.0)
            new = math.copysign(excess, pull) / (spreads[j] + l2[j])
            move, mean, coef[j] = new - coef[j], means[j], new
            for i in range(len(column) if move else 0):
                slopes[i] += move * curvatures[i] * (column[i] - mean)
