"""Proximal Newton steps: the minimum of a quadratic model of the loss, plus the true L1 penalty."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import lapack

from downslope.arrays import Floats, Mask
from downslope.objective.penalty import Penalty
from downslope.solvers.active_set import ActiveSet
from downslope.solvers.curvature.dependence import WEAK, centred
from downslope.solvers.problem import Point, Problem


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
        null = _null_directions(self.hessian[np.ix_(tied, tied)]) * self.scale[tied, None]
        if not null.size:
            return parameters
        signs = np.where(values != 0, np.sign(values), np.where(self.slope > 0, -1.0, 1.0))
        signs = np.where(self.positive, 1.0, signs) * bounded
        is_coef = (tied + 1) % parameters.shape[1] != 0
        shorter: Floats = values.copy()
        shorter[tied] = _shortest_with_signs(values[tied], null, signs[tied], is_coef)
        shorter = shorter.reshape(parameters.shape)
        # A direction that is only nearly null would cost something.
        before, after = (self.problem.at(own).value for own in (parameters, shorter))
        return shorter if after <= before * (1 + 1e-10) else parameters


def minimise_model(
    hessian: Floats, gradient: Floats, l1: Floats, positive: Mask, start: Floats
) -> Floats:
    """The move m that minimises g·m + m·H·m/2 + Σ l1·|start + m|, for H with a unit diagonal."""
    # A free parameter is measured from where it stands, so that a large one costs no digits.
    origin = start * ((l1 > 0) | positive)
    penalty = Penalty(l1, np.zeros(len(l1)), positive=True)
    active_set = ActiveSet(hessian, hessian @ origin - gradient, penalty, origin, exempt=~positive)
    active_set.solve(1.0)
    return active_set.coef - origin


def _decrease(gradient: Floats, slope: Floats, l1: Floats, start: Floats, move: Floats) -> float:
    """How much the move lowers the model, given its slope before and after."""
    same_side = np.sign(start + move) == np.sign(start)
    growth = np.where(same_side, np.sign(start) * move, np.abs(start + move) - np.abs(start))
    return -float((0.5 * (gradient + slope) * move + l1 * growth).sum())


def _null_directions(hessian: Floats) -> Floats:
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
