"""The tuned solver for a loss whose own parameter, if it has one, is fixed.

Start from the optimum of a sample of the rows, which is nearly free and nearly right.
"""

from __future__ import annotations

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.solvers.normal import first_pass
from downslope.solvers.problem import GAP_FLOOR, Point, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.descend import descend
from downslope.solvers.tuned.ladder import Form, Ladder
from downslope.solvers.tuned.newton import try_plain_newton
from downslope.solvers.tuned.run import Goal, Log, Run
from downslope.solvers.tuned.working_sets import on_working_sets, suits_working_sets

_SAMPLE_EPOCHS = 60


def minimise(problem: Problem, goal: Goal, log: Log, start: Floats | None = None) -> Run:
    """Descend from `start`, or without one from the best start that comes cheaply."""
    if goal.polish and (run := try_plain_newton(problem, log, start)) is not None:
        return run
    ladder = Ladder(problem, single=not goal.polish)
    uses_working_set = suits_working_sets(problem)
    point = None if start is None else problem.at(start)
    if start is None and ladder.is_cheap_quadratic and not uses_working_set:
        ladder.rungs, point = ladder.rungs[-1:], first_pass(ladder)
        return descend(ladder, goal._replace(floor=GAP_FLOOR * point.value), log, point)
    if start is None and ladder.sample_size and not uses_working_set:
        point, goal = _sample_start(ladder, goal)
    is_poor = point is not None and not goal.floor and point.value > problem.intercept_only.value
    if point is None or point.value == np.inf or is_poor:
        point = problem.intercept_only
    goal = goal._replace(floor=goal.floor or GAP_FLOOR * problem.intercept_only.value)
    if uses_working_set:
        return on_working_sets(problem, goal, log, point)
    run = descend(ladder, goal, log, point)
    if run.dependent and ladder.rungs[-1].form is Form.DIAGONAL and run.status is Status.CONVERGED:
        return _within_row_span(problem, goal, run, len(log.epochs))
    return run


def _sample_start(ladder: Ladder, goal: Goal) -> tuple[Point | None, Goal]:
    """The point on all rows at the sample's optimum, if that is a sound place to start."""
    sample, problem = ladder.sample.problem, ladder.problem
    try:
        cold = sample.intercept_only
        # The sample's optimum is itself about this far from the true one.
        gap = 0.03 * np.prod(problem.shape) / ladder.sample_size
        rough_goal = Goal(gap, floor=GAP_FLOOR * cold.value, rough=True)
        run = descend(ladder.sample, rough_goal, Log(_SAMPLE_EPOCHS), cold)
    except DataError:
        # All rows will either do better, or name the cell by its true place.
        return None, goal
    point = problem.at(run.parameters)
    # An outlier in the sample can inflate its loss, and with it the floor, by at most the slack.
    floor = rough_goal.floor * ladder.sample_size / problem.rows.n_rows
    if point.value > 2 * run.point.value and point.value > problem.intercept_only.value:
        return None, goal
    return point, goal._replace(floor=goal.floor or floor)


def _within_row_span(problem: Problem, goal: Goal, found: Run, epochs_used: int) -> Run:
    """The optimum of least norm for more columns than rows, where no factor would fit in memory.

    Unscaled descent from 0 ends there, but may be slow, so it is given a bounded try.
    """
    log = Log(200 + 5 * epochs_used)
    again = descend(Ladder(problem, even=True), goal, log, problem.intercept_only)
    allowed = found.point.value + 0.1 * goal.gap * max(found.point.value, goal.floor)
    return (
        again._replace(status=found.status, gap=found.gap)
        if again.point.value <= allowed
        else found
    )
