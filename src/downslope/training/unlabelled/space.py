"""The space in which rows are compared: what each column of a table counts for.

A number is put in standard deviations, so two typical rows differ in it by a squared distance of 2.
A category has an indicator for every level, left as 0 and 1, so two rows of different levels also
differ by 2, however rare the levels are. A column that makes many features, such as free text,
counts as one number in all.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from downslope.errors import DataError
from downslope.phrases import counted, listed
from downslope.tables import Encoder, FeatureOptions, Table, learn_encoder
from downslope.tables.features.products import Term
from downslope.tables.features.terms import Calendar, Category, Number, Scale
from downslope.tables.meaning.dates import DAY, date_text, time_text
from downslope.tables.table import Kind
from downslope.training.wording.text import number


def learn_space(table: Table, options: FeatureOptions, target: str | None = None) -> Encoder:
    """`target` is used even where it would otherwise be left out."""
    if table.n_rows < 2:
        raise DataError(f"{table.source} has too few rows to compare: it takes two or more.")
    if target is not None and options.features:
        options = replace(options, features=(*options.features, target))
    others = [column.name for column in table.columns.values() if column.kind is not Kind.SPARSE]
    is_libsvm = len(others) < len(table.columns) and not options.features
    labels = [name for name in others if name != target] if is_libsvm else []
    encoder = learn_encoder(table, options, exclude=labels)
    notes = [f"Left out {listed(labels)} (the labels of a LIBSVM file)."] * bool(labels)
    terms = tuple(map(_every_level, encoder.terms))
    return require_terms(replace(encoder, terms=terms, notes=(*notes, *encoder.notes)), table)


def columns_counted(encoder: Encoder, less: int = 0) -> str:
    """A LIBSVM file's features are one column of its table, but many to its user."""
    n_sparse = sum(feature.kind == "sparse" for feature in encoder.features)
    return counted(len(encoder.columns) - less + max(0, n_sparse - 1), "column")


def require_terms(encoder: Encoder, table: Table) -> Encoder:
    if not encoder.terms:
        why = "".join(f" {note}" for note in encoder.notes if note.startswith("Left out"))
        raise DataError(f"{table.source} has no column that tells its rows apart.{why}")
    return encoder


def _every_level(term: Term) -> Term:
    """A reference level with no indicator would lie nearer the others than they do."""
    if isinstance(term, Calendar):
        return replace(term, levels=(term.reference, *term.levels))
    if isinstance(term, Category) and term.reference is not None:
        return replace(term, reference=None, levels=(term.reference, *term.levels))
    return term


def scaling_note(encoder: Encoder, *, scale: bool) -> str:
    if not scale:
        return "Columns are in the file's units, so those with large numbers count for most."
    note = "Numbers are compared in standard deviations."
    if any(feature.kind == "level" for feature in encoder.features):
        note += " A different level of a category counts as much as a typical difference in one."
    return note


def number_terms(encoder: Encoder) -> dict[int, Number]:
    """The terms that are one column's number, by their place among the features."""
    terms = {term.column: term for term in encoder.terms if isinstance(term, Number)}
    features = enumerate(encoder.features)
    return {j: terms[feature.columns[0]] for j, feature in features if feature.kind == "number"}


def unscaled(term: Number, value: float) -> float:
    """From a feature's value back to its column's."""
    if term.scale in (Scale.DAYS, Scale.HOURS):
        return term.floor + value * (DAY if term.scale is Scale.DAYS else 3600)
    if term.scale is Scale.PLAIN:
        return value
    return float(np.exp(min(value, 700.0))) - (term.scale is Scale.LOG1P)


def cell_text(kind: Kind, value: float, digits: int = 4) -> str:
    """A number, date or time as its column would show it."""
    if kind is Kind.DATE and abs(value) < 1e13:
        return date_text(value if digits > 6 else round(value / DAY) * DAY)
    if kind is Kind.TIME and 0 <= value < DAY:
        return time_text(value)
    # Or a year would read as 1,951.
    return number(value, digits).replace(",", "") if abs(value) < 1e4 else number(value, digits)
