"""Following a path: each optimum starts from the one before."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from downslope.objective.loss import Floats
from downslope.solvers.dispatch import solve
from downslope.solvers.options import Descent
from downslope.solvers.paths.path import Path, Stop, at_strength
from downslope.solvers.problem import Problem


def solve_path(problem: Problem, strengths: Floats, descent: Descent | None = None) -> Path:
    """The optimum at each of the falling `strengths`, which may end with 0."""
    return Path.through(_one_by_one(problem, strengths, descent or Descent()), problem)


def _one_by_one(problem: Problem, strengths: Floats, descent: Descent) -> Iterator[Stop]:
    result = None
    for strength in strengths:
        result = solve(at_strength(problem, strength), descent, result)
        columns = np.flatnonzero(result.coef.any(axis=0))
        parameters = problem.from_user(result.coef, result.intercept)[:, np.append(columns, -1)]
        yield Stop(columns, parameters, result.loss, result.n_iter, result.converged)
