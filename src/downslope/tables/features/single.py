"""How each kind of term for a single column is chosen from the training rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from downslope.tables.features.matrices import column_totals
from downslope.tables.features.products import Factor
from downslope.tables.features.summaries import Distribution, TrainingRows, merged, scrambled
from downslope.tables.features.terms import (
    Calendar,
    Category,
    Cycle,
    Indexed,
    Number,
    Spline,
    Words,
)
from downslope.tables.features.words import word_buckets
from downslope.tables.labels import Codes, Floats, in_natural_order
from downslope.tables.meaning.dates import DAY
from downslope.tables.table import Column, Kind

USUAL_KNOTS = 8
MOST_WORDS = 20_000

_ROWS_PER_PLACE = 20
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
    rows: TrainingRows, column: Column, distribution: Distribution, others: list[str]
) -> list[Factor]:
    """The cycles that the rows go through more than once, and that no other column gives."""
    span = distribution.values[-1] - distribution.values[0]
    cycles = [cycle for cycle in Cycle if span >= _LEAST_SPAN[cycle]]
    seconds = rows.sample(column.name)
    terms: list[Factor] = []
    for cycle in [Cycle.HOUR] if column.kind is Kind.TIME else cycles:
        positions = cycle.positions(seconds)
        counts = np.bincount(positions[positions >= 0])
        seen = [cycle.labels[position] for position in np.flatnonzero(counts)]
        if len(seen) < 2 or rows.size < _ROWS_PER_PLACE * len(seen):
            continue
        if column.kind is Kind.DATE and len(distribution.values) < 1.5 * len(seen):
            continue  # the parts of a few dates only say which date it is
        if not any(_recodes(rows, name, positions) for name in others if name != column.name):
            reference = cycle.labels[int(counts.argmax())]
            seen.remove(reference)
            terms.append(Calendar(column.name, cycle, reference, tuple(seen)))
    return terms


def _recodes(rows: TrainingRows, name: str, positions: Codes) -> bool:
    """Whether a column is these positions under other names, in a spread of sampled rows."""
    kind = rows.table.columns[name].kind
    step = 1 + len(positions) // 2000
    if kind is Kind.NUMBER:
        cells = np.nan_to_num(rows.sample(name)[::step], nan=-np.inf)
    elif kind is Kind.CATEGORY:
        spelled = [(chunk.labels(name), picks) for chunk, picks in rows.sampled()]
        if any(len(labels.values) > 100 for labels, _ in spelled):
            return False
        keys = [np.array([*labels.keys, ""], object)[labels.codes[p]] for labels, p in spelled]
        cells = np.concatenate(keys)[::step]
    else:
        return False
    pairs = set(zip(cells.tolist(), positions[::step].tolist(), strict=True))
    return len(pairs) == len({cell for cell, _ in pairs}) == len({place for _, place in pairs})


def words(rows: TrainingRows, name: str) -> list[Factor]:
    """The commonest buckets that are neither rare nor in every row, each named by a word in it."""

    def in_chunks(marked: bool) -> Iterator[tuple[Any, Floats]]:
        for chunk, counts in rows.counted():
            labels = chunk.labels(name)
            amounts = counts * (1 + scrambled(chunk) % 2**36) if marked else counts
            yield column_totals(word_buckets(labels).matrix, np.append(labels.counts(amounts), 0))

    buckets, totals = merged(in_chunks(marked=False))
    # Words that always come together, as in "Los Angeles", have one total of random marks.
    _, marks = merged(in_chunks(marked=True))
    distinct = np.unique(totals + 1j * marks, return_index=True)[1]
    least = max(5, least_rows(rows.size))
    useful = distinct[(totals[distinct] >= least) & (totals[distinct] < rows.size)]
    kept = buckets[useful[-MOST_WORDS:]]
    names: dict[int, str] = {}
    for chunk in rows.table.chunks:
        found = word_buckets(chunk.labels(name))
        for position in np.flatnonzero(np.isin(found.buckets, kept)).tolist():
            names.setdefault(int(found.buckets[position]), found.words[position])
    return [Words(name, tuple(sorted(names.values())))] if names else []


def indexed(rows: TrainingRows, name: str) -> list[Factor]:
    indices, _ = rows.column_sums(lambda chunk: abs(chunk.cells[name]))
    return [Indexed(name, tuple(indices.tolist()))] if len(indices) else []
