"""What looks on while a textbook solver descends."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from downslope.objective.loss import Floats
    from downslope.rows.rows import Rows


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


class Watch(NamedTuple):
    """Held-out rows to score after each epoch, and a callback that returns True to stop."""

    validation: Rows | None = None
    callback: Callable[[Epoch], Any] | None = None


UNWATCHED = Watch()
