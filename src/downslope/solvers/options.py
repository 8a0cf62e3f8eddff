"""How to descend: the options that every way of fitting shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from downslope.checks import is_finite, is_switch, is_whole
from downslope.errors import OptionError

SOLVERS = ("auto", "batch", "minibatch", "sgd", "normal")
OPTIMIZERS = ("plain", "momentum", "nesterov", "adagrad", "rmsprop", "adam")
SCHEDULES = ("constant", "inverse-time", "exponential", "cosine")

# Asking for any of these is asking for textbook descent.
_TEXTBOOK_ONLY = ("learning_rate", "schedule", "optimizer", "init", "early_stopping")


@dataclass(frozen=True, kw_only=True)
class Descent:
    """Checked when made, so that a bad value is refused before any data is read.

    Attributes:
        solver: One of auto, batch, minibatch, sgd and normal. Auto is the tuned solver, unless a
            rate, schedule, optimizer, batch size, start or early stopping is asked for.
        learning_rate: A number; auto, to derive it from the data; or search, to try many.
        schedule: How the rate falls: constant, inverse-time, exponential or cosine.
        decay: How fast the schedule falls with each epoch.
        optimizer: The update rule: plain, momentum, nesterov, adagrad, rmsprop or adam.
        momentum: The share of velocity that momentum, nesterov and adam keep at each step.
        smoothing: The share of past squared gradients that rmsprop (0.99) and adam (0.999) keep.
        batch_size: Rows in each step of the minibatch solver (32 if not given).
        max_iter: The most epochs to run.
        tol: Stop within this share of the least loss; none runs every epoch.
        scale: Descend on centred and scaled columns. It never changes the optimum.
        shuffle: Visit the rows in a new order in each epoch of sgd and minibatch.
        init: Where descent starts: zeros or random.
        early_stopping: Stop when the validation loss stops falling, and keep the best epoch.
        patience: Epochs without a better validation loss before stopping early.
        random_state: Decides the shuffling and a random start.
    """

    solver: str = "auto"
    learning_rate: float | str | Callable[..., float] = "auto"
    schedule: str = "constant"
    decay: float | None = None
    optimizer: str = "plain"
    momentum: float = 0.9
    smoothing: float | None = None
    batch_size: int | None = None
    max_iter: int | None = None
    tol: float | None = 1e-7
    scale: bool = True
    shuffle: bool = True
    init: str | Sequence[Any] = "zeros"
    early_stopping: bool = False
    patience: int = 10
    random_state: int = 0

    def __post_init__(self) -> None:
        # A default needs no check, which keeps the smallest fits quick.
        for name, value in vars(self).items():
            if value is not _DEFAULTS[name]:
                is_valid, wanted = _CHECKS[name]
                if not is_valid(value):
                    _refuse(name, value, wanted)
        if not isinstance(self.init, str):
            object.__setattr__(self, "init", _flattened(self.init))

    @cached_property
    def method(self) -> str:
        """The solver that will run."""
        if self.solver != "auto":
            return self.solver
        if self.batch_size is not None:
            return "minibatch"
        for name in _TEXTBOOK_ONLY:
            if getattr(self, name) != _DEFAULTS[name]:
                return "batch"
        return "auto"

    @property
    def rows_per_step(self) -> int:
        """For the stochastic solvers."""
        return int(self.batch_size or 32) if self.method == "minibatch" else 1

    @property
    def is_textbook(self) -> bool:
        return self.method not in ("auto", "normal")


def _is_number(value: Any, least: float, below: float = math.inf) -> bool:
    return is_finite(value) and not isinstance(value, bool) and least <= float(value) < below


def _is_rate(value: Any) -> bool:
    if isinstance(value, str):
        return value in ("auto", "search")
    return callable(value) or (_is_number(value, 0) and value > 0)


def _is_start(value: Any) -> bool:
    if isinstance(value, str):
        return value in ("zeros", "random")
    try:
        return all(map(math.isfinite, _flattened(value)))
    except (TypeError, ValueError):
        return False


def _flattened(numbers: Any) -> tuple[float, ...]:
    """As a tuple, so that records can be compared."""
    import numpy as np

    return tuple(np.asarray(numbers, dtype=float).ravel().tolist())


def _one_of(choices: tuple[str, ...]) -> tuple[Callable[[Any], bool], str]:
    return lambda value: isinstance(value, str) and value in choices, f"one of {', '.join(choices)}"


def _refuse(name: str, value: Any, wanted: str) -> NoReturn:
    word, advice = value if isinstance(value, str) else None, ""
    if name == "learning_rate" and word in SCHEDULES:
        advice = " Give that as the schedule."
    elif name == "solver" and word in OPTIMIZERS:
        advice = " Give that as the optimizer."
    elif name == "solver":
        advice = " Leave it out: the default reaches the optimum."
    raise OptionError(f"{name} must be {wanted}, not {value!r}.{advice}")


_DEFAULTS = {name: field.default for name, field in Descent.__dataclass_fields__.items()}
_SWITCH = (is_switch, "True or False")
_COUNT = (is_whole, "a whole number, 1 or more")
_SHARE = (lambda value: _is_number(value, 0, 1), "a number from 0 to under 1")
_CHECKS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "solver": _one_of(SOLVERS),
    "learning_rate": (_is_rate, "a number above 0, 'auto', 'search' or a function of the epoch"),
    "schedule": _one_of(SCHEDULES),
    "decay": (lambda value: _is_number(value, 0), "a number, 0 or more"),
    "optimizer": _one_of(OPTIMIZERS),
    "momentum": _SHARE,
    "smoothing": _SHARE,
    "batch_size": _COUNT,
    "max_iter": _COUNT,
    "tol": (lambda value: value is None or _is_number(value, 0), "None or a number, 0 or more"),
    "scale": _SWITCH,
    "shuffle": _SWITCH,
    "init": (_is_start, "'zeros', 'random', or finite coefficients followed by the intercept"),
    "early_stopping": _SWITCH,
    "patience": _COUNT,
    "random_state": (lambda value: is_whole(value, 0), "a whole number, 0 or more"),
}
