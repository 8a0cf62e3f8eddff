"""The exceptions and warnings that Downslope raises on purpose."""

from typing import Any


class DataError(ValueError):
    """The data cannot be used. The message says what is wrong, where, and what to do."""


class OptionError(ValueError):
    """An option has a value, or a pairing with another, that cannot work."""


class DivergenceError(ArithmeticError):
    """The loss grew without bound because the learning rate is too large.

    `history` holds the epochs that ran; `stable_rate` is the largest rate that is stable,
    where it is known.
    """

    def __init__(self, message: str, history: Any = None, stable_rate: float | None = None) -> None:
        super().__init__(message)
        self.history = history
        self.stable_rate = stable_rate


class ConvergenceWarning(UserWarning):
    """Training stopped short of the optimum."""


class DataWarning(UserWarning):
    """The data allows no unique, finite answer: dependent columns or separable classes."""
