"""Learn an encoder: choose each column's terms from summaries of the training rows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.errors import DataError
from downslope.phrases import counted, listed
from downslope.tables.features.choice import Choice, choose
from downslope.tables.features.encoder import Encoder, LeftOut
from downslope.tables.features.expand import interactions, polynomial
from downslope.tables.features.products import Factor, Term, columns_of
from downslope.tables.features.single import calendar, category, indexed, spline, words
from downslope.tables.features.summaries import SAMPLE_ROWS, Distribution, TrainingRows
from downslope.tables.features.terms import Missing, Number, Scale
from downslope.tables.labels import number_label
from downslope.tables.meaning.dates import DAY
from downslope.tables.options import FeatureOptions
from downslope.tables.questions import Inquiry, inquire
from downslope.tables.table import Column, Kind, Table, remarks_on

if TYPE_CHECKING:
    from downslope.rows.shelves import Shelf

_ID, _CONSTANT, _EMPTY = "a row id", "constant", "empty"
_NO_REPEATS = "no level or word is common enough"
_CODE_NAME = re.compile(r"(?i)(^|[^a-z])(id|code|zip|zipcode|postcode)$|(?-i:[a-z](Id|ID)$)")


def learn_encoder(
    table: Table,
    options: FeatureOptions | None = None,
    exclude: Iterable[str] = (),
    rows: Shelf[Any] | None = None,
    *,
    is_for_a_fold: bool = False,
) -> Encoder:
    """Learn how to turn the table's columns into features.

    Args:
        exclude: Exact names of columns that have another role, such as the target.
        rows: For each chunk, a weight for each row, or True or False. Nothing is learned from
            rows of weight 0. By default all rows are used.
        is_for_a_fold: Whether it will encode this table alone, and its notes go unread.
    """
    options = options or FeatureOptions()
    choice = choose(table, options, exclude)
    training = TrainingRows(table, rows)
    learners = [_Learner(table.columns[name], training, choice) for name in choice.used]
    is_brief = is_for_a_fold and options.degree == 1 and not choice.pairs
    inquiries = (each.brief_factors() if is_brief else each.factors() for each in learners)
    found = inquire(training.shelf, inquiries, min(table.n_rows, SAMPLE_ROWS))
    factors = dict(zip(choice.used, found, strict=True))
    missing_together = _grouped((each.missing, each.name) for each in learners if each.missing)
    numbers = {each.number: each.n_distinct for each in learners if each.number}

    terms: list[Term] = [factor for column in found for factor in column]
    terms += [Missing(tuple(names)) for names in missing_together.values()]
    terms += polynomial(numbers, factors, options.degree, choice.pairs)
    terms += interactions(training, factors, choice.pairs)

    read = {name for term in terms for name in columns_of(term)}
    reasons = dict.fromkeys(choice.ids, _ID)
    reasons |= {each.name: each.why_unused for each in learners if each.name not in read}
    return Encoder(
        columns=tuple(table.columns[name] for name in choice.used if name in read),
        terms=tuple(terms),
        left_out=tuple(LeftOut(*item) for item in reasons.items()),
        notes=(*_left_out_notes(reasons), *_notes(learners, missing_together)),
    )


def _grouped(pairs: Iterable[tuple[Any, str]]) -> dict[Any, list[str]]:
    groups = defaultdict(list)
    for key, name in pairs:
        groups[key].append(name)
    return groups


def _left_out_notes(reasons: dict[str, str]) -> list[str]:
    notes = []
    for reason, names in _grouped((reason, name) for name, reason in reasons.items()).items():
        cure = " To use such a column, name it in --features." if reason == _ID else ""
        notes.append(f"Left out {listed(names)} ({reason}).{cure}")
    return notes


def _notes(learners: list[_Learner], missing_together: dict[Any, list[str]]) -> list[str]:
    notes = list(remarks_on([learner.column for learner in learners]))
    about = _grouped((text, each.name) for each in learners for text in each.remarks)
    notes += [text.format(listed(names)) for text, names in about.items()]
    if missing_together:
        n_cells = sum(count * len(names) for (count, _), names in missing_together.items())
        names = listed([name for names in missing_together.values() for name in names])
        cells = counted(n_cells, "missing cell")
        notes.append(f"Filled {cells} with the median and flagged them, in {names}.")
    return notes


class _Learner:
    """Learns the terms of one column, and remembers what there is to say of it.

    Attributes:
        number: The column as a number, if it holds numbers that vary.
        missing: How many of its cells are missing and a checksum of where, if they need a flag.
        remarks: Sentences with a gap for the names of all the columns that they are true of.
    """

    def __init__(self, column: Column, rows: TrainingRows, choice: Choice) -> None:
        self.column, self.name, self._rows, self._choice = column, column.name, rows, choice
        self.number: Number | None = None
        self.n_distinct = 0
        self.missing: tuple[int, int] | None = None
        self.why_unused = _NO_REPEATS
        self.remarks: list[str] = []

    def brief_factors(self) -> Inquiry[list[Factor]]:
        """Of numbers with no cell to fill and no knots, it is enough to see that they vary."""
        is_plain = self.column.kind is Kind.NUMBER and self.name not in self._choice.knots
        if is_plain and not self.column.n_missing and (yield self._rows.soon_varies(self.name)):
            return [Number(self.name, self.column.low or 0.0, *self._scale())]
        return (yield from self.factors())

    def factors(self) -> Inquiry[list[Factor]]:
        if self.column.n_missing == self._rows.table.n_rows:
            self.why_unused = _EMPTY
            return []
        if self.column.kind is Kind.CATEGORY:
            return (yield from self._category())
        if self.column.kind is Kind.SPARSE:
            return (yield from indexed(self.name))
        if self.column.kind is Kind.TEXT:
            if found := (yield from words(self.name, self._rows.size)):
                self.remarks.append("Free text in {} is used as its common words.")
            return found
        return (yield from self._values())

    def _category(self) -> Inquiry[list[Factor]]:
        totals, n_missing, n_merged = yield from self._rows.levels(self.name)
        if len(totals) + bool(n_missing) < 2:
            self.why_unused = _CONSTANT if totals else _EMPTY
            return []
        if n_merged:
            self.remarks.append(
                "Spellings that differ only in form, such as case, are merged in {}."
            )
        term = category(self.name, totals, n_missing, self._rows.size)
        if term and (term.other or term.reference is None):
            self.remarks.append("Rare levels are pooled as '(other)' in {}.")
        return [term] if term else []

    def _values(self) -> Inquiry[list[Factor]]:
        name, kind, rows = self.name, self.column.kind, self._rows
        sample, distribution, missing = yield from rows.values(name)
        self.n_distinct = len(distribution.values)
        if self.n_distinct and missing[0]:
            self.missing = missing
        if self.n_distinct < 2:
            self.why_unused = _CONSTANT if self.n_distinct else _EMPTY
            return []
        number = Number(name, distribution.median(), *self._scale())
        curve = None
        if name in self._choice.knots:
            curve = spline(number, distribution, self._choice.knots[name], rows.size)
        if kind is Kind.NUMBER:
            self.number = number
            self._remark_on_whole_numbers(distribution, curve is not None)
        if kind not in (Kind.DATE, Kind.TIME) or (kind is Kind.TIME and curve):
            return [curve or number]
        cycles = yield from calendar(rows, self.column, sample, distribution, self._choice.used)
        # A time that is always on the hour has nothing to add to its hour.
        needless = kind is Kind.TIME and cycles and not (distribution.values % 3600).any()
        return cycles if needless else [curve or number, *cycles]

    def _scale(self) -> tuple[Scale, float]:
        # The whole table's lowest value decides, so that every fold has the same features.
        low = self.column.low or 0.0
        if self.column.kind is Kind.DATE:
            return Scale.DAYS, low // DAY * DAY
        if self.name not in self._choice.logged:
            return Scale.HOURS if self.column.kind is Kind.TIME else Scale.PLAIN, 0.0
        if low < 0:
            raise DataError(
                f"--log needs numbers that are not negative, but {self.name!r} goes down to "
                f"{number_label(low)}. Try --splines for it."
            )
        if low == 0:
            self.remarks.append("--log uses log(1 + x) for {}, because of zeros.")
        return Scale.LOG if low else Scale.LOG1P, low

    def _remark_on_whole_numbers(self, distribution: Distribution, is_curved: bool) -> None:
        values, low, high = distribution.values, self.column.low, self.column.high
        if values[0] % 1 or (values != np.floor(values)).any():
            return
        few = len(values) <= 24 or _CODE_NAME.search(self.name)
        if few and 2 < len(values) <= self._rows.size / 10 and not is_curved:
            self.remarks.append(
                "Whole numbers in {} are used as amounts. If they are codes for categories, "
                "name them in --categorical."
            )
        counts = low in (0, 1) and (high or 0) - (low or 0) + 1 == self._rows.table.n_rows
        if counts and len(values) >= 50 and len(self._choice.used) > 1:
            self.remarks.append(
                "The count in {} is used as a number. If it is an id, name it in --drop."
            )
