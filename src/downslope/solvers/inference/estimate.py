"""The covariance of an unpenalised fit. With s a row's weight, g its slope and h its curvature,

    classical:  V = φ·(Σ s·E[h]·x·xᵀ)⁻¹,   φ = Σ s·g²/E[h] / (n − k), or 1 for counts and classes
    robust:     V = H⁻¹·(Σ s·g²·x·xᵀ)·H⁻¹,   H = Σ s·h·x·xᵀ
    by group:   V = H⁻¹·(Σ u·uᵀ)·H⁻¹,   u = Σ s·g·x over the rows of one group

Weights that count copies of rows make n their sum. Other weights leave n the number of rows, and
are squared in the sandwich's middle. Every sum is held as a triangular factor.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import lapack, rq, solve_triangular

from downslope.arrays import Floats
from downslope.objective.formulas import LOGISTIC, MULTINOMIAL, POISSON, SQUARED
from downslope.objective.loss import Loss
from downslope.rows.sweeps.scored import OfRows, by_formula, count_rows, sums
from downslope.rows.sweeps.second_moments import Curvature, Weighting, gram, triangular_factor
from downslope.rows.threads import serial_blas
from downslope.solvers.curvature.factored import Factor, Factoriser, loss_hessian
from downslope.solvers.inference import validity
from downslope.solvers.inference.covariance import Covariance
from downslope.solvers.inference.groups import Groups
from downslope.solvers.inference.validity import Withheld
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result

# A Cholesky factor with a reciprocal condition above this leaves about ten digits.
_WELL_CONDITIONED = 1e-6
# Near a finite optimum, a Newton step moves no row's score this far.
_LONGEST_REACH = 0.5
# Under these losses the curvature does not depend on the target.
_CANONICAL = (SQUARED, LOGISTIC, MULTINOMIAL, POISSON)
_KNOWN_DISPERSION = (LOGISTIC, MULTINOMIAL, POISSON)


def estimate_covariance(
    problem: Problem,
    result: Result,
    *,
    robust: bool | None = False,
    counts: bool | None = None,
    groups: Groups | None = None,
) -> Covariance | Withheld:
    """The covariance of `result`, or why it has none worth reporting.

    `counts` says whether row weights count copies of rows; by default they do if all are whole.
    Weights on classes that are not counts leave only the robust form valid, so it is used.
    `robust=None` also uses it for counts that vary more than Poisson loss assumes.
    """
    if withheld := validity.against_problem(problem) or validity.against_result(result):
        return withheld
    n_rows, are_whole = count_rows(problem.rows)
    counts = are_whole if counts is None else counts
    reading = "counts" if counts else "precisions"
    has_weights = not (are_whole and problem.rows.total_weight == n_rows)
    is_open = robust is None and problem.loss.kind == POISSON
    robust = bool(robust or groups or (problem.loss.classifies and has_weights and not counts))
    fit = _Fit(problem, problem.from_user(result.coef, result.intercept))
    with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        factor = fit.curvature(expected=not robust)
        if isinstance(factor, Withheld):
            return factor
        n = problem.rows.total_weight if counts else n_rows
        freedom = float(n - np.count_nonzero(factor.scale[: problem.shape[1]]))
        if not freedom > 0:
            return validity.TOO_FEW_ROWS
        dispersion = fit.pearson() / freedom
        is_known = problem.loss.kind in _KNOWN_DISPERSION
        robust = robust or (is_open and _is_overdispersed(float(dispersion[0]), freedom))
        if groups:
            gradients = groups.gradients(problem, result)
            inflation = len(gradients) / (len(gradients) - 1) * (n - 1) / freedom
            root = fit.sandwich_of_groups(factor, gradients) * np.sqrt(inflation)
            freedom, is_known = len(gradients) - 1.0, False
        elif robust:
            root = fit.sandwich(factor, counts) * np.sqrt(1.0 if is_known else n / freedom)
        else:
            root = fit.inverse(factor) * (1.0 if is_known else np.sqrt(dispersion)[:, None, None])
    if not (np.isfinite(root).all() and np.isfinite(dispersion).all()):
        return Withheld("they overflow in these units")
    # The squared loss is twice the half deviance that the other losses are.
    dispersion /= 2.0 if problem.loss.kind == SQUARED else 1.0
    return Covariance(
        root,
        problem.shift,
        dispersion,
        None if is_known else freedom,
        robust,
        reading if has_weights else None,
    )


def _is_overdispersed(dispersion: float, freedom: float) -> bool:
    """Whether it is beyond chance, and enough to make classical errors 5% too small."""
    return bool(dispersion > 1 + np.clip(2 * np.sqrt(2 / freedom), 0.1, 0.5))


@dataclass
class _Fit:
    problem: Problem
    parameters: Floats

    def curvature(self, *, expected: bool) -> Factor | Withheld:
        """The mean Hessian's factor, if the parameters are its unique optimum."""
        problem, loss = self.problem, self.problem.loss
        if expected and loss.kind not in _CANONICAL:
            weigh = self._by(lambda _, scores, weights: weights * _expected(loss, scores))
            hessian = gram(problem.rows, problem.shift, weigh)[0]
        else:
            weigh = Curvature(loss, problem.shift, self.parameters)
            hessian = loss_hessian(problem, self.parameters)[0]
        factorise = Factoriser(whole=True)
        factor = factorise(problem, self.parameters, hessian)
        if factorise.dependence is not None and factorise.dependence.dependent.any():
            return validity.DEPENDENT
        if factor.reciprocal_condition < _WELL_CONDITIONED and loss.kind != MULTINOMIAL:
            factor = Factor(self._from_rows(weigh, factor.scale), factor.scale, 0.0)
        elif factor.reciprocal_condition < _WELL_CONDITIONED**2:
            return validity.DEPENDENT
        return factor if self._is_optimum(factor) else validity.UNFINISHED

    def pearson(self) -> Floats:
        """Σ s·g²/E[h] for each score."""
        problem, loss = self.problem, self.problem.loss
        if loss.classifies:
            return np.zeros(loss.n_scores)

        def formula(target: Floats, scores: Floats, weights: Floats) -> Floats:
            squares = _slopes(loss, target, scores) ** 2
            return weights * np.where(squares > 0, squares / _expected(loss, scores), 0.0)

        return sums(problem.rows, self._by(formula))

    def inverse(self, factor: Factor) -> Floats:
        """Roots of the summed Hessian's inverse: one, or for multinomial loss one a class."""
        root = factor.scale[:, None] * lapack.dtrtri(np.triu(factor.upper))[0]
        root /= np.sqrt(self.problem.rows.total_weight)
        return self._per_class(root) if self.problem.loss.kind == MULTINOMIAL else root[None]

    def sandwich(self, factor: Factor, counts: bool) -> Floats:
        loss, power = self.problem.loss, 1 if counts else 2
        if loss.kind == MULTINOMIAL:
            return self._around(factor, self._class_middle(factor.scale, power))
        middles = (self._middle(k, factor, power) for k in range(loss.n_scores))
        return np.concatenate([self._around(factor, middle) for middle in middles])

    def sandwich_of_groups(self, factor: Factor, gradients: Floats) -> Floats:
        scaled = gradients * factor.scale / np.sqrt(self.problem.rows.total_weight)
        # The factor must be square, though there may be fewer groups than parameters.
        padding = np.zeros((len(factor.scale), len(factor.scale)))
        return self._around(factor, np.asarray(np.linalg.qr(np.vstack((scaled, padding)), "r")))

    def _around(self, factor: Factor, middle: Floats) -> Floats:
        """The sandwich's roots, from a factor of its middle."""
        half = solve_triangular(factor.upper, middle.T, trans="T", check_finite=False)
        whole = solve_triangular(factor.upper, half, check_finite=False)
        root = factor.scale[:, None] * whole / np.sqrt(self.problem.rows.total_weight)
        is_by_class = self.problem.loss.kind == MULTINOMIAL
        return self._per_class(root) if is_by_class else _triangular(root)[None]

    def _middle(self, k: int, factor: Factor, power: int) -> Floats:
        """A factor of the scaled mean of g²·x·xᵀ, for target k."""
        problem, loss = self.problem, self.problem.loss

        def formula(target: Floats, scores: Floats, weights: Floats) -> Floats:
            return weights**power * _slopes(loss, target, scores)[k : k + 1] ** 2

        weigh = self._by(formula)
        if factor.reciprocal_condition < _WELL_CONDITIONED:
            return self._from_rows(weigh, factor.scale)
        return _any_factor(gram(problem.rows, problem.shift, weigh)[0], factor.scale)

    def _class_middle(self, scale: Floats, power: int) -> Floats:
        """The same for all classes. A row's slopes sum to 0, so the pairs of classes are enough."""
        problem, (n_classes, width) = self.problem, self.problem.shape
        loss = problem.loss
        middle = np.zeros((n_classes, width, n_classes, width))
        for k, other in combinations(range(n_classes), 2):

            def by_sign(
                target: Floats, scores: Floats, weights: Floats, pair: tuple[int, int] = (k, other)
            ) -> Floats:
                slopes = loss.mean(scores)[:, pair] - (target == pair)
                products = weights**power * slopes.prod(axis=1)
                return np.maximum((products, -products), 0.0)

            above, below = gram(problem.rows, problem.shift, self._by(by_sign), 2)
            middle[k, :, other] = middle[other, :, k] = above - below
            middle[k, :, k] -= above - below
            middle[other, :, other] -= above - below
        return _any_factor(middle.reshape(len(scale), -1), scale)

    def _per_class(self, root: Floats) -> Floats:
        """Coefficients sum to 0 over the classes, so what all classes share does not vary."""
        blocks = root.reshape(*self.problem.shape, -1)
        return np.array([_triangular(block) for block in blocks - blocks.mean(axis=0)])

    def _from_rows(self, weigh: Weighting, scale: Floats) -> Floats:
        """The scaled factor by QR, which loses half as many digits as Cholesky does."""
        upper = triangular_factor(self.problem.rows, self.problem.shift, weigh)
        stacked = np.vstack((np.roll(upper, -1, axis=1) * scale, np.diag(scale == 0)))
        return np.asfortranarray(np.linalg.qr(stacked, mode="r"))

    def _is_optimum(self, factor: Factor) -> bool:
        """Judged afresh, since a solver may have been told to stop early or not to look."""
        problem = self.problem
        point = problem.at(self.parameters)
        step = factor(point.gradient)
        if not validity.is_negligible(problem, point, 0.5 * float(np.vdot(point.gradient, step))):
            return False
        if not problem.loss.can_separate:
            return True
        return bool(problem.rows.movement(problem.shift, step)[1].max() < _LONGEST_REACH)

    def _by(self, formula: OfRows) -> Weighting:
        return by_formula(formula, self.problem.shift, self.parameters)


def _slopes(loss: Loss, target: Floats, scores: Floats) -> Floats:
    """(scores, rows)."""
    return np.asarray(loss.derivatives(target, scores)[1].reshape(scores.shape).T)


def _expected(loss: Loss, scores: Floats) -> Floats:
    """(scores, rows): curvature is linear in the target, so its mean is that at the mean target."""
    return np.asarray(loss.derivatives(loss.mean(scores), scores)[2].reshape(scores.shape).T)


def _any_factor(matrix: Floats, scale: Floats) -> Floats:
    """F with FᵀF the scaled matrix, which may be singular: a level seen once has no residual."""
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    return np.asarray((vectors * np.sqrt(values.clip(min=0.0))).T)


def _triangular(root: Floats) -> Floats:
    return np.asarray(rq(root, mode="economic", check_finite=False)[0])
