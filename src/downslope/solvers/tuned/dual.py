"""Least squares on more columns than rows, with one unknown a row.

    coefficients = Zᵀ·a,   where   (Z·Zᵀ + ridge/2)·a = targets

For any amounts a, the squared residual of that system is the duality gap. So however they were
found, one look at the residual proves them good enough or not.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats, Mask
from downslope.objective.formulas import SQUARED
from downslope.rows.rows import Evaluation
from downslope.rows.wide import WideColumns
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.problem import GAP_FLOOR, Point, Problem
from downslope.solvers.result import Result, Status
from downslope.solvers.tuned.ladder import named_constants
from downslope.solvers.tuned.run import Log, Run, where

# With fewer rows, Z·Zᵀ in float64 is sooner done than any iteration.
_FEWEST_ROWS, _FEWEST_SPARSE_ROWS = 400, 100
_MOST_PASSES, _MOST_TARGETS = 500, 4
_MOST_REFINEMENTS = 8
# A step this long has met a direction with no curvature: some rows depend on the others.
_ENDLESS_STEP = 1e9


def suits_iteration(problem: Problem) -> bool:
    rows, penalty = problem.rows, problem.penalty
    if not (problem.loss.kind == SQUARED and penalty.is_smooth and rows.is_in_memory):
        return False
    # Many targets share one factor, but each would need its own passes.
    if problem.loss.n_scores > _MOST_TARGETS:
        return False
    fewest = _FEWEST_SPARSE_ROWS if rows.is_sparse else _FEWEST_ROWS
    return fewest <= rows.n_rows <= rows.n_columns and penalty.l2.all() == penalty.l2.any()


class _Fit(NamedTuple):
    amounts: Floats  # (targets, rows)
    parameters: Floats
    residuals: Floats
    first_gradient: Floats  # At the intercept-only model.


class Dual:
    """Z is the shifted columns in units where all have the same penalty, weighted by row.

    Attributes:
        ridge: That penalty.
        scale: Each column's unit, or 0 for an unpenalised one among others, which Z leaves out.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self.source = problem, WideColumns(problem.rows, problem.shift)
        l2 = problem.penalty.l2
        self.ridge = float(l2.max())
        self.scale = np.sqrt(self.ridge / np.where(l2 > 0, l2, np.inf)) if self.ridge else l2 + 1
        # The amounts have no part along this unit vector, which the intercept fits.
        self._ones = self.source.ones * problem.fit_intercept
        self._constant: Mask = np.zeros(len(l2), dtype=bool)

    def iterated(self, gap: float) -> Result | None:
        """The optimum to within `gap`, or None if Z·Zᵀ in float64 is the better way to it."""
        rows = self._problem.rows
        amounts = self._by_conjugate_gradients(gap / 2)
        fit = None if amounts is None else self._fit(amounts)
        if fit is None and not rows.is_sparse and rows.n_rows < MOST_PARAMETERS:
            fit = self._by_single_factor(gap)
        if fit is None or not (reached := self._gap(fit.amounts, fit.residuals)) <= gap:
            return None
        return self._result(fit, reached)

    def result_of(self, amounts: Floats) -> Result:
        """The fit whose coefficients are these (targets, rows) amounts of Z's rows."""
        return self._result(self._fit(amounts), 0.0)

    def _by_conjugate_gradients(self, gap: float) -> Floats | None:
        """None once they are forecast to cost more than Z·Zᵀ.

        Each row is scaled by its own curvature. A step needs Zᵀ·direction, and then Z times that.
        The first is kept up to date from the pass that makes the second, so X is read once a step.
        """
        source, ridge, squares = self.source, 0.5 * self.ridge, self.scale**2
        ones, residuals = source.ones, self._targets.copy()
        inverse = 1.0 / (source.row_squares(self.scale) + ridge + 1e-300)
        tilt = inverse * self._ones
        per_level = self._problem.fit_intercept / max(tilt @ ones, 1e-300)
        residuals -= np.outer(residuals @ tilt * per_level, ones)
        first = source.products(np.vstack((inverse * residuals, tilt)))
        pulls, means = first[:-1] * squares, first[-1]
        amounts, direction = np.zeros_like(residuals), np.zeros_like(residuals)
        move, last = np.zeros((len(pulls), len(squares) + 1)), np.inf
        budget, least = self._affordable_passes(), self._loss
        for count in range(1, int(2 * budget)):
            size = np.vecdot(residuals * inverse, residuals)[:, None] + 1e-300
            direction = inverse * residuals + size / last * direction
            move *= size / last
            move[:, :-1] += pulls
            move[:, -1] = -(move[:, :-1] @ means + ridge * direction @ tilt) * per_level
            change, pulled = source.there_and_back(move, ridge * direction, inverse)
            step, last = size / (np.vecdot(direction, change)[:, None] + 1e-300), size
            amounts += step * direction
            residuals -= step * change
            pulled *= squares
            pulls -= step * pulled
            if (now := self._gap(amounts, residuals)) <= gap:
                return amounts
            least = np.minimum(least, np.vecdot(residuals, residuals))
            gained = math.log(self._loss.sum() / least.sum()) / count
            is_slow = count >= budget / 8 and math.log(now / gap) > gained * budget
            if is_slow or not step.max() < _ENDLESS_STEP:
                break
        return None

    def _affordable_passes(self) -> float:
        """What forming and factorising Z·Zᵀ would cost. This is rough, and decides only speed."""
        rows, size = self._problem.rows, len(self._ones)
        if rows.is_sparse:
            passes = size**2 * (60 + size / 80) / (rows.work + 8 * rows.n_columns + 1e5)
        else:
            passes = 5 + size / 80 * (1 + size / rows.n_columns)
        return float(min(passes / max(1, len(self._targets) / 2), _MOST_PASSES))

    def _by_single_factor(self, gap: float) -> _Fit | None:
        """Z·Zᵀ in float32 takes half as long. Each step with it gains a few digits."""
        lower = self._system(self.source.row_products(self.scale, np.float32)).T
        lower, failed = lapack.spotrf(lower, lower=True, overwrite_a=True, clean=False)
        amounts, residuals = np.zeros_like(self._targets), self._targets
        for _ in range(0 if failed else _MOST_REFINEMENTS):
            unit = np.abs(residuals).max() + 1e-300
            amounts = amounts + unit * lapack.spotrs(lower, residuals.T / unit, lower=True)[0].T
            fit = self._fit(amounts)
            if self._gap(fit.amounts, fit.residuals) <= gap:
                return fit
            if not np.linalg.norm(fit.residuals) < 0.1 * np.linalg.norm(residuals):
                break
            residuals = fit.residuals
        return None

    def _system(self, products: Floats) -> Floats:
        """The system's matrix, from Z·Zᵀ."""
        matrix = beside(products, self._ones[None], products.trace() / len(products))
        matrix.flat[:: len(matrix) + 1] += 0.5 * self.ridge
        return matrix

    def _gap(self, amounts: Floats, residuals: Floats) -> float:
        """The worst target's. The dual objective stands in for the least loss, which it bounds."""
        least = 0.5 * self.ridge * np.vecdot(amounts, self._targets + residuals)
        return float((np.vecdot(residuals, residuals) / np.maximum(least, self._floor)).max())

    def _fit(self, amounts: Floats) -> _Fit:
        source, count = self.source, len(amounts)
        amounts = self._centred(amounts)
        pulls = source.products(np.vstack((amounts, self._targets)))
        parameters = self._parameters(pulls[:count], np.zeros(count))
        residuals = source.net_targets - source.scores(parameters) - 0.5 * self.ridge * amounts
        parameters[:, -1] = residuals @ self._ones
        gradient = np.column_stack((-2 * pulls[count:], np.zeros(count)))
        return _Fit(amounts, parameters, self._centred(residuals), gradient)

    def _result(self, fit: _Fit, gap: float) -> Result:
        problem, log, gradient = self._problem, Log(1), fit.first_gradient
        evaluation = Evaluation(self._loss, 4 * self._loss, gradient)
        start = Point(problem.plain_parameters, float(self._loss.sum()), gradient, evaluation)
        log.add(problem, start, 1.0)
        dependent = ~self._constant & (not self.ridge)
        dependent &= np.count_nonzero(dependent) + problem.fit_intercept > len(self._ones)
        findings = named_constants(problem, self._constant), where(dependent)
        return Run(fit.parameters, start, Status.CONVERGED, gap, *findings).result(problem, log)

    def _parameters(self, pulls: Floats, levels: Floats) -> Floats:
        """From the amounts' products with the columns, and the intercepts."""
        coef, problem = pulls * self.scale**2, self._problem
        # A constant number is shifted to exactly 0, which spares most fits a search for one.
        if problem.rows.n_numbers < problem.rows.n_columns or not coef.all():
            means, variances = problem.rows.moments()
            self._constant = (variances == 0) & (problem.fit_intercept | (means == 0))
        return np.column_stack((coef * ~self._constant, levels))

    def _centred(self, vectors: Floats) -> Floats:
        return np.asarray(vectors - np.outer(vectors @ self._ones, self._ones))

    @cached_property
    def _targets(self) -> Floats:
        targets = self.source.net_targets
        if not np.isfinite(np.vdot(targets, targets)):
            self._problem.refuse_overflow()
        return self._centred(targets)

    @cached_property
    def _loss(self) -> Floats:
        """Each target's, at the intercept-only model."""
        return np.asarray(np.vecdot(self._targets, self._targets))

    @cached_property
    def _floor(self) -> Floats:
        return GAP_FLOOR * self._loss + 1e-300


def beside(matrix: Floats, directions: Floats, height: float) -> Floats:
    """A symmetric matrix with these orthonormal directions made eigenvectors of value `height`."""
    directions = directions.astype(matrix.dtype, copy=False)
    mixed = directions @ matrix
    inside = mixed @ directions.T + height * np.eye(len(directions), dtype=matrix.dtype)
    half = 0.5 * inside @ directions - mixed
    out: Floats = np.vstack((directions, half)).T @ np.vstack((half, directions))
    out += matrix
    return out
