"""Ridge regression's exact leave-one-out residuals, for many strengths at the cost of one fit.

Leaving a row out turns its residual r into r / (1 − h), where h is the row's leverage.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, orth

from downslope.arrays import Floats
from downslope.compiled import kernel
from downslope.errors import OptionError
from downslope.rows.sweeps.many import left_out_errors
from downslope.rows.threads import serial_blas
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.paths.quadratic import Quadratic, Spectrum
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result
from downslope.solvers.tuned.dual import beside
from downslope.solvers.tuned.row_span import FEWEST_COLUMNS, RowSpan

_CELLS_A_PIECE = 2**21
# Below this share of the largest eigenvalue, the others have fewer than seven digits.
_WEAK = 1e-9
_ALONE = 1e-12


class LeftOut(NamedTuple):
    squared_errors: Floats  # (strengths, targets) weighted sums
    residuals: Floats  # (rows, strengths, targets), if they were to be kept
    # What was worked out on the way that helps to fit all rows: the loss, or each optimum.
    quadratic: Quadratic | None = None
    optimum: Callable[[int], Result | None] = lambda _: None


def leave_one_out(problem: Problem, strengths: Floats, *, keep: bool, polish: bool) -> LeftOut:
    """How well each row is predicted from the others.

    The penalty stays as it is against the summed loss, and a row goes with all of its weight.
    """
    rows = problem.rows
    if rows.gpu is not None:
        raise OptionError("Leave-one-out cannot be done on a GPU. Pass data that is on the host.")
    if min(rows.n_rows, rows.n_columns) >= MOST_PARAMETERS:
        raise OptionError(
            f"Leave-one-out needs fewer than {MOST_PARAMETERS:,} rows or columns, and X is "
            f"{rows.n_rows:,} × {rows.n_columns:,}. Pass a number of folds, such as cv=5."
        )
    with serial_blas, np.errstate(all="ignore"):
        # The rows' matrix needs no eigenvectors, so it wins even when it is a little larger.
        is_squat = rows.n_rows < min(1.5 * rows.n_columns, MOST_PARAMETERS)
        if is_squat or rows.n_columns + 1 >= rows.n_rows:
            return _through_rows(problem, strengths, polish)
        return _through_columns(problem, strengths, keep)


def _through_columns(problem: Problem, strengths: Floats, keep: bool) -> LeftOut:
    rows, quadratic = problem.rows, Quadratic.of(problem)
    basis, gains = Spectrum.of(problem, quadratic, strengths)
    moves = -gains[:, None] * (quadratic.gradient @ basis)
    # The Hessian of the mean squared error is 2/S times the sum that leverage is defined by.
    gains *= 2.0 / rows.total_weight
    residuals = np.empty((rows.n_rows * keep, *moves.shape[:2]))
    levels = quadratic.origin[:, -1]
    errors = left_out_errors(rows, problem.shift, basis, gains, levels, moves, residuals)
    return LeftOut(errors, residuals, quadratic)


def _through_rows(problem: Problem, strengths: Floats, polish: bool) -> LeftOut:
    """With G = (X·Xᵀ + s)⁻¹, the residual is (G·y)ᵢ / Gᵢᵢ, which never takes h from a nearby 1."""
    span = RowSpan(problem, polish=polish)
    source, unpenalised = span.source, np.flatnonzero(problem.penalty.free)
    free = np.vstack((source.take(unpenalised), np.ones_like(source.ones)))
    free = free[: len(free) - (not problem.fit_intercept)] * source.ones
    fitted = orth(free.T / np.linalg.norm(free, axis=1).clip(min=1e-300)).T if len(free) else free
    targets = source.net_targets - source.net_targets @ fitted.T @ fitted
    if not np.isfinite(np.vdot(targets, targets)):
        problem.refuse_overflow()
    ridges = 0.5 * (span.ridge or 1.0) * strengths
    band = _row_band(span, fitted, float(ridges.min()))
    amounts, diagonals = band.solved(targets, ridges)
    diagonals -= np.outer(1 / (band.height + ridges), (fitted**2).sum(axis=0))
    found = np.moveaxis(amounts / diagonals[:, None], 2, 0)
    # A row that has an unpenalised column to itself says nothing about any penalty.
    found[(fitted**2).sum(axis=0) > 1 - _ALONE] = 0.0
    residuals = np.zeros((problem.rows.n_rows, *found.shape[1:]))
    residuals[source.kept] = found / source.ones[:, None, None]

    def optimum(index: int) -> Result | None:
        """The coefficients are a combination of the rows, in the amounts G·y."""
        is_clear = _is_definite(
            band.diagonal + ridges[index] - span.clear * band.height, band.off_diagonal
        )
        if len(unpenalised) or not is_clear or problem.rows.n_columns < FEWEST_COLUMNS:
            return None
        with serial_blas:
            return span.result_of(amounts[index])

    return LeftOut(problem.rows.total_weight * (found**2).sum(axis=0), residuals, None, optimum)


class _Band(NamedTuple):
    """A symmetric matrix as Qᵀ·T·Q, with T tridiagonal, which costs half what eigenvectors do."""

    rotation: Floats
    diagonal: Floats
    off_diagonal: Floats
    height: float  # The eigenvalue given to the directions that are fitted exactly.

    def solved(self, targets: Floats, ridges: Floats) -> tuple[Floats, Floats]:
        """For each ridge, (matrix + ridge)⁻¹ times the targets, and that inverse's diagonal."""
        rotated, solutions = self.rotation @ targets.T, []
        diagonals, last = np.zeros((2, len(ridges), len(self.diagonal)))
        factors = np.zeros((2, *diagonals.shape))
        for ridge, pivots, multipliers in zip(ridges, *factors, strict=True):
            pivots[:], multipliers[1:], _ = lapack.dpttrf(self.diagonal + ridge, self.off_diagonal)
            solutions.append(lapack.dpttrs(pivots, multipliers[1:], rotated)[0].T)
        _add_squared_solutions(self.rotation, factors[0], factors[1], last, diagonals)
        amounts = np.concatenate(solutions) @ self.rotation
        return amounts.reshape(len(ridges), *targets.shape), diagonals


def _row_band(span: RowSpan, fitted: Floats, least: float) -> _Band:
    """Z·Zᵀ, among vectors that no unpenalised column can fit."""
    source, scale, products = span.source, span.scale, span.products
    # Raised above all others, the directions that are fitted exactly are easy to set aside.
    height, size = 2 * float(lapack.dlange("1", products.T)) + least, len(products)
    room = {"lwork": 64 * size, "overwrite_a": True}
    matrix = beside(products, fitted, height).T
    reflectors, diagonal, off_diagonal, sizes, _ = lapack.dsytrd(matrix, lower=True, **room)
    if _is_definite(diagonal + least - _WEAK * height, off_diagonal):
        rotation = np.eye(size)
        rotation[1:, 1:] = lapack.dorgqr(reflectors[1:, :-1], sizes, **room)[0].T
        return _Band(rotation, diagonal, off_diagonal, height)
    # Only a factor of the columns themselves keeps the weak directions.
    upper = np.vstack((np.sqrt(height) * fitted, np.zeros_like(products)))
    penalised = np.flatnonzero(scale)
    for columns in np.array_split(penalised, 1 + len(penalised) * size // _CELLS_A_PIECE):
        piece = source.take(columns) * source.ones * scale[columns, None]
        piece -= piece @ fitted.T @ fitted
        upper = np.asarray(np.linalg.qr(np.vstack((upper, piece)), mode="r"))
    _, roots, rotation = np.linalg.svd(upper)
    return _Band(np.ascontiguousarray(rotation), roots**2, np.zeros(size - 1), height)


def _is_definite(diagonal: Floats, off_diagonal: Floats) -> bool:
    return not lapack.dpttrf(diagonal, off_diagonal)[2]


@kernel
def _add_squared_solutions(
    rotation: Any, pivots: Any, multipliers: Any, last: Any, totals: Any
) -> None:
    """With T + ridge = L·D·Lᵀ, add up the squares in each column of D^(−1/2)·L⁻¹·Q."""
    for k in range(len(rotation)):
        row = rotation[k]
        for s in range(len(totals)):
            solution, total = last[s], totals[s]
            multiplier, weight = multipliers[s, k], 1.0 / pivots[s, k]
            for i in range(len(row)):
                solution[i] = value = row[i] - multiplier * solution[i]
                total[i] += weight * value * value
