"""`minimize`: batch gradient descent on a function that the user writes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from downslope.arrays import Floats
from downslope.errors import ConvergenceWarning, DataError, OptionError
from downslope.progress import ProgressBar
from downslope.solvers.options import Descent
from downslope.solvers.result import FEW_PARAMETERS, History, Status
from downslope.solvers.textbook.batch import Batch
from downslope.solvers.textbook.lanczos import extreme_eigenvalues
from downslope.solvers.textbook.loop import Goal, Loop
from downslope.solvers.textbook.rules import POSITION, Rule, new_walker
from downslope.solvers.textbook.search import TRIAL_EPOCHS, RateSearch, search_rates
from downslope.solvers.textbook.state import Logbook, State
from downslope.solvers.textbook.terrain import Spot, Terrain
from downslope.solvers.verdict import divergence
from downslope.solvers.watch import Epoch, Watch


@dataclass(frozen=True)
class Minimum:
    """Where `minimize` ended.

    Attributes:
        x, gradient: Shaped like the start; numbers if that was a number.
        history: One entry a step. Its `coef` is the path of x, where x has few entries.
        search: The trials that chose the rate, if a search was asked for.
    """

    x: Any
    value: float
    gradient: Any
    status: Status
    history: History
    stable_rate: float | None = None
    search: RateSearch | None = None

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def n_iter(self) -> int:
        return len(self.history)


def minimize(
    f: Callable[[Any], float],
    gradient: Callable[[Any], ArrayLike],
    x0: ArrayLike,
    *,
    learning_rate: float | str | Callable[[int], float] = "auto",
    schedule: str = "constant",
    decay: float | None = None,
    optimizer: str = "plain",
    momentum: float = Descent.momentum,
    smoothing: float | None = None,
    max_iter: int = 10_000,
    tol: float | None = 1e-7,
    callback: Callable[[Epoch], Any] | None = None,
) -> Minimum:
    """Descend on `f` from `x0`, a number or an array, to a point where it is flat.

    It stops when the gradient's length is under `tol`, and under `tol` times its first length.
    The other options are those of the estimators.

    Raises:
        DivergenceError: If the rate is too large, or `f` falls without bound.
    """
    descent = Descent(
        solver="batch",
        learning_rate=learning_rate,
        schedule=schedule,
        decay=decay,
        optimizer=optimizer,
        momentum=momentum,
        smoothing=smoothing,
        max_iter=max_iter,
        tol=tol,
    )
    function = _Function(f, gradient, np.array(x0, dtype=np.float64))
    with ProgressBar(), np.errstate(all="ignore"):
        search = _search(function, descent) if learning_rate == "search" else None
        descent = descent if search is None else replace(descent, learning_rate=search.best)
        found = replace(_descend(function, descent, callback), search=search)
    if found.status is Status.DIVERGED:
        raise divergence(found.history, found.stable_rate, is_exact=False)
    if found.status in (Status.OUT_OF_EPOCHS, Status.STALLED):
        warnings.warn(
            f"Descent {found.status} after {found.n_iter:,} steps, where the gradient's length is "
            f"still {np.linalg.norm(found.gradient):.3g}. Check the gradient, raise max_iter or "
            "tol, or try optimizer='momentum'.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return found


@dataclass(frozen=True)
class _Function(Terrain):
    f: Callable[[Any], float]
    gradient: Callable[[Any], ArrayLike]
    start: Floats

    def at(self, position: Floats, scale: float = 0.0) -> Spot:
        try:
            value = np.asarray(self.f(self.shaped(position)), dtype=np.float64)
            slopes = np.array(self.gradient(self.shaped(position)), dtype=np.float64).ravel()
        except OverflowError:
            return Spot(math.inf, math.inf, np.zeros_like(position))
        if value.size != 1 or slopes.size != position.size:
            raise OptionError(
                f"f must return one number and gradient {position.size}, but they returned "
                f"{value.size} and {slopes.size}."
            )
        usable = value.item() if np.isfinite(value + slopes @ slopes) else math.inf
        return Spot(usable, usable, slopes)

    def shaped(self, flat: Floats) -> Any:
        return flat.reshape(self.start.shape).copy()[()]

    def in_user_units(self, position: Floats) -> Floats:
        return np.append(position, 0.0)[None]

    def curvatures(self, position: Floats, scale: float) -> tuple[float, float]:
        here, step = self.at(position).gradient, 1e-6 * (float(np.abs(position).max()) or 1.0)
        return extreme_eigenvalues(
            lambda direction: (self.at(position + step * direction).gradient - here) / step,
            np.ones(len(position), dtype=bool),
        )


def _begin(function: _Function, descent: Descent) -> tuple[Batch, State, Spot]:
    start = function.start.ravel()
    if not (start.size and np.isfinite(start).all()):
        raise DataError("x0 must hold one or more finite numbers.")
    spot = function.at(start)
    if spot.value == math.inf:
        raise DataError("f or its gradient is not finite at x0. Start somewhere else.")
    state = State(descent, new_walker(start), start.copy(), first_loss=spot.value)
    return Batch(function, Rule.of(descent)), state, spot


def _descend(
    function: _Function, descent: Descent, callback: Callable[[Epoch], Any] | None
) -> Minimum:
    method, state, spot = _begin(function, descent)
    size, n_steps = function.start.size, descent.max_iter or 1
    log = Logbook((1, size + 1) if size <= FEW_PARAMETERS else None, n_steps)
    goal = Goal()
    if descent.tol is not None:
        goal = Goal(gradient_norm=descent.tol * min(1.0, float(np.linalg.norm(spot.gradient))))

    def tell(epoch: Epoch) -> Any:
        x = function.shaped(epoch.coef)
        return callback and callback(epoch._replace(coef=x, intercept=np.empty(0)))

    watch = Watch(callback=callback and tell)
    status, spot, stable_rate = Loop(method, state, log, goal, watch, n_steps).run(spot)
    history = log.history()
    if history.coef is not None:
        path = history.coef.reshape(len(history), *function.start.shape)
        history = replace(history, coef=path, intercept=None)
    x, slopes = function.shaped(state.walker[POSITION]), function.shaped(spot.gradient)
    return Minimum(x, spot.value, slopes, status, history, stable_rate)


def _search(function: _Function, descent: Descent) -> RateSearch:
    short = replace(descent, max_iter=TRIAL_EPOCHS["batch"], tol=None)

    def run(rate: float) -> tuple[Floats, bool]:
        found = _descend(function, replace(short, learning_rate=rate), None)
        return np.append(found.history.loss, found.value), found.status is Status.DIVERGED

    method, state, spot = _begin(function, descent)
    return search_rates(run, method.safe_rate(state, spot))
