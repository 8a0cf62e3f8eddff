"""What every solver returns."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Floats
from downslope.objective.loss import Loss

if TYPE_CHECKING:
    from downslope.solvers.textbook.search import RateSearch
    from downslope.solvers.textbook.state import State

# A history keeps the parameters of each epoch only for models with at most this many.
FEW_PARAMETERS = 16


class Status(StrEnum):
    """Why training stopped. Each value completes the sentence "Training ..."."""

    CONVERGED = "reached the optimum"
    RAN_ALL_EPOCHS = "ran the epochs asked for"
    OUT_OF_EPOCHS = "ran out of epochs"
    STALLED = "could make no more progress"
    SEPARATED = "found that no finite optimum exists"
    DIVERGED = "diverged"
    STOPPED_EARLY = "stopped early, keeping the epoch with the least validation loss"
    STOPPED = "was stopped by a callback"


@dataclass(frozen=True)
class History:
    """One entry an epoch, describing the point that the epoch started from.

    Attributes:
        loss: The objective, penalty included. For least squares, the mean squared error.
        gradient_norm: The length of its gradient, in the coordinates that the solver used.
        step: The learning rate, or for the tuned solver the share of its step that was taken.
        coef: (epochs, scores, columns) in the user's units, where parameters are few.
        intercept: (epochs, scores), likewise.
        validation_loss: The mean loss of the validation rows, if there are any, with no penalty.
    """

    loss: Floats
    gradient_norm: Floats
    step: Floats
    coef: Floats | None = None
    intercept: Floats | None = None
    validation_loss: Floats | None = None

    @classmethod
    def empty(cls) -> History:
        return cls(np.empty(0), np.empty(0), np.empty(0))

    def __len__(self) -> int:
        return len(self.loss)

    def keys(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True)
class Result:
    """A fit, in the user's units.

    Attributes:
        coef: (scores, columns).
        intercept: (scores,).
        loss: The loss with the parameter that it learned, if it has one (Huber's scale).
        gap: An estimate of (f − f*) / f*, the objective's distance from its least value.
        constant: Columns that never vary.
        dependent: Columns that are combinations of one another.
        separating: Columns along which the loss falls for ever.
        stable_rate: The largest stable learning rate, where a run diverged and it is known.
        state: All that a textbook solver needs to resume.
        search: The runs that chose the learning rate, if a search was asked for.
    """

    coef: Floats
    intercept: Floats
    loss: Loss
    status: Status
    gap: float
    history: History
    constant: tuple[int, ...] = ()
    dependent: tuple[int, ...] = ()
    separating: tuple[int, ...] = ()
    stable_rate: float | None = None
    state: State | None = None
    search: RateSearch | None = None

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def n_iter(self) -> int:
        return len(self.history)
