"""The update rules. Each moves a parameter θ by its gradient g, at the rate η:

    plain      θ ← θ − η·g
    momentum   v ← β·v + g                θ ← θ − η·v
    nesterov   v ← β·v + g                θ ← θ − η·(g + β·v)
    adagrad    s ← s + g²                 θ ← θ − η·g / (√s + ε)
    rmsprop    s ← ρ·s + (1 − ρ)·g²       θ ← θ − η·g / (√s + ε)
    adam       v ← β·v + (1 − β)·g, and s as in rmsprop; at step t,
               θ ← θ − η·(v / (1 − βᵗ)) / (√(s / (1 − ρᵗ)) + ε)

An L1 penalty has no gradient at 0, so a proximal step follows: θ is drawn towards 0, by as much as
the rule would move it for a steady gradient of l1, and stops there exactly.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import inner, kernel
from downslope.solvers.options import OPTIMIZERS, Descent

PLAIN, MOMENTUM, NESTEROV, ADAGRAD, RMSPROP, ADAM = range(len(OPTIMIZERS))
EPSILON = 1e-8

# The rows of a walker: a (5, parameters) array of θ, v, s, the L1 strength, and θ's lower bound.
POSITION, VELOCITY, SQUARES, L1, LOWEST = range(5)


class Rule(NamedTuple):
    kind: int
    momentum: float  # β
    smoothing: float  # ρ

    @classmethod
    def of(cls, descent: Descent) -> Rule:
        kind, smoothing = OPTIMIZERS.index(descent.optimizer), descent.smoothing
        if smoothing is None:
            smoothing = 0.999 if kind == ADAM else 0.99
        return cls(kind, float(descent.momentum), float(smoothing))

    @property
    def is_adaptive(self) -> bool:
        """Whether steps are divided by the gradient's size, which makes the rate a length."""
        return self.kind >= ADAGRAD

    @property
    def gain(self) -> float:
        """How many times further than a plain step a steady gradient comes to carry it."""
        return 1 / (1 - self.momentum) if self.kind in (MOMENTUM, NESTEROV) else 1.0

    def stable_rate(self, curvature: float) -> float | None:
        """The rate above which descent on a parabola diverges. Adaptive rules have none."""
        if self.is_adaptive or not 0 < curvature < math.inf:
            return None
        beta = 0.0 if self.kind == PLAIN else self.momentum
        return 2 * (1 + beta) / (1 + 2 * beta if self.kind == NESTEROV else 1) / curvature


def new_walker(position: Floats) -> Floats:
    """At rest at `position`, with no penalty and no bounds."""
    walker = np.zeros((5, position.size))
    walker[POSITION], walker[LOWEST] = position.ravel(), -np.inf
    return walker


@inner
def warm_up(rule: Any, step: int) -> tuple[float, float]:
    """1 − βᵗ and 1 − ρᵗ: how far v and s, which start at 0, have built up. Steps count from 1."""
    if rule.kind == PLAIN:
        return 1.0, 1.0
    of_squares = _built_up(rule.smoothing, step) if rule.kind == ADAM else 1.0
    return _built_up(rule.momentum, step), of_squares


@inner
def _built_up(kept: float, step: int) -> float:
    return 1.0 - math.pow(kept, step) if step * (1.0 - kept) < 40.0 else 1.0


@inner
def move(
    kind: int, rule: Any, rate: float, warmth: Any, walker: Any, j: Any, g: float, shrinks: bool
) -> None:
    """Move parameter j. Unless it `shrinks`, it has no L1 penalty and no bound."""
    beta, rho, l1 = rule.momentum, rule.smoothing, walker[L1, j]
    direction = g
    if kind == MOMENTUM or kind == NESTEROV:  # noqa: SIM109
        walker[VELOCITY, j] = v = beta * walker[VELOCITY, j] + g
        direction = v if kind == MOMENTUM else g + beta * v
        gain = warmth[0] / (1 - beta)
        l1 *= gain if kind == MOMENTUM else 1 + beta * gain
    elif kind != PLAIN:
        s = walker[SQUARES, j]
        walker[SQUARES, j] = s = s + g * g if kind == ADAGRAD else rho * s + (1 - rho) * g * g
        if kind == ADAM:
            walker[VELOCITY, j] = v = beta * walker[VELOCITY, j] + (1 - beta) * g
            direction = v * (1 / warmth[0])
        rate /= math.sqrt(s * (1 / warmth[1])) + EPSILON
    moved = walker[POSITION, j] - rate * direction
    walker[POSITION, j] = shrink(moved, rate * l1, walker[LOWEST, j]) if shrinks else moved


@inner
def shrink(value: float, by: float, lowest: float) -> float:
    """The proximal step. NaN passes through it, so that divergence is seen."""
    pull = by if value > by else value
    value -= -by if pull < -by else pull
    return lowest if value < lowest else value


@kernel
def take_step(rule: Any, rate: float, step: int, walker: Any, gradient: Any) -> None:
    if rule.kind == PLAIN:  # Naming it spares its loop the other rules' roots and divisions.
        for j in range(len(gradient)):
            move(PLAIN, rule, rate, (1.0, 1.0), walker, j, gradient[j], True)
        return
    warmth = warm_up(rule, step)
    for j in range(len(gradient)):
        move(rule.kind, rule, rate, warmth, walker, j, gradient[j], True)


@kernel
def steepness(walker: Any, gradient: Any) -> float:
    """The length of the shortest subgradient, which is 0 at the optimum."""
    total = 0.0
    for j in range(len(gradient)):
        position, l1 = walker[POSITION, j], walker[L1, j]
        if position == 0.0:
            slope = shrink(-gradient[j], l1, walker[LOWEST, j])
        else:
            slope = gradient[j] + math.copysign(l1, position)
        total += slope * slope
    return math.sqrt(total)
