"""The encoder: learned terms, which turn any chunk of the same columns into a block."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.phrases import counted
from downslope.rows import shelves
from downslope.rows.blocks.block import Block
from downslope.tables.features.matrices import side_by_side
from downslope.tables.features.products import (
    Interaction,
    Polynomial,
    Term,
    columns_of,
    factors_of,
)
from downslope.tables.features.terms import (
    Calendar,
    Category,
    Coded,
    Dense,
    Indexed,
    Missing,
    Number,
    Scale,
    Spline,
    Words,
)
from downslope.tables.names import made_unique
from downslope.tables.records import UNSAVED, from_plain, require, to_plain
from downslope.tables.table import Chunk, Column, Kind

_FEATURE_KINDS = {"category": "level", "calendar": "level", "words": "word"}
_FAR = 100
_FAR_REASON = f"over {_FAR} times the training range away from it, perhaps in another unit"
_VALUES = {Kind.NUMBER, Kind.BOOLEAN, Kind.DATE, Kind.TIME}
_READS = {
    Category: {Kind.CATEGORY},
    Calendar: {Kind.DATE, Kind.TIME},
    Words: {Kind.TEXT},
    Indexed: {Kind.SPARSE},
}


class Feature(NamedTuple):
    """A column of the design matrix.

    Attributes:
        name: Unique and readable, such as "area", "city=Oslo" or "area:city=Oslo".
        columns: The table's columns that it is made from.
        kind: "number", "missing", "level", "polynomial", "spline", "word", "interaction" or
            "sparse".
    """

    name: str
    columns: tuple[str, ...]
    kind: str


@dataclass(frozen=True)
class LeftOut:
    column: str
    reason: str


@dataclass(frozen=True)
class Encoder:
    """Everything that was learned about turning columns into features.

    Attributes:
        columns: What it reads. Give them to `read_table` as `expected` to read another table.
        notes: What was decided while learning. They are no part of the record.
    """

    columns: tuple[Column, ...]
    terms: tuple[Term, ...]
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = field(default=(), compare=False, metadata=UNSAVED)

    def __post_init__(self) -> None:
        kinds = {column.name: column.kind for column in self.columns}
        for factor in (factor for term in self.terms for factor in factors_of(term)):
            for name in columns_of(factor):
                fits = kinds.get(name) in _READS.get(type(factor), _VALUES)
                require(fits, f"a {factor.tag} term has no suitable column {name!r}")

    def to_record(self) -> dict[str, Any]:
        """Plain JSON values, from which `from_record` makes an equal encoder."""
        return dict(to_plain(self))

    @classmethod
    def from_record(cls, record: Any) -> Encoder:
        """Raises DataError if the record is malformed."""
        return from_plain(cls, record, "encoder")

    @cached_property
    def _parts(self) -> tuple[list[Any], list[Any], list[Any]]:
        """The terms that fill a block's numbers, its codes and its sparse part."""
        return (
            [term for term in self.terms if isinstance(term, Dense)],
            [term for term in self.terms if isinstance(term, Coded)],
            [term for term in self.terms if not isinstance(term, Dense | Coded)],
        )

    @cached_property
    def _widths(self) -> tuple[int, tuple[int, ...]]:
        dense, coded, _ = self._parts
        return sum(len(term.names()) for term in dense), tuple(len(term.names()) for term in coded)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """The design's columns, in the order of a block's."""
        features = [feature for part in self._parts for term in part for feature in _features(term)]
        names = made_unique(feature.name for feature in features)
        return tuple(Feature(name, *f[1:]) for name, f in zip(names, features, strict=True))

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    def encode(self, chunk: Chunk) -> Block:
        """The features of every row of the chunk."""
        dense, coded, sparse = self._parts
        return Block(
            numbers=self._numbers(chunk) if dense or not self.terms else None,
            codes=np.column_stack([term.codes(chunk) for term in coded]) if coded else None,
            levels=self._widths[1],
            sparse=side_by_side([term.matrix(chunk) for term in sparse]) if sparse else None,
        )

    def _numbers(self, chunk: Chunk) -> Floats:
        """A view of the chunk's own cells if they serve as they are, so that none is kept twice."""
        dense, width = self._parts[0], self._widths[0]
        columns: Iterable[Floats] = (values for term in dense for values in term.values(chunk))
        if dense and all(isinstance(term, Number) for term in dense):
            columns = list(columns)
            if (view := shelves.side_by_side(columns)) is not None:
                return view
        numbers = np.empty((chunk.n_rows, width), order="F")
        for position, values in enumerate(columns):
            numbers[:, position] = values
        return numbers

    def fallbacks(self, chunk: Chunk) -> Counter[tuple[str, str]]:
        """How many cells could not be used as they stood, by column and reason. These add up."""
        counts: Counter[tuple[str, str]] = Counter()
        for term in self.terms:
            for reason, rows in term.fallbacks(chunk) if hasattr(term, "fallbacks") else ():
                counts[columns_of(term)[0], reason] = int(np.count_nonzero(rows))
        for column in self.columns:
            if column.kind is Kind.NUMBER and column.low is not None and column.high is not None:
                reach = _FAR * (column.high - column.low or np.inf)
                values = chunk.numbers(column.name)
                far = (values < column.low - reach) | (values > column.high + reach)
                counts[column.name, _FAR_REASON] = int(np.count_nonzero(far))
        return +counts

    @staticmethod
    def describe_fallbacks(counts: Counter[tuple[str, str]]) -> list[str]:
        return [f"{name!r}: {counted(n, 'row')} {reason}." for (name, reason), n in counts.items()]

    @property
    def treatments(self) -> dict[str, str]:
        """What was done to each column, in a few words."""
        steps: dict[str, list[str]] = {column.name: [] for column in self.columns}
        for term in self.terms:
            for name in columns_of(term):
                steps[name].append(_step(term, name))
        done = {name: "; ".join(dict.fromkeys(found)) for name, found in steps.items()}
        return done | {item.column: f"left out ({item.reason})" for item in self.left_out}


def _features(term: Term) -> Iterator[Feature]:
    kind = _FEATURE_KINDS.get(term.tag, term.tag)
    columns = [columns_of(term)] * len(names := term.names())
    if isinstance(term, Polynomial):
        columns = [tuple(term.factors[i].column for i in dict.fromkeys(p)) for p in term.products]
    return (Feature(name, read, kind) for name, read in zip(names, columns, strict=True))


def _step(term: Term, name: str) -> str:
    if isinstance(term, Number):
        scales = {Scale.PLAIN: "number", Scale.DAYS: "trend in days", Scale.HOURS: "time in hours"}
        return scales.get(term.scale, "logarithm")
    if isinstance(term, Missing):
        return "missing cells flagged"
    if isinstance(term, Category):
        reference = "the rare levels" if term.reference is None else repr(term.reference)
        return f"{counted(len(term.names()), 'level')} against {reference}"
    if isinstance(term, Calendar):
        return f"{term.cycle} against {term.reference}"
    if isinstance(term, Spline):
        return f"{_step(term.of, name)}; splines with {len(term.knots)} knots"
    if isinstance(term, Interaction):
        return f"times {next(other for other in columns_of(term) if other != name)!r}"
    if isinstance(term, Polynomial):
        return "polynomial terms"
    return counted(len(term.names()), "word" if isinstance(term, Words) else "feature")
