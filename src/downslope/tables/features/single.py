"""How each kind of term for a single column is chosen from the training rows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.tables.features.products import Factor
from downslope.tables.features.summaries import Chosen, Distribution, TrainingRows, column_sums
from downslope.tables.features.terms import (
    Calendar,
    Category,
    Cycle,
    Indexed,
    Number,
    Spline,
    Words,
)
from downslope.tables.features.vocabulary import common_words
from downslope.tables.labels import Labels, in_natural_order
from downslope.tables.meaning.dates import DAY
from downslope.tables.questions import Inquiry, Question, together
from downslope.tables.table import Column, Kind

USUAL_KNOTS = 8

Pairs = set[tuple[Any, int]]

_ROWS_PER_PLACE = 20
_MONTH = 25  # days, at least, between the first or last working days of two months
_LEAST_SPAN = {Cycle.MONTH: 540 * DAY, Cycle.WEEKDAY: 14 * DAY, Cycle.HOUR: 2 * DAY}


def least_rows(n_rows: float) -> float:
    """How many rows a level needs to have a coefficient of its own."""
    return min(10.0, max(2.0, n_rows // 100))


def category(
    name: str, totals: dict[str, float], n_missing: float, n_rows: float
) -> Category | None:
    """The commonest level is the reference. Rare levels are pooled, if there are several."""
    least = least_rows(n_rows)
    rare = {level for level, total in totals.items() if total < least}
    rarely_missing = 0 < n_missing < least
    pooling = len(rare) + rarely_missing > 1
    kept = in_natural_order(totals.keys() - rare if pooling else totals)
    missing = n_missing > 0 and not (pooling and rarely_missing)
    if not kept:
        return Category(name, None, (), False, True) if missing else None
    reference = max(kept, key=totals.__getitem__)
    kept.remove(reference)
    return Category(name, reference, tuple(kept), pooling, missing)


def spline(
    number: Number, distribution: Distribution, n_knots: int | None, n_rows: float
) -> Spline | None:
    """Cubic splines with knots at quantiles, or straight pieces between a few distinct values."""
    values = np.unique(number.scaled(distribution.values))
    n_knots = n_knots or int(np.clip(n_rows // 10, 2, USUAL_KNOTS))
    if len(values) < 3:
        return None
    if len(values) < n_knots + 2:
        return Spline(number, 1, tuple(values.tolist()))
    knots = number.scaled(distribution.quantiles(np.linspace(0, 1, n_knots)))
    # A cubic swings wildly across the gap to a stray value, so the curve levels off before it.
    tail = min(0.01, 5 / n_rows, 0.25 / n_knots)
    inner = number.scaled(distribution.quantiles(np.array([tail, 1 - tail])))
    for end, neighbour in ((0, 1), (-1, -2)):
        if 0 < abs(inner[end] - knots[neighbour]) < 2 * abs(knots[end] - inner[end]):
            knots[end] = inner[end]
    return Spline(number, 3, tuple(np.unique(knots).tolist()))


def calendar(
    rows: TrainingRows,
    column: Column,
    sample: list[Floats],
    distribution: Distribution,
    others: list[str],
) -> Inquiry[list[Factor]]:
    """The cycles that the rows go through more than once, and that no other column gives."""
    span = distribution.values[-1] - distribution.values[0]
    cycles = [cycle for cycle in Cycle if span >= _LEAST_SPAN[cycle]]
    # Dates that are never close stand for months or years, and their weekdays are an accident.
    if Cycle.WEEKDAY in cycles and np.diff(np.unique(distribution.values // DAY)).min() >= _MONTH:
        cycles.remove(Cycle.WEEKDAY)
    seconds = np.concatenate(sample)
    terms = []
    for cycle in [Cycle.HOUR] if column.kind is Kind.TIME else cycles:
        positions = cycle.positions(seconds)
        counts = np.bincount(positions[positions >= 0])
        seen = [cycle.labels[position] for position in np.flatnonzero(counts)]
        if len(seen) < 2 or rows.size < _ROWS_PER_PLACE * len(seen):
            continue
        if column.kind is Kind.DATE and len(distribution.values) < 1.5 * len(seen):
            continue  # the parts of a few dates only say which date it is
        reference = cycle.labels[int(counts.argmax())]
        seen.remove(reference)
        terms.append(Calendar(column.name, cycle, reference, tuple(seen)))
    kinds = (Kind.NUMBER, Kind.CATEGORY)
    rivals = [name for name in others if rows.table.columns[name].kind in kinds]
    if not (terms and rivals):
        return [*terms]
    spread = _Spread(rows.table.bounds, list(map(len, sample)))
    found = yield together(*(_recodings(term, rivals, spread) for term in terms))
    return [term for term, recodings in zip(terms, found, strict=True) if not recodings]


class _Spread:
    """About 2,000 rows, evenly spaced in the sample."""

    def __init__(self, bounds: Sequence[int], n_sampled: list[int]) -> None:
        self._n_before = dict(zip(bounds, accumulate(n_sampled, initial=0), strict=True))
        self._step = 1 + sum(n_sampled) // 2000

    def of(self, rows: Chosen) -> Indices:
        return rows.picks[-self._n_before[rows.chunk.start] % self._step :: self._step]


def _recodings(term: Calendar, names: list[str], spread: _Spread) -> Question:
    """The columns that are a cycle under other names, each with its pairs of cell and position."""

    def one_to_one(candidates: dict[str, Pairs]) -> dict[str, Pairs]:
        return {
            name: pairs
            for name, pairs in candidates.items()
            if len(pairs) == len({cell for cell, _ in pairs}) == len({at for _, at in pairs})
        }

    def look(rows: Chosen) -> dict[str, Pairs]:
        chunk, picks = rows.chunk, spread.of(rows)
        positions = term.cycle.positions(chunk.numbers(term.column)[picks]).tolist()
        candidates = {}
        for name in names:
            if not isinstance(cells := chunk.cells[name], Labels):
                picked = np.nan_to_num(cells[picks], nan=-np.inf)
            elif len(cells.values) <= 100:
                picked = np.array([*cells.keys, ""], object)[cells.codes[picks]]
            else:
                continue
            candidates[name] = set(zip(picked.tolist(), positions, strict=True))
        return one_to_one(candidates)

    return Question(look, lambda a, b: one_to_one({n: a[n] | b[n] for n in a if n in b}))


def words(name: str, n_rows: float) -> Inquiry[list[Factor]]:
    found = yield from common_words(name, n_rows, max(5, least_rows(n_rows)))
    return [Words(name, found)] if found else []


def indexed(name: str) -> Inquiry[list[Factor]]:
    indices, _ = yield column_sums(lambda chunk: abs(chunk.cells[name]))
    return [Indexed(name, tuple(indices.tolist()))] if len(indices) else []
