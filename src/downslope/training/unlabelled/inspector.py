"""From a chunk of a table to each row's distance, and to its reasons in the file's own terms."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.errors import DataError, OptionError
from downslope.phrases import listed
from downslope.rows import Block
from downslope.solvers.unlabelled.bulk import NO_BULK, Bulk
from downslope.solvers.unlabelled.expectation import Expectation
from downslope.tables import Chunk, Column, Encoder, FeatureOptions, Kind, Table
from downslope.tables.features.encoder import LeftOut
from downslope.tables.features.products import Term, columns_of
from downslope.tables.features.terms import Calendar, Category, Coded, Missing, Number, Words
from downslope.tables.records import from_plain, require
from downslope.training.model_file import numbers
from downslope.training.predicting.outputs import Fallbacks
from downslope.training.unlabelled.space import (
    cell_text,
    learn_space,
    number_terms,
    require_terms,
    unscaled,
)

_FARTHEST = 1e150


def encoder_to_inspect(table: Table, options: FeatureOptions, target: str | None) -> Encoder:
    """With no target, neither a cell's absence nor a text's words make a row odd."""
    if target is None:
        encoder = learn_space(table, options)
        texts = [term.column for term in encoder.terms if isinstance(term, Words)]
        notes = [note for note in encoder.notes if not note.startswith(("Filled ", "Free text"))]
        notes += [f"Left out {listed(texts)} (free text)."] * bool(texts)
        left_out = (*encoder.left_out, *(LeftOut(name, "free text") for name in texts))
        terms: list[Term] = [
            term for term in encoder.terms if not isinstance(term, Missing | Words)
        ]
        encoder = replace(encoder, left_out=left_out, notes=tuple(notes))
        return require_terms(_with_terms(encoder, terms), table)
    name = table.find(target)
    if table.columns[name].kind in (Kind.TEXT, Kind.SPARSE):
        raise OptionError(f"--target needs numbers or a category, and {name!r} is neither.")
    encoder = learn_space(table, options, name)
    terms = [kept for term in encoder.terms if (kept := _around(name, term))]
    if not any(isinstance(t, Number | Category) and t.column == name for t in terms):
        why = next((each.reason for each in encoder.left_out if each.column == name), "left out")
        raise DataError(f"The target {name!r} cannot be judged: it is {why}.")
    return _with_terms(encoder, terms)


def _around(target: str, term: Term) -> Term | None:
    """The term without whatever would give the target away."""
    if isinstance(term, Missing):
        others = tuple(name for name in term.columns if name != target)
        return Missing(others) if others else None
    if isinstance(term, Category) and term.column == target:
        return replace(term, missing=False) if len(term.levels) + term.other > 1 else None
    return None if isinstance(term, Calendar) and term.column == target else term


def _with_terms(encoder: Encoder, terms: list[Term]) -> Encoder:
    read = {name for term in terms for name in columns_of(term)}
    columns = tuple(column for column in encoder.columns if column.name in read)
    return replace(encoder, columns=columns, terms=tuple(terms))


@dataclass(frozen=True)
class Reason:
    """A cell that makes its row odd. Dates, times and levels are text."""

    column: str
    value: float | str
    expected: float | str


def as_text(reasons: Iterable[Reason]) -> str:
    def shown(reason: Reason) -> str:
        value, expected = reason.value, reason.expected
        if isinstance(value, str) or isinstance(expected, str):
            return f"{reason.column} {value} (expected {expected})"
        # Enough digits to show the difference.
        extra = math.log10(max(1.0, abs(expected) / (abs(value - expected) or np.inf)))
        expected = 0.0 if abs(expected) < 1e-9 * abs(value) else expected
        digits = min(15, 3 + int(extra))
        texts = (
            cell_text(Kind.NUMBER, value, max(8, digits)),
            cell_text(Kind.NUMBER, expected, digits),
        )
        return f"{reason.column} {texts[0]} (expected {texts[1]})"

    return "; ".join(map(shown, reasons))


def _finite(value: float) -> float:
    return value if math.isfinite(value) else float(np.nan_to_num(value))


@dataclass(frozen=True, eq=False)
class Inspector:
    encoder: Encoder
    target: str | None
    yardstick: Bulk | Expectation
    limit: float

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {column.name: column for column in self.encoder.columns}

    @cached_property
    def _numbers(self) -> dict[int, Number]:
        return number_terms(self.encoder)

    @cached_property
    def _categories(self) -> dict[int, Any]:
        """The coded terms, by the place of their first level among the features."""
        found, kinds = {}, [feature.kind for feature in self.encoder.features]
        place = kinds.index("level") if "level" in kinds else 0
        for term in self.encoder.terms:
            if isinstance(term, Coded):
                found[place], place = term, place + len(term.names())
        return found

    @property
    def number_columns(self) -> list[str]:
        return [term.column for term in self._numbers.values()]

    @cached_property
    def target_column(self) -> int:
        terms = self._numbers | self._categories
        return min(place for place, term in terms.items() if term.column == self.target)

    def encoded(self, chunk: Chunk) -> Block:
        """With medians in missing cells. A row that lacks the target has weight 0."""
        block = self.encoder.encode(chunk)
        if self.target is None:
            return block
        if self.target_column in self._numbers:
            is_known = ~np.isnan(chunk.numbers(self.target))
        else:
            is_known = chunk.labels(self.target).codes >= 0
        return block if is_known.all() else replace(block, weights=is_known.astype(np.float64))

    def block(self, chunk: Chunk) -> Block:
        """A median could itself be odd beside the other cells, so the bulk fills in its own."""
        block = self.encoded(chunk)
        if not isinstance(self.yardstick, Bulk):
            return block
        absent = {j: np.isnan(chunk.numbers(term.column)) for j, term in self._numbers.items()}
        if not any(rows.any() for rows in absent.values()):
            return block
        cells = np.array(block.numbers)
        for j, rows in absent.items():
            cells[rows, j] = np.nan
        return self.yardstick.completed(replace(block, numbers=cells))

    def distances(self, block: Block) -> Floats:
        found = np.fmin(np.sqrt(self.yardstick.squares(block)), _FARTHEST)
        return found if block.weights is None else np.where(block.weights > 0, found, np.nan)

    def fallbacks(self, chunk: Chunk) -> Fallbacks:
        counts: Fallbacks = Counter()
        for (name, reason), count in self.encoder.fallbacks(chunk).items():
            if name == self.target and reason.startswith("missing"):
                reason = "missing, and so not judged"
            elif self.target is None and reason.startswith("missing, filled"):
                reason = "missing, and judged by the other columns"
            counts[name, reason] += count
        return counts

    def columns_at_fault(self, block: Block, rows: Indices) -> list[str]:
        """The column of each row's strongest reason."""
        found = self.yardstick.reasons(block, rows, np.inf).columns[:, 0].tolist()
        return [self._label(j) for j in found if j >= 0]

    def reasons(self, chunk: Chunk, block: Block, rows: Indices) -> list[tuple[Reason, ...]]:
        found = self.yardstick.reasons(block, rows, self.limit)
        by_row = zip(rows.tolist(), found.columns.tolist(), found.expected.tolist(), strict=True)
        cells = {
            j: self._cells(chunk, block, j) for j in np.unique(found.columns).tolist() if j >= 0
        }
        return [
            tuple(
                Reason(self._label(j), cells[j](row), self._expected(j, value))
                for j, value in zip(columns, expected, strict=True)
                if j >= 0
            )
            for row, columns, expected in by_row
        ]

    def _label(self, j: int) -> str:
        term = self._numbers.get(j) or self._categories.get(j)
        if term is None:
            return f"feature {self.encoder.features[j].name}"
        return f"{term.column} {term.cycle}" if isinstance(term, Calendar) else term.column

    def _shown(self, term: Number, value: float, digits: int) -> float | str:
        kind, value = self._columns[term.column].kind, _finite(value)
        return cell_text(kind, value, digits) if kind in (Kind.DATE, Kind.TIME) else value

    def _cells(self, chunk: Chunk, block: Block, j: int) -> Any:
        """A function from a row to what it holds for this feature."""
        if (number := self._numbers.get(j)) is not None:
            values = chunk.numbers(number.column)
            return lambda row: (
                "(missing)"
                if math.isnan(values[row])
                else self._shown(number, values.item(row), 15)
            )
        if (term := self._categories.get(j)) is None:
            column = j - block.n_numbers - sum(block.levels)
            return lambda row: float(block.sparse[row, column])
        names: Sequence[str]
        if isinstance(term, Calendar):
            names, codes = term.cycle.labels, term.cycle.positions(chunk.numbers(term.column))
        else:
            names, codes = (labels := chunk.labels(term.column)).values, labels.codes
        return lambda row: names[codes[row]] if codes[row] >= 0 else "(missing)"

    def _expected(self, j: int, value: float) -> float | str:
        if (number := self._numbers.get(j)) is not None:
            column, value = self._columns[number.column], unscaled(number, value)
            if column.low is not None and column.high is not None and self.target is None:
                # Far from the bulk, a straight line can lead to values that the column never has.
                value = min(max(value, column.low), column.high)
            return self._shown(number, value, 3)
        if (term := self._categories.get(j)) is None:
            return _finite(value)
        return str(term.names()[int(value)].removeprefix(f"{self._label(j)}="))

    def to_record(self) -> dict[str, Any]:
        own = self.yardstick
        record: dict[str, Any] = {"limit": self.limit, "target": self.target}
        if isinstance(own, Bulk):
            return record | {
                "centre": own.centre.tolist(),
                "whitener": [row[: i + 1] for i, row in enumerate(own.whitener.tolist())],
                "surprises": [table.tolist() for table in own.surprises],
            }
        model = {"coef": own.coef.tolist(), "intercept": own.intercept.tolist()}
        return record | model | {"spread": own.spread, "values": list(own.values)}

    @classmethod
    def from_record(cls, encoder: Encoder, record: dict[str, Any]) -> Inspector:
        limit = from_plain(float, record["limit"], "limit")
        require(0 <= limit <= _FARTHEST, "the limit is no distance")
        target = None if record["target"] is None else from_plain(str, record["target"], "target")
        draft = cls(encoder, target, NO_BULK, limit)
        return replace(draft, yardstick=(draft._bulk if target is None else draft._model)(record))

    def _bulk(self, record: dict[str, Any]) -> Bulk:
        levels = [len(term.names()) for term in self._categories.values()]
        kinds = {feature.kind for feature in self.encoder.features}
        require(kinds <= {"number", "level", "sparse"}, "a term has no place in a distance")
        width = len(self.encoder.features) - sum(levels)
        centre = numbers(record["centre"], (width,), "centre")
        lines = zip(range(width), record["whitener"], strict=True)
        lower = [numbers(line, (i + 1,), "whitener") for i, line in lines]
        whitener = np.zeros((width, width))
        whitener[np.tril_indices(width)] = np.concatenate([[], *lower])
        is_sound = (whitener.diagonal() > 1 / _FARTHEST).all() and (abs(whitener) < _FARTHEST).all()
        require(is_sound, "the whitener has no inverse")
        tables = zip(record["surprises"], levels, strict=True)
        surprises = tuple(numbers(table, (size + 1,), "surprises") for table, size in tables)
        require(all(table.min() >= 0 for table in surprises), "a surprise is negative")
        return Bulk(centre, whitener, surprises)

    def _model(self, record: dict[str, Any]) -> Expectation:
        terms = (self._numbers | self._categories).values()
        require(any(term.column == self.target for term in terms), "the target has no term")
        category = self._categories.get(self.target_column)
        width = 1 if category is None else len(category.names())
        values = numbers(record["values"], (2 * bool(record["values"]),), "values")
        spread = from_plain(float, record["spread"], "spread")
        classifies = category is not None or len(values) > 0
        is_sound = spread == 0 if classifies else spread > 0
        require(
            is_sound and (category is None or (width > 1 and not len(values))),
            "the spread does not suit the target",
        )
        shape = width if width > 2 else 1, len(self.encoder.features) - width
        require(shape[1], "there is no feature but the target")
        coef = numbers(record["coef"], shape, "coefficients")
        intercept = numbers(record["intercept"], shape[:1], "intercept")
        return Expectation(self.target_column, tuple(values.tolist()), coef, intercept, spread)
