"""One column of one chunk, read as far as it can be without seeing the rest of the table."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.arrays import Floats, Mask
from downslope.tables.labels import Labels
from downslope.tables.meaning.dates import date_shapes, read_dates
from downslope.tables.meaning.missing import INFINITIES, is_blank
from downslope.tables.meaning.numbers import (
    is_currency,
    n_abbreviated,
    number_shape,
    read_numbers,
    written_out,
)
from downslope.tables.meaning.shapes import by_shape
from downslope.tables.options import ReadOptions
from downslope.tables.table import Kind

DAY_FIRST, MONTH_FIRST = "day", "month"
_PROBE = 200
_FEW_VALUES = 1000


@dataclass(frozen=True, eq=False)
class Piece:
    """Cells, and what they are as values.

    Attributes:
        cells: Text, or values that need no more reading (or a sparse matrix).
        kind: What the readable cells are, or None if there are none.
        readings: For text, each distinct cell's value under each convention that reads the most
            cells. Two readings always disagree.
        odd: For text, which distinct cells are neither readable nor missing.
        convention: The decimal mark or order of day and month that the cells prove, if any.
        is_abbreviated: Whether some numbers are written like 1.2k.
    """

    cells: Any
    kind: Kind | None = None
    readings: dict[str, Floats] | None = None
    odd: Mask | None = None
    convention: str | None = None
    unit: str = ""
    is_abbreviated: bool = False


def kinds_of(texts: list[str]) -> list[Kind | None]:
    """What each text looks like, by its shape alone."""
    kinds = np.full(len(texts), None, object)
    for shape, positions, _ in by_shape(texts) if texts else ():
        if number_shape(shape, ".") or number_shape(shape, ","):
            kinds[positions] = Kind.NUMBER
        else:
            kinds[positions] = next(iter(date_shapes(shape)), None)
    return list(kinds)


def interpret(labels: Labels, options: ReadOptions, are_numbers: bool = False) -> Piece:
    """Read text as numbers, dates or times, whichever fits the most cells.

    `are_numbers` says that a model has learned the column as numbers.
    """
    probe = labels.values[:: 1 + len(labels.values) // _PROBE]
    least = len(probe) // 20 + 1
    if sum(map(bool, kinds_of(probe))) < least and n_abbreviated(probe) < least:
        return Piece(labels)
    counts = labels.counts()
    texts = written_out(labels.values, are_numbers)
    readings = _all_readings(texts, counts, options)
    scores = {style: counts[~np.isnan(values)].sum() for style, values in readings.items()}
    if not any(scores.values()):
        return Piece(labels)
    kind, convention, unit = best = max(scores, key=scores.__getitem__)
    rivals = {
        style[1]: readings[style]
        for style in scores
        if (style[0], style[2], scores[style]) == (kind, unit, scores[best])
    }
    proved = convention if len(rivals) == 1 else None
    if all(np.array_equal(readings[best], other, equal_nan=True) for other in rivals.values()):
        rivals = {convention: readings[best]}
    odd, is_abbreviated = _odd(labels, rivals), texts is not labels.values
    return _compacted(Piece(labels, kind, rivals, odd, proved, unit, is_abbreviated))


def _all_readings(
    values: list[str], counts: Any, options: ReadOptions
) -> dict[tuple[Kind, str, str], Floats]:
    """The values under every kind, convention and unit that reads any of them."""
    marks = [options.decimal] if options.decimal else [".", ","]
    orders = {None: [DAY_FIRST, MONTH_FIRST], True: [DAY_FIRST], False: [MONTH_FIRST]}
    groups = list(by_shape(values))
    units: Counter[str] = Counter()
    for shape, positions, _ in groups:
        if number := number_shape(shape, ".") or number_shape(shape, ","):
            units[number.unit] += counts[positions].sum()
    unit = _column_unit(units)

    readings: dict[tuple[Kind, str, str], Floats] = defaultdict(
        lambda: np.full(len(values), np.nan)
    )
    for shape, positions, texts in groups:
        for mark in marks:
            if number := number_shape(shape, mark):
                numbers = read_numbers(texts, number, mark)
                # A bare number among "5 %" or "5 kg" may be in any unit, unless it is 0.
                if number.unit != unit and (number.unit or not is_currency(unit)):
                    numbers[numbers != 0] = np.nan
                readings[Kind.NUMBER, mark, unit][positions] = numbers
        for kind, match in date_shapes(shape).items():
            for order in orders[options.day_first]:
                readings[kind, order, ""][positions] = read_dates(texts, match, order == DAY_FIRST)
    return readings


def _column_unit(units: Counter[str]) -> str:
    ranked = [unit for unit, _ in units.most_common()] or [""]
    return ranked[0] or next(filter(is_currency, ranked), "")


def _odd(labels: Labels, readings: dict[str, Floats]) -> Mask:
    odd: Mask = np.logical_or.reduce([np.isnan(values) for values in readings.values()])
    for position in np.flatnonzero(odd).tolist():
        text = labels.values[position]
        if text.strip().lower() in INFINITIES:
            for values in readings.values():
                values[position] = np.inf
            odd[position] = False
        elif is_blank(text):
            odd[position] = False
    return odd


def _compacted(piece: Piece) -> Piece:
    """Let go of the text where it is bulky and leaves no doubt."""
    assert piece.readings is not None and piece.odd is not None
    if len(piece.odd) <= _FEW_VALUES or len(piece.readings) > 1 or piece.odd.any():
        return piece
    (values,) = piece.readings.values()
    return replace(piece, cells=piece.cells.spread(values, np.nan), readings=None, odd=None)
