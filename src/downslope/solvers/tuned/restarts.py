"""Where a Tweedie loss is not convex, a descent may end in the wrong valley. Try others.

Valleys differ in which rows they give up on. The fit to a handful of rows has not seen most of
them, so such fits are good starts, as in Rousseeuw and Van Driessen's FAST-LTS (2006).
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.objective.formulas import TWEEDIE_IDENTITY
from downslope.objective.loss import Loss
from downslope.solvers.problem import GAP_FLOOR, Point, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.minimise import minimise
from downslope.solvers.tuned.run import Goal, Log, Run

_FEWEST_STARTS, _MOST_STARTS = 3, 24
# Between those counts, the starts share about this much work a pass.
_WORK = 2**21
_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN = 4000, 30
_HANDFUL_EPOCHS, _TRIAL_EPOCHS, _TRIAL_GAP = 6, 25, 1e-5


def has_other_valleys(loss: Loss) -> bool:
    return not (loss.gives_true_curvature or (loss.kind == TWEEDIE_IDENTITY and loss.shape == 1))


def lowest_valley(problem: Problem, goal: Goal, log: Log, found: Run) -> Run:
    """The run that was `found`, unless one from another start ends lower."""
    if found.status is not Status.CONVERGED or log.is_full:
        return found
    trial = problem
    size = max(_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN * problem.rows.n_columns)
    if problem.rows.n_rows > 2 * size:
        trial = replace(problem, rows=problem.rows.sample(size))
    best = usual = _valley(trial, found.parameters)
    for seed in range(np.clip(_WORK // trial.rows.work, _FEWEST_STARTS, _MOST_STARTS)):
        # A handful may have no counts, or no optimum.
        with suppress(DataError):
            best = min(best, _valley(trial, _from_handful(trial, seed)), key=lambda own: own.value)
    if not best.value < usual.value * (1 - 10 * _TRIAL_GAP):
        return found
    own_log = Log(log.most_epochs - len(log.epochs))
    other = minimise(problem, goal, own_log, best.parameters)
    if not other.point.value < found.point.value * (1 - goal.gap):
        return found
    log.epochs += own_log.epochs
    log.parameters += own_log.parameters
    return other


def _from_handful(problem: Problem, seed: int) -> Floats:
    rows = problem.rows
    handful = replace(problem, rows=rows.sample(min(2 * rows.n_columns + 2, rows.n_rows), seed))
    start = minimise(handful, Goal(1e-2, rough=True), Log(_HANDFUL_EPOCHS)).parameters
    # Under the identity link it may predict 0 or less for rows that it has not seen.
    for _ in range(10):
        if problem.at(start).value < np.inf:
            break
        start = 0.5 * (start + problem.plain_parameters)
    return start


def _valley(problem: Problem, start: Floats) -> Point:
    goal = Goal(_TRIAL_GAP, floor=GAP_FLOOR * problem.intercept_only.value, rough=True)
    return minimise(problem, goal, Log(_TRIAL_EPOCHS), start).point
