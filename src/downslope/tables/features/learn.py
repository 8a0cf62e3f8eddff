"""Learn an encoder: choose each column's terms from summaries of the training rows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from downslope.errors import DataError
from downslope.tables.features.choice import Choice, choose
from downslope.tables.features.encoder import Encoder, LeftOut
from downslope.tables.features.expand import interactions, polynomial
from downslope.tables.features.products import Factor, Term, columns_of
from downslope.tables.features.single import calendar, category, indexed, spline, words
from downslope.tables.features.summaries import Distribution, RowChoice, TrainingRows
from downslope.tables.features.terms import Missing, Number, Scale
from downslope.tables.labels import number_label
from downslope.tables.meaning.dates import DAY
from downslope.tables.names import counted, listed
from downslope.tables.options import FeatureOptions
from downslope.tables.table import Column, Kind, Table, remarks_on

_ID, _CONSTANT, _EMPTY = "a row id", "constant", "empty"
_NO_REPEATS = "no level or word is common enough"
_CODE_NAME = re.compile(r"(?i)(^|[^a-z])(id|code|zip|zipcode|postcode)$|(?-i:[a-z](Id|ID)$)")


def learn_encoder(
    table: Table,
    options: FeatureOptions | None = None,
    exclude: Iterable[str] = (),
    rows: RowChoice | None = None,
) -> Encoder:
    """Learn how to turn the table's columns into features.

    Args:
        exclude: Exact names of columns that have another role, such as the target.
        rows: Gives each row of a chunk a weight, or True or False. Nothing is learned from rows
            of weight 0. By default all rows are used.
    """
    options = options or FeatureOptions()
    choice = choose(table, options, exclude)
    learner = _Learner(TrainingRows(table, rows), choice)
    factors = {name: learner.factors(table.columns[name]) for name in choice.used}
    terms: list[Term] = [factor for column in factors.values() for factor in column]
    terms += [Missing(tuple(names)) for names in learner.missing_together.values()]
    terms += polynomial(learner.numbers, factors, options.degree, choice.pairs)
    terms += interactions(learner.rows, factors, choice.pairs)

    read = {name for term in terms for name in columns_of(term)}
    reasons = dict.fromkeys(choice.ids, _ID)
    reasons |= {name: learner.unusable[name] for name in choice.used if name not in read}
    return Encoder(
        columns=tuple(table.columns[name] for name in choice.used if name in read),
        terms=tuple(terms),
        left_out=tuple(LeftOut(*item) for item in reasons.items()),
        notes=(*_left_out_notes(reasons), *learner.notes()),
    )


def _left_out_notes(reasons: dict[str, str]) -> list[str]:
    notes = []
    for reason in dict.fromkeys(reasons.values()):
        names = listed([name for name in reasons if reasons[name] == reason])
        cure = " To use such a column, name it in --features." if reason == _ID else ""
        notes.append(f"Left out {names} ({reason}).{cure}")
    return notes


class _Learner:
    """Learns the terms of one column at a time, and remembers what there is to say of them."""

    def __init__(self, rows: TrainingRows, choice: Choice) -> None:
        self.rows, self.choice = rows, choice
        self.numbers: dict[Number, int] = {}  # with how many distinct values each has
        self.missing_together: dict[tuple[int, int], list[str]] = defaultdict(list)
        self.unusable: dict[str, str] = defaultdict(lambda: _NO_REPEATS)
        self._about: dict[str, list[str]] = defaultdict(list)

    def factors(self, column: Column) -> list[Factor]:
        if column.n_missing == self.rows.table.n_rows:
            self.unusable[column.name] = _EMPTY
            return []
        if column.kind is Kind.CATEGORY:
            return self._category(column.name)
        if column.kind is Kind.SPARSE:
            return indexed(self.rows, column.name)
        if column.kind is Kind.TEXT:
            if found := words(self.rows, column.name):
                self._about["Free text in {} is used as its common words."].append(column.name)
            return found
        return self._values(column)

    def _category(self, name: str) -> list[Factor]:
        totals, n_missing, n_merged = self.rows.levels(name)
        if len(totals) + bool(n_missing) < 2:
            self.unusable[name] = _CONSTANT if totals else _EMPTY
            return []
        if n_merged:
            self._about[
                "Spellings that differ only in form, such as case, are merged in {}."
            ].append(name)
        term = category(name, totals, n_missing, self.rows.size)
        if term and (term.other or term.reference is None):
            self._about["Rare levels are pooled as '(other)' in {}."].append(name)
        return [term] if term else []

    def _values(self, column: Column) -> list[Factor]:
        name = column.name
        distribution = self.rows.distribution(name)
        n_distinct = len(distribution.values)
        if n_distinct and (pattern := self.rows.missing(name))[0]:
            self.missing_together[pattern].append(name)
        if n_distinct < 2:
            self.unusable[name] = _CONSTANT if n_distinct else _EMPTY
            return []
        number = Number(name, distribution.median(), *self._scale(column))
        curve = None
        if name in self.choice.knots:
            curve = spline(number, distribution, self.choice.knots[name], self.rows.size)
        if column.kind is Kind.NUMBER:
            self.numbers[number] = n_distinct
            if not curve and self._looks_coded(name, distribution):
                self._about[
                    "Whole numbers in {} are used as amounts. If they are codes for categories, "
                    "name them in --categorical."
                ].append(name)
            if n_distinct >= 50 and self._counts_rows(column, distribution):
                self._about[
                    "The count in {} is used as a number. If it is an id, --drop it."
                ].append(name)
        if column.kind not in (Kind.DATE, Kind.TIME):
            return [curve or number]
        if column.kind is Kind.TIME and curve:
            return [curve]
        cycles = calendar(self.rows, column, distribution, self.choice.used)
        # A time that is always on the hour has nothing to add to its hour.
        needless = column.kind is Kind.TIME and cycles and not (distribution.values % 3600).any()
        return cycles if needless else [curve or number, *cycles]

    def _scale(self, column: Column) -> tuple[Scale, float]:
        # The whole table's lowest value decides, so that every fold has the same features.
        low = column.low or 0.0
        if column.kind is Kind.DATE:
            return Scale.DAYS, low // DAY * DAY
        if column.name not in self.choice.logged:
            return Scale.HOURS if column.kind is Kind.TIME else Scale.PLAIN, 0.0
        if low < 0:
            raise DataError(
                f"--log needs numbers that are not negative, but {column.name!r} goes down to "
                f"{number_label(low)}. Try --splines for it."
            )
        if low == 0:
            self._about["--log uses log(1 + x) for {}, because of zeros."].append(column.name)
        return Scale.LOG if low else Scale.LOG1P, low

    def _looks_coded(self, name: str, distribution: Distribution) -> bool:
        values = distribution.values
        few = len(values) <= 24 or bool(_CODE_NAME.search(name))
        repeated = 2 < len(values) <= self.rows.size / 10
        return few and repeated and bool((values == np.floor(values)).all())

    def _counts_rows(self, column: Column, distribution: Distribution) -> bool:
        span = (column.high or 0) - (column.low or 0) + 1
        counts = column.low in (0, 1) and span == self.rows.table.n_rows
        return counts and len(self.choice.used) > 1 and not (distribution.values % 1).any()

    def notes(self) -> list[str]:
        notes = list(remarks_on([self.rows.table.columns[name] for name in self.choice.used]))
        notes += [text.format(listed(names)) for text, names in self._about.items()]
        if together := self.missing_together:
            n_cells = sum(count * len(names) for (count, _), names in together.items())
            names = listed([name for names in together.values() for name in names])
            cells = counted(n_cells, "missing cell")
            notes.append(f"Filled {cells} with the median and flagged them, in {names}.")
        return notes
