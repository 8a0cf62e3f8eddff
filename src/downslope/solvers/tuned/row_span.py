"""An L2 penalty on more columns than rows, solved with one unknown a row.

The optimal coefficients are a combination of the rows, Zᵀ·a, so the scores and the penalty depend
on the data only through K = Z·Zᵀ. Least squares is then one linear system. For another loss,
K = L·Lᵀ, and the square matrix L stands in for the data.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from downslope.arrays import Floats
from downslope.objective.formulas import HUBER, QUANTILE, SQUARED
from downslope.objective.penalty import Penalty
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.problem import EPSILON, Problem
from downslope.solvers.result import Result
from downslope.solvers.tuned.dual import Dual
from downslope.solvers.tuned.ladder import named_constants

# With fewer, the columns' own matrix is as cheap, and gives full precision.
FEWEST_COLUMNS = 65
# With more, a descent on sparse rows ends before K is factorised.
_FEW_SPARSE_ROWS = 400
# K squares the data's condition. Above these reciprocals, eight digits are left, or ten.
_CLEAR, _CLEAR_TO_POLISH = 1e-8, 1e-6


def suits_row_span(problem: Problem) -> bool:
    rows, penalty, loss = problem.rows, problem.penalty, problem.loss
    is_squared = loss.kind == SQUARED
    is_wide = rows.n_columns >= max(FEWEST_COLUMNS, rows.n_rows * (1 if is_squared else 1.5))
    if not (is_wide and rows.is_in_memory and rows.n_rows < MOST_PARAMETERS and penalty.is_smooth):
        return False
    if not penalty.l2.all():
        is_modest = not rows.is_sparse or rows.n_rows * rows.n_columns <= MOST_PARAMETERS**2
        return is_squared and is_modest and not penalty.l2.any()
    if rows.is_sparse:
        return is_squared and rows.n_rows <= _FEW_SPARSE_ROWS
    passes = rows.n_rows / 45 * (1 + rows.n_rows / rows.n_columns * (1 if is_squared else 5))
    return passes < 10 or loss.kind in (HUBER, QUANTILE) or _passes_to_descend(problem) > passes


def _passes_to_descend(problem: Problem) -> float:
    """Few are needed where the penalty outweighs the curvature along a typical row."""
    loss, level = problem.loss, problem.plain_parameters[:, -1]
    curvature = 0.1 if loss.classifies else loss.derivatives(loss.mean(level), level)[2, 0]
    ratio = curvature * (problem.rows.moments()[1] / problem.penalty.l2).sum() / problem.rows.n_rows
    return float(8 + 4 * np.sqrt(ratio))


class RowSpan(Dual):
    """The dual with K formed.

    Attributes:
        products: K.
        clear: The least reciprocal condition at which an answer from K is precise enough.
    """

    def __init__(self, problem: Problem, *, polish: bool) -> None:
        super().__init__(problem)
        self.clear = _CLEAR_TO_POLISH if polish else _CLEAR
        self.products = self.source.row_products(self.scale)
        if not np.isfinite(self.products.trace()):
            problem.refuse_overflow()

    def least_squares(self) -> Result | None:
        """The optimum, or None if rounding in K could matter."""
        lower, is_clear = self._factorised(self._system(self.products))
        if not is_clear:
            return None
        return self.result_of(lapack.dpotrs(lower, self._targets.T, lower=True)[0].T)

    @property
    def is_clear(self) -> bool:
        """Whether the optimum of `reduced` is the true one, and not only near it."""
        return self._factor[1]

    @cached_property
    def reduced(self) -> Problem:
        """The same problem, with as many columns as rows."""
        problem, source = self._problem, self.source
        size, targets = len(source.ones), source.targets[0]
        block = Block(
            np.divide(self._factor[0], source.ones[:, None], order="C"),
            target=targets,
            weights=source.shares,
            offsets=source.offsets if problem.rows.has_offsets else None,
        )
        penalty = Penalty(np.zeros(size), np.full(size, self.ridge))
        rows = Rows([block], problem.rows.n_threads)
        return Problem(rows, problem.loss, penalty, problem.fit_intercept)

    def narrowed(self, result: Result) -> Result:
        """A model of the whole problem as one of `reduced` with the same scores."""
        parameters = self._problem.from_user(result.coef, result.intercept)
        scores = self.source.scores(parameters) - parameters[:, -1:] * self.source.ones
        coef = solve_triangular(self._factor[0], scores.T, lower=True, check_finite=False).T
        return replace(result, coef=coef, intercept=parameters[:, -1])

    def widened(self, result: Result) -> Result:
        """A model of `reduced` as one of the whole problem."""
        lower = self._factor[0]
        amounts = solve_triangular(lower, result.coef.T, "T", lower=True, check_finite=False).T
        parameters = self._parameters(self.source.products(amounts), result.intercept)
        coef, intercept = self._problem.to_user(parameters)
        history = replace(result.history, coef=None, intercept=None)
        constant = named_constants(self._problem, self._constant)
        model = replace(result, coef=coef, intercept=intercept, history=history)
        return replace(model, constant=constant, dependent=())

    @cached_property
    def _factor(self) -> tuple[Floats, bool]:
        lower, is_clear = self._factorised(self.products.copy())
        damping = len(lower) * EPSILON * self.products.diagonal().max() + 1e-300
        while not lower.diagonal().min() > 0:
            lower, _ = self._factorised(self.products + damping * np.eye(len(lower)))
            damping *= 10
        return lower, is_clear

    def _factorised(self, matrix: Floats) -> tuple[Floats, bool]:
        """Its lower factor, whose diagonal is not positive if there is none, and if it is clear."""
        norm = max(lapack.dlange("1", own.T) for own in (matrix, self.products))
        lower, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            return np.zeros_like(lower), False
        return lower, bool(norm > 1e-200 and lapack.dpocon(lower, norm, "L")[0] > self.clear)
