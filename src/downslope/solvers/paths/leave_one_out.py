"""Ridge regression's exact leave-one-out residuals, for many strengths at the cost of one fit.

Leaving a row out turns its residual r into r / (1 − h), where h is the row's leverage.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from downslope.errors import OptionError
from downslope.objective.loss import Floats
from downslope.rows.columns import Columns
from downslope.rows.many import left_out_errors
from downslope.rows.select import Indices
from downslope.rows.threads import in_order, serial_blas
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.paths.path import Stop
from downslope.solvers.paths.quadratic import Quadratic, Spectrum
from downslope.solvers.problem import Problem

_CELLS_A_PIECE = 2**21
# Below this share of the largest eigenvalue, the others have fewer than seven digits.
_WEAK = 1e-9


class LeftOut(NamedTuple):
    squared_errors: Floats  # (strengths, targets) weighted sums
    residuals: Floats  # (rows, strengths, targets), if they were to be kept
    # What was worked out on the way that helps to fit all rows: the loss, or each optimum.
    quadratic: Quadratic | None = None
    optimum: Callable[[int], Stop | None] = lambda _: None


def leave_one_out(problem: Problem, strengths: Floats, *, keep: bool) -> LeftOut:
    """How well each row is predicted from the others.

    The penalty stays as it is against the summed loss, and a row goes with all of its weight.
    """
    rows = problem.rows
    if min(rows.n_rows, rows.n_columns) >= MOST_PARAMETERS:
        raise OptionError(
            f"Leave-one-out needs fewer than {MOST_PARAMETERS:,} rows or columns, and X is "
            f"{rows.n_rows:,} × {rows.n_columns:,}. Pass a number of folds, such as cv=5."
        )
    origin = problem.intercept_only.parameters
    with serial_blas, np.errstate(all="ignore"):
        if rows.n_columns + 1 >= rows.n_rows:
            return _through_rows(problem, strengths)
        quadratic = Quadratic.of(problem)
        basis, gains = Spectrum.of(problem, quadratic, strengths)
        moves = -gains[:, None] * (quadratic.gradient @ basis)
        # One more direction carries the intercept that the moves start from.
        basis = np.column_stack((basis, np.arange(len(basis)) == rows.n_columns))
        moves = np.insert(moves, moves.shape[2], origin[:, -1], axis=2)
        # The Hessian of the mean squared error is 2/S times the sum that leverage is defined by.
        gains = np.pad(gains * (2.0 / rows.total_weight), ((0, 0), (0, 1)))
        residuals = np.empty((rows.n_rows * keep, *moves.shape[:2]))
        errors = left_out_errors(rows, problem.shift, basis, gains, moves, residuals)
    return LeftOut(errors, residuals, quadratic)


def _through_rows(problem: Problem, strengths: Floats) -> LeftOut:
    """With G = (X·Xᵀ + s)⁻¹, the residual is (G·y)ᵢ / Gᵢᵢ, which never takes h from a nearby 1."""
    source = Columns(problem.rows, problem.shift)
    values, vectors = _row_spectrum(problem, source, float(strengths.min()))
    gains = 1 / (values + strengths[:, None])
    along = gains[:, None] * (source.targets @ vectors)
    found = np.tensordot(vectors, along, (1, 2)) / (vectors**2 @ gains.T)[:, :, None]
    # A row that has an unpenalised column to itself says nothing about any penalty.
    found[np.linalg.norm(vectors, axis=1) < _WEAK] = 0.0
    residuals = np.zeros((problem.rows.n_rows, *found.shape[1:]))
    residuals[source.kept] = found / source.ones[:, None, None]

    def optimum(index: int) -> Stop | None:
        """The coefficients are 2·diag(l2)⁻¹·Xᵀ·G·y."""
        if problem.penalty.free.any() or values.max() * _WEAK > values.min() + strengths[index]:
            return None
        with serial_blas:
            products = source.products(np.vstack((along[index] @ vectors.T, source.ones)))
            coef = 2.0 * products[:-1] / problem.penalty.l2
            level = (source.targets @ source.ones - coef @ products[-1]) * problem.fit_intercept
        return Stop(np.arange(coef.shape[1]), np.column_stack((coef, level)), problem.loss)

    return LeftOut(problem.rows.total_weight * (found**2).sum(axis=0), residuals, None, optimum)


def _row_spectrum(problem: Problem, source: Columns, least: float) -> tuple[Floats, Floats]:
    """Eigenpairs of 2·X·diag(l2)⁻¹·Xᵀ, among vectors that no unpenalised column can fit."""
    l2, n_rows = problem.penalty.l2, len(source.ones)
    free = np.vstack((source.ones * problem.fit_intercept, source.take(np.flatnonzero(l2 == 0))))
    fitted = orth(free.T / np.linalg.norm(free, axis=1).clip(min=1e-300)).T
    penalised = np.flatnonzero(l2)
    pieces = np.array_split(penalised, 2 + 2 * (len(penalised) * n_rows // (2 * _CELLS_A_PIECE)))

    def written(columns: Indices) -> Floats:
        piece = source.take(columns)
        piece -= (fitted.T @ (fitted @ piece.T)).T
        piece *= np.sqrt(2.0 / l2[columns])[:, None]
        return piece

    def square(columns: Indices) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            piece = written(columns)
            return piece.T @ piece

    matrix = reduce(np.add, in_order(square, pieces, problem.rows.n_threads))
    if not np.isfinite(matrix).all():
        problem.refuse_overflow()
    # Raised above all others, the directions that are fitted exactly are easy to set aside.
    raised = np.sqrt(2 * np.abs(matrix).sum(axis=0).max() + least) * fitted
    values, vectors = np.linalg.eigh(matrix + raised.T @ raised)
    if values[0] + least < _WEAK * values[-1]:
        upper = np.vstack((raised, np.zeros_like(matrix)))
        for columns in pieces:
            upper = np.asarray(np.linalg.qr(np.vstack((upper, written(columns))), mode="r"))
        _, roots, rotation = np.linalg.svd(upper)
        values, vectors = roots[::-1] ** 2, rotation[::-1].T
    count = n_rows - len(fitted)
    return values[:count].clip(min=0.0), np.ascontiguousarray(vectors[:, :count])
