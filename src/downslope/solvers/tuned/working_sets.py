"""L1 on many columns: descend on a few of them, and widen the set until no other wants to join.

As in Johnson and Guestrin's Blitz (2015) and Massias, Gramfort and Salmon's Celer (2018).
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from downslope.arrays import Floats, Indices, Mask
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.joining import WANTED, most_urgent, urgencies
from downslope.solvers.problem import Point, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.coordinates import start_by_coordinates, suits_coordinates
from downslope.solvers.tuned.descend import descend
from downslope.solvers.tuned.ladder import Ladder
from downslope.solvers.tuned.run import Goal, Log, Run

# Below these counts, choosing among the columns costs more than it saves.
_FEW_PARAMETERS, _FEW_COLUMNS = 400, 200
_FIRST_SET = 600
# Once so small a share of the kept columns wants to join, sets are solved to the end.
_FEW_JOINING = 0.12
_MOST_ROUGH_ROUNDS, _MOST_ROUGH_EPOCHS = 12, 80
# With so few rows, few coefficients can be other than 0, and exact steps are always cheap.
_FEW_ROWS = 300


def suits_working_sets(problem: Problem) -> bool:
    is_wide = math.prod(problem.shape) > _FEW_PARAMETERS and problem.rows.n_columns > _FEW_COLUMNS
    return is_wide and not problem.penalty.is_smooth


def on_working_sets(problem: Problem, goal: Goal, log: Log, point: Point) -> Run:
    rows = problem.rows
    run, chosen = None, np.empty(0, dtype=np.intp)
    n_rough = n_final = 0
    diagonal_will_do = rows.n_rows > _FEW_ROWS
    if suits_coordinates(problem):
        point = start_by_coordinates(problem, log, point)
    while True:
        kept = np.asarray(point.parameters[:, :-1].any(axis=0))
        outside = np.ones(rows.n_columns, dtype=bool)
        outside[chosen] = False
        urgency = urgencies(point.gradient[:, :-1], problem.penalty).max(axis=0)
        n_joining = int(np.count_nonzero((urgency > WANTED) & outside & ~kept))
        if run is not None and ((n_final and not n_joining) or log.is_full):
            status = run.status if n_final and not n_joining else Status.OUT_OF_EPOCHS
            return _widened(run, chosen)._replace(
                parameters=point.parameters, point=point, status=status
            )
        # Near the end no column leaves, so that the search cannot go round in circles.
        kept |= ~outside & (n_final > 2)
        chosen = _choose(problem, urgency, kept, n_joining)
        can_go_whole = rows.is_sparse or math.prod(problem.shape) <= MOST_PARAMETERS
        if 2 * len(chosen) > rows.n_columns and can_go_whole:
            return descend(Ladder(problem), goal, log, point)
        if n_final or n_joining <= _FEW_JOINING * kept.sum() or n_rough == _MOST_ROUGH_ROUNDS:
            n_final += 1
            run, point = _descend_on(problem, chosen, goal, log, point)
            continue
        # While many columns are still waiting, precision on this set would be wasted.
        rough = Goal(max(0.02 * 0.2**n_rough, 2e-3), floor=goal.floor, rough=True)
        n_rough += 1
        before = len(log.epochs)
        run, reached = _descend_on(problem, chosen, rough, log, point, by_diagonal=diagonal_will_do)
        # On strongly correlated columns the diagonal is slow, and leaves too few coefficients at 0.
        is_crowded = np.count_nonzero(reached.parameters.any(axis=0)) > 1.5 * rows.n_rows
        if (
            diagonal_will_do
            and not rows.is_sparse
            and (is_crowded or len(log.epochs) - before > _MOST_ROUGH_EPOCHS)
        ):
            diagonal_will_do = False
            if is_crowded and not log.is_full:
                chosen = np.flatnonzero(kept)
                continue
        point = reached


def _descend_on(
    problem: Problem,
    chosen: Indices,
    goal: Goal,
    log: Log,
    point: Point,
    *,
    by_diagonal: bool = False,
) -> tuple[Run, Point]:
    """The run on these columns, and where it ended as a point of the whole problem."""
    places = np.append(chosen, problem.rows.n_columns)
    inner = point._replace(
        parameters=point.parameters.take(places, axis=1),
        gradient=point.gradient.take(places, axis=1),
    )
    # It shares the epochs. A checkpoint must be of the whole problem, so it saves none.
    own_log = replace(log, saver=None)
    run = descend(Ladder(problem.of_columns(chosen), rough=by_diagonal), goal, own_log, inner)
    parameters = np.zeros(problem.shape)
    parameters[:, places] = run.parameters
    reached = problem.at(parameters)
    log.offer(problem, reached)
    return run, reached


def _choose(problem: Problem, urgency: Floats, kept: Mask, n_joining: int) -> Indices:
    """The kept columns, and the most urgent of the others."""
    n_kept = int(kept.sum())
    # A sparse column is cheap to carry, so there a few large sets beat many small ones.
    most = max(3 * n_kept // 2, _FIRST_SET) * (10 if problem.rows.is_sparse else 1)
    room = min(most, 3 * n_joining + n_kept // 4 + 20)
    return most_urgent(np.where(kept, np.inf, urgency), n_kept + room)


def _widened(run: Run, chosen: Indices) -> Run:
    """Number a working set's remarkable columns as the whole problem does."""
    constant, dependent, separating = (
        tuple(int(chosen[j]) for j in columns)
        for columns in (run.constant, run.dependent, run.separating)
    )
    return run._replace(constant=constant, dependent=dependent, separating=separating)
