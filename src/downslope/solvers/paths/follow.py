"""Following a path: by a short cut where least squares has one, else one warm start at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import SQUARED
from downslope.rows.threads import serial_blas
from downslope.solvers.dispatch import solve, wants_polish
from downslope.solvers.options import Descent
from downslope.solvers.paths import quadratic as on_gram
from downslope.solvers.paths import wide
from downslope.solvers.paths.path import Path, Stop, at_strength
from downslope.solvers.paths.quadratic import Quadratic, suits_gram
from downslope.solvers.problem import Problem
from downslope.solvers.tuned.ladder import Form, Ladder
from downslope.solvers.tuned.row_span import RowSpan, suits_row_span

_AUTO = Descent()


def solve_path(
    problem: Problem, strengths: Floats, descent: Descent = _AUTO, known: Quadratic | None = None
) -> Path:
    """The optimum at each of the falling `strengths`, which may end with 0.

    `known` is the loss as a quadratic, if that has been worked out already.
    """
    with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        return Path.through(path_stops(problem, strengths, descent, known), problem)


def path_stops(
    problem: Problem, strengths: Floats, descent: Descent = _AUTO, known: Quadratic | None = None
) -> Iterator[Stop]:
    """The same optima, each found when it is asked for. The caller holds `serial_blas`."""
    stop, count, penalised = None, 0, strengths[strengths > 0]
    if not descent.is_textbook and len(penalised):
        for stop in _short_cut(problem, penalised, descent, known):
            count += 1
            yield stop
    for strength in strengths[count:]:
        # Worked out here, it serves every strength.
        _ = problem.intercept_only
        start = stop and stop.as_result(problem)
        yield (stop := Stop.of(solve(at_strength(problem, strength), descent, start), problem))


def _in_row_span(problem: Problem, strengths: Floats, descent: Descent) -> Iterator[Stop]:
    """The path on one stand-in for wide data, if there is a sure one."""
    if not suits_row_span(at_strength(problem, strengths[-1])):
        return
    if (span := RowSpan(problem, polish=wants_polish(problem, descent))).is_clear:
        for stop in path_stops(span.reduced, strengths, descent):
            whole = Stop.of(span.widened(stop.as_result(span.reduced)), problem)
            yield whole._replace(n_iter=stop.n_iter, converged=stop.converged)


def _short_cut(
    problem: Problem, strengths: Floats, descent: Descent, known: Quadratic | None
) -> Iterable[Stop]:
    """Optima for as many of the first strengths as there is a quick way to."""
    if problem.loss.kind != SQUARED:
        return _in_row_span(problem, strengths, descent)
    penalty = problem.penalty
    if not penalty.is_smooth and problem.loss.n_scores > 1:
        return ()
    if known is not None or suits_gram(problem):
        follow = on_gram.ridge_stops if penalty.is_smooth else on_gram.elastic_net_stops
        return follow(problem, known or Quadratic.of(problem), strengths)
    if not penalty.is_smooth:
        # This also refuses cells that are not finite, which no working set might come to hold.
        is_flat = problem.intercept_only.value == 0
        return (
            ()
            if is_flat or problem.rows.gpu is not None
            else wide.elastic_net_stops(problem, strengths)
        )
    if penalty.l2.all() and Ladder(problem).rungs[-1].form is Form.ROW_SPACE:
        return wide.ridge_stops(problem, strengths)
    return ()
