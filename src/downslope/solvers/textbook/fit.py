"""A whole fit by one of the textbook solvers."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.objective.formulas import HUBER, QUANTILE
from downslope.solvers.options import Descent
from downslope.solvers.pairing import check_distributable, check_for_gpu
from downslope.solvers.problem import Problem
from downslope.solvers.result import FEW_PARAMETERS, Result, Status
from downslope.solvers.textbook.batch import Batch, CompiledBatch
from downslope.solvers.textbook.loop import Goal, Loop, Method
from downslope.solvers.textbook.rules import POSITION, Rule
from downslope.solvers.textbook.search import TRIAL_EPOCHS, RateSearch, search_rates
from downslope.solvers.textbook.start import first_state, resumed, surface_of
from downslope.solvers.textbook.state import Logbook, State
from downslope.solvers.textbook.stochastic import Stochastic
from downslope.solvers.textbook.surface import Surface
from downslope.solvers.textbook.terrain import Spot
from downslope.solvers.textbook.yardstick import Yardstick
from downslope.solvers.watch import UNWATCHED, Watch


def solve_textbook(
    problem: Problem, descent: Descent, start: Result | None, watch: Watch
) -> Result:
    if problem.rows.is_remote:
        check_distributable(descent)
    if problem.rows.gpu is not None:
        check_for_gpu(descent)
    if descent.early_stopping and watch.validation is None:
        raise OptionError("early_stopping needs validation rows to watch.")
    surface = surface_of(problem, descent)
    if descent.learning_rate != "search":
        return descend(surface, descent, start, watch)
    search = None if start is None else start.search
    if watch.saver:
        # A saved fit began with this very search.
        search = _search(surface, descent, None)
    elif search is None or not resumed(surface, replace(descent, learning_rate=search.best), start):
        search = _search(surface, descent, start and replace(start, state=None))
    result = descend(surface, replace(descent, learning_rate=search.best), start, watch)
    return replace(result, search=search)


def _search(surface: Surface, descent: Descent, start: Result | None) -> RateSearch:
    n_epochs = TRIAL_EPOCHS[descent.method]
    short = replace(descent, max_iter=n_epochs, tol=None, early_stopping=False)
    method, state = method_for(surface, descent), first_state(surface, descent, start)
    spot = surface.at(state.walker[POSITION], state.scale)
    _first_loss(surface, state, spot)
    # Just above an exact limit a short run looks fine, and the long one would explode.
    limit = (method.stable_rate(state) if method.is_exact else None) or math.inf

    def run(rate: float) -> tuple[Floats, bool]:
        result = descend(surface, replace(short, learning_rate=rate), start, UNWATCHED)
        assert result.state is not None
        diverged = result.status is Status.DIVERGED or rate >= limit
        return np.append(result.history.loss, result.state.last_loss), diverged

    return search_rates(run, method.safe_rate(state, spot))


def descend(surface: Surface, descent: Descent, start: Result | None, watch: Watch) -> Result:
    problem, method = surface.problem, method_for(surface, descent)
    n_epochs = descent.max_iter or _default_epochs(surface.work, descent)
    log = Logbook(problem.shape if np.prod(problem.shape) <= FEW_PARAMETERS else None, n_epochs)
    state = resumed(surface, descent, start)
    if start is not None and state is not None:
        log.add_history(start.history)
    state = state or first_state(surface, descent, start)
    spot = surface.at(state.walker[POSITION], state.scale)
    if not state.epoch:
        state.first_loss = _first_loss(surface, state, spot)
    yardstick = None if descent.tol is None else Yardstick.of(problem, descent.tol)
    goal = Goal() if yardstick is None else Goal(yardstick.good_enough)

    def result_at(position: Floats, scale: float, status: Status) -> Result:
        parameters = surface.in_user_units(position)
        coef, intercept = parameters[:, :-1].copy(), parameters[:, -1].copy()
        loss = surface.true_loss(scale)
        return Result(coef, intercept, loss, status, math.nan, log.history(), state=state)

    def so_far() -> Result:
        return result_at(state.walker[POSITION], state.scale, Status.STOPPED)

    status, spot, stable_rate = Loop(method, state, log, goal, watch, n_epochs, so_far).run(spot)

    position, scale = state.walker[POSITION], state.scale
    best = state.best if descent.early_stopping and status is not Status.DIVERGED else None
    if best is not None and best.epoch < state.epoch:
        position, scale, status = best.position, best.scale, Status.STOPPED_EARLY
        spot = surface.at(position, scale)
    result = replace(result_at(position, scale, status), stable_rate=stable_rate)
    return result if yardstick is None else yardstick.judged(result, spot.loss)


def method_for(surface: Surface, descent: Descent) -> Method:
    problem, rule = surface.problem, Rule.of(descent)
    if descent.method != "batch" and problem.rows.gpu is not None:
        from downslope.solvers.textbook.cuda_steps import CudaStochastic

        return CudaStochastic(surface, rule, descent.rows_per_step)
    if descent.method != "batch":
        return Stochastic(surface, rule, descent.rows_per_step)
    # These losses have a scale to learn between epochs.
    learns_scale = problem.loss.kind in (HUBER, QUANTILE)
    is_small = problem.rows.is_in_memory and len(problem.rows.spans) == 1
    return CompiledBatch(surface, rule) if is_small and not learns_scale else Batch(surface, rule)


def _default_epochs(work: int, descent: Descent) -> int:
    """As many as take a few seconds, within limits."""
    if descent.method == "batch":
        least, most = 1000, 100_000
    else:
        least, most, work = 100, 10_000, 4 * work
    # A cosine spreads itself over the whole run, and with no goal the whole run is spent.
    hovers = descent.method != "batch" and descent.learning_rate != "auto"
    if hovers or descent.tol is None or descent.schedule == "cosine":
        most = 1000
    return min(most, max(least, 2 * 10**10 // work))


def _first_loss(surface: Surface, state: State, spot: Spot) -> float:
    """What a loss must far exceed to count as exploding. A start at the optimum is no measure."""
    problem = surface.problem
    if math.isfinite(spot.value) and not state.walker[POSITION].any():
        return spot.value
    if math.isfinite(spot.value) and state.descent.learning_rate == "auto":
        return spot.value
    # This names any cell that is to blame.
    plain = replace(problem, loss=surface.true_loss(state.scale)).intercept_only
    if not math.isfinite(spot.value):
        if problem.rows.first_unusable_cell() is not None or not state.walker[POSITION].any():
            problem.refuse_overflow()
        raise OptionError("The loss is not finite at the starting point. Start from zeros.")
    return max(spot.value, plain.value)
