"""Stand-ins for a Hessian with too many columns to form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import svd

from downslope.arrays import Floats, Mask
from downslope.objective.formulas import MULTINOMIAL
from downslope.rows.sweeps.second_moments import Curvature, diagonal, written_out
from downslope.solvers.curvature.dependence import NULL, centred
from downslope.solvers.problem import EPSILON, Problem


@dataclass(frozen=True)
class Centring:
    """Eliminating the intercept from a Newton step is the same as centring the columns.

    It is done on gradients and steps, never on X, so sparse columns stay sparse.
    """

    means: Floats  # (sets, columns)
    per_intercept: Floats  # (sets,): one over the intercept's curvature, or 0 without one

    @classmethod
    def of(cls, problem: Problem, means: Floats, intercept_curvature: Floats) -> Centring:
        return cls(means, problem.fit_intercept / np.maximum(intercept_curvature, 1e-300))

    def gradient(self, gradient: Floats) -> Floats:
        return gradient[:, :-1] - self.means * gradient[:, -1:]

    def step(self, coef_step: Floats, gradient: Floats) -> Floats:
        carried = np.einsum("...j,...j->...", self.means, coef_step)
        return np.column_stack((coef_step, gradient[:, -1] * self.per_intercept - carried))


class Diagonal:
    """Each centred column's own curvature: gradient descent on standardised columns."""

    def __init__(
        self, problem: Problem, parameters: Floats, *, even: bool = False, damping: float = 0.0
    ) -> None:
        """With `even` all columns share one curvature, which keeps steps in the rows' span."""
        weigh = Curvature(problem.loss, problem.shift, parameters, pairs=False, damping=damping)
        n_sets = problem.loss.n_scores if problem.loss.kind == MULTINOMIAL else 1
        moments = diagonal(problem.rows, problem.shift, weigh, n_sets)
        if not np.isfinite(moments.sum()):
            problem.refuse_overflow()
        means, spread = centred(problem, moments[:, 0], moments[:, 1])
        self.constant: Mask = np.asarray(~spread.any(axis=0))
        centring = Centring.of(problem, means, moments[:, 0, -1])
        rows, penalty = problem.rows, problem.penalty
        if rows.n_columns > rows.n_rows and penalty.is_smooth and penalty.l2.all():
            spread = np.array([_levelled(own / penalty.l2, rows.n_rows) for own in spread])
            spread *= penalty.l2
        curvature = (spread.max(initial=0.0) if even else spread) + problem.penalty.l2
        self.inverse = np.where(self.constant, 0.0, 1.0 / np.maximum(curvature, 1e-300))
        # With the intercept's column too, so that a step is a few operations on whole arrays.
        self._means = np.column_stack((means, np.zeros(n_sets)))
        self._inverse = np.column_stack((self.inverse, centring.per_intercept))
        self._l2 = penalty.l2

    def __call__(self, gradient: Floats, moving: Mask | None = None) -> Floats:
        """H⁻¹g, or with `moving` the same for those parameters while the others are held."""
        step = self._centred(gradient)
        step *= self._inverse
        if moving is not None:
            step *= moving
        step[:, -1] -= np.vecdot(self._means, step)
        return step

    def most_to_gain(self, gradient: Floats) -> float:
        """A bound on the decrease still possible, since the L2 curvature is always there."""
        squares = self._centred(gradient) ** 2
        from_intercept = squares[:, -1] @ self._inverse[:, -1]
        return 0.5 * float((squares[:, :-1] @ self._per_l2).sum() + from_intercept)

    @cached_property
    def _per_l2(self) -> Floats:
        return 1.0 / self._l2

    def _centred(self, gradient: Floats) -> Floats:
        return gradient - self._means * gradient[:, -1:]


def _levelled(curvatures: Floats, n_rows: int) -> Floats:
    """Raise the least curvatures, given in units of the penalty, to that along a typical row.

    Scaling each column apart sends steps out of the rows' span, where only the penalty is felt
    and progress is slow. Columns that dwarf the others must still be scaled, and are left out.
    """
    level = min(float(curvatures.max()), 1e200) if np.count_nonzero(curvatures) > n_rows else 0.0
    while (lower := float(np.minimum(curvatures, level).sum()) / n_rows) < 0.8 * level:
        level = lower
    return np.maximum(curvatures, level)


class RowSpace:
    """The exact inverse for fewer rows than columns, from the singular vectors of the rows.

    With Z the centred rows √h·x and columns in units where the penalty is the identity,
    Z = U·S·Vᵀ gives H⁻¹ = V·(S² + 1)⁻¹·Vᵀ + (1 − V·Vᵀ). With no penalty it is V·S⁻²·Vᵀ.
    """

    def __init__(self, problem: Problem, parameters: Floats) -> None:
        weigh = Curvature(problem.loss, problem.shift, parameters)
        rows = written_out(problem.rows, problem.shift, weigh)
        sums, squares = rows[:, -1] @ rows, np.einsum("ij,ij->j", rows, rows)
        if not np.isfinite(squares.sum()):
            problem.refuse_overflow()
        means, spread = centred(problem, sums, squares)
        self.constant: Mask = spread == 0
        self.centring = Centring.of(problem, means[None], sums[-1:])
        l2 = problem.penalty.l2
        self.ridge = float(l2.any())
        # A free column among penalised ones gets a trace of penalty, in this stand-in only.
        unit = np.where(l2 > 0, l2, 1e-10 * spread) if self.ridge else spread
        self.scale = ~self.constant / np.sqrt(unit + self.constant)
        for row in rows:
            row[:-1] = (row[:-1] - row[-1] * means) * self.scale
        # Centring a column far from 0 leaves rounding that would pass for a direction.
        null = NULL + 10 * EPSILON * float(np.linalg.norm(means * self.scale))
        self.values, self.vectors = _singular_pairs(rows[:, :-1], problem.fit_intercept, null)

    def __call__(self, gradient: Floats) -> Floats:
        scaled = self.centring.gradient(gradient) * self.scale
        along = scaled @ self.vectors.T
        coef_step = along / (self.values**2 + self.ridge) @ self.vectors
        if self.ridge:
            across = scaled - along @ self.vectors
            # Twice, because what rounding leaves along the rows would be far too long a step.
            coef_step += across - across @ self.vectors.T @ self.vectors
        return self.centring.step(coef_step * self.scale, gradient)

    def shortest(self, parameters: Floats) -> Floats:
        """The parameters with the same scores whose coefficients lie in the rows' span."""
        if self.ridge or not len(self.values):
            return parameters
        span = self.vectors * ~self.constant / (self.scale + self.constant)
        _, basis = _singular_pairs(span, centred_rows=False, null=0.0)
        change = parameters[:, :-1] @ basis.T @ basis * ~self.constant - parameters[:, :-1]
        return parameters + self.centring.step(change, np.zeros_like(parameters))


def _singular_pairs(rows: Floats, centred_rows: bool, null: float = NULL) -> tuple[Floats, Floats]:
    """The non-zero singular values of a wide matrix, and its right singular vectors as rows."""
    squares, left = np.linalg.eigh(rows @ rows.T)
    # Centring takes one dimension away. If the others are all strong, the small matrix will do.
    squares, left = squares[int(centred_rows) :], left[:, int(centred_rows) :]
    if len(squares) and squares[0] > 1e-5 * squares[-1]:
        return np.sqrt(squares), (left / np.sqrt(squares)).T @ rows
    # Householder's method keeps columns in small units only if the large ones come first.
    order = np.argsort(-np.einsum("ij,ij->j", rows, rows))
    vectors, values, _ = svd(rows[:, order].T, full_matrices=False, lapack_driver="gesvd")
    kept = values > null * values[0]
    return values[kept], vectors[np.argsort(order)][:, kept].T
