"""What looks on while a solver descends."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from downslope.arrays import Floats
    from downslope.rows.rows import Rows
    from downslope.solvers.result import Result


class Epoch(NamedTuple):
    """What a callback is told: the point that an epoch ended at, in the user's units.

    Attributes:
        epoch: How many epochs have run.
        coef: (scores, columns). For `minimize`, the point x.
        intercept: (scores,). For `minimize`, empty.
    """

    epoch: int
    loss: float
    validation_loss: float | None
    learning_rate: float
    coef: Floats
    intercept: Floats


class Saver(Protocol):
    """Is offered the fit as it stands after each epoch, to resume from if the process ends."""

    def is_due(self) -> bool: ...

    def save(self, result: Result) -> None: ...


class Watch(NamedTuple):
    """Held-out rows to score after each epoch, and a callback that returns True to stop.

    With a `saver`, a start is a saved fit, and its epochs count towards `max_iter`.
    """

    validation: Rows | None = None
    callback: Callable[[Epoch], Any] | None = None
    saver: Saver | None = None


UNWATCHED = Watch()
