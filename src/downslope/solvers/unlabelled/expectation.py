"""How far one column of a row lies from what a model of the other columns predicts.

A number gets Huber's loss, and its distance is the miss in robust standard deviations. A category,
or a number with two values, gets logistic loss, and its squared distance is twice the logarithm of
how much likelier the likeliest class is. Huber's loss alone would still follow a row whose other
columns are far out, so such rows are weighted down by their distance from the bulk.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from downslope.arrays import Floats, Indices
from downslope.errors import DataError
from downslope.objective.loss import Loss
from downslope.objective.penalty import Penalty
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import take_columns
from downslope.rows.rows import Rows
from downslope.rows.sweeps.predict import predict_scores
from downslope.solvers.dispatch import solve
from downslope.solvers.options import Descent
from downslope.solvers.problem import Problem
from downslope.solvers.unlabelled.bulk import MOST_MEASURES, Reasons, find_bulk
from downslope.solvers.unlabelled.cutoff import choose_limit
from downslope.solvers.unlabelled.samples import require_finite, stand_in, weights_of, working_on
from downslope.solvers.unlabelled.scatter import quantile, robust_units

MOST_CLASSES = 100
_SAMPLED = 20_000
# Misses beyond this many spreads take no part in the second fit.
_WILD = 5.0


@dataclass(frozen=True, eq=False)
class Expectation:
    """A model of one column of a block.

    Attributes:
        column: The target's column; for a category, that of its first level.
        values: The two values of a number that is taken as two classes.
        coef: (scores, the other columns).
        spread: Of a number's misses.
    """

    column: int
    values: tuple[float, ...]
    coef: Floats
    intercept: Floats
    spread: float

    degrees, inflation = 1, 1.0

    @property
    def is_calibrated(self) -> bool:
        return not self.spread

    def squares(self, block: Block, n_jobs: int | None = None) -> Floats:
        """Each row's squared distance."""
        others = _split(block, self.column, self.values)
        target, scores = np.asarray(others.target), self._scores(others, n_jobs)
        with np.errstate(over="ignore", invalid="ignore"):
            if scores.shape[1] == 1:
                return np.asarray(((target - scores[:, 0]) / self.spread) ** 2)
            own = scores[np.arange(len(scores)), np.nan_to_num(target).clip(0).astype(np.intp)]
            # A class that training never saw is less likely than any that it did.
            own = np.where(target < 0, scores.min(axis=1) - _WILD**2, own)
            return np.asarray(2 * (scores.max(axis=1) - own) + 0 * target)  # NaN must show.

    def reasons(self, block: Block, rows: Indices, limit: float) -> Reasons:
        scores = self._scores(_split(block, self.column, self.values))[rows]
        classes = np.array(self.values or range(scores.shape[1]), np.float64)
        expected = scores[:, 0] if scores.shape[1] == 1 else classes[scores.argmax(axis=1)]
        return Reasons(np.full((len(rows), 1), self.column), expected[:, None])

    def _scores(self, others: Block, n_jobs: int | None = None) -> Floats:
        """One prediction a row, or one score a class."""
        scores = predict_scores(others, self.coef, self.intercept, n_jobs)
        is_binary = len(self.coef) == 1 and not self.spread
        return np.hstack((np.zeros_like(scores), scores)) if is_binary else scores


def _category_at(n_numbers: int, levels: tuple[int, ...], column: int) -> int | None:
    firsts = np.cumsum((n_numbers, *levels))[:-1].tolist()
    return firsts.index(column) if column in firsts else None


def _split(block: Block, column: int, values: tuple[float, ...]) -> Block:
    """The other columns, with this one as their target."""
    category = _category_at(block.n_numbers, block.levels, column)
    width = 1 if category is None else block.levels[category]
    others = take_columns(block, np.r_[:column, column + width : block.n_columns].astype(np.intp))
    if category is not None:
        codes = np.asarray(block.codes)
        levels = block.levels[:category] + block.levels[category + 1 :]
        rest = np.delete(codes, category, axis=1) if levels else None
        others, target = replace(others, codes=rest, levels=levels), codes[:, category] * 1.0
    elif column < block.n_numbers:
        target = np.asarray(block.numbers)[:, column].astype(np.float64)
    else:
        own = block.sparse[:, [column - block.n_numbers - sum(block.levels)]]
        target = own.toarray()[:, 0].astype(np.float64)
    if values:
        classes = np.select([target == values[0], target == values[1]], [0.0, 1.0], -1.0)
        target = np.where(np.isfinite(target), classes, np.nan)
    return replace(others, target=target)


def find_expectation(rows: Rows, column: int, support: float) -> Expectation:
    category = _category_at(rows.n_numbers, rows.levels, column)
    n_classes = 0 if category is None else rows.levels[category]
    if n_classes > MOST_CLASSES:
        raise DataError(f"The target has {n_classes:,} levels, and may have {MOST_CLASSES}.")
    if rows.n_columns == max(1, n_classes):
        raise DataError("There is no other column to predict the target from.")
    values = () if n_classes else _two_values(rows, column)

    def labelled(block: Block) -> Block:
        others = _split(block, column, values)
        weights = block.row_weights()
        if not (n_classes or values):
            return replace(others, weights=weights)
        target = np.asarray(others.target)
        return replace(others, target=target.clip(0), weights=weights * (target >= 0))

    known = _without_leverage(rows.derived(labelled), support)
    if n_classes or values:
        coef, intercept = _fit(known, Loss.logistic(max(2, n_classes)), strength=1.0)
        return Expectation(column, values, coef, intercept, 0.0)
    known = _without_loners(known)
    coef, intercept = _fit(known, Loss.huber(), strength=0.0)
    reach = _WILD * _spread(known, coef, intercept)

    def tame(block: Block, first: tuple[Floats, Floats] = (coef, intercept)) -> Block:
        is_near = np.abs(np.asarray(block.target) - predict_scores(block, *first)[:, 0]) <= reach
        return replace(block, weights=np.asarray(block.weights) * is_near)

    coef, intercept = _fit(known.derived(tame), Loss.squared(), strength=0.0)
    return Expectation(column, (), coef, intercept, _spread(known, coef, intercept))


def _two_values(rows: Rows, column: int) -> tuple[float, ...]:
    def few(block: Block) -> Floats:
        target = np.asarray(_split(block, column, ()).target)
        target = target if block.weights is None else target[block.weights > 0]
        return np.unique(target)[:3]

    values = np.unique(np.concatenate(list(rows.by_block(few))))
    return tuple(values.tolist()) if len(values) == 2 else ()


def _without_leverage(rows: Rows, support: float) -> Rows:
    """Mallows's weights, from the number columns."""
    if not 0 < rows.n_columns - sum(rows.levels) <= MOST_MEASURES:
        return rows
    found = find_bulk(rows, support)
    bulk = replace(found, surprises=())
    usual = max(choose_limit(rows, bulk, None) ** 2, float(special.chdtri(bulk.degrees, 0.01)))

    def damped(block: Block) -> Block:
        factors = (usual / np.maximum(bulk.squares(block), usual)) ** 2
        return replace(block, weights=block.weights * np.maximum(factors, 1e-200))

    return rows.derived(damped)


def _fit(rows: Rows, loss: Loss, strength: float) -> tuple[Floats, Floats]:
    """`strength` 1 is a standard normal prior on each standardised coefficient."""
    with working_on(rows):
        variances = rows.moments()[1]
        require_finite(variances)
    # With rows hardly more than coefficients, a model could fit every one of them and miss none.
    strength = max(strength / rows.n_rows, 0.1 * (rows.n_rows < 3 * rows.n_columns))
    penalty = Penalty(np.zeros(rows.n_columns), strength * variances)
    result = solve(Problem(rows, loss, penalty), Descent())
    return result.coef, result.intercept


def _without_loners(rows: Rows) -> Rows:
    """A row that has a column or a level to itself would be fitted exactly, however wild it is."""
    usual = rows.centre[: rows.n_numbers]

    def flags(block: Block) -> Block:
        """1 wherever a cell is off its column's usual value."""
        numbers = None if block.numbers is None else (block.numbers != usual).astype(np.float32)
        sparse = None if block.sparse is None else (block.sparse != 0).astype(np.float64)
        weights = (np.asarray(block.weights) > 0).astype(np.float64)
        return Block(numbers, block.codes, block.levels, sparse, weights=weights)

    def count(block: Block) -> Floats:
        own = Rows([flags(block)], 1)
        return own.moments()[0] * own.total_weight if own.total_weight else np.zeros(own.n_columns)

    is_private = np.rint(sum(rows.by_block(count))) == 1
    if not 0 < is_private.sum() < rows.n_rows / 4:
        return rows

    def without(block: Block) -> Block:
        is_alone = predict_scores(flags(block), 1.0 * is_private[None], np.zeros(1))[:, 0] > 0
        return replace(block, weights=np.asarray(block.weights) * ~is_alone)

    return rows.derived(without)


def _spread(rows: Rows, coef: Floats, intercept: Floats) -> float:
    sample = stand_in(rows, _SAMPLED)
    target = np.concatenate([np.asarray(block.target) for block in sample.blocks])
    scores = np.concatenate([predict_scores(block, coef, intercept) for block in sample.blocks])
    weights = weights_of(sample)
    misses = (target[:, None] - scores)[weights > 0]
    weights, own = weights[weights > 0], target[weights > 0]
    # The rows of a target that is mostly one value all miss alike, but for rounding.
    is_usual = own == quantile(own, weights, 0.5)
    if weights[is_usual].sum() > 0.5 * weights.sum():
        misses[is_usual] = quantile(misses[is_usual, 0], weights[is_usual], 0.5)
    units = robust_units(misses, weights, np.zeros(1))
    spread = max(units.spreads[0], abs(units.medians[0]))
    # An exact fit leaves only rounding, which is no anomaly.
    return float(max(spread, 1e-9 * np.median(np.abs(own)), 1e-9 * np.std(scores), 1e-150))
