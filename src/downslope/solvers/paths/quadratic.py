"""Least squares is a quadratic, so one Gram matrix serves a whole path and needs no more passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats
from downslope.objective.formulas import SQUARED
from downslope.objective.penalty import Penalty
from downslope.rows.rows import Rows
from downslope.rows.sweeps.second_moments import gram
from downslope.solvers.active_set import ActiveSet
from downslope.solvers.curvature.dependence import centred
from downslope.solvers.curvature.factored import MOST_PARAMETERS, Factoriser
from downslope.solvers.normal import from_one_read
from downslope.solvers.paths.path import Stop, at_strength
from downslope.solvers.problem import Problem

_ALWAYS_CHEAP = 300


def suits_gram(problem: Problem) -> bool:
    """Whether it is least squares, and the matrix is not much larger than the data."""
    rows = problem.rows
    is_modest = rows.n_columns <= _ALWAYS_CHEAP or rows.n_columns <= min(rows.n_rows, 2000)
    is_tall = rows.n_columns < MOST_PARAMETERS and rows.n_columns**2 <= 1.5 * rows.work
    return problem.loss.kind == SQUARED and (is_modest or is_tall)


class Quadratic(NamedTuple):
    """The mean loss at `origin` + d is value + gradient·d + d·hessian·d/2, for each target."""

    origin: Floats
    weight: float
    value: Floats
    gradient: Floats
    hessian: Floats

    @classmethod
    def of(cls, problem: Problem, part: Rows | None = None) -> Quadratic:
        """For the problem's rows, or for a part of them about the same origin."""
        origin, rows = problem.plain_parameters, part or problem.rows
        if (found := from_one_read(problem, rows)) is not None:
            return cls(origin, rows.total_weight, *found)
        at_origin = rows.evaluate(problem.loss, problem.shift, origin)
        hessian = 2.0 * gram(rows, problem.shift)[0]
        if not np.isfinite(hessian.trace() + at_origin.losses.sum()):
            problem.refuse_overflow()
        return cls(origin, rows.total_weight, at_origin.losses, at_origin.gradient, hessian)

    @classmethod
    def pooled(cls, parts: Sequence[Quadratic]) -> Quadratic:
        """Parts are added, never taken from a total, where an outlier would swamp the rest."""
        weight = sum(part.weight for part in parts)
        value, gradient, hessian = (
            np.asarray(sum(part.weight / weight * getattr(part, name) for part in parts))
            for name in ("value", "gradient", "hessian")
        )
        return cls(parts[0].origin, weight, value, gradient, hessian)

    def losses(self, models: Floats) -> Floats:
        """(models, targets) for (models, targets, columns + 1) parameters."""
        moves = models - self.origin
        bends = (moves.reshape(-1, moves.shape[-1]) @ self.hessian).reshape(moves.shape)
        changes: Floats = ((self.gradient + 0.5 * bends) * moves).sum(axis=2)
        return (self.value + changes).clip(min=0.0)


class Spectrum(NamedTuple):
    """(H + s·diag(l2))⁻¹ = basis·diag(gains[s])·basisᵀ, for each of several strengths s."""

    basis: Floats
    gains: Floats

    @classmethod
    def of(cls, problem: Problem, quadratic: Quadratic, strengths: Floats) -> Spectrum:
        """Whiten at a middling strength first: H's own eigenvalues would lose the small units."""
        middle = float(np.sqrt(strengths.min()) * np.sqrt(strengths.max()))
        penalised = at_strength(problem, middle)
        factor = Factoriser(whole=True)(penalised, quadratic.origin, quadratic.hessian)
        whiten = factor.scale[:, None] * lapack.dtrtri(factor.upper)[0]
        roots = np.sqrt(penalised.penalty.l2)[:, None] * whiten[:-1]
        shares, rotation = np.linalg.eigh(roots.T @ roots)
        shares = shares.clip(0.0, 1.0)
        return cls(whiten @ rotation, 1 / (1 - shares + np.outer(strengths / middle, shares)))

    def steps(self, gradient: Floats) -> Floats:
        """(strengths, targets, columns + 1): each strength's H⁻¹g."""
        along = self.gains[:, None] * (gradient @ self.basis)
        return (along.reshape(-1, len(self.basis)) @ self.basis.T).reshape(along.shape)


def ridge_stops(problem: Problem, quadratic: Quadratic, strengths: Floats) -> Iterator[Stop]:
    origin, _, _, gradient, hessian = quadratic
    # An eigendecomposition costs about this many Cholesky factors, which make better use of caches.
    if len(strengths) > 10 + len(hessian) / 100 and not problem.rows.large_category:
        steps: Iterable[Floats] = Spectrum.of(problem, quadratic, strengths).steps(gradient)
    else:
        factorise = Factoriser()
        steps = (factorise(at_strength(problem, s), origin, hessian)(gradient) for s in strengths)
    columns = np.arange(problem.rows.n_columns)
    return (Stop(columns, origin - step, problem.loss) for step in steps)


def elastic_net_stops(problem: Problem, quadratic: Quadratic, strengths: Floats) -> Iterator[Stop]:
    """For one target. It ends early at a strength where rounding defeats it."""
    hessian, gradient = quadratic.hessian, quadratic.gradient[0]
    means, spread = centred(problem, hessian[-1], hessian.diagonal())
    scale = (spread > 0) / np.sqrt(spread + (spread == 0))
    matrix = (hessian[:-1, :-1] - np.outer(means, hessian[-1, :-1])) * scale * scale[:, None]
    pull = (means * gradient[-1] - gradient[:-1]) * scale
    level = quadratic.origin[0, -1] - problem.fit_intercept * gradient[-1] / hessian[-1, -1]
    active_set = ActiveSet(matrix, pull, in_units(problem.penalty, scale), np.empty(0))
    for strength in strengths:
        if not active_set.solve(strength):
            return
        columns = np.flatnonzero(active_set.coef)
        coef = active_set.coef[columns] * scale[columns]
        yield Stop(columns, np.append(coef, level - means[columns] @ coef)[None], problem.loss)


def in_units(penalty: Penalty, scale: Floats) -> Penalty:
    """The same penalty on the coefficients of columns times `scale`."""
    return Penalty(penalty.l1 * scale, penalty.l2 * scale**2, penalty.positive)
