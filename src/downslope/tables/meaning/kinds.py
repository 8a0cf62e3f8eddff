"""Decide what kind of column some pieces make, and how to finish it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.tables.labels import Labels
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.meaning.codes import without_codes
from downslope.tables.meaning.dates import from_day_zero, from_packed, from_serial
from downslope.tables.meaning.drafts import Draft, Recipe, Settled, Survey
from downslope.tables.meaning.missing import is_blank
from downslope.tables.meaning.pieces import Piece, kinds_of
from downslope.tables.meaning.text import FEW, text_column
from downslope.tables.meaning.values import read_values
from downslope.tables.questions import Inquiry, Question, distinct, together
from downslope.tables.table import Column, Kind

_VALUE_KINDS = (Kind.NUMBER, Kind.DATE, Kind.TIME)
_MOST_ODD_TEXTS = MAX_LEVELS // 10 + 1
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|pid|uid|uuid|idx|index|rowid|key)$|^(id[^a-z]|unnamed|row$|no\.?$))"
    r"|[a-z](Id|ID)$|^ID[a-z]|^Id[A-Z]"
)
_DATE_NAME = re.compile(r"(?i:(^|[^a-z])(date|datum|fecha)(time)?($|[^a-z]))|[a-z]Date")
_RECENT_SERIALS = (40_000, 48_000)  # 2009 to 2031
_COUNTER_NAME = re.compile(
    r"(?i)#|.*id|instant|order|column1|(row|record|obs\w*|case|sample|serial|seq\w*|line|sl|s)?"
    r"[ _.]*(n[or]|num|number|names?)?\.?"
)


def new_column(
    name: str, missing: tuple[str, ...], survey: Survey, bounds: list[int], detect_codes: bool
) -> Inquiry[Settled]:
    """A column that no model has learned. `bounds` are those of the table's chunks."""
    kind, remark = yield from _kind_of_values(name, survey)
    column, n_rows = Column(name, kind, missing), bounds[-1]
    if kind is Kind.CATEGORY:
        column, labels = yield from text_column(column, survey, n_rows, learned=False, refine=True)
        return Settled(column.remarked(f"{name!r} {remark}") if remark else column, labels)
    column, values = yield from known_column(column, survey, n_rows, detect_codes)
    if kind is not Kind.NUMBER or values is None or column.low is None or column.high is None:
        return Settled(column, values)
    if 1900_01_01 <= column.low <= column.high < 2100_01_01 and (yield _are_packed_dates(values)):
        return _as_dates(column, values, from_packed, "dates like 20240131")
    if 20_000 < column.low < column.high < 60_000 and _DATE_NAME.search(name):
        return _as_dates(column, values, from_serial, "spreadsheet dates")
    if _RECENT_SERIALS[0] < column.low < column.high < _RECENT_SERIALS[1]:
        column = column.remarked(
            f"{name!r} is read as numbers. If they are a spreadsheet's dates, save them as dates, "
            "or put 'date' in the column's name."
        )
    is_id = yield from _numbers_rows(column, values, bounds)
    return Settled(replace(column, is_id=True) if is_id else column, values)


def known_column(
    column: Column, survey: Survey, n_rows: int, detect_codes: bool
) -> Inquiry[Settled]:
    """Read pieces as `column.kind`. If they cannot be, the column comes back with a problem."""
    name = column.name
    if (column.kind is Kind.SPARSE) != (Kind.SPARSE in survey.kinds):
        problem = (
            f"Column {name!r} must be the features of a LIBSVM file in every file, or in none."
        )
        return Settled(replace(column, problem=problem), None)
    if column.kind is Kind.SPARSE:
        return Settled(column, lambda draft: draft.piece(name).cells)
    if column.kind not in _VALUE_KINDS:
        return (yield from text_column(column, survey, n_rows, learned=True, refine=False))
    try:
        column, values, extent = yield from read_values(column, survey)
    except DataError as error:
        return Settled(replace(column, problem=str(error)), None)
    return (yield from without_codes(column, values, extent, n_rows, detect_codes))


def _are_packed_dates(values: Recipe) -> Question:
    def all_are(draft: Draft) -> bool:
        cells = values(draft)
        return np.array_equal(np.isnan(from_packed(cells)), np.isnan(cells))

    return Question(all_are, min, lambda so_far: not so_far)


def _as_dates(
    column: Column, values: Recipe, seconds: Callable[[Floats], Floats], form: str
) -> Settled:
    low, high = seconds(np.array([column.low, column.high])).tolist()
    dates = replace(column, kind=Kind.DATE, low=low, high=high)
    dates = dates.remarked(f"{column.name!r} is read as {form}.")
    return Settled(dates, lambda draft: seconds(values(draft)))


def _kind_of_values(name: str, survey: Survey) -> Inquiry[tuple[Kind, str | None]]:
    """NUMBER, DATE or TIME if other cells in the column can only be mistakes, else CATEGORY."""
    if not survey.kinds:
        return Kind.CATEGORY, None
    kind = max(survey.kinds, key=survey.kinds.__getitem__)
    if (
        kind is Kind.DATE
        and survey.extent
        and from_day_zero(np.array(survey.extent[:2])).min() >= 0
    ):
        return Kind.TIME, None
    if not survey.has_odd_cells:
        return kind, None
    odd, n_odd, n_read, values = yield together(
        Question(lambda draft: _bounded(_odd_texts(draft.piece(name))), _add_bounded),
        Question(lambda draft: _odd_texts(draft.piece(name)).total()),
        Question(lambda draft: len(_readable(draft.piece(name), kind))),
        distinct(lambda draft: _readable(draft.piece(name), kind)[:100_000], MAX_LEVELS),
    )
    if not odd:
        return kind, None
    n_distinct = len(values)
    remark = (
        f"mixes {kind}s with text such as {odd.most_common(1)[0][0]!r}, so it is read as text. "
        "If that text means 'no value', name it in --missing."
    )
    if n_distinct <= min(FEW, n_read / 2):  # a scale such as 0, 1, 2, 3+ repeats its odd value
        mistaken = n_odd <= 0.01 * n_read or (n_odd == len(odd) and n_odd <= max(1, n_read / 5))
    else:
        mistaken = n_odd <= 0.1 * n_read or len(odd) <= 0.1 * n_distinct
        # Values in a second unit or convention are mistakes however many they are.
        mistaken |= n_odd < n_read and len(odd) == 1
        mistaken |= n_distinct > 2 and all(kinds_of(list(odd)[:200]))
    return (kind, None) if mistaken else (Kind.CATEGORY, remark if n_read >= n_odd else None)


def _odd_texts(piece: Piece) -> Counter[str]:
    if not isinstance(piece.cells, Labels):
        return Counter()
    texts, counts = piece.cells.values, piece.cells.counts().tolist()
    suspects = range(len(texts)) if piece.odd is None else np.flatnonzero(piece.odd).tolist()
    return Counter({texts[i]: counts[i] for i in suspects if not is_blank(texts[i])})


def _add_bounded(odd: Counter[str], more: Counter[str]) -> Counter[str]:
    odd.update(more)
    return _bounded(odd)


def _bounded(odd: Counter[str]) -> Counter[str]:
    """Of very many texts, the first in the alphabet: a choice that no grouping of rows changes."""
    if len(odd) < _MOST_ODD_TEXTS:
        return odd
    return Counter({text: odd[text] for text in sorted(odd)[:_MOST_ODD_TEXTS]})


def _readable(piece: Piece, kind: Kind) -> Floats:
    values: Floats = piece.cells if piece.kind is kind else np.empty(0)
    if piece.kind is kind and piece.readings:
        values = piece.cells.spread(next(iter(piece.readings.values())), np.nan)
    return values[~np.isnan(values)]


def _numbers_rows(column: Column, values: Recipe, bounds: list[int]) -> Inquiry[bool]:
    """Whether the column rarely repeats, and is named like an id or like the count that it is."""
    n_rows, n_each = bounds[-1], 1 + MAX_LEVELS // (len(bounds) - 1)
    counts = column.low in (0, 1) and column.high == (column.low or 0) + n_rows - 1
    # Under any other name a count may be a measure: a day, a dose, the x of a series.
    counter = counts and n_rows >= 50 and _COUNTER_NAME.fullmatch(column.name)
    if not (counter or _ID_NAME.search(column.name)):
        return False
    # A "price index" is no id unless it counts the rows.
    if not counts and re.search("(?i).index$", column.name):
        return False
    sample = np.concatenate((yield Question(lambda draft: [values(draft)[:n_each].copy()])))
    found = np.unique(sample)
    return len(found) > 0.95 * len(sample) and bool((found == np.floor(found)).all())
