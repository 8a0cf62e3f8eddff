"""Setting a descent up: its coordinates, and the state that it starts in."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

import numpy as np

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.objective.formulas import HUBER, QUANTILE, SQUARED, TWEEDIE_IDENTITY
from downslope.solvers.options import Descent
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result
from downslope.solvers.textbook.coordinates import Coordinates, spread_factors
from downslope.solvers.textbook.rules import L1, LOWEST, POSITION, new_walker
from downslope.solvers.textbook.state import State
from downslope.solvers.textbook.surface import Surface

# A stochastic step on a sparse row cannot centre every column. Those that need it, because their
# mean makes up this share of their mean square, are in at least this share of the rows anyway.
_NEEDS_CENTRING = 0.1
# So few codes and sparse columns that stochastic steps may as well move them all.
FEW_SCATTERED = 64
_RANDOM_SPREAD = 0.1


def surface_of(problem: Problem, descent: Descent) -> Surface:
    rows, zeros = problem.rows, np.zeros(problem.rows.n_columns)
    shift, means, factors = zeros, zeros, zeros + 1.0
    if descent.scale:
        averages, variances = rows.moments()
        if not np.isfinite(variances).all():
            problem.refuse_overflow()
        centres = averages * problem.fit_intercept
        if descent.method != "batch" and rows.n_columns - rows.n_numbers > FEW_SCATTERED:
            rare = averages**2 < _NEEDS_CENTRING * (variances + averages**2)
            centres[rows.n_numbers :] *= ~rare[rows.n_numbers :]
        is_number = np.arange(rows.n_columns) < rows.n_numbers
        shift, means = centres * is_number, centres * ~is_number
        squares = variances + (averages - centres) ** 2
        l2 = problem.penalty.l2
        factors = spread_factors(squares, l2 / typical_curvature(problem) if l2.any() else l2)
    coordinates = Coordinates(shift, means, factors, float(problem.fit_intercept))
    return Surface(replace(problem, shift=shift), coordinates)


def typical_curvature(problem: Problem) -> float:
    """Roughly a row's, to weigh against the L2 penalty's."""
    loss = problem.loss
    if loss.kind == SQUARED:
        return 2.0
    if loss.classifies:
        return 0.25 / loss.n_scores
    if loss.kind in (HUBER, QUANTILE):
        return 1 / (problem.typical_residual() or 1.0)
    mean = abs(float(problem.rows.mean_target(loss)[0])) or 1.0
    return float(mean ** (2 * loss.has_log_link - loss.shape))


def resumed(surface: Surface, descent: Descent, start: Result | None) -> State | None:
    """The state of an earlier run, if that was this very run but for when to stop."""
    state = None if start is None else start.state
    if state is None or state.walker.shape[1] != np.prod(surface.problem.shape):
        return None
    if replace(state.descent, max_iter=descent.max_iter, tol=descent.tol) != descent:
        return None
    if surface.at(state.walker[POSITION], state.scale).loss != state.last_loss:
        return None
    # The options may hold a function of the user's, which is not ours to copy.
    return deepcopy(replace(state, descent=descent), {id(descent): descent})


def first_state(surface: Surface, descent: Descent, start: Result | None) -> State:
    problem, coordinates = surface.problem, surface.coordinates
    n_scores, width = problem.shape
    if start is not None:
        position = coordinates.from_user(start.coef, start.intercept)
    else:
        position = _first_position(surface, descent)
    walker = new_walker(position)
    walker[L1] = coordinates.per_parameter(problem.penalty.l1, 1, n_scores)
    if problem.penalty.positive:
        walker[LOWEST].reshape(n_scores, width)[:, :-1] = 0.0
        np.maximum(walker[POSITION], walker[LOWEST], out=walker[POSITION])
    scale = 0.0
    if problem.loss.kind == HUBER and start is not None and start.loss.kind == HUBER:
        scale = start.loss.scale
    elif problem.loss.kind == HUBER or (
        problem.loss.kind == QUANTILE and descent.learning_rate == "auto"
    ):
        scale = problem.typical_residual() or 1.0
    return State(descent, walker, walker[POSITION].copy(), scale)


def _first_position(surface: Surface, descent: Descent) -> Floats:
    problem, coordinates = surface.problem, surface.coordinates
    if not isinstance(descent.init, str):
        given = given_start(descent, problem.shape, problem.fit_intercept)
        return coordinates.from_user(given[:, :-1], given[:, -1])
    position = np.zeros(problem.shape)
    if descent.init == "random":
        position = random_start(descent, problem.shape)
        position *= np.append(coordinates.factors > 0, problem.fit_intercept)
    # Left to itself, descent centres the target too. The identity link is undefined at 0.
    centres_target = descent.scale and descent.learning_rate == "auto"
    if problem.fit_intercept and (centres_target or problem.loss.kind == TWEEDIE_IDENTITY):
        position[:, -1] += problem.plain_intercept()
    return position.ravel()


def random_start(descent: Descent, shape: tuple[int, int]) -> Floats:
    return np.random.default_rng(descent.random_state).normal(0.0, _RANDOM_SPREAD, shape)


def given_start(descent: Descent, shape: tuple[int, int], fit_intercept: bool) -> Floats:
    """The option `init` as (scores, columns + 1). Intercepts that were left out are 0."""
    (n_scores, width), given = shape, np.array(descent.init, dtype=np.float64)
    if len(given) == n_scores * (width - 1):
        return np.column_stack((given.reshape(n_scores, -1), np.zeros(n_scores)))
    if len(given) == n_scores * width and fit_intercept:
        return given.reshape(shape)
    rows = f", in each of {n_scores} rows" if n_scores > 1 else ""
    then = " and then, if you wish, the intercept" if fit_intercept else ""
    raise OptionError(
        f"init needs {width - 1} coefficients{then}{rows}, but has {len(given)} numbers."
    )
