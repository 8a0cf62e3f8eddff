"""The whole Hessian, and Newton steps through its triangular factor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats
from downslope.objective.formulas import MULTINOMIAL, QUANTILE, SQUARED
from downslope.rows.sweeps.many_classes import class_hessian, has_many_classes
from downslope.rows.sweeps.second_moments import Curvature, gram, of_all_classes, triangular_factor
from downslope.solvers.curvature.absorbed import Absorbed, scaled_matrix
from downslope.solvers.curvature.dependence import WEAK, Dependence, centred, find_dependence
from downslope.solvers.problem import Problem

# Takes a gradient to the step that would undo it: H⁻¹g.
Inverse = Callable[[Floats], Floats]

# The most parameters whose Hessian is formed: 200 MB, and a second to factorise.
MOST_PARAMETERS = 5000
# With a reciprocal condition below this, a Cholesky factor gives steps with no correct digit.
_USABLE = 1e-13
# Products in float32 blur scaled eigenvalues by 1e-5 at worst, and underflow in smaller columns.
_CLEAR_IN_SINGLE, _SMALLEST_IN_SINGLE = 5e-5, 1e-25


@dataclass(frozen=True)
class Factor:
    """RᵀR = S·H·S, less what is `absorbed`. A parameter whose `scale` is 0 is held where it is."""

    upper: Floats
    scale: Floats
    reciprocal_condition: float
    least_eigenvalue: float = 0.0  # Of S·H·S: an estimate that errs low.
    absorbed: Absorbed | None = None

    def __call__(self, gradient: Floats) -> Floats:
        """H⁻¹g, for each target if they share the factor."""
        scaled = gradient.reshape(-1, len(self.scale)) * self.scale
        right = scaled if self.absorbed is None else self.absorbed.reduced(scaled)
        solved: Floats = lapack.dpotrs(self.upper, right.T)[0].T
        if self.absorbed is not None:
            solved = self.absorbed.completed(solved, scaled)
        return (solved * self.scale).reshape(gradient.shape)


def loss_hessian(
    problem: Problem,
    parameters: Floats,
    *,
    coupled: bool = True,
    damping: float = 0.0,
    single: bool = False,
) -> Floats:
    """The loss's Hessian as (sets, size, size).

    There is one set, except for multinomial loss when not `coupled`: then each class has its own
    block. Coupled, the parameters are flattened class by class.
    """
    n_scores, width = problem.shape
    if coupled and has_many_classes(problem.rows, problem.loss):
        hessian = class_hessian(problem.rows, problem.loss, problem.shift, parameters)
        if not np.isfinite(hessian).all():
            problem.refuse_overflow()
        return hessian.reshape(1, n_scores * width, -1)
    weigh = Curvature(problem.loss, problem.shift, parameters, pairs=coupled, damping=damping)
    several = problem.loss.kind == MULTINOMIAL
    n_sets = (n_scores * (n_scores - 1) // 2 if coupled else n_scores) if several else 1
    grams = gram(problem.rows, problem.shift, weigh, n_sets, single=single)
    if not single and not np.isfinite(grams.trace(axis1=1, axis2=2).sum()):
        problem.refuse_overflow()
    return of_all_classes(grams, n_scores)[None] if several and coupled else grams


def single_factors(problem: Problem, hessians: Floats) -> list[Factor] | None:
    """Factors of Hessians that were formed in float32, unless its rounding could mislead.

    They only steer the steps. Gradients are still in float64, so the optimum does not move.
    """
    diagonals = hessians.diagonal(axis1=1, axis2=2)
    if not (diagonals.min() > _SMALLEST_IN_SINGLE and np.isfinite(diagonals.sum())):
        return None
    factors = [_cholesky(problem, own, None) for own in hessians]
    return factors if all(own.least_eigenvalue > _CLEAR_IN_SINGLE for own in factors) else None


class Factoriser:
    """Factorises one problem's Hessians. It looks for dependent columns once, if there is cause.

    With `whole`, the triangle covers every column, for callers that want more of it than steps.
    """

    def __init__(self, *, whole: bool = False) -> None:
        self.dependence: Dependence | None = None
        self._cholesky = partial(_cholesky, whole=whole)

    def __call__(self, problem: Problem, parameters: Floats, hessian: Floats) -> Factor:
        """Factorise one set from `loss_hessian`, with the L2 penalty added."""
        width = problem.shape[1]
        if self.dependence is None:
            own = hessian[:width, :width]
            if centred(problem, own[-1], own.diagonal())[1].all():
                factor = self._cholesky(problem, hessian, None)
                if factor.reciprocal_condition > WEAK:
                    return factor
            is_gram = problem.loss.kind == SQUARED
            plain = 0.5 * hessian if is_gram else gram(problem.rows, problem.shift)[0]
            self.dependence = find_dependence(problem, plain)
        factor = self._cholesky(problem, hessian, self.dependence)
        if factor.reciprocal_condition > _USABLE:
            return factor
        # A quantile needs a factor every epoch, and QR would write out every level for each.
        is_dear = problem.loss.kind == QUANTILE and factor.absorbed is not None
        if problem.loss.kind != MULTINOMIAL and not is_dear:
            return _from_rows(problem, parameters, factor.scale, self.dependence)
        damping = _USABLE
        while not factor.reciprocal_condition > 0 and damping < 1:
            factor = _cholesky(problem, hessian, self.dependence, damping)
            damping *= 100
        return factor


def _cholesky(
    problem: Problem,
    hessian: Floats,
    dependence: Dependence | None,
    damping: float = 0.0,
    *,
    whole: bool = False,
) -> Factor:
    width = problem.shape[1]
    n_classes = len(hessian) // width
    diagonal = hessian.diagonal().reshape(n_classes, width).copy()
    diagonal[:, :-1] += problem.penalty.l2
    if not problem.fit_intercept:
        diagonal[:, -1] = 0.0
    if dependence is not None:
        diagonal[:, :-1][:, dependence.constant] = 0.0
    # All classes share one scale, so that the terms added below mean the same for each.
    typical = diagonal.sum(axis=0) / n_classes
    moving = typical > 0
    own_scale = moving / np.sqrt(typical + ~moving)
    scale = own_scale if n_classes == 1 else np.tile(own_scale, n_classes)
    levels = range(0) if whole or n_classes > 1 else problem.rows.large_category
    ones = (diagonal * own_scale**2 + ~moving + damping).ravel()
    matrix, absorbed = scaled_matrix(hessian, scale, ones, levels)
    # Curvature along directions that change no score makes the matrix invertible, and changes no
    # score's step, because the gradient has no part along them.
    size = len(matrix) // n_classes
    blocks = matrix.reshape(n_classes, size, n_classes, size)
    if n_classes > 1:
        blocks[:, np.arange(size), :, np.arange(size)] += 1.0 / n_classes
    if dependence is not None and dependence.null.size:
        null = _scaled_null(dependence, own_scale)
        null = null if absorbed is None else np.linalg.qr(null[absorbed.rest])[0]
        blocks[np.arange(n_classes), :, np.arange(n_classes)] += null @ null.T
    norm = lapack.dlange("1", matrix.T)
    if absorbed is not None:
        norm += 1.0 + lapack.dlange("1", absorbed.coupling)
    upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    reciprocal_condition = 0.0 if failed else float(lapack.dpocon(upper, norm)[0])
    return Factor(upper, scale, reciprocal_condition, reciprocal_condition * norm, absorbed)


def _from_rows(problem: Problem, parameters: Floats, scale: Floats, found: Dependence) -> Factor:
    """The same factor by QR, which loses half as many digits to ill-conditioning."""
    weigh = Curvature(problem.loss, problem.shift, parameters)
    from_loss = np.roll(triangular_factor(problem.rows, problem.shift, weigh), -1, axis=1) * scale
    from_penalty = np.sqrt(np.append(problem.penalty.l2, 0.0)) * scale
    stacked = np.vstack(
        (from_loss, np.diag(from_penalty + (scale == 0) + 1e-17), _scaled_null(found, scale).T)
    )
    upper = np.asfortranarray(np.linalg.qr(stacked, mode="r"))
    return Factor(upper, scale, float(lapack.dtrcon(upper)[0]) ** 2)


def _scaled_null(dependence: Dependence, scale: Floats) -> Floats:
    moving = scale[:, None] > 0
    return np.linalg.qr(dependence.null * moving / (scale[:, None] + ~moving))[0]
