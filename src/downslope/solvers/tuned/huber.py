"""Huber regression, whose scale σ is learned along with the coefficients.

The least loss at a given σ is convex in σ, with slope 1 − mean(slope²)/4. So fit the coefficients
for one σ after another, and close in on the σ at which that slope is 0.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from downslope.arrays import Floats
from downslope.solvers.problem import GAP_FLOOR, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.minimise import minimise
from downslope.solvers.tuned.run import Goal, Log, Run

_MOST_SCALES = 100
_LONGEST_MOVE = math.log(10.0)


def minimise_huber(
    problem: Problem, goal: Goal, log: Log, start: Floats | None
) -> tuple[Problem, Run]:
    """The problem with its best scale, and the run that ended at its optimum."""
    spread = problem.typical_residual()
    smallest = math.log(problem.finest_scale(spread))
    log_scale = max(smallest, math.log(spread + 1e-300 if start is None else problem.loss.scale))
    goal = goal._replace(gap=0.2 * goal.gap, floor=GAP_FLOOR * spread)
    wanted = 1e-20 if goal.polish else goal.gap
    below, above = -math.inf, math.inf
    earlier = None
    for _ in range(_MOST_SCALES):
        problem = replace(problem, loss=problem.loss._replace(scale=math.exp(log_scale)))
        # Far from the right scale, the coefficients need only point the way.
        rough = start is None
        run = minimise(
            problem,
            goal._replace(gap=1e-4, polish=False, rough=True) if rough else goal,
            log,
            start,
        )
        start = run.parameters
        point = run.point if start is run.point.parameters else problem.at(start)
        excess = 0.25 * float(point.evaluation.squared_slopes[0])
        log_excess = math.log(excess + 1e-300)
        # Secant steps on log(excess) against log σ, whose slope is −2 if no row is an outlier.
        slope = -1.0 if earlier is None else (log_excess - earlier[1]) / (log_scale - earlier[0])
        move = float(np.clip(log_excess / max(-slope, 1e-9), -_LONGEST_MOVE, _LONGEST_MOVE))
        if not rough:
            below, above = (log_scale, above) if excess > 1 else (below, log_scale)
        following = max(smallest, log_scale + move)
        if not below <= following <= above:
            following = 0.5 * (below + above)
        gain = abs(1.0 - excess) * abs(math.exp(following) - problem.loss.scale)
        gap = gain / max(point.value, goal.floor, 1e-300)
        if log.is_full or (gap <= wanted and not rough):
            break
        if following != log_scale:
            earlier, log_scale = (log_scale, log_excess), following
    if gap > goal.gap:
        run = run._replace(status=Status.OUT_OF_EPOCHS)
    return problem, run._replace(gap=run.gap + gap)
