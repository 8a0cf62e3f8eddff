"""Decide what kind of column some pieces make, and finish it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.errors import DataError
from downslope.tables.labels import Floats, Labels, label_key
from downslope.tables.limits import MAX_LEVELS
from downslope.tables.meaning.dates import date_text, from_packed, from_serial
from downslope.tables.meaning.missing import COUNTRY_CODE, MISSING_ANYWHERE, is_blank
from downslope.tables.meaning.pieces import Piece, kinds_of
from downslope.tables.meaning.values import Located, read_values, remarked, without_missing
from downslope.tables.table import Column, Kind

_VALUE_KINDS = (Kind.NUMBER, Kind.DATE, Kind.TIME)
_FEW = 20
_BOOLEAN_WORDS = ({"true", "false", "t", "f"}, {"yes", "no", "y", "n"})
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
    name: str, missing: tuple[str, ...], pieces: Sequence[Located], detect_codes: bool
) -> tuple[Column, list[Any]]:
    """A column that no model has learned, and its cells by chunk."""
    kind, remark = _kind_of_values([located.piece for located in pieces])
    column, cells = known_column(Column(name, kind, missing), pieces, detect_codes, learned=False)
    if column.problem or kind is Kind.SPARSE:
        return column, cells
    if kind is Kind.CATEGORY:
        column = _refined_text(column, cells)
        return remarked(column, f"{name!r} {remark}") if remark else column, cells
    if kind is not Kind.NUMBER or column.low is None or column.high is None:
        return column, cells
    if _are_packed_dates(column.low, column.high, cells):
        return _as_dates(column, [from_packed(piece) for piece in cells], "dates like 20240131")
    if 20_000 < column.low < column.high < 60_000 and _DATE_NAME.search(name):
        return _as_dates(column, [from_serial(piece) for piece in cells], "spreadsheet dates")
    if _RECENT_SERIALS[0] < column.low < column.high < _RECENT_SERIALS[1]:
        column = remarked(
            column,
            f"{name!r} is read as numbers. If they are a spreadsheet's dates, save them as dates, "
            "or put 'date' in the column's name.",
        )
    return replace(column, is_id=_numbers_rows(column, cells)), cells


def _as_dates(column: Column, seconds: list[Floats], form: str) -> tuple[Column, list[Floats]]:
    dates = replace(column, kind=Kind.DATE)
    return without_missing(remarked(dates, f"{column.name!r} is read as {form}."), seconds, False)


def known_column(
    column: Column, pieces: Sequence[Located], detect_codes: bool, learned: bool = True
) -> tuple[Column, list[Any]]:
    """Read pieces as `column.kind`. If they cannot be, the column comes back with a problem."""
    column = replace(column, decisions=(), codes_found=(), is_id=False)
    if column.kind is Kind.SPARSE:
        return column, [located.piece.cells for located in pieces]
    if column.kind not in _VALUE_KINDS:
        return _read_text(column, [_as_labels(located.piece) for located in pieces], learned)
    try:
        column, values = read_values(column, pieces)
    except DataError as error:
        return replace(column, problem=str(error)), []
    return without_missing(column, values, detect_codes and column.kind is Kind.NUMBER)


def _kind_of_values(pieces: Sequence[Piece]) -> tuple[Kind, str | None]:
    """NUMBER, DATE or TIME if other cells in the column can only be mistakes, else CATEGORY."""
    kinds = Counter(piece.kind for piece in pieces if piece.kind)
    if not kinds:
        return Kind.CATEGORY, None
    kind = kinds.most_common(1)[0][0]
    odd: Counter[str] = Counter()
    for piece in pieces:
        if isinstance(piece.cells, Labels):
            texts, counts = piece.cells.values, piece.cells.counts()
            suspects = range(len(texts)) if piece.odd is None else np.flatnonzero(piece.odd)
            odd.update({texts[i]: int(counts[i]) for i in suspects if not is_blank(texts[i])})
    if not odd:
        return kind, None

    values = [_readable(piece) for piece in pieces if piece.kind is kind]
    n_read, n_odd = sum(map(len, values)), odd.total()
    n_distinct = len(np.unique(np.concatenate([piece[:100_000] for piece in values])))
    remark = (
        f"mixes {kind}s with text such as {odd.most_common(1)[0][0]!r}, so it is read as text. "
        "If that text means 'no value', name it in --missing."
    )
    if n_distinct <= min(_FEW, n_read / 2):  # a scale such as 0, 1, 2, 3+ repeats its odd value
        mistaken = n_odd <= 0.01 * n_read or (n_odd == len(odd) and n_odd <= max(1, n_read / 5))
    else:
        mistaken = n_odd <= 0.1 * n_read or len(odd) <= 0.1 * n_distinct
        # Values in a second unit or convention are mistakes however many they are.
        mistaken |= n_odd < n_read and len(odd) == 1
        mistaken |= n_distinct > 2 and all(kinds_of(list(odd)[:200]))
    return (kind, None) if mistaken else (Kind.CATEGORY, remark if n_read >= n_odd else None)


def _readable(piece: Piece) -> Floats:
    values: Floats = piece.cells
    if piece.readings:
        values = piece.cells.spread(next(iter(piece.readings.values())), np.nan)
    return values[~np.isnan(values)]


def _as_labels(piece: Piece) -> Labels:
    if isinstance(piece.cells, Labels):
        return piece.cells
    labels = Labels.of_numbers(piece.cells)
    if piece.kind is Kind.DATE:
        return Labels(labels.codes, [date_text(float(value)) for value in labels.values])
    return labels


def _read_text(column: Column, pieces: list[Labels], learned: bool) -> tuple[Column, list[Labels]]:
    if not learned:
        column = replace(column, na_is_label=_are_country_codes(pieces))
    blanks = MISSING_ANYWHERE - {"NA"} if column.na_is_label else MISSING_ANYWHERE
    pieces = [p.without(np.array([v.strip() in blanks for v in p.values], bool)) for p in pieces]
    pieces = [without_values(piece, column.missing) for piece in pieces]
    n_missing = sum(int(np.count_nonzero(piece.codes < 0)) for piece in pieces)
    return replace(column, n_missing=n_missing), pieces


def without_values(labels: Labels, missing: Sequence[str]) -> Labels:
    """Empty the cells that hold one of `missing`, however it is spelled."""
    if not missing:
        return labels
    keys = set(map(label_key, missing))
    return labels.without(np.array([key in keys for key in labels.keys], bool))


def _are_country_codes(pieces: Sequence[Labels]) -> bool:
    values = _distinct(pieces, most=700) - (MISSING_ANYWHERE - {"NA"})
    codes = all(map(COUNTRY_CODE.fullmatch, values))
    return codes and "NA" in values and len(values) > 2


def _distinct(pieces: Sequence[Labels], most: int) -> set[str]:
    """The distinct values, or a good many once they are more than `most`."""
    values: set[str] = set()
    for piece in pieces:
        values.update(map(str.strip, piece.values[: most + 1]))
        if len(values) > most:
            break
    return values


def _refined_text(column: Column, pieces: Sequence[Labels]) -> Column:
    """Tell booleans, free text and ids from categories."""
    values = _distinct(pieces, MAX_LEVELS)
    sample = next((p.values[:: 1 + len(p.values) // 500] for p in pieces if p.values), [])
    if not sample:
        return column
    if len(values) <= _FEW and any(set(map(label_key, values)) <= w for w in _BOOLEAN_WORDS):
        return replace(column, kind=Kind.BOOLEAN)
    n_present = min(MAX_LEVELS, sum(map(len, pieces)) - column.n_missing)
    # Chinese and Japanese put no space between words, which are about two characters long.
    words = np.mean([len(v.split()) + len(re.findall("[぀-鿿]", v)) / 2 for v in sample])
    varied = len(values) > max(_FEW, n_present / 2)
    if (varied and words >= 2) or (len(values) > 100 and words >= 6):
        return replace(column, kind=Kind.TEXT)
    return replace(column, is_id=len(values) > max(2, 0.95 * n_present))


def _are_packed_dates(low: float, high: float, pieces: Sequence[Floats]) -> bool:
    return 1900_01_01 <= low <= high < 2100_01_01 and all(
        np.array_equal(np.isnan(from_packed(piece)), np.isnan(piece)) for piece in pieces
    )


def _numbers_rows(column: Column, pieces: Sequence[Floats]) -> bool:
    """Whether the column rarely repeats, and is named like an id or like the count that it is."""
    n_rows = sum(map(len, pieces))
    counts = column.low in (0, 1) and column.high == (column.low or 0) + n_rows - 1
    # Under any other name a count may be a measure: a day, a dose, the x of a series.
    counter = counts and n_rows >= 50 and _COUNTER_NAME.fullmatch(column.name)
    if not (counter or _ID_NAME.search(column.name)):
        return False
    # A "price index" is no id unless it counts the rows.
    if not counts and re.search("(?i).index$", column.name):
        return False
    sample = np.concatenate([piece[: 1 + MAX_LEVELS // len(pieces)] for piece in pieces])
    distinct = np.unique(sample)
    return len(distinct) > 0.95 * len(sample) and bool((distinct == np.floor(distinct)).all())
