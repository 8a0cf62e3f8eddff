"""Batch gradient descent: one step an epoch, down the gradient of the loss over all rows.

    θ ← θ − η·∇f(θ)

For least squares ∇f = 2/n · Xᵀ(Xθ − y). If the curvature runs from μ in the flattest direction to
L in the steepest, descent diverges for η > 2/L and is fastest at η = 2/(L + μ).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import kernel
from downslope.rows.kernels.passes import LOSS as LOSS_SUM
from downslope.rows.kernels.passes import NO_CURVATURES, add_gradient, new_scratch
from downslope.solvers.textbook.coordinates import write_gradient, write_parameters
from downslope.solvers.textbook.loop import ROUNDING, Bounds, Method
from downslope.solvers.textbook.rules import L1, PLAIN, POSITION, Rule, steepness, take_step
from downslope.solvers.textbook.state import GRADIENT_NORM, LOSS, PARAMETERS, RATE, Logbook, State
from downslope.solvers.textbook.surface import Surface
from downslope.solvers.textbook.terrain import Spot, Terrain

# About a twentieth of a second, in the cells of `Rows.work`.
_WORK_PER_BURST = 2**24


class Batch(Method):
    def __init__(self, terrain: Terrain, rule: Rule) -> None:
        super().__init__(terrain, rule)
        self.is_exact = terrain.is_quadratic
        # Where the curvature changes along the way, the rate keeps probing upwards.
        if rule.kind != PLAIN or not terrain.is_quadratic:
            self.growth, self.most_trust = 1.05, 1e30

    def run_epoch(self, state: State, spot: Spot, rate: float) -> None:
        state.steps += 1
        take_step(self.rule, rate, state.steps, state.walker, spot.gradient)

    def safe_rate(self, state: State, spot: Spot) -> float:
        least, most = self.terrain.curvatures(state.walker[POSITION], state.scale)
        if not 0 < most < math.inf:
            return 1.0
        if self.rule.is_adaptive:
            return float(np.abs(spot.gradient).max() or 1.0) / most
        # Right at 2/L the steepest direction would never settle.
        return 2 / (most + max(least, 0.05 * most)) if self.growth == 1 else 1 / most

    def stable_rate(self, state: State) -> float | None:
        return self.rule.stable_rate(
            self.terrain.curvatures(state.walker[POSITION], state.scale)[1]
        )


class CompiledBatch(Batch):
    """The same epochs, many to a call, for rows too few to share among threads."""

    def __init__(self, surface: Surface, rule: Rule) -> None:
        super().__init__(surface, rule)
        self.surface = surface
        self.burst = max(1, min(2**15, _WORK_PER_BURST // surface.work))

    def advance(self, state: State, spot: Spot, rates: Floats, log: Logbook, bounds: Bounds) -> int:
        problem = self.surface.problem
        (span,), (n_scores, width) = problem.rows.spans, problem.shape
        objective = span, problem.loss, 1 / problem.rows.total_weight, self.surface.l2
        room = (
            np.empty((n_scores, width)),
            np.empty((n_scores, width)),
            np.empty(n_scores * width),
            np.empty((2, n_scores)),
            new_scratch(span, n_scores),
            NO_CURVATURES,
        )
        walk = self.rule, state.steps, state.walker, state.previous
        rows = log.blank(len(rates))
        ran = _run_epochs(objective, self.surface.coordinates, walk, rates, bounds, room, rows)
        state.steps += ran
        log.length += ran
        return ran


@kernel
def _run_epochs(
    objective: Any, coordinates: Any, walk: Any, rates: Any, bounds: Any, room: Any, log: Any
) -> int:
    span, loss, per_weight, l2 = objective
    rule, steps, walker, previous = walk
    parameters, summed_gradient, gradient, sums, scratch, no_curvatures = room
    (n_scores, width), shift, position = parameters.shape, coordinates.shift, walker[POSITION]
    is_still = False
    for epoch in range(len(rates)):
        if is_still and rates[epoch] == rates[epoch - 1]:
            # The last step was lost in rounding, so this epoch would repeat it bit for bit.
            for j in range(log.shape[1]):
                log[epoch, j] = log[epoch - 1, j]
            continue

        # f(θ) and ∇f(θ): the mean over the rows, and then the penalty.
        write_parameters(coordinates, position, parameters)
        for k in range(n_scores):
            sums[LOSS_SUM, k] = 0.0
            for j in range(width):
                summed_gradient[k, j] = 0.0
        add_gradient(span, loss, shift, parameters, scratch, sums, summed_gradient, no_curvatures)
        write_gradient(coordinates, summed_gradient, per_weight, gradient)
        value = 0.0
        for k in range(n_scores):
            value += per_weight * sums[LOSS_SUM, k]
        for j in range(len(gradient)):
            value += walker[L1, j] * abs(position[j]) + 0.5 * l2[j] * position[j] * position[j]
            gradient[j] += l2[j] * position[j]

        if epoch:
            ceiling = log[epoch - 1, LOSS] * (1 + ROUNDING) if bounds.must_fall else bounds.ceiling
            if not bounds.floor < value <= ceiling:
                return epoch
        log[epoch, LOSS], log[epoch, RATE] = value, rates[epoch]
        log[epoch, GRADIENT_NORM] = steepness(walker, gradient)
        for k in range(n_scores if log.shape[1] > PARAMETERS else 0):
            intercept = parameters[k, width - 1]
            for j in range(width - 1):
                log[epoch, PARAMETERS + k * width + j] = parameters[k, j]
                intercept -= parameters[k, j] * shift[j]
            log[epoch, PARAMETERS + k * width + width - 1] = intercept

        for j in range(len(position)):
            previous[j] = position[j]
        take_step(rule, rates[epoch], steps + epoch + 1, walker, gradient)
        is_still = rule.kind == PLAIN
        for j in range(len(position)):
            is_still &= position[j] == previous[j]
    return len(rates)
