"""Read a column of numbers, dates or times: settle its conventions and its unit."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.phrases import quoted
from downslope.tables.labels import TRUTH, Labels, number_label
from downslope.tables.meaning.dates import DAY, from_day_zero, from_packed, from_serial
from downslope.tables.meaning.drafts import Draft, Extent, Recipe, Survey
from downslope.tables.meaning.missing import is_blank
from downslope.tables.meaning.numbers import is_currency
from downslope.tables.meaning.pieces import DAY_FIRST, MONTH_FIRST, Piece
from downslope.tables.names import row_of
from downslope.tables.questions import Inquiry, Question
from downslope.tables.table import Column, Kind

Proved = set[tuple[str, str]]


def read_values(column: Column, survey: Survey) -> Inquiry[tuple[Column, Recipe, Extent]]:
    """How to read the column's values. Raises DataError at the first that is in doubt."""
    values = partial(_values, column, survey.proved)
    extent = survey.extent
    if extent is None or survey.kinds.keys() - {column.kind}:
        extent = yield Question(lambda draft: Extent.of(values(draft)), Extent.merged)
    unit, name = _unit(column, survey.units), column.name
    if survey.is_abbreviated:
        column = column.remarked(
            f"In {name!r}, k, M and B are read as thousands, millions and billions."
        )
    if not unit or unit == column.unit:
        return column, values, extent
    if unit == "%" and column.low is not None and column.low >= -1 and (column.high or 0) <= 1:
        column = column.remarked(f"{name!r} was learned as a fraction, so 50% is read as 0.5.")
        extent = Extent(extent.low / 100, extent.high / 100, extent.n_present)
        return column, lambda draft: values(draft) / 100, extent
    remark = f"{name!r} is read as numbers, without the {unit!r}."
    return replace(column, unit=unit).remarked(remark), values, extent


def _values(column: Column, proved: Proved, draft: Draft) -> Floats:
    piece = draft.piece(column.name)
    if not isinstance(piece.cells, Labels):
        values: Floats = piece.cells
    elif piece.readings is None or piece.odd is None:
        return _from_words(column, draft, piece.cells)
    elif piece.odd.any():
        raise _bad_cell(column, draft, int(piece.cells.spread(piece.odd, False).argmax()))
    else:
        values = piece.cells.spread(_settled(column, draft, piece, proved), np.nan)
    return values if piece.kind in (column.kind, None) else _converted(column, draft, piece, values)


def _from_words(column: Column, draft: Draft, labels: Labels) -> Floats:
    """Text with no value in it can only be blank, or true and false where 1 and 0 were learned."""
    truth = TRUTH if (column.low, column.high) == (0, 1) else {}
    odd = np.array([key not in truth and not is_blank(key) for key in labels.keys], bool)
    if odd.any():
        raise _bad_cell(column, draft, int(labels.spread(odd, False).argmax()))
    return labels.spread(np.array([truth.get(key, np.nan) for key in labels.keys]), np.nan)


def _converted(column: Column, draft: Draft, piece: Piece, values: Floats) -> Floats:
    """Dates and times that were saved as plain numbers, and times that were saved as dates."""
    converted = np.full(len(values), np.nan)
    if (piece.kind, column.kind) == (Kind.NUMBER, Kind.DATE):
        converted = np.fmax(from_packed(values), from_serial(values))
    elif (piece.kind, column.kind) == (Kind.NUMBER, Kind.TIME):
        converted = np.round(np.where((values >= 0) & (values < 1), values, np.nan) * DAY)
    elif (piece.kind, column.kind) == (Kind.DATE, Kind.TIME):
        converted = from_day_zero(values)
    lost = np.isnan(converted) & ~np.isnan(values)
    if lost.any():
        raise _bad_cell(column, draft, int(lost.argmax()))
    return converted


def _settled(column: Column, draft: Draft, piece: Piece, proved: Proved) -> Floats:
    """Choose a reading by what the column proves elsewhere, else by what the file does."""
    readings = piece.readings or {}
    by_column = [convention for convention in readings if (draft.source, convention) in proved]
    for known in (readings.keys(), by_column, draft.conventions):
        if len(fitting := [convention for convention in readings if convention in known]) == 1:
            return readings[fitting[0]]
    first, second = readings.values()
    labels: Labels = piece.cells
    row = int(labels.spread(np.abs(np.nan_to_num(first) - np.nan_to_num(second)) > 0, 0).argmax())
    text = labels.values[labels.codes[row]].strip()
    start = f"Column {column.name!r} is ambiguous: {quoted(text)} in {draft.where(row)}"
    if readings.keys() == {DAY_FIRST, MONTH_FIRST}:
        raise DataError(
            f"{start} may start with the day or with the month, and no date in the file says "
            "which. Pass --day-first or --month-first."
        )
    if draft.point_is_usual and not any("," in value for value in labels.values):
        return readings["."]
    raise DataError(
        f"{start} may have a decimal mark or a thousands separator, and no number in the file "
        "says which. Name the decimal mark with --decimal . or --decimal ,"
    )


def _bad_cell(column: Column, draft: Draft, row: int) -> DataError:
    piece = draft.piece(column.name)
    cells = piece.cells
    text = cells.values[cells.codes[row]] if isinstance(cells, Labels) else number_label(cells[row])
    unit = f" in {piece.unit!r}" if piece.unit else ""
    advice = f"Correct the cell, or pass --missing {quoted(text.strip())} to treat it as empty"
    if column.low is None:
        advice += ", or name the column in --categorical or --drop"
    return DataError(
        f"Column {column.name!r} holds {column.kind}s{unit}, but {draft.where(row)} holds "
        f"{quoted(text.strip())}. {advice}."
    )


def _unit(column: Column, starts: dict[str, tuple[str, int]]) -> str:
    """The one unit that the column is written in, which must be the one that a model learned."""
    has_currency = any(map(is_currency, filter(None, starts)))
    units = [unit for unit in starts if unit or not has_currency]
    if len(units) > 1:
        one, other = (f"{unit!r} from {row_of(*starts[unit])}" for unit in units[:2])
        raise DataError(
            f"Column {column.name!r} has the unit {one} but {other}. Write all of it in one unit."
        )
    unit, learned = next(iter(units), ""), column.unit
    are_rivals = unit and learned and (is_currency(unit) == is_currency(learned) or learned in unit)
    if are_rivals and unit != learned:
        raise DataError(
            f"Column {column.name!r} is in {unit!r}, but the model learned it in {learned!r}. "
            "Convert it, or leave the unit out if they are the same."
        )
    return unit
