"""Finish a column of numbers, dates or times: settle conventions, then find what is missing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from downslope.errors import DataError
from downslope.tables.labels import TRUTH, Floats, Labels, number_in, number_label
from downslope.tables.meaning.dates import DAY, from_packed, from_serial
from downslope.tables.meaning.missing import find_codes, is_blank, number_range
from downslope.tables.meaning.numbers import is_currency
from downslope.tables.meaning.pieces import DAY_FIRST, MONTH_FIRST, Piece
from downslope.tables.names import counted, quoted
from downslope.tables.table import Chunk, Column, Kind


@dataclass(frozen=True)
class Located:
    """A piece, with the chunk that it belongs to and what else is known of its file.

    Attributes:
        conventions: Those proved by any column of the file.
        point_is_usual: Whether 1.234 may be taken for a decimal without proof.
    """

    piece: Piece
    chunk: Chunk
    conventions: frozenset[str]
    point_is_usual: bool


def read_values(column: Column, pieces: Sequence[Located]) -> tuple[Column, list[Floats]]:
    """The column's values, chunk by chunk. Raises DataError at the first that is in doubt."""
    proved = {(p.chunk.source, p.piece.convention) for p in pieces}
    values = [_values(column, located, proved) for located in pieces]
    return _with_unit(column, pieces, values)


def _values(column: Column, located: Located, proved: set[tuple[str, str | None]]) -> Floats:
    piece = located.piece
    if not isinstance(piece.cells, Labels):
        values: Floats = piece.cells
    elif piece.readings is None or piece.odd is None:
        return _from_words(column, located)
    elif piece.odd.any():
        raise _bad_cell(column, located, int(piece.cells.spread(piece.odd, False).argmax()))
    else:
        values = piece.cells.spread(_settled(column, located, piece.readings, proved), np.nan)
    return values if piece.kind in (column.kind, None) else _converted(column, located, values)


def _from_words(column: Column, located: Located) -> Floats:
    """Text with no value in it can only be blank, or true and false where 1 and 0 were learned."""
    labels: Labels = located.piece.cells
    truth = TRUTH if (column.low, column.high) == (0, 1) else {}
    odd = np.array([key not in truth and not is_blank(key) for key in labels.keys], bool)
    if odd.any():
        raise _bad_cell(column, located, int(labels.spread(odd, False).argmax()))
    return labels.spread(np.array([truth.get(key, np.nan) for key in labels.keys]), np.nan)


def _converted(column: Column, located: Located, values: Floats) -> Floats:
    """Dates and times that were saved as plain numbers."""
    converted = np.full(len(values), np.nan)
    if (located.piece.kind, column.kind) == (Kind.NUMBER, Kind.DATE):
        converted = np.fmax(from_packed(values), from_serial(values))
    elif (located.piece.kind, column.kind) == (Kind.NUMBER, Kind.TIME):
        converted = np.where((values >= 0) & (values < 1), np.round(values * DAY), np.nan)
    lost = np.isnan(converted) & ~np.isnan(values)
    if lost.any():
        raise _bad_cell(column, located, int(lost.argmax()))
    return converted


def _settled(
    column: Column,
    located: Located,
    readings: dict[str, Floats],
    proved: set[tuple[str, str | None]],
) -> Floats:
    """Choose a reading by what the column proves elsewhere, else by what the file does."""
    by_column = {convention for source, convention in proved if source == located.chunk.source}
    for known in (readings.keys(), by_column, located.conventions):
        if len(fitting := [convention for convention in readings if convention in known]) == 1:
            return readings[fitting[0]]
    first, second = readings.values()
    labels: Labels = located.piece.cells
    row = int(labels.spread(np.abs(np.nan_to_num(first) - np.nan_to_num(second)) > 0, 0).argmax())
    text = labels.values[labels.codes[row]].strip()
    start = f"Column {column.name!r} is ambiguous: {quoted(text)} in {located.chunk.where(row)}"
    if readings.keys() == {DAY_FIRST, MONTH_FIRST}:
        raise DataError(
            f"{start} may start with the day or with the month, and no date in the file says "
            "which. Pass --day-first or --month-first."
        )
    if located.point_is_usual and not any("," in value for value in labels.values):
        return readings["."]
    raise DataError(
        f"{start} may have a decimal mark or a thousands separator, and no number in the file "
        "says which. Name the decimal mark with --decimal . or --decimal ,"
    )


def _bad_cell(column: Column, located: Located, row: int) -> DataError:
    cells = located.piece.cells
    text = cells.values[cells.codes[row]] if isinstance(cells, Labels) else number_label(cells[row])
    unit = f" in {located.piece.unit!r}" if located.piece.unit else ""
    advice = f"Correct the cell, or pass --missing {quoted(text.strip())} to treat it as empty"
    if column.low is None:
        advice += ", or name the column in --categorical or --drop"
    return DataError(
        f"Column {column.name!r} holds {column.kind}s{unit}, but {located.chunk.where(row)} holds "
        f"{quoted(text.strip())}. {advice}."
    )


def _with_unit(
    column: Column, pieces: Sequence[Located], values: list[Floats]
) -> tuple[Column, list[Floats]]:
    units = {located.piece.unit: located.chunk for located in pieces if located.piece.kind}
    if any(map(is_currency, units)):
        units.pop("", None)
    if len(units) > 1:
        (one, here), (other, there) = list(units.items())[:2]
        raise DataError(
            f"Column {column.name!r} has the unit {one!r} from {here.where(0)} but {other!r} from "
            f"{there.where(0)}. Write all of it in one unit."
        )
    unit = next(iter(units), "")
    if (
        unit
        and column.unit
        and unit != column.unit
        and is_currency(unit) == is_currency(column.unit)
    ):
        raise DataError(
            f"Column {column.name!r} is in {unit!r}, but the model learned it in {column.unit!r}. "
            "Convert it, or leave the unit out if they are the same."
        )
    if not unit or unit == column.unit:
        return column, values
    if unit == "%" and column.low is not None and column.low >= -1 and (column.high or 0) <= 1:
        remark = f"{column.name!r} was learned as a fraction, so 50% is read as 0.5."
        return remarked(column, remark), [piece / 100 for piece in values]
    remark = f"{column.name!r} is read as numbers, without the {unit!r}."
    return remarked(replace(column, unit=unit), remark), values


def remarked(column: Column, remark: str) -> Column:
    return replace(column, decisions=(*column.decisions, remark))


def without_missing(
    column: Column, values: list[Floats], detect_codes: bool
) -> tuple[Column, list[Floats]]:
    """Empty the cells that are infinite or hold a code, and note the range of the others."""
    named = [number_in(text) for text in column.missing if column.kind is Kind.NUMBER]
    for code in (code for code in named if code is not None):
        values, n_cells = _emptied(values, [code])
        if n_cells:
            cells = counted(n_cells, "cell")
            remark = f"{number_label(code)} is taken as missing in {cells} of {column.name!r}."
            column = remarked(column, remark)
    low, high = number_range(values)
    if np.isinf([low, high]).any():
        values, n_cells = _emptied(values, [-np.inf, np.inf])
        cells = counted(n_cells, "cell")
        column = remarked(column, f"Infinity is taken as missing in {cells} of {column.name!r}.")
        low, high = number_range(values)
    for code in find_codes(values, low, high) if detect_codes else ():
        # A value within what a model has learned is real, however it stands in this file.
        if column.low is None or column.high is None or not column.low <= code <= column.high:
            values, n_cells = _emptied(values, [code])
            found = (*column.codes_found, (label := number_label(code), n_cells))
            column = replace(column, missing=(*column.missing, label), codes_found=found)
            low, high = number_range(values)
    n_missing = sum(np.count_nonzero(np.isnan(piece)) for piece in values)
    if np.isnan(low):
        return replace(column, low=None, high=None, n_missing=int(n_missing)), values
    return replace(column, low=low, high=high, n_missing=int(n_missing)), values


def _emptied(values: list[Floats], unwanted: list[float]) -> tuple[list[Floats], int]:
    masks = [np.isin(piece, unwanted) for piece in values]
    emptied = [np.where(m, np.nan, p) if m.any() else p for m, p in zip(masks, values, strict=True)]
    return emptied, sum(int(mask.sum()) for mask in masks)
