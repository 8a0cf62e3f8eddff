"""Where a descent stands, and the record of how it got there."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.solvers.options import Descent
from downslope.solvers.result import History

# The columns of a logbook. Coefficients and intercepts follow them, where they are few.
LOSS, GRADIENT_NORM, RATE, PARAMETERS = range(4)
_MOST_RESERVED = 2**21


class Best(NamedTuple):
    """The epoch with the least validation loss so far."""

    validation_loss: float
    epoch: int
    position: Floats
    scale: float


@dataclass
class State:
    """Everything that the next epoch depends on, so that resuming equals never having stopped.

    Attributes:
        descent: The options that it ran under.
        walker: The position and what the update rule remembers; see `rules`.
        previous: The position that the last epoch started from.
        scale: Huber's scale, or the width that the quantile loss's corner is rounded over.
        steps: Updates since the rule was last at rest.
        safe_rate: The automatic rate as the data suggests it.
        trust: The share of `safe_rate` in use just after the last bad epoch.
        calm_since: The epoch after that one.
        setbacks: Bad epochs in a row.
        first_loss: The loss at the start, or that of a model with no columns if it is larger.
        last_loss: The loss at the position, by which a resumed run knows its data again.
        steepest_share: The greatest curvature, as a share of the mean row's stiffness.
        extra_visits: The rows that the next stochastic epoch visits more than once.
    """

    descent: Descent
    walker: Floats
    previous: Floats
    scale: float = 0.0
    epoch: int = 0
    steps: int = 0
    safe_rate: float = math.nan
    trust: float = 1.0
    calm_since: int = 0
    setbacks: int = 0
    first_loss: float = math.nan
    last_loss: float = math.nan
    best: Best | None = None
    steepest_share: float = 0.0
    extra_visits: Indices = field(default_factory=lambda: np.empty(0, np.intp))


class Logbook:
    """A table with one row an epoch, which kernels can write to."""

    def __init__(self, shape: tuple[int, int] | None, expected: int) -> None:
        """`shape` is (scores, columns + 1), or None to keep no parameters."""
        self.shape = shape
        width = PARAMETERS + (0 if shape is None else math.prod(shape))
        # Memory is not used until it is written to, and reserving it spares long runs a copy.
        self._table = np.empty((min(expected, _MOST_RESERVED), width))
        self.length = 0
        self.validation_losses: list[float] = []

    def blank(self, count: int) -> Floats:
        """The next `count` rows. Add to `length` those that get filled."""
        if self.length + count > len(self._table):
            self._table = np.resize(self._table, (2 * (self.length + count), self._table.shape[1]))
        return self._table[self.length : self.length + count]

    def add(self, loss: float, gradient_norm: float, rate: float, parameters: Floats) -> None:
        row = self.blank(1)[0]
        row[:PARAMETERS] = loss, gradient_norm, rate
        if self.shape is not None:
            row[PARAMETERS:] = parameters.ravel()
        self.length += 1

    def add_history(self, history: History) -> None:
        rows = self.blank(len(history))
        rows[:, :PARAMETERS] = np.column_stack((history.loss, history.gradient_norm, history.step))
        if history.coef is not None and history.intercept is not None:
            rows[:, PARAMETERS:] = np.dstack((history.coef, history.intercept)).reshape(
                len(rows), -1
            )
        if history.validation_loss is not None:
            self.validation_losses += history.validation_loss.tolist()
        self.length += len(history)

    @property
    def last(self) -> Floats:
        return np.asarray(self._table[self.length - 1])

    def history(self) -> History:
        table = self._table[: self.length]
        if 2 * len(table) < len(self._table):
            table = table.copy()
        coef = intercept = None
        if self.shape is not None:
            parameters = table[:, PARAMETERS:].reshape(len(table), *self.shape)
            coef, intercept = parameters[..., :-1], parameters[..., -1]
        validation = np.array(self.validation_losses) if self.validation_losses else None
        columns = table[:, LOSS], table[:, GRADIENT_NORM], table[:, RATE]
        return History(*columns, coef, intercept, validation)
