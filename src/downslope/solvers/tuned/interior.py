"""Huber and quantile regression on few rows, by a primal-dual interior-point method.

Where the fit passes through a good share of the rows, finding which is the whole difficulty, and
steps on the coefficients alone need hundreds of epochs. Mehrotra's (1992) need about twenty.

A row's loss, and a coefficient's L1 penalty too, is the largest u·r − σ·q·u²/2 for u in a box,
where r is the residual, or minus the coefficient. Only Huber's rows have a q, and a scale σ.
With A the rows stacked on the identity, the optimum has

    Aᵀ·u = l2·θ                        r = above − below + σ·q·u
    above·(high − u) = below·(u − low) = σ·(1 − Σ q·u²/2) = μ, as μ falls to 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats, Mask

# How much of the way to the boundary a step may go.
_NEARLY = 0.995
_DAMPINGS = (1e-15, 1e-13, 1e-11, 1e-8)


class Programme(NamedTuple):
    """Entries are the rows, and then the first few parameters: those with L1 or a bound."""

    columns: Floats  # (parameters, rows)
    target: Floats
    l2: Floats
    low: Floats
    high: Floats
    bends: Floats  # q, for each row; empty if there is no scale.
    shares: Floats  # Each entry's share of μ. With these, a weight of k acts as k copies do.


class Iterate(NamedTuple):
    """Each multiplier times its slack goes to 0. The last of both is the scale's, if it has one."""

    parameters: Floats
    duals: Floats
    multipliers: Floats  # above, below, σ
    slacks: Floats  # high − u, u − low, 1 − Σ q·u²/2

    def moved(self, step: Iterate, share: float) -> Iterate:
        return Iterate(*(own + share * change for own, change in zip(self, step, strict=True)))

    def reach(self, step: Iterate) -> float:
        """The share of the step that meets the boundary, or else a little over 1."""
        falls = min((step.multipliers / self.multipliers).min(), (step.slacks / self.slacks).min())
        return -1 / min(float(falls), -_NEARLY)


def central_path(programme: Programme) -> Iterator[tuple[Iterate, float]]:
    """Yield iterates and their duality gaps, until rounding stops it. Targets must be near 1."""
    low, high, has_scale = programme.low, programme.high, len(programme.bends) > 0
    shares = np.concatenate((programme.shares, programme.shares, [0.25] * has_scale))
    duals = np.where((low < 0) & (high > 0), 0.0, 0.5 * (low + high))
    residuals = np.append(programme.target, np.zeros(len(low) - len(programme.target)))
    sides = 1 + residuals.clip(min=0), 1 - residuals.clip(max=0)
    here = Iterate(
        np.zeros(len(programme.columns)),
        duals,
        np.concatenate((*sides, [1.0] * has_scale)),
        np.concatenate((high - duals, duals - low, [1.0] * has_scale)),
    )
    while True:
        system, products = _Newton(programme, here), here.multipliers * here.slacks
        total = float(products.sum())
        yield here, total + system.infeasibility
        if not system.factorise():
            return
        guess = system.step(-products)
        ahead = here.moved(guess, min(1.0, here.reach(guess)))
        centring = (float(ahead.multipliers @ ahead.slacks) / total) ** 3
        wanted = max(centring, 1e-6) * total / shares.sum() * shares
        step = system.step(wanted - products - guess.multipliers * guess.slacks)
        share = _NEARLY * here.reach(step)
        if not share > 1e-8:
            return
        here = here.moved(step, share)


class _Newton:
    """The conditions, linearised at an iterate. The scale acts as one more column, q·u."""

    def __init__(self, programme: Programme, here: Iterate) -> None:
        self._programme, self._here = programme, here
        n_rows, size = len(programme.target), len(here.duals)
        on_rows, on_parameters = here.duals[:n_rows], here.duals[n_rows:]
        self._by_parameter = programme.columns @ on_rows - programme.l2 * here.parameters
        self._by_parameter[: size - n_rows] += on_parameters
        fitted = here.parameters @ programme.columns - programme.target
        self._by_entry = here.multipliers[size : 2 * size] - here.multipliers[:size]
        self._by_entry -= np.concatenate((fitted, here.parameters[: size - n_rows]))
        stiffness = here.multipliers / here.slacks
        self._give = stiffness[:size] + stiffness[size : 2 * size]
        self._columns, self._diagonal = programme.columns, programme.l2.copy()
        self._diagonal[: size - n_rows] += 1 / self._give[n_rows:]
        self._spare, scale = 0.0, 0.0
        if len(programme.bends):
            bent, scale = programme.bends * on_rows, here.multipliers[-1]
            self._by_entry[:n_rows] -= scale * bent
            self._give[:n_rows] += scale * programme.bends
            self._spare = 1 - 0.5 * bent @ on_rows - here.slacks[-1]
            self._columns = np.vstack((programme.columns, bent))
            self._diagonal = np.append(self._diagonal, 1 / stiffness[-1])
        self.infeasibility = float(
            np.abs(self._by_parameter) @ np.abs(here.parameters)
            + np.abs(self._by_entry) @ np.abs(here.duals)
            + abs(self._spare) * scale
        )

    def factorise(self) -> bool:
        give = self._give[: len(self._programme.target)]
        is_free = self._diagonal == 0
        # The scale's own curvature fades away, and the intercept before it has none.
        is_free[len(self._programme.l2) - 1 :] = True
        try:
            if np.count_nonzero(~is_free) > 1.2 * len(give):
                self._solve = _by_rows(self._columns, give, self._diagonal, is_free)
            else:
                self._solve = _by_columns(self._columns, give, self._diagonal)
        except np.linalg.LinAlgError:
            return False
        return True

    def step(self, changes: Floats) -> Iterate:
        """The Newton step that changes each multiplier times its slack by so much."""
        here, n_rows, size = self._here, len(self._programme.target), len(self._here.duals)
        direct = changes / here.slacks
        wanted = self._by_entry - direct[:size] + direct[size : 2 * size]
        pull = self._by_parameter.copy()
        pull[: size - n_rows] += wanted[n_rows:] / self._give[n_rows:]
        pull = np.append(pull, changes[2 * size :] / here.multipliers[2 * size :] - self._spare)
        moves, on_rows = self._solve(wanted[:n_rows], pull)
        on_parameters = (wanted[n_rows:] - moves[: size - n_rows]) / self._give[n_rows:]
        duals = np.concatenate((on_rows, on_parameters))
        n_parameters = len(here.parameters)
        of_scale = self._spare - self._columns[n_parameters:] @ on_rows
        slacks = np.concatenate((-duals, duals, of_scale))
        multipliers = direct - here.multipliers * slacks / here.slacks
        multipliers[2 * size :] = moves[n_parameters:]
        return Iterate(moves[:n_parameters], duals, multipliers, slacks)


# Both solve  give·u + Xθ = wanted,  diagonal·θ − Xᵀu = pull  for θ and u.
_Solver = Callable[[Floats, Floats], tuple[Floats, Floats]]


def _by_columns(columns: Floats, give: Floats, diagonal: Floats) -> _Solver:
    scaled = columns / np.sqrt(give)
    inverse = _inverse(scaled @ scaled.T, diagonal)

    def solve(wanted: Floats, pull: Floats) -> tuple[Floats, Floats]:
        moves = inverse(columns @ (wanted / give) + pull)
        return moves, (wanted - moves @ columns) / give

    return solve


def _by_rows(columns: Floats, give: Floats, diagonal: Floats, is_free: Mask) -> _Solver:
    """For more columns than rows. The few with no curvature of their own are eliminated last."""
    yields = ~is_free / (diagonal + is_free)
    scaled, free = columns * np.sqrt(yields)[:, None], columns[is_free]
    inverse = _inverse(scaled.T @ scaled, give)
    responses = inverse(free.T)
    for_free = _inverse(free @ responses, diagonal[is_free])

    def solve(wanted: Floats, pull: Floats) -> tuple[Floats, Floats]:
        duals = inverse(wanted - (yields * pull) @ columns)
        free_moves = for_free(free @ duals + pull[is_free])
        duals -= responses @ free_moves
        moves = yields * (columns @ duals + pull)
        moves[is_free] = free_moves
        return moves, duals

    return solve


def _inverse(matrix: Floats, diagonal: Floats) -> Callable[[Floats], Floats]:
    """Of the matrix plus a diagonal. Damping lets dependent rows or columns through."""
    diagonal = diagonal + matrix.diagonal()
    for damping in _DAMPINGS:
        matrix.flat[:: len(matrix) + 1] = diagonal * (1 + damping) + 1e-300
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return lambda vector: lapack.dpotrs(factor, vector, lower=True)[0]
    raise np.linalg.LinAlgError
