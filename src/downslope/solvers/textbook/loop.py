"""The loop around the epochs: which rate to use, what to do about a bad epoch, and when to stop.

An automatic rate cannot diverge, because an epoch that raises the loss is undone and the rate is
halved. A rate that the user chose is followed to the letter until the loss explodes.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope import progress
from downslope.arrays import Floats
from downslope.solvers.result import Result, Status
from downslope.solvers.textbook.rules import POSITION, SQUARES, VELOCITY, Rule, steepness
from downslope.solvers.textbook.schedules import scheduled
from downslope.solvers.textbook.state import LOSS, RATE, Best, Logbook, State
from downslope.solvers.textbook.terrain import Spot, Terrain
from downslope.solvers.watch import Epoch, Watch

# A loss this many times the first is not coming back.
EXPLOSION = 1e6
# A loss can seem to rise by this share through rounding alone.
ROUNDING = 1e-14
_MOST_SETBACKS = 100


class Goal(NamedTuple):
    """Stop when the loss, or the length of the gradient, is down to this."""

    loss: float = -math.inf
    gradient_norm: float = -math.inf


class Bounds(NamedTuple):
    """Epochs may run unattended while the loss stays between these, and if asked, keeps falling."""

    floor: float
    ceiling: float
    must_fall: bool


class Method(ABC):
    """A way to spend an epoch.

    Attributes:
        burst: The most epochs that `advance` takes at once. Ctrl-C waits for them.
        growth: What an automatic rate is multiplied by after a good epoch.
        most_trust: The most times the safe rate that it may grow to.
        is_exact: Whether `stable_rate` holds everywhere, and not only roughly or nearby.
    """

    burst = 1
    growth = 1.0
    most_trust = 1.0
    is_exact = False

    def __init__(self, terrain: Terrain, rule: Rule) -> None:
        self.terrain, self.rule = terrain, rule

    @abstractmethod
    def safe_rate(self, state: State, spot: Spot) -> float:
        """A rate to start from, derived from the data."""

    @abstractmethod
    def stable_rate(self, state: State) -> float | None:
        """The rate above which descent from the state's position diverges, if there is one."""

    @abstractmethod
    def run_epoch(self, state: State, spot: Spot, rate: float) -> None:
        """Move the state's walker, which stands at `spot`."""

    def advance(self, state: State, spot: Spot, rates: Floats, log: Logbook, bounds: Bounds) -> int:
        """Run and log an epoch for each rate, or fewer if the loss leaves `bounds`; count them."""
        position = state.walker[POSITION]
        parameters = position if log.shape is None else self.terrain.in_user_units(position)
        log.add(spot.loss, steepness(state.walker, spot.gradient), rates[0], parameters)
        state.previous[:] = position
        self.run_epoch(state, spot, float(rates[0]))
        return 1


@dataclass
class Loop:
    """Runs up to `n_epochs` more epochs from `state`, which it updates, as it does `log`.

    With a saver, the epochs that `state` has behind it count among them.
    """

    method: Method
    state: State
    log: Logbook
    goal: Goal
    watch: Watch
    n_epochs: int
    so_far: Callable[[], Result] | None = None

    def run(self, spot: Spot) -> tuple[Status, Spot, float | None]:
        """Why it stopped, where, and if it diverged, the largest stable rate."""
        state = self.state
        origin = replace(state, walker=state.walker.copy())
        self._automatic = state.descent.learning_rate == "auto"
        self._end = self.n_epochs + (0 if self.watch.saver else state.epoch)
        if self._automatic and math.isnan(state.safe_rate):
            state.safe_rate = self.method.safe_rate(state, spot)
        self._validate()
        progress.report(state.epoch, spot.loss, self._end)
        status, saver = None, self.watch.saver
        while status is None:
            spot, status = self._advance(spot)
            progress.report(state.epoch, spot.loss, self._end)
            state.last_loss = spot.loss
            if status is None and saver and self.so_far and saver.is_due():
                saver.save(self.so_far())
        if self._automatic or not (status is Status.DIVERGED or self._looks_unstable(spot, status)):
            return status, spot, None
        stable_rate = self.method.stable_rate(origin)
        if stable_rate is not None and self.log.last[RATE] > stable_rate:
            return Status.DIVERGED, spot, stable_rate
        return status, spot, None

    def _looks_unstable(self, spot: Spot, status: Status) -> bool:
        """A rate just above the limit may not have had time to explode."""
        if status not in (Status.RAN_ALL_EPOCHS, Status.OUT_OF_EPOCHS):
            return False
        is_rising = self.method.is_exact and spot.loss > self.log.last[LOSS] * (1 + 1e-9)
        return bool(is_rising or spot.loss > self.state.first_loss)

    def _advance(self, spot: Spot) -> tuple[Spot, Status | None]:
        state, terrain = self.state, self.method.terrain
        ceiling = state.first_loss + EXPLOSION * (abs(state.first_loss) or 1.0)
        bounds = Bounds(self.goal.loss, ceiling, self._automatic)
        ran = self.method.advance(state, spot, self._rates(), self.log, bounds)
        state.epoch += ran
        if self._validation_loss is not None:
            self.log.validation_losses.append(self._validation_loss)
        before = spot.value if ran == 1 else float(self.log.last[LOSS])
        after = terrain.at(state.walker[POSITION], state.scale)
        if self._automatic and not after.value <= before + ROUNDING * abs(before):
            self._back_off()
            after = spot if ran == 1 else terrain.at(state.previous, state.scale)
        elif not (self._automatic or after.value <= ceiling):
            return after, Status.DIVERGED
        else:
            state.setbacks = 0
            if (scale := terrain.next_scale(state, spot, after)) != state.scale:
                state.scale, after = scale, terrain.at(state.walker[POSITION], scale)
        self._validate()
        return after, self._reason_to_stop(after)

    def _rates(self) -> Floats:
        state, watch = self.state, self.watch
        one_by_one = watch.validation or watch.callback or callable(state.descent.learning_rate)
        count = 1 if one_by_one else min(self.method.burst, self._end - state.epoch)
        if self._automatic:
            # Bad epochs cut bursts short, and rates worked out far ahead would be wasted.
            count = min(count, 32 + state.epoch - state.calm_since)
        rates = scheduled(state.descent, state.epoch, count, self.n_epochs)
        if self._automatic:
            rates *= state.safe_rate * self._trust(state.epoch + np.arange(count))
        return rates

    def _trust(self, epochs: np.typing.NDArray[np.int64]) -> Floats:
        growth = self.method.growth ** (epochs - self.state.calm_since)
        return np.asarray(np.minimum(self.state.trust * growth, self.method.most_trust))

    def _back_off(self) -> None:
        state = self.state
        state.walker[POSITION], state.walker[[VELOCITY, SQUARES]] = state.previous, 0.0
        state.steps = 0
        trust = float(self._trust(np.array([state.epoch - 1]))[0])
        state.trust = max(0.5 ** (1 + state.setbacks // 4) * trust, 1e-300)
        state.calm_since = state.epoch
        state.setbacks += 1

    def _validate(self) -> None:
        self._validation_loss: float | None = None
        if self.watch.validation is not None:
            state, position = self.state, self.state.walker[POSITION]
            loss = self.method.terrain.loss_of(self.watch.validation, position, state.scale)
            if state.best is None or loss < state.best.validation_loss:
                state.best = Best(loss, state.epoch, position.copy(), state.scale)
            self._validation_loss = loss

    def _reason_to_stop(self, spot: Spot) -> Status | None:
        state, descent = self.state, self.state.descent
        told_to_stop = self.watch.callback is not None and self.watch.callback(self._epoch(spot))
        if spot.loss <= self.goal.loss or (
            steepness(state.walker, spot.gradient) <= self.goal.gradient_norm
        ):
            return Status.CONVERGED
        if told_to_stop:
            return Status.STOPPED
        waited = 0 if state.best is None else state.epoch - state.best.epoch
        if descent.early_stopping and waited >= descent.patience:
            return Status.STOPPED_EARLY
        if descent.tol is None:
            return Status.RAN_ALL_EPOCHS if state.epoch == self._end else None
        if state.setbacks >= _MOST_SETBACKS:
            return Status.STALLED
        return Status.OUT_OF_EPOCHS if state.epoch == self._end else None

    def _epoch(self, spot: Spot) -> Epoch:
        parameters = self.method.terrain.in_user_units(self.state.walker[POSITION])
        rate = float(self.log.last[RATE])
        coef, intercept = parameters[:, :-1], parameters[:, -1]
        return Epoch(self.state.epoch, spot.loss, self._validation_loss, rate, coef, intercept)
