"""Following a path: by a short cut where least squares has one, else one warm start at a time."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from downslope.objective.formulas import SQUARED
from downslope.objective.loss import Floats
from downslope.rows.threads import serial_blas
from downslope.solvers.dispatch import solve
from downslope.solvers.options import Descent
from downslope.solvers.paths import quadratic as on_gram
from downslope.solvers.paths import wide
from downslope.solvers.paths.path import Path, Stop, at_strength
from downslope.solvers.paths.quadratic import Quadratic, suits_gram
from downslope.solvers.problem import Problem
from downslope.solvers.tuned.ladder import Form, Ladder

_AUTO = Descent()


def solve_path(
    problem: Problem, strengths: Floats, descent: Descent = _AUTO, known: Quadratic | None = None
) -> Path:
    """The optimum at each of the falling `strengths`, which may end with 0.

    `known` is the loss as a quadratic, if that has been worked out already.
    """
    stops: list[Stop] = []
    penalised = strengths[strengths > 0]
    if problem.loss.kind == SQUARED and not descent.is_textbook and len(penalised):
        with serial_blas, np.errstate(over="ignore", invalid="ignore", under="ignore"):
            stops += _short_cut(problem, penalised, known)
    for strength in strengths[len(stops) :]:
        start = stops[-1].as_result(problem) if stops else None
        stops.append(Stop.of(solve(at_strength(problem, strength), descent, start), problem))
    return Path.through(stops, problem)


def _short_cut(problem: Problem, strengths: Floats, known: Quadratic | None) -> Iterable[Stop]:
    """Least-squares optima for as many of the first strengths as there is a quick way to."""
    penalty = problem.penalty
    if not penalty.is_smooth and problem.loss.n_scores > 1:
        return ()
    if known is not None or suits_gram(problem):
        follow = on_gram.ridge_stops if penalty.is_smooth else on_gram.elastic_net_stops
        return follow(problem, known or Quadratic.of(problem), strengths)
    if not penalty.is_smooth:
        # This also refuses cells that are not finite, which no working set might come to hold.
        is_flat = problem.intercept_only.value == 0
        return () if is_flat else wide.elastic_net_stops(problem, strengths)
    if penalty.l2.all() and Ladder(problem).rungs[-1].form is Form.ROW_SPACE:
        return wide.ridge_stops(problem, strengths)
    return ()
