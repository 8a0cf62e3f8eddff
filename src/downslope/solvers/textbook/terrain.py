"""What is descended: a model's objective, or a function that the user wrote."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from downslope.arrays import Floats
from downslope.rows.rows import Rows
from downslope.solvers.textbook.state import State


class Spot(NamedTuple):
    """The terrain at one position.

    Attributes:
        value: What the gradient belongs to. Infinite where anything overflowed.
        loss: The true objective. It differs only while the quantile loss is rounded.
        gradient: That of the loss and the L2 penalty.
    """

    value: float
    loss: float
    gradient: Floats
    squared_slope: float = 0.0


class Terrain(ABC):
    """`scale` is the loss's own parameter, or 0 if it has none."""

    @abstractmethod
    def at(self, position: Floats, scale: float) -> Spot: ...

    @abstractmethod
    def in_user_units(self, position: Floats) -> Floats:
        """(scores, columns + 1), with the intercept last."""

    @abstractmethod
    def curvatures(self, position: Floats, scale: float) -> tuple[float, float]:
        """Estimates of the least and the greatest curvature, over all directions."""

    @property
    def is_quadratic(self) -> bool:
        return False

    def next_scale(self, state: State, before: Spot, after: Spot) -> float:
        """The scale for the next epoch, after one that led from `before` to `after`."""
        return state.scale

    def loss_of(self, rows: Rows, position: Floats, scale: float) -> float:
        """The mean loss of other rows, with no penalty."""
        raise NotImplementedError
