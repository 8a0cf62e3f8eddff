"""What is predicted: the target column, the loss that suits it, and each row's weight."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats, Indices, Mask
from downslope.errors import DataError, OptionError
from downslope.objective.loss import Loss
from downslope.phrases import listed
from downslope.tables import MISSING, UNKNOWN, Chunk, Column, Kind, Table
from downslope.tables.labels import number_in
from downslope.tables.records import require
from downslope.training.options.fit import LOSSES, Goal
from downslope.training.splits.parts import Kinds

MAX_CLASSES = 1_000

_LOSS_NAMES = {
    "squared": "least squares",
    "poisson": "Poisson loss",
    "gamma": "gamma loss",
    "tweedie": "Tweedie loss of power {:g}",
    "huber": "Huber loss with epsilon {:g}",
    "quantile": "quantile loss at level {:g}",
}


@dataclass(frozen=True)
class Observed:
    """What one chunk says of the outcome. A skipped row has a harmless target.

    Attributes:
        target: In the file's units; classes are numbered from 0.
        usable: The rows that are not skipped.
        weights: None if all are 1.
        offsets: The logarithm of the exposure.
        skipped: How many rows were skipped, by a phrase that follows "rows with".
    """

    target: Floats
    usable: Mask
    weights: Floats | None
    offsets: Floats | None
    skipped: Counter[str]

    def weights_in(self, inside: Mask) -> Floats:
        """Each row's weight, or 0 where it is not `inside`."""
        return inside.astype(np.float64) if self.weights is None else self.weights * inside

    def of_rows(self, rows: Indices) -> Observed:
        """Just these rows, which must be usable."""
        weights, offsets = (
            None if a is None else a.take(rows) for a in (self.weights, self.offsets)
        )
        return Observed(
            self.target.take(rows), np.ones(len(rows), bool), weights, offsets, Counter()
        )


@dataclass(frozen=True)
class Outcome:
    """The columns that are not features, and how they enter the loss. Part of the model file.

    Attributes:
        shape: The quantile's level, Tweedie's power or Huber's epsilon.
        log_shift: If set, the loss sees log(target + log_shift).
    """

    target: Column
    loss_name: str
    shape: float | None = None
    classes: tuple[str, ...] = ()
    weights: Column | None = None
    exposure: Column | None = None
    log_shift: float | None = None

    def __post_init__(self) -> None:
        require(self.loss_name in LOSSES, f"the loss {self.loss_name!r} is not known")
        require((len(self.classes) > 1) == (self.loss_name == "logistic"), "the classes are wrong")
        require(self.exposure is None or self.loss.has_log_link, "this loss takes no exposure")
        require(self.loss.n_scores, "there are no scores")

    @cached_property
    def loss(self) -> Loss:
        return named_loss(self.loss_name, self.shape, len(self.classes))

    @property
    def columns(self) -> list[Column]:
        return [column for column in (self.target, self.weights, self.exposure) if column]

    @property
    def description(self) -> str:
        if self.classes:
            return f"classification of {self.target.name!r} by logistic loss"
        loss = _LOSS_NAMES[self.loss_name].format(self.shape)
        scale = "" if self.log_shift is None else " on its logarithm"
        return f"regression of {self.target.name!r} by {loss}{scale}"

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes as the table held them: numbers, booleans or text."""
        numbers = np.array([number_in(label) for label in self.classes], np.float64)
        if self.target.kind is Kind.NUMBER and not np.isnan(numbers).any():
            whole = (numbers == np.round(numbers)).all() and np.abs(numbers).max() < 2**53
            return numbers.astype(np.int64) if whole else numbers
        if [label.casefold() for label in self.classes] == ["false", "true"]:
            return np.array([False, True])
        return np.array(self.classes, object)

    @property
    def n_kinds(self) -> int:
        return max(2, len(self.classes)) if self.loss.can_separate else 1

    def kinds(self, observed: Observed) -> Kinds:
        target = observed.target
        return (target if self.classes else (target > 0) & self.loss.can_separate).astype(np.int16)

    def informative_rows(self, by_kind: Indices) -> int:
        """How many rows there are, but if one class or the count 0 dominates, twice the others."""
        n_rows = int(np.sum(by_kind))
        if self.n_kinds == 1:
            return n_rows
        return min(n_rows, 2 * (n_rows - int(by_kind.max() if self.classes else by_kind[0])))

    def as_fitted(self, target: Floats) -> Floats:
        """Targets as the loss sees them."""
        return target if self.log_shift is None else np.log(target + self.log_shift)

    def exposures(self, chunk: Chunk) -> Floats | None:
        return None if self.exposure is None else _amounts(chunk, self.exposure, "An exposure")

    def observe(self, chunk: Chunk) -> Observed:
        """Read the target, weight and exposure of each row, and skip rows that lack one."""
        target, faults = self._targets(chunk)
        weights = None
        if self.weights and self.weights.name in chunk.cells:
            weights = _amounts(chunk, self.weights, "A weight")
            faults["a weight that is missing or 0"] = ~(weights > 0)
        if (exposures := self.exposures(chunk)) is not None:
            faults["an exposure that is missing or 0"] = ~(exposures > 0)
        usable, skipped = np.ones(chunk.n_rows, bool), Counter[str]()
        for reason, faulty in faults.items():
            skipped[reason] = int(np.count_nonzero(faulty & usable))
            usable &= ~faulty
        offsets = None if exposures is None else np.log(np.where(usable, exposures, 1.0))
        if skipped.total():
            target = np.where(usable, target, 1.0)
            weights = None if weights is None else np.where(usable, weights, 0.0)
        return Observed(target, usable, weights, offsets, +skipped)

    def _targets(self, chunk: Chunk) -> tuple[Floats, dict[str, Mask]]:
        name = self.target.name
        absent = f"no value for {name!r}"
        if self.classes == ("0", "1") and _is_binary(cells := chunk.cells[name]):
            # The commonest classes number themselves, and so need no copy.
            return cells, {}
        if self.classes:
            codes = chunk.codes(name, self.classes)
            faults = {absent: codes == MISSING, "a class that training never saw": codes == UNKNOWN}
            return codes.astype(np.float64), faults
        target = chunk.numbers(name)
        _refuse(chunk, name, np.abs(target) > 1e150, "That is too large to square: change its unit")
        if self.loss.has_log_link and self.loss.shape >= 2:
            _refuse(chunk, name, target <= 0, f"For {self.loss.name} loss it must be above 0")
        elif self.loss.has_log_link and self.loss.shape >= 1:
            _refuse(chunk, name, target < 0, f"For {self.loss.name} loss it cannot be negative")
        return target, {absent: np.isnan(target)}


def named_loss(name: str, shape: float | None, n_classes: int = 2) -> Loss:
    """The loss that options and model files call `name`."""
    if name in ("squared", "logistic"):
        return Loss.squared() if name == "squared" else Loss.logistic(n_classes)
    if name in ("poisson", "gamma"):
        return Loss.tweedie(1.0 if name == "poisson" else 2.0)
    if shape is None:
        raise OptionError(f"{name} loss needs its parameter")
    make: Any = {"tweedie": Loss.tweedie, "huber": Loss.huber, "quantile": Loss.quantile}[name]
    return Loss(*make(shape))


def choose_outcome(table: Table, goal: Goal) -> tuple[Outcome, str]:
    """The outcome that the options and the target's values call for, and a note saying why."""
    target, weights, exposure = (
        None if name is None else table.columns[table.find(name)]
        for name in (goal.target, goal.weights, goal.exposure)
    )
    if target is None:
        raise OptionError("Name the column to predict with --target.")
    if target in (weights, exposure):
        raise OptionError(f"{target.name!r} is the target, so it cannot also weigh the rows.")
    two_values = _two_values(table, target)
    loss_name, why = goal.named_loss, ", as the options ask"
    if loss_name is None:
        loss_name, why = _default_loss(target, bool(two_values))
    classes = (two_values or _classes(table, target)) if loss_name == "logistic" else ()
    if goal.balance_classes and not classes:
        raise OptionError(f"--balance-classes needs classes, but {target.name!r} holds numbers.")
    outcome = Outcome(target, loss_name, goal.shape, classes, weights, exposure)
    if goal.log_target:
        outcome = replace(outcome, log_shift=_log_shift(table, target.name))
        why += ", with 1 added first because some values are 0" if outcome.log_shift else ""
    named = f" The classes are {listed(classes)}." if classes else ""
    return outcome, f"The task is {outcome.description}{why}.{named}"


def _two_values(table: Table, target: Column) -> tuple[str, ...] | None:
    """The target's values if it has just two. Refuses one that there is no learning from."""
    if target.kind in (Kind.DATE, Kind.TIME, Kind.SPARSE):
        raise DataError(
            f"The target {target.name!r} holds {target.kind} values. Name a column of numbers "
            "or of classes."
        )
    values = table.levels(target.name, 2)
    if values is not None and len(values) < 2:
        held = f"is {values[0]!r} in every row that has a value" if values else "has no values"
        raise DataError(f"The target {target.name!r} {held}, so there is nothing to learn.")
    return values


def _default_loss(target: Column, two_values: bool) -> tuple[str, str]:
    if two_values:
        return "logistic", ", because it has two values (--loss overrides)"
    if target.kind is Kind.NUMBER:
        may_count = target.low == 0 and float(target.high or 0).is_integer()
        advice = "; poisson suits counts" if may_count else ""
        return "squared", f", because it holds numbers (--loss overrides{advice})"
    return "logistic", ", because it holds labels"


def _classes(table: Table, target: Column) -> tuple[str, ...]:
    most = min(MAX_CLASSES, max(20, table.n_rows // 2))
    classes = table.levels(target.name, most)
    if classes is None:
        raise DataError(
            f"The target {target.name!r} has over {most:,} different values in {table.n_rows:,} "
            "rows, too many to learn as classes. Name a column of numbers or of fewer labels."
        )
    return classes


def _log_shift(table: Table, name: str) -> float:
    def has_zeros(chunk: Chunk) -> bool:
        target = chunk.numbers(name)
        _refuse(chunk, name, target < 0, "With --log-target it cannot be negative")
        return bool((target == 0).any())

    return float(max(table.chunks.map(has_zeros)))


def _is_binary(cells: Any) -> bool:
    return isinstance(cells, np.ndarray) and bool(((cells == 0) | (cells == 1)).all())


def _amounts(chunk: Chunk, column: Column, role: str) -> Floats:
    amounts = chunk.numbers(column.name)
    _refuse(chunk, column.name, amounts < 0, f"{role} cannot be negative")
    return amounts


def _refuse(chunk: Chunk, name: str, wrong: Mask, rule: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(f"{name!r} is {chunk.numbers(name)[row]:g} in {chunk.where(row)}. {rule}.")
