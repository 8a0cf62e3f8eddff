"""The exceptions and warnings that Downslope raises on purpose."""

from typing import Any


class DataError(ValueError):
    """The data cannot be used. The message says what is wrong, where, and what to do."""


class CellError(DataError):
    """A cell of the design matrix that no fit can use. Callers may know its column's name."""

    def __init__(self, row: int, column: int | str, value: float) -> None:
        super().__init__(row, column, value)
        self.row, self.column, self.value = row, column, value

    def __str__(self) -> str:
        where = f"in row {self.row}, column {self.column!r} (counting from 0)"
        if self.value != self.value:
            return f"X has NaN {where}. Fill it or drop the row; ds.train fills empty cells itself."
        if abs(self.value) == float("inf"):
            return f"X has infinity {where}. Replace it or drop the row."
        return f"X has {self.value:g} {where}, too large to square. Use a larger unit."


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
