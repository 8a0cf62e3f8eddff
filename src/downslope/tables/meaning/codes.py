"""Numbers that stand for a missing cell: those the user names, infinity, and codes such as -999."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from downslope.arrays import Floats
from downslope.phrases import counted
from downslope.tables.labels import number_in, number_label
from downslope.tables.meaning.drafts import Draft, Extent, Recipe, Settled
from downslope.tables.questions import Inquiry, Question, first_entries
from downslope.tables.table import Column, Kind

_NINES = [10.0**digits - 1 for digits in range(2, 10)] + [99.9, 999.9, 9999.9, 99.99, 999.99]
_CODES = frozenset([*_NINES, *(-code for code in _NINES), -9.0, -200.0, -999.25, -32768.0])
_INFINITIES = frozenset([-np.inf, np.inf])
_SAMPLED_CHUNKS = 200


@dataclass
class _Census:
    """How often each suspect number occurs, and the extent of all the others."""

    others: Extent
    suspects: Counter[float]

    @classmethod
    def of(cls, values: Floats, suspects: list[float]) -> _Census:
        found = np.isin(values, suspects)
        codes, counts = np.unique(values[found], return_counts=True)
        tally = dict(zip(codes.tolist(), counts.tolist(), strict=True))
        return cls(Extent.of(values[~found]), Counter(tally))

    def merged(self, other: _Census) -> _Census:
        return _Census(self.others.merged(other.others), self.suspects + other.suspects)

    def extent(self, without: Collection[float]) -> Extent:
        kept = (Extent(x, x, n) for x, n in self.suspects.items() if x not in without)
        return reduce(Extent.merged, kept, self.others)


def without_codes(
    column: Column, values: Recipe, extent: Extent, n_rows: int, detect: bool
) -> Inquiry[Settled]:
    """Empty the cells that are infinite or hold a code, and note the range of the others."""
    is_number = column.kind is Kind.NUMBER
    named = [code for code in map(number_in, column.missing) if code is not None and is_number]
    detect = detect and is_number
    usual = _INFINITIES | _CODES if detect else _INFINITIES
    unwanted: list[float] = []
    if {extent.low, extent.high} & usual or any(extent.low <= c <= extent.high for c in named):
        suspects = [*named, *usual]
        census = yield Question(lambda draft: _Census.of(values(draft), suspects), _Census.merged)
        column, unwanted = _without_certain(column, census, named)
        for code in (yield from _find_codes(values, census, unwanted, n_rows)) if detect else ():
            # A value within what a model has learned is real, however it stands in this file.
            if column.low is None or column.high is None or not column.low <= code <= column.high:
                unwanted.append(code)
                found = (*column.codes_found, (label := number_label(code), census.suspects[code]))
                column = replace(column, missing=(*column.missing, label), codes_found=found)
        extent = census.extent(unwanted)
    low, high = (extent.low, extent.high) if extent.n_present else (None, None)
    column = replace(column, low=low, high=high, n_missing=n_rows - extent.n_present)
    return Settled(column, _emptying(values, unwanted) if unwanted else values)


def _without_certain(
    column: Column, census: _Census, named: list[float]
) -> tuple[Column, list[float]]:
    """The named numbers and the infinities that occur, and the column with a remark on each."""
    groups = {number_label(code): [code] for code in named} | {"Infinity": list(_INFINITIES)}
    unwanted = []
    for label, codes in groups.items():
        if n_cells := sum(census.suspects[code] for code in codes):
            cells = counted(n_cells, "cell")
            column = column.remarked(f"{label} is taken as missing in {cells} of {column.name!r}.")
            unwanted += codes
    return column, unwanted


def _emptying(values: Recipe, unwanted: list[float]) -> Recipe:
    def emptied(draft: Draft) -> Floats:
        cells: Floats = values(draft)
        found = np.isin(cells, unwanted)
        return np.where(found, np.nan, cells) if found.any() else cells

    return emptied


def _find_codes(
    values: Recipe, census: _Census, unwanted: list[float], n_rows: int
) -> Inquiry[list[float]]:
    """Conventional codes that repeat far outside the other values."""
    suspects: list[float] = []
    low, high, _ = census.extent(unwanted)
    # Peel off every conventional value at either end, since -9999 may hide -999.
    while ends := sorted({low, high} & _CODES):
        suspects += ends
        low, high, _ = census.extent([*unwanted, *suspects])
    # A code as ordinary as 99 is more likely a real value where it is common.
    counts = {code: census.suspects[code] for code in suspects}
    codes = [c for c, n in counts.items() if n > 1 and not (0 < c < 100 and 5 * n > n_rows)]
    if not codes or not low < high:
        return []
    gap_below = high - low
    if low >= 0 and min(codes) < 0:
        others = _emptying(values, [*unwanted, *suspects])
        starts = yield first_entries(lambda draft: [_start(others(draft))], _SAMPLED_CHUNKS)
        if len(sample := np.unique(np.concatenate(starts))) > 1:
            gap_below = min(gap_below, 5 * float(np.diff(sample).mean()))
    # A cap lies at the end of a long tail, so above it only a very wide gap marks a code.
    return [c for c in codes if (c - high > 8 * (high - low) if c > 0 else low - c > gap_below)]


def _start(values: Floats) -> Floats:
    return values[~np.isnan(values)][:1000].copy()
