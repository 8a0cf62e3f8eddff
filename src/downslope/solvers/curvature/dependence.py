"""Columns that leave the optimum undecided: constant ones, and combinations of others.

Rank is judged on centred, scaled columns, so that a column in small units is never lost.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from downslope.arrays import Floats, Indices, Mask
from downslope.objective.formulas import SQUARED
from downslope.rows.sweeps.second_moments import triangular_factor
from downslope.solvers.curvature.absorbed import scaled_matrix
from downslope.solvers.problem import EPSILON, Problem

# A Gram matrix cannot be trusted along directions with eigenvalues below this share of its largest.
WEAK = 1e-10
# A unit combination of scaled columns that is shorter than this counts as zero.
NULL = 1e-12
_SUSPECT = 1e-5


@dataclass(frozen=True)
class Dependence:
    """What no data can decide.

    Attributes:
        constant: Which columns never vary. Their coefficients stay at 0.
        null: (columns + 1, count) directions along which neither scores nor penalty change.
    """

    constant: Mask
    null: Floats

    @classmethod
    def none(cls, n_columns: int) -> Dependence:
        return cls(np.zeros(n_columns, dtype=bool), np.empty((n_columns + 1, 0)))

    @property
    def dependent(self) -> Mask:
        return np.asarray(self.null[:-1].any(axis=1))

    def shortest(self, parameters: Floats) -> Floats:
        """The parameters with the same scores whose coefficients have the least norm."""
        if not self.null.size:
            return parameters
        amounts = np.linalg.lstsq(self.null[:-1], parameters[:, :-1].T, rcond=EPSILON)[0]
        return np.asarray(parameters - (self.null @ amounts).T)


def centred(problem: Problem, sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """Columns' means and centred squares, from the last row and diagonal of Σ h·x·xᵀ.

    The centred square is 0 for a column whose variation is no more than rounding. Without an
    intercept nothing is centred.
    """
    means, spread, rounding = problem.centred(sums, squares)
    is_lost = spread <= rounding
    if problem.loss.kind != SQUARED and is_lost.any():
        # A few rows may hold all the curvature. Only the rows' own weights can show a constant.
        varies = ~problem.constant_columns
        return means, np.where(is_lost, np.maximum(rounding, 1e-200) * varies, spread)
    return means, np.where(is_lost, 0.0, spread)


def find_dependence(problem: Problem, gram: Floats) -> Dependence:
    """`gram` is the rows' own, weighted by row weights alone."""
    means, spread = centred(problem, gram[-1], gram.diagonal())
    free = np.flatnonzero((spread > 0) & (problem.penalty.l2 == 0))
    if len(free) < 2:
        return Dependence(spread == 0, np.empty((len(gram), 0)))
    scale = np.sqrt(spread[free])
    # Storing a column far from 0 rounds it, and what was exactly dependent is then only nearly so.
    rounding = EPSILON * np.abs(problem.shift + means)[free] / scale

    def tolerance(vectors: Floats) -> Floats:
        return np.asarray(NULL + np.sqrt(rounding**2 @ vectors**2))

    def directions(vectors: Floats) -> Floats:
        null = np.zeros((len(gram), vectors.shape[1]))
        null[free] = vectors / scale[:, None]
        null[-1] = -means @ null[:-1]
        return null

    suspects = np.linalg.qr(_suspects(problem, gram, free)[free] * scale[:, None])[0]
    moves = directions(suspects)
    values, rotation = np.linalg.eigh(moves.T @ gram @ moves)
    weak = suspects @ rotation[:, values < WEAK * np.sqrt(len(free))]
    if weak.size:
        lengths, _ = problem.rows.movement(problem.shift, directions(weak).T.copy())
        if (lengths > tolerance(weak)).any():
            # Some are weak but real. Only a factor of the rows themselves can tell which.
            factor = triangular_factor(problem.rows, problem.shift)
            columns = factor[int(problem.fit_intercept) :, free + 1] / scale
            _, lengths, rotation = np.linalg.svd(columns, full_matrices=False)
            weak = rotation.T[:, lengths <= tolerance(rotation.T)]
        # Rounding leaves traces of unrelated columns, which a small unit would magnify.
        weak[np.linalg.norm(weak, axis=1) < 100 * tolerance(weak).max(initial=0.0)] = 0.0
    return Dependence(spread == 0, directions(weak))


def _suspects(problem: Problem, gram: Floats, free: Indices) -> Floats:
    """(columns + 1, count) combinations of the free columns, whose span holds every short one.

    Cholesky's method with pivoting takes columns while any has enough that is its own. Each that
    is left over, less its fit by those taken, is a suspect.
    """
    scale, used = np.zeros(len(gram)), np.append(free, -1) if problem.fit_intercept else free
    scale[used] = gram.diagonal()[used] ** -0.5
    matrix, absorbed = scaled_matrix(gram, scale, np.ones(len(gram)), problem.rows.large_category)
    upper, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=_SUSPECT, overwrite_a=True)
    # LAPACK takes its first pivot, however small.
    rank *= bool(upper[0, 0] ** 2 > _SUSPECT)
    suspects = np.empty((len(matrix), len(matrix) - rank))
    fits = solve_triangular(upper[:rank, :rank], upper[:rank, rank:], check_finite=False)
    suspects[pivots - 1] = np.vstack((-fits, np.eye(len(matrix) - rank)))
    suspects = suspects if absorbed is None else absorbed.completed(suspects.T).T
    return np.asarray(suspects * scale[:, None])
