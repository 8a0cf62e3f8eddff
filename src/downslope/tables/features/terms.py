"""Terms: recipes that turn columns into features. Their fields are saved in model files.

A dense term has `values`, a coded one has `codes`, and every term has `matrix`, its features as a
CSR matrix.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from downslope.arrays import Codes, Floats, Mask
from downslope.tables.features.matrices import csr, keep_columns
from downslope.tables.features.splines import basis
from downslope.tables.features.words import bucket_of, word_buckets
from downslope.tables.labels import MISSING, UNKNOWN, LabelIndex
from downslope.tables.meaning.dates import DAY, MONTH_NAMES, WEEKDAY_NAMES, date_text
from downslope.tables.records import require
from downslope.tables.table import Chunk

Fallbacks = Iterator[tuple[str, Mask]]
"""Reasons why a term could not use a cell as it stood, each with the rows concerned."""


class Dense:
    def values(self, chunk: Chunk) -> Iterator[Floats]:
        raise NotImplementedError

    def matrix(self, chunk: Chunk) -> Any:
        values = np.column_stack(list(self.values(chunk)))
        n_rows, width = values.shape
        return csr(np.full(n_rows, width), np.tile(np.arange(width), n_rows), values.ravel(), width)


class Coded:
    def names(self) -> list[str]:
        raise NotImplementedError

    def codes(self, chunk: Chunk) -> Codes:
        raise NotImplementedError

    def matrix(self, chunk: Chunk) -> Any:
        codes = self.codes(chunk)
        on = codes[codes >= 0]
        return csr(codes >= 0, on, np.ones(len(on)), len(self.names()))


class Scale(StrEnum):
    PLAIN = "plain"
    LOG = "log"
    LOG1P = "log1p"
    DAYS = "days"
    HOURS = "hours"


@dataclass(frozen=True)
class Number(Dense):
    """A column on some scale, with `fill` for missing cells.

    `floor` is the day that days count from, or the stand-in for a value with no logarithm.
    """

    tag: ClassVar = "number"
    column: str
    fill: float
    scale: Scale = Scale.PLAIN
    floor: float = 0.0

    def __post_init__(self) -> None:
        require(not self._outside(np.array(self.floor)), "the floor has no logarithm")
        require(self.scale is not Scale.DAYS or abs(self.floor) < 1e13, "the floor is no date")

    def names(self) -> list[str]:
        if self.scale is Scale.DAYS:
            return [f"{self.column} (days since {date_text(self.floor)})"]
        form = {Scale.LOG: "log({})", Scale.LOG1P: "log(1+{})", Scale.HOURS: "{} (hours)"}
        return [form.get(self.scale, "{}").format(self.column)]

    def _outside(self, raw: Floats) -> Mask:
        if self.scale is Scale.LOG:
            return raw <= 0
        return raw < 0 if self.scale is Scale.LOG1P else np.zeros(raw.shape, bool)

    def scaled(self, raw: Floats) -> Floats:
        if self.scale is Scale.PLAIN:
            return raw
        if self.scale in (Scale.DAYS, Scale.HOURS):
            return (raw - self.floor) / (DAY if self.scale is Scale.DAYS else 3600)
        inside = np.where(self._outside(raw), self.floor, raw)
        return np.log(inside) if self.scale is Scale.LOG else np.log1p(inside)

    def value(self, chunk: Chunk) -> Floats:
        raw = chunk.numbers(self.column)
        missing = np.isnan(raw)
        return self.scaled(np.where(missing, self.fill, raw) if missing.any() else raw)

    def values(self, chunk: Chunk) -> Iterator[Floats]:
        yield self.value(chunk)

    def fallbacks(self, chunk: Chunk) -> Fallbacks:
        raw = chunk.numbers(self.column)
        yield "missing, filled with the training median", np.isnan(raw)
        if self.scale in (Scale.LOG, Scale.LOG1P):
            yield "too low for a logarithm, taken as the lowest in training", self._outside(raw)


@dataclass(frozen=True)
class Missing(Dense):
    """The share of these columns that a row lacks. In training they were missing together."""

    tag: ClassVar = "missing"
    columns: tuple[str, ...]

    def __post_init__(self) -> None:
        require(self.columns, "no column is named")

    def names(self) -> list[str]:
        others = f" (with {len(self.columns) - 1} more)" if len(self.columns) > 1 else ""
        return [f"{self.columns[0]} missing{others}"]

    def values(self, chunk: Chunk) -> Iterator[Floats]:
        yield np.mean([np.isnan(chunk.numbers(name)) for name in self.columns], axis=0)


@dataclass(frozen=True)
class Category(Coded):
    """One indicator for each of `levels`, then for all other labels, then for missing cells.

    The reference has none. Labels with no indicator of their own count as other labels, or as
    the reference where `other` is false.
    """

    tag: ClassVar = "category"
    column: str
    reference: str | None
    levels: tuple[str, ...]
    other: bool
    missing: bool

    def __post_init__(self) -> None:
        require(self.names(), "there are no levels")

    def names(self) -> list[str]:
        extra = ["(other)"] * self.other + ["(missing)"] * self.missing
        return [f"{self.column}={level}" for level in (*self.levels, *extra)]

    @cached_property
    def _index(self) -> LabelIndex:
        return LabelIndex([*self.levels, *([] if self.reference is None else [self.reference])])

    def codes(self, chunk: Chunk) -> Codes:
        n_levels = len(self.levels)
        other = n_levels if self.other else -1
        recoded = np.array([*range(n_levels), -1, 0, 0], np.int32)
        recoded[UNKNOWN] = other
        recoded[MISSING] = n_levels + self.other if self.missing else other
        labels = chunk.labels(self.column)
        return labels.spread(recoded[self._index.positions(labels)], recoded[MISSING])

    def fallbacks(self, chunk: Chunk) -> Fallbacks:
        found = self._index.codes(chunk.labels(self.column))
        pooled = self.other or self.reference is None
        cure = "pooled with the rare levels" if pooled else f"taken as {self.reference!r}"
        yield f"with a level {'rare or ' * pooled}unseen in training, {cure}", found == UNKNOWN
        if not self.missing:
            yield f"missing, {cure}", found == MISSING


class Cycle(StrEnum):
    MONTH = "month"
    WEEKDAY = "weekday"
    HOUR = "hour"

    @property
    def labels(self) -> tuple[str, ...]:
        names = {Cycle.MONTH: MONTH_NAMES, Cycle.WEEKDAY: WEEKDAY_NAMES}
        return names.get(self) or tuple(map(str, range(24)))

    def positions(self, seconds: Floats) -> Codes:
        """Where each moment falls in the cycle, from 0, or MISSING."""
        whole = np.floor(np.nan_to_num(seconds)).astype(np.int64)
        if self is Cycle.MONTH:
            count = whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        else:  # 1970 began on a Thursday
            count = whole // 86_400 + 3 if self is Cycle.WEEKDAY else whole // 3600
        return np.where(np.isnan(seconds), MISSING, count % len(self.labels)).astype(np.int32)


@dataclass(frozen=True)
class Calendar(Coded):
    """Indicators for some months, weekdays or hours of a date or time."""

    tag: ClassVar = "calendar"
    column: str
    cycle: Cycle
    reference: str
    levels: tuple[str, ...]

    def __post_init__(self) -> None:
        known = {self.reference, *self.levels} <= set(self.cycle.labels)
        require(self.levels and known, f"the levels are not {self.cycle}s")

    def names(self) -> list[str]:
        return [f"{self.column} {self.cycle}={level}" for level in self.levels]

    def _by_label(self, chunk: Chunk, entries: list[Any], missing: Any) -> Any:
        return np.array([*entries, missing])[self.cycle.positions(chunk.numbers(self.column))]

    def codes(self, chunk: Chunk) -> Codes:
        own = {level: code for code, level in enumerate(self.levels)}
        codes = self._by_label(chunk, [own.get(label, -1) for label in self.cycle.labels], -1)
        return np.asarray(codes, np.int32)

    def fallbacks(self, chunk: Chunk) -> Fallbacks:
        unseen = [label not in (self.reference, *self.levels) for label in self.cycle.labels]
        reason = f"with no {self.cycle} seen in training, taken as {self.reference}"
        yield reason, self._by_label(chunk, unseen, True)


@dataclass(frozen=True)
class Spline:
    """B-splines of a number, level beyond the outer knots. The first is left to the intercept."""

    tag: ClassVar = "spline"
    of: Number
    degree: int
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        require(1 <= self.degree <= 3, "the degree is not 1, 2 or 3")
        require(len(self.knots) > 1 and min(np.diff(self.knots)) > 0, "the knots do not rise")

    def names(self) -> list[str]:
        (name,) = self.of.names()
        return [f"{name} spline {i}" for i in range(1, len(self.knots) + self.degree - 1)]

    def matrix(self, chunk: Chunk) -> Any:
        first, heights = basis(self.of.value(chunk), np.array(self.knots), self.degree)
        columns = first[:, None] + np.arange(-1, self.degree, dtype=np.int32)
        kept = (columns >= 0) & (heights != 0)
        return csr(kept.sum(axis=1), columns[kept], heights[kept], len(self.names()))

    def fallbacks(self, chunk: Chunk) -> Fallbacks:
        yield from self.of.fallbacks(chunk)
        value = self.of.value(chunk)
        beyond = (value < self.knots[0]) | (value > self.knots[-1])
        yield "beyond the range of its splines, taken as the nearest end", beyond


@dataclass(frozen=True)
class Words:
    """Whether a text has a word that hashes like each of `words`."""

    tag: ClassVar = "words"
    column: str
    words: tuple[str, ...]

    def __post_init__(self) -> None:
        require(0 < len(set(self._buckets)) == len(self.words), "the words are not distinct")

    @cached_property
    def _buckets(self) -> Any:
        return np.array([bucket_of(word) for word in self.words])

    def names(self) -> list[str]:
        return [f"{self.column} has {word}" for word in self.words]

    def matrix(self, chunk: Chunk) -> Any:
        labels = chunk.labels(self.column)
        # The buckets end with an empty row, which is where the code for a missing cell points.
        return keep_columns(word_buckets(labels).matrix, self._buckets)[labels.codes]


@dataclass(frozen=True)
class Indexed:
    """The features of a LIBSVM file that training saw."""

    tag: ClassVar = "sparse"
    column: str
    indices: tuple[int, ...]

    def __post_init__(self) -> None:
        require(0 < len(set(self.indices)) == len(self.indices), "the indices are not distinct")
        require(0 <= min(self.indices) <= max(self.indices) < 2**31, "an index is out of range")

    @cached_property
    def _indices(self) -> Any:
        return np.array(self.indices)

    def names(self) -> list[str]:
        return list(map(str, self.indices))

    def matrix(self, chunk: Chunk) -> Any:
        return keep_columns(chunk.cells[self.column], self._indices)

    def fallbacks(self, chunk: Chunk) -> Fallbacks:
        lost = np.diff(chunk.cells[self.column].indptr) > np.diff(self.matrix(chunk).indptr)
        yield "with an index unseen in training, which is ignored", lost
