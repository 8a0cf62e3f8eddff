"""The solver "auto": the quickest sure way to the optimum, for each kind of problem."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import HUBER, MULTINOMIAL, QUANTILE, SQUARED
from downslope.objective.loss import Loss
from downslope.solvers.normal import solve_normal
from downslope.solvers.options import Descent
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result, Status
from downslope.solvers.tuned.dual import Dual, suits_iteration
from downslope.solvers.tuned.exact_fit import exactly_or, may_fit_exactly
from downslope.solvers.tuned.few_rows import by_interior_point, suits_interior
from downslope.solvers.tuned.huber import minimise_huber
from downslope.solvers.tuned.ladder import Ladder
from downslope.solvers.tuned.minimise import minimise
from downslope.solvers.tuned.quantile import minimise_quantile
from downslope.solvers.tuned.restarts import has_other_valleys, lowest_valley
from downslope.solvers.tuned.row_span import RowSpan, suits_row_span
from downslope.solvers.tuned.run import Goal, Log, Run
from downslope.solvers.watch import Saver

_MOST_EPOCHS = 10_000
_USUAL_HUBER_EPOCHS = 150
_PROMISED_GAP = 1e-7
# Robust losses draw targets in to this many times the bulk's spread from its middle.
_FAR = 1e4


class _Terms(NamedTuple):
    goal: Goal
    most_epochs: int
    saver: Saver | None

    @property
    def unsaved(self) -> _Terms:
        """For a stand-in, since a checkpoint must be of the problem itself."""
        return self._replace(saver=None)


def solve_auto(
    problem: Problem,
    descent: Descent,
    start: Result | None,
    *,
    polish: bool,
    saver: Saver | None = None,
) -> Result:
    goal = Goal(descent.tol or _PROMISED_GAP, polish)
    terms = _Terms(goal, descent.max_iter or _MOST_EPOCHS, saver)
    if may_fit_exactly(problem):
        return exactly_or(problem, lambda: _by_columns(problem, terms, start))
    if not polish and suits_iteration(problem) and (found := Dual(problem).iterated(goal.gap)):
        return found
    if suits_row_span(problem):
        span = RowSpan(problem, polish=polish)
        if problem.loss.kind != SQUARED:
            near = span.narrowed(start) if start and span.is_clear else None
            result = span.widened(_by_columns(span.reduced, terms.unsaved, near))
            if span.is_clear:
                return result
            start = start or result
        elif (exact := span.least_squares()) is not None:
            return exact
    return _by_columns(problem, terms, start)


def _by_columns(problem: Problem, terms: _Terms, start: Result | None) -> Result:
    loss, polish = problem.loss, terms.goal.polish
    if loss.kind == SQUARED and problem.penalty.is_smooth:
        ladder = Ladder(problem, single=not polish)
        top = ladder.rungs[-1]
        shared = loss.n_scores > 1 and top.cost < 30 * loss.n_scores
        if top.is_exact and (polish or shared or ladder.is_cheap_quadratic):
            return solve_normal(ladder, polish=polish)
    if loss.kind == SQUARED and loss.n_scores > 1:
        return _each_target(problem, terms.unsaved, start)
    if loss.kind in (HUBER, QUANTILE) and (result := _without_far_targets(problem, terms.unsaved)):
        return result
    return _descend(problem, terms, start)


def _without_far_targets(problem: Problem, terms: _Terms) -> Result | None:
    """A robust fit with absurd targets drawn in, so that they do not drown the others' digits.

    A row that is an outlier either way pulls just as hard, so the optimum does not move.
    """
    rows = problem.rows
    middle, spread, furthest = rows.target_bulk()
    limit = _FAR * spread
    if not 0 < 10 * limit < furthest or rows.has_offsets:
        return None
    near = replace(problem, rows=rows.with_targets_within(middle - limit, middle + limit))
    result = _descend(near, terms, None)
    _, reach = rows.movement(
        problem.shift, problem.from_user(result.coef, result.intercept - middle)
    )
    if reach[0] + result.loss.shape * result.loss.scale > limit / 2:
        return None
    optimum = problem.from_user(result.coef, result.intercept)
    true, drawn_in = (replace(own, loss=result.loss).at(optimum).value for own in (problem, near))
    history = replace(result.history, loss=result.history.loss + (true - drawn_in))
    return replace(result, history=history)


def _descend(problem: Problem, terms: _Terms, start: Result | None) -> Result:
    loss, goal, log = problem.loss, terms.goal, Log(terms.most_epochs, saver=terms.saver)
    parameters = None if start is None else _warm_start(problem, start)
    start = None if parameters is None else start
    if suits_interior(problem, log) and (found := by_interior_point(problem, goal, log)):
        problem, run = found
    elif loss.kind == HUBER:
        problem = replace(problem, loss=loss._replace(scale=(start or problem).loss.scale or 1.0))
        problem, run = _huber(problem, goal, log, parameters)
    elif loss.kind == QUANTILE:
        run = minimise_quantile(problem, goal, log, parameters)
    else:
        run = minimise(problem, goal, log, parameters)
        if start is None and has_other_valleys(loss):
            run = lowest_valley(problem, goal, log, run)
    return run.result(problem, log)


def _huber(problem: Problem, goal: Goal, log: Log, start: Floats | None) -> tuple[Problem, Run]:
    """Uneven weights or exact targets can shrink the scale to 0 too, which shows only in trying."""
    if suits_interior(problem, log, is_slow=True) and not suits_interior(problem, log):
        # It shares the epochs.
        trial = replace(log, most_epochs=_USUAL_HUBER_EPOCHS)
        found = minimise_huber(problem, goal, trial, start)
        if found[1].status is Status.CONVERGED:
            return found
        if (rescued := by_interior_point(problem, goal, log)) is not None:
            return rescued
    return minimise_huber(problem, goal, log, start)


def _warm_start(problem: Problem, start: Result) -> Floats | None:
    """An earlier fit, cleared of what no step would change. It may come from other data."""
    parameters = problem.from_user(start.coef, start.intercept)
    means, variances = problem.rows.moments()
    parameters[:, :-1][:, (variances == 0) & (problem.fit_intercept | (means == 0))] = 0.0
    if problem.penalty.positive:
        parameters[:, :-1] = parameters[:, :-1].clip(min=0.0)
    elif problem.loss.kind == MULTINOMIAL and problem.penalty.is_smooth:
        parameters -= parameters.mean(axis=0)
    if problem.loss.kind in (HUBER, QUANTILE):
        absolute = replace(problem, loss=Loss.quantile(0.5))
        if not absolute.at(parameters).value < 2 * absolute.intercept_only.value:
            return None
    return parameters


def _each_target(problem: Problem, terms: _Terms, start: Result | None) -> Result:
    """Fit targets one by one. The status and history are those of the one that fared worst."""
    results = []
    for k in range(problem.loss.n_scores):
        single = replace(problem, rows=problem.rows.of_target(k), loss=Loss.squared())
        own = start and replace(
            start, coef=start.coef[k : k + 1], intercept=start.intercept[k : k + 1]
        )
        results.append(_by_columns(single, terms, own))
    worst = max(results, key=lambda result: (not result.converged, result.n_iter))
    return replace(
        worst,
        coef=np.vstack([result.coef for result in results]),
        intercept=np.hstack([result.intercept for result in results]),
        loss=problem.loss,
        history=replace(worst.history, coef=None, intercept=None),
    )
