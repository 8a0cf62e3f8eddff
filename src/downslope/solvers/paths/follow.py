"""Following a path: by a short cut where there is one, else one warm start at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import SQUARED
from downslope.rows.threads import serial_blas
from downslope.solvers.dispatch import wants_polish
from downslope.solvers.options import Descent
from downslope.solvers.paths import carried, wide
from downslope.solvers.paths import quadratic as on_gram
from downslope.solvers.paths.path import Path, Stop, at_strength
from downslope.solvers.paths.quadratic import Quadratic, suits_gram
from downslope.solvers.paths.refit import refit
from downslope.solvers.problem import Problem
from downslope.solvers.tuned.ladder import Form, Ladder
from downslope.solvers.tuned.row_span import RowSpan, suits_row_span

_AUTO = Descent()
# About seven digits of each coefficient, which is more than a held-out score can show.
_FINE_GAP = 1e-14


def solve_path(
    problem: Problem,
    strengths: Floats,
    descent: Descent = _AUTO,
    *,
    known: Quadratic | None = None,
    is_fold: bool = False,
) -> Path:
    """The optimum at each of the falling `strengths`, which may end with 0."""
    with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
        stops = path_stops(problem, strengths, descent, known=known, is_fold=is_fold)
        return Path.through(stops, problem)


def path_stops(
    problem: Problem,
    strengths: Floats,
    descent: Descent = _AUTO,
    *,
    known: Quadratic | None = None,
    is_fold: bool = False,
) -> Iterator[Stop]:
    """The same optima, each found when it is asked for. The caller holds `serial_blas`.

    `known` is the loss as a quadratic, if that has been worked out already. A fold's optima are
    only scored, so a small problem need not polish them to the last digit.
    """
    stop, count, penalised = None, 0, strengths[strengths > 0]
    if not descent.is_textbook and len(penalised):
        stops: Iterable[Stop] = ()
        if problem.loss.kind != SQUARED:
            stops = _of_other_loss(problem, penalised, descent, is_fold)
        elif problem.penalty.is_smooth or problem.loss.n_scores == 1:
            known = known or (Quadratic.of(problem) if suits_gram(problem) else None)
            stops = _of_least_squares(problem, penalised, known)
        for stop in stops:
            count += 1
            yield stop
    for strength in strengths[count:]:
        # Worked out here, it serves every strength.
        _ = problem.intercept_only
        stop = Stop.of(refit(at_strength(problem, strength), descent, stop, known), problem)
        yield stop


def _of_other_loss(
    problem: Problem, strengths: Floats, descent: Descent, is_fold: bool
) -> Iterator[Stop]:
    """Optima for as many of the first strengths as there is a quick way to."""
    polish = wants_polish(problem, descent)
    if suits_row_span(at_strength(problem, strengths[-1])):
        if (span := RowSpan(problem, polish=polish)).is_clear:
            for stop in path_stops(span.reduced, strengths, descent, is_fold=is_fold):
                whole = Stop.of(span.widened(stop.as_result(span.reduced)), problem)
                yield whole._replace(n_iter=stop.n_iter, converged=stop.converged)
    elif descent.tol and not descent.max_iter and (is_fold or not polish):
        gap = min(descent.tol, _FINE_GAP) if polish else descent.tol
        yield from carried.ridge_stops(problem, strengths, gap)


def _of_least_squares(
    problem: Problem, strengths: Floats, known: Quadratic | None
) -> Iterable[Stop]:
    """The same, from a Gram matrix of the columns, of some of them, or of the rows."""
    penalty = problem.penalty
    if known is not None:
        follow = on_gram.ridge_stops if penalty.is_smooth else on_gram.elastic_net_stops
        return follow(problem, known, strengths)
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
