"""The tuned solver for a loss whose own parameter, if it has one, is fixed.

Start from the optimum of a sample of the rows, which is nearly free and nearly right. With L1,
descend on a working set of columns, and widen it until no other column wants to join.
"""

from __future__ import annotations

import numpy as np

from downslope.errors import DataError
from downslope.objective.formulas import QUANTILE
from downslope.objective.loss import Floats
from downslope.rows.select import Indices
from downslope.solvers.curvature.dependence import Mask
from downslope.solvers.problem import GAP_FLOOR, Point, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.descend import Descender
from downslope.solvers.tuned.ladder import Form, Ladder
from downslope.solvers.tuned.newton import try_plain_newton
from downslope.solvers.tuned.run import Goal, Log, Run

_SAMPLE_EPOCHS = 60
# Below this many parameters, choosing among the columns costs more than it saves.
_FEW_FOR_WORKING_SET = 400
_FIRST_WORKING_SET = 200
_FEW_JOINING = 0.12


def minimise(problem: Problem, goal: Goal, log: Log, start: Floats | None = None) -> Run:
    """Descend from `start`, or without one from the best start that comes cheaply."""
    if goal.polish and (run := try_plain_newton(problem, log, start)) is not None:
        return run
    ladder = Ladder(problem)
    uses_working_set = (
        not problem.penalty.is_smooth
        and np.prod(problem.shape) > _FEW_FOR_WORKING_SET
        and problem.rows.n_columns > _FIRST_WORKING_SET
    )
    point = None if start is None else problem.at(start)
    if start is None and ladder.sample_size and not uses_working_set:
        point, goal = _sample_start(ladder, goal)
    if point is None or point.value == np.inf:
        point = problem.intercept_only
    goal = goal._replace(floor=goal.floor or GAP_FLOOR * problem.intercept_only.value)
    if uses_working_set:
        return _on_working_sets(problem, goal, log, point)
    run = _descend(ladder, goal, log, point)
    if run.dependent and ladder.rungs[-1].form is Form.DIAGONAL and run.status is Status.CONVERGED:
        return _within_row_span(problem, goal, run, len(log.epochs))
    return run


def _descend(ladder: Ladder, goal: Goal, log: Log, point: Point) -> Run:
    # A quantile's curvature changes too fast for an old one to be of any use.
    always_newton = ladder.problem.loss.kind == QUANTILE and ladder.rungs[-1].is_exact
    return Descender(ladder, goal, log, always_newton=always_newton).run(point)


def _sample_start(ladder: Ladder, goal: Goal) -> tuple[Point | None, Goal]:
    """The point on all rows at the sample's optimum, if that is a sound place to start."""
    sample, problem = ladder.sample.problem, ladder.problem
    try:
        cold = sample.intercept_only
        # The sample's optimum is itself about this far from the true one.
        gap = 0.03 * np.prod(problem.shape) / ladder.sample_size
        rough_goal = Goal(gap, floor=GAP_FLOOR * cold.value, rough=True)
        run = _descend(ladder.sample, rough_goal, Log(_SAMPLE_EPOCHS), cold)
    except DataError:
        # All rows will either do better, or name the cell by its true place.
        return None, goal
    point = problem.at(run.parameters)
    # An outlier in the sample can inflate its loss, and with it the floor, by at most the slack.
    floor = rough_goal.floor * ladder.sample_size / problem.rows.n_rows
    if point.value > 2 * run.point.value and point.value > problem.intercept_only.value:
        return None, goal
    return point, goal._replace(floor=goal.floor or floor)


def _on_working_sets(problem: Problem, goal: Goal, log: Log, point: Point) -> Run:
    """As in Johnson and Guestrin's Blitz (2015) and Massias, Gramfort and Salmon's Celer (2018)."""
    penalty, n_columns = problem.penalty, problem.rows.n_columns
    run, exact, exact_rounds, rough_gap = None, False, 0, 0.1
    chosen: Indices = np.empty(0, dtype=np.intp)
    while True:
        pull = np.abs(problem.steepest(point)[:, :-1]).max(axis=0)
        kept = point.parameters[:, :-1].any(axis=0)
        outside = np.ones(n_columns, dtype=bool)
        outside[chosen] = False
        n_joining = int(np.count_nonzero((pull > 1e-9 * penalty.l1) & outside & ~kept))
        if run is not None and ((exact and not n_joining) or log.is_full):
            status = Status.OUT_OF_EPOCHS if n_joining else run.status
            return _widened(run, chosen)._replace(
                parameters=point.parameters, point=point, status=status
            )
        exact = exact or n_joining <= _FEW_JOINING * kept.sum() or rough_gap < 1e-9
        # Near the end no column leaves, so that the search cannot go round in circles.
        kept |= ~outside & (exact_rounds > 2)
        exact_rounds += exact
        chosen = _choose(problem, point, kept, n_joining)
        if 2 * len(chosen) > n_columns:
            return _descend(Ladder(problem), goal, log, point)
        # While many columns are still waiting, precision on this set would be wasted.
        ladder = Ladder(problem.of_columns(chosen), rough=not exact)
        rough_gap *= 0.2
        places = np.append(chosen, n_columns)
        inner = point._replace(
            parameters=point.parameters.take(places, axis=1),
            gradient=point.gradient.take(places, axis=1),
        )
        run = _descend(
            ladder,
            goal if exact else Goal(max(rough_gap, 2e-3), floor=goal.floor, rough=True),
            log,
            inner,
        )
        parameters = np.zeros(problem.shape)
        parameters[:, places] = run.parameters
        point = problem.at(parameters)


def _choose(problem: Problem, point: Point, kept: Mask, n_joining: int) -> Indices:
    """The kept columns, and those whose gradient is largest beside their penalty."""
    gradient, penalty = point.gradient[:, :-1], problem.penalty
    push = (-gradient if penalty.positive else np.abs(gradient)).max(axis=0)
    with np.errstate(over="ignore"):
        urgency = np.where(kept, np.inf, push / (penalty.l1 + 1e-200))
    n_kept = int(kept.sum())
    # A sparse column is cheap to carry, so there a few large sets beat many small ones.
    most = max(3 * n_kept // 2, 3 * _FIRST_WORKING_SET) * (10 if problem.rows.is_sparse else 1)
    room = min(most, 3 * n_joining + n_kept // 4 + 20)
    count = min(len(kept), n_kept + room)
    return np.sort(np.argpartition(-urgency, count - 1)[:count])


def _widened(run: Run, chosen: Indices) -> Run:
    """Number a working set's remarkable columns as the whole problem does."""
    constant, dependent, separating = (
        tuple(int(chosen[j]) for j in columns)
        for columns in (run.constant, run.dependent, run.separating)
    )
    return run._replace(constant=constant, dependent=dependent, separating=separating)


def _within_row_span(problem: Problem, goal: Goal, found: Run, epochs_used: int) -> Run:
    """The optimum of least norm for more columns than rows, where no factor would fit in memory.

    Unscaled descent from 0 ends there, but may be slow, so it is given a bounded try.
    """
    log = Log(200 + 5 * epochs_used)
    again = _descend(Ladder(problem, even=True), goal, log, problem.intercept_only)
    allowed = found.point.value + 0.1 * goal.gap * max(found.point.value, goal.floor)
    return (
        again._replace(status=found.status, gap=found.gap)
        if again.point.value <= allowed
        else found
    )
