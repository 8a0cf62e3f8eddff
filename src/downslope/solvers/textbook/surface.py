"""A problem's objective as a surface over the coordinates θ."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import HUBER, QUANTILE, SQUARED, TWEEDIE_IDENTITY
from downslope.objective.loss import Loss
from downslope.rows.rows import Rows
from downslope.solvers.problem import Problem
from downslope.solvers.textbook.coordinates import Coordinates, write_gradient
from downslope.solvers.textbook.lanczos import extreme_eigenvalues
from downslope.solvers.textbook.state import State
from downslope.solvers.textbook.terrain import Spot, Terrain

# The quantile loss's corner is sharpened once an epoch gains less than this share of what the
# rounding costs.
_SETTLED = 0.003


@dataclass(frozen=True)
class Surface(Terrain):
    """`problem.shift` must be that of the coordinates."""

    problem: Problem
    coordinates: Coordinates

    def at(self, position: Floats, scale: float) -> Spot:
        """One pass over the rows, for the loss with this scale."""
        problem, parameters = self.problem, self.coordinates.parameters(position)
        point = self._with_scale(scale).at(parameters)
        gradient = np.empty(len(position))
        write_gradient(self.coordinates, point.gradient, 1.0, gradient)
        loss = problem.at(parameters).value if scale and self._is_quantile else point.value
        return Spot(point.value, loss, gradient, float(point.evaluation.squared_slopes[0]))

    def in_user_units(self, position: Floats) -> Floats:
        return self.coordinates.to_user(position)

    def loss_of(self, rows: Rows, position: Floats, scale: float) -> float:
        parameters = self.coordinates.parameters(position)
        found = rows.evaluate(self.true_loss(scale), self.problem.shift, parameters).losses.sum()
        return float(found) if math.isfinite(found) else math.inf

    def true_loss(self, scale: float) -> Loss:
        return self.problem.loss if self._is_quantile else self.problem.loss._replace(scale=scale)

    @cached_property
    def l2(self) -> Floats:
        return self.coordinates.per_parameter(self.problem.penalty.l2, 2, self.problem.shape[0])

    @property
    def work(self) -> int:
        """What an epoch of batch descent costs, in the cells of `Rows.work`."""
        n_scores, width = self.problem.shape
        return (self.problem.rows.work + 8 * width) * n_scores

    @property
    def is_quadratic(self) -> bool:
        return self.problem.loss.kind == SQUARED

    def next_scale(self, state: State, before: Spot, after: Spot) -> float:
        scale = state.scale
        if not scale:
            return scale
        if not self._is_quantile:
            # Huber's own iteration for the scale, which never raises the loss.
            scale *= max(0.5 * math.sqrt(after.squared_slope), 0.1)
        elif before.value - after.value <= _SETTLED * scale * min(1.0, scale / self._residual):
            scale *= 0.5
        return max(scale, self._finest_scale)

    def curvatures(self, position: Floats, scale: float) -> tuple[float, float]:
        scale = self.curved(scale)
        here = self.at(position, scale)
        nudge = self._nudge(position, scale, here)

        def times_hessian(direction: Floats) -> Floats:
            step = nudge / (np.abs(direction) @ self._reach)
            return (self.at(position + step * direction, scale).gradient - here.gradient) / step

        return extreme_eigenvalues(times_hessian, self._reach > 0)

    def curved(self, scale: float) -> float:
        """A scale at which the loss has curvature, which the exact quantile loss has not."""
        return scale or (self._residual if self._is_quantile else 0.0)

    def sampled(self, count: int) -> Surface:
        rows = self.problem.rows
        if rows.n_rows <= 2 * count:
            return self
        return replace(self, problem=replace(self.problem, rows=rows.sample(count)))

    def _nudge(self, position: Floats, scale: float, here: Spot) -> float:
        """A change of score over which the slope is still straight, and far above rounding."""
        if self.is_quadratic:
            return math.sqrt(here.value) + float(np.abs(position) @ self._reach) or 1.0
        if self.problem.loss.kind == TWEEDIE_IDENTITY:
            return 1e-5 * float(self.problem.rows.mean_target(self.problem.loss)[0])
        return 1e-5 * (scale if self.problem.loss.kind in (HUBER, QUANTILE) else 1.0)

    @cached_property
    def _reach(self) -> Floats:
        """How far a unit of each parameter moves the scores, as a root mean square."""
        means, variances = self.problem.rows.moments()
        shift, centred_by, factors, intercept = self.coordinates
        reach = factors * np.sqrt(variances + (means - shift - centred_by) ** 2)
        return np.tile(np.append(reach, intercept), self.problem.shape[0])

    @property
    def _is_quantile(self) -> bool:
        return self.problem.loss.kind == QUANTILE

    @cached_property
    def _residual(self) -> float:
        return self.problem.typical_residual() or 1.0

    @cached_property
    def _finest_scale(self) -> float:
        return self.problem.finest_scale(self._residual)

    def _with_scale(self, scale: float) -> Problem:
        problem = self.problem
        return replace(problem, loss=problem.loss._replace(scale=scale)) if scale else problem
