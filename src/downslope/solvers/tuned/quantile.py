"""Quantile regression by an interior-point method that keeps no state for each row.

The pinball loss with its corner rounded over a width h is a log barrier for the dual linear
programme (see `formulas.quantile`). Follow its minimiser as h shrinks; the duality gap there is
below h/2.
"""

from __future__ import annotations

from dataclasses import replace

from downslope.arrays import Floats
from downslope.solvers.problem import GAP_FLOOR, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.minimise import minimise
from downslope.solvers.tuned.run import Goal, Log, Run

_NARROWING = 0.1
_POLISHED_GAP = 1e-11


def minimise_quantile(problem: Problem, goal: Goal, log: Log, start: Floats | None) -> Run:
    spread = problem.typical_residual()
    finest = problem.finest_scale(spread)
    wanted = min(goal.gap, _POLISHED_GAP) if goal.polish else goal.gap
    floor = GAP_FLOOR * spread * min(problem.loss.shape, 1 - problem.loss.shape)
    width, earlier, best = max(spread, finest), None, None
    while True:
        rounded = replace(problem, loss=problem.loss._replace(scale=width))
        # Newton's predicted gain can be believed once it is below the barrier's weight on one row.
        enough = 0.1 * width / problem.rows.n_rows
        run = minimise(rounded, Goal(enough / (spread + width), floor=spread + width), log, start)
        exact = problem.at(run.parameters)
        scale = max(exact.value, floor, 1e-300)
        gap = (0.5 * width * (width > finest) + run.gap * (spread + width)) / scale
        gap *= exact.value > finest
        if best is None or exact.value <= best.point.value:
            best = run._replace(point=exact, gap=gap if best is None else min(gap, best.gap))
        else:
            best = best._replace(gap=min(gap, best.gap))
        if best.gap <= wanted or width <= finest or log.is_full:
            break
        start = run.parameters
        if earlier is not None:
            # The path is nearly straight in h, but it must not carry a coefficient through 0.
            ahead = start + _NARROWING * (start - earlier)
            if not problem.penalty.is_smooth:
                ahead[:, :-1] *= ahead[:, :-1] * start[:, :-1] > 0
            start = ahead
        earlier, width = run.parameters, max(width * _NARROWING, finest)
    if best.gap <= goal.gap:
        return best._replace(status=Status.CONVERGED)
    return best._replace(status=Status.OUT_OF_EPOCHS if log.is_full else Status.STALLED)
