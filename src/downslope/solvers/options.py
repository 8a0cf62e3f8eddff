"""How to descend: the options that every way of fitting shares."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real

from downslope.errors import OptionError

SOLVERS = ("auto", "batch", "minibatch", "sgd", "normal")


@dataclass(frozen=True, kw_only=True)
class Descent:
    """Checked when made, so that a bad value is refused before any data is read.

    Attributes:
        solver: One of `SOLVERS`.
        learning_rate: "auto" or a number, for the textbook solvers.
        max_iter: The most epochs to run; None leaves it to the solver.
        tol: Stop within this gap of the optimum; None runs exactly `max_iter` epochs.
        scale: Whether the textbook solvers descend on centred and scaled columns.
    """

    solver: str = "auto"
    learning_rate: float | str = "auto"
    max_iter: int | None = None
    tol: float | None = 1e-7
    scale: bool = True

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise OptionError(f"solver must be one of {', '.join(SOLVERS)}, not {self.solver!r}.")
        if self.max_iter is not None and not (
            isinstance(self.max_iter, Integral) and self.max_iter >= 1
        ):
            raise OptionError(f"max_iter must be a whole number, 1 or more, not {self.max_iter!r}.")
        if self.tol is not None and not (isinstance(self.tol, Real) and self.tol >= 0):
            raise OptionError(f"tol must be None or a number, 0 or more, not {self.tol!r}.")
