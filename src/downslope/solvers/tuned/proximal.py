"""Proximal Newton steps: the minimum of a quadratic model of the loss, plus the true L1 penalty.

Coordinate descent finds which coefficients are 0. It crawls on correlated columns, so it takes
turns with an exact solve for the others, which ends the search as soon as the signs are right.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import lapack

from downslope.compiled import kernel
from downslope.objective.loss import Floats
from downslope.solvers.curvature.dependence import WEAK, Mask, centred
from downslope.solvers.problem import Point, Problem

_MOST_ROUNDS = 200
# Keeps the solve finite among dependent columns. It slows steps; it does not move the optimum.
_DAMPING = 1e-13


class ProximalNewton:
    """The model is held for parameters scaled to unit curvature."""

    def __init__(self, problem: Problem, hessian: Floats) -> None:
        """`hessian` is the loss's, and is overwritten."""
        n_scores, width = problem.shape
        penalty = problem.penalty

        def each_parameter(per_column: Any, for_intercept: Any) -> Any:
            return np.tile(np.append(per_column, for_intercept), n_scores)

        own = hessian[:width, :width]
        self.constant: Mask = centred(problem, own[-1], own.diagonal())[1] == 0
        hessian.flat[:: len(hessian) + 1] += each_parameter(penalty.l2, 0.0)
        moving = each_parameter(~self.constant, problem.fit_intercept) & (hessian.diagonal() > 0)
        self.scale = moving / np.sqrt(hessian.diagonal() + ~moving)
        self.unit = moving / (self.scale + ~moving)
        hessian *= self.scale
        hessian *= self.scale[:, None]
        np.fill_diagonal(hessian, 1.0)
        self.hessian = hessian
        self.l1 = each_parameter(penalty.l1, 0.0) * self.scale
        self.positive = each_parameter(np.full(width - 1, penalty.positive), False)
        self.problem = problem
        self.is_solved = False
        self.slope = np.zeros(len(hessian))
        self.stuck = ~moving & each_parameter(np.ones(width - 1, dtype=bool), False)

    def propose(self, point: Point) -> tuple[Floats, float]:
        """A step, and the decrease that it should bring."""
        parameters = point.parameters.ravel()
        start, gradient = parameters * self.unit, point.gradient.ravel() * self.scale
        move = minimise_model(self.hessian, gradient, self.l1, self.positive, start)
        self.slope = gradient + self.hessian @ move
        decrease = _decrease(gradient, self.slope, self.l1, start, move)
        left = np.where(start + move == 0, self._pull() - self.l1, 0.0).clip(min=0.0)
        left += np.abs(self.slope + self.l1 * np.sign(start + move)) * (start + move != 0)
        # Even along a direction that is only just not null, what is left could not matter.
        self.is_solved = bool(left @ left / WEAK <= 1e-8 * (point.value - decrease))
        # Written so that a coefficient that the model sends to 0 arrives there exactly.
        to_zero = ((start + move == 0) & (self.scale > 0)) | self.stuck
        step = np.where(to_zero, -parameters, move * self.scale)
        return step.reshape(point.parameters.shape), max(decrease, 0.0)

    def learn(self, before: Point, after: Point) -> None:
        """The model is rebuilt when it goes stale, not corrected."""

    def _pull(self) -> Floats:
        """How hard the model draws each parameter away from 0, after the last step."""
        return np.where(self.positive, -self.slope, np.abs(self.slope))

    def shortest(self, parameters: Floats) -> Floats:
        """The optimum of least norm, where dependent columns tie under the penalty."""
        values = parameters.ravel()
        bounded = (self.l1 > 0) | self.positive
        at_threshold = (
            self._pull() >= (1 - 1e-7) * self.l1 - 1e-12 * np.abs(values * self.unit).max()
        )
        tied = np.flatnonzero(((values != 0) | at_threshold | ~bounded) & (self.scale > 0))
        null = null_directions(self.hessian[np.ix_(tied, tied)]) * self.scale[tied, None]
        if not null.size:
            return parameters
        signs = np.where(values != 0, np.sign(values), np.where(self.slope > 0, -1.0, 1.0))
        signs = np.where(self.positive, 1.0, signs) * bounded
        is_coef = (tied + 1) % parameters.shape[1] != 0
        shorter = values.copy()
        shorter[tied] = _shortest_with_signs(values[tied], null, signs[tied], is_coef)
        shorter = shorter.reshape(parameters.shape)
        # A direction that is only nearly null would cost something.
        before, after = (self.problem.at(own).value for own in (parameters, shorter))
        return shorter if after <= before * (1 + 1e-10) else parameters


def minimise_model(
    hessian: Floats, gradient: Floats, l1: Floats, positive: Mask, start: Floats
) -> Floats:
    """The move m that minimises g·m + m·H·m/2 + Σ l1·|start + m|, for H with a unit diagonal.

    The move is kept apart from the start, so that a tiny one is not lost to rounding.
    """
    move, slope = np.zeros_like(start), gradient.copy()
    bounded = (l1 > 0) | positive
    settled, gained = None, 0.0
    for _ in range(_MOST_ROUNDS):
        _descend_coordinates(hessian, l1, positive, start, move, slope, 5 + len(start) // 100)
        signs = np.sign(start + move) * bounded
        if settled is not None and np.array_equal(signs, settled):
            break
        inside = np.flatnonzero((signs != 0) | ~bounded)
        if not len(inside):
            break
        change, is_whole = _solve_with_signs(
            hessian[np.ix_(inside, inside)],
            (slope + l1 * signs)[inside],
            (start + move)[inside],
            signs[inside],
        )
        arrives = (start + move)[inside] + change == 0
        move[inside] = np.where(arrives, -start[inside], move[inside] + change)
        slope = gradient + hessian @ move
        settled = signs if is_whole else None
        before, gained = gained, _decrease(gradient, slope, l1, start, move)
        if gained - before <= 1e-12 * gained:
            break
    return move


def _solve_with_signs(
    hessian: Floats, slope: Floats, position: Floats, signs: Floats
) -> tuple[Floats, bool]:
    """A Newton step that changes no sign, and whether it could be taken whole."""
    damping, failed = _DAMPING, True
    while failed:
        damped = hessian.copy()
        np.fill_diagonal(damped, 1.0 + damping)
        _, step, failed = lapack.dposv(damped.T, -slope, overwrite_a=True)
        damping *= 100
    crossing = np.flatnonzero((position + step) * signs < 0)
    if not len(crossing):
        return step, True
    # Stopping at the first zero always helps. Going further, and holding each coefficient at 0 as
    # it gets there, often helps more.
    reach = -position[crossing] / step[crossing]
    shares = np.geomspace(max(reach.min(), 1e-300), 1.0, 8)
    options = shares[:, None] * step
    options[:, crossing] = np.where(
        shares[:, None] >= reach, -position[crossing], options[:, crossing]
    )
    changes = options @ slope + 0.5 * np.einsum("ij,ij->i", options @ hessian, options)
    return options[changes.argmin()], False


def null_directions(hessian: Floats) -> Floats:
    """The directions, as columns, in which a matrix with a unit diagonal has no curvature."""
    factor, failed = lapack.dpotrf(hessian) if len(hessian) else (hessian, False)
    if not failed and (factor.diagonal() ** 2 > WEAK).all():
        return hessian[:, :0]
    values, vectors = np.linalg.eigh(hessian)
    null: Floats = vectors[:, values < WEAK]
    null[np.linalg.norm(null, axis=1) < 1e-7] = 0.0
    return null


def _shortest_with_signs(values: Floats, null: Floats, signs: Floats, counted: Mask) -> Floats:
    """values + null·t with the least norm over the `counted` entries that keeps every sign.

    The dual of that small programme has only a constraint λ ≥ 0, which `minimise_model` handles.
    """
    to_basis = np.linalg.pinv(null[counted], rcond=1e-12)
    shortest = values - null @ (to_basis @ values[counted])
    response = null @ to_basis @ (null @ to_basis).T
    held = np.flatnonzero((signs != 0) & (response.diagonal() > 1e-20))
    scale = signs[held] / np.sqrt(response.diagonal()[held])
    none = np.zeros(len(held))
    dual = response[np.ix_(held, held)] * scale * scale[:, None]
    pushes = minimise_model(dual, scale * shortest[held], none, none == 0, none)
    shortest += response[:, held] @ (scale * pushes)
    is_zero = (signs != 0) & (signs * shortest <= 1e-9 * np.abs(shortest - values))
    return np.where(is_zero, 0.0, shortest)


def _decrease(gradient: Floats, slope: Floats, l1: Floats, start: Floats, move: Floats) -> float:
    same_side = np.sign(start + move) == np.sign(start)
    growth = np.where(same_side, np.sign(start) * move, np.abs(start + move) - np.abs(start))
    return -float((0.5 * (gradient + slope) * move + l1 * growth).sum())


@kernel
def _descend_coordinates(
    hessian: Any, l1: Any, positive: Any, start: Any, move: Any, slope: Any, most_sweeps: int
) -> None:
    """Minimise along each coordinate in turn, until two sweeps running change no sign."""
    calm_sweeps = 0
    for _ in range(most_sweeps):
        calm_sweeps += 1
        for j in range(len(move)):
            position = start[j] + move[j]
            if position > slope[j] + l1[j]:
                change, side = -(slope[j] + l1[j]), 1
            elif position < slope[j] - l1[j] and not positive[j]:
                change, side = -(slope[j] - l1[j]), -1
            else:
                change, side = -position, 0
            if change == 0.0:
                continue
            if side * position <= 0.0:
                calm_sweeps = 0
            move[j] = move[j] + change if side else -start[j]
            row = hessian[j]
            for other in range(len(slope)):
                slope[other] += change * row[other]
        if calm_sweeps == 2:
            return
