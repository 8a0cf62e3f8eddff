"""Finding a column, or a sum of a few, that gives the target away.

This looks at a sample of the raw training rows and not at the fit, so it finds a leak whatever
the loss, the penalty or the features built.
"""

from __future__ import annotations

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.phrases import listed
from downslope.tables import Chunk, Column, Encoder, Kind
from downslope.training.data.outcome import Outcome
from downslope.training.data.samples import Sample
from downslope.training.record import Finding

_FEWEST_ROWS = 20
MOST_TERMS = 8
# The share of the target's variation that one column, or a sum, may leave unexplained.
_LEFT_BY_ONE, _LEFT_BY_SUM = 1e-3, 1e-4


def suspects(encoder: Encoder) -> list[Column]:
    return [column for column in encoder.columns if column.kind not in (Kind.TEXT, Kind.SPARSE)]


def find_leak(sample: Sample, outcome: Outcome, encoder: Encoder) -> Finding | None:
    columns = suspects(encoder)
    # A model of one column that fits exactly is an exact line, not a leak.
    if len(encoder.columns) < 2 or not columns:
        return None
    rows = sample.for_columns(len(columns))
    observed = outcome.observe(rows)
    target, by_kind = observed.target, np.bincount(outcome.kinds(observed))
    if outcome.informative_rows(by_kind) < _FEWEST_ROWS or np.ptp(target) == 0:
        return None
    values = {column.name: _as_numbers(rows, column) for column in columns}
    numbers = {c.name: values[c.name] for c in columns if c.kind in (Kind.NUMBER, Kind.DATE)}
    classifies = bool(outcome.classes)
    follows = _cuts_apart if classifies else _rises_or_falls_with
    alone = [
        name
        for name, cells in values.items()
        if _decides(cells, target, classifies) or (name in numbers and follows(cells, target))
    ]
    names = alone or _exact_sum(numbers, target, len(encoder.columns))
    return leak_finding(names, together=not alone) if names else None


def leak_finding(names: list[str], *, together: bool) -> Finding:
    verb = "together give" if together else "each give"
    who = f"{listed(names)} {'gives' if len(names) == 1 else verb}"
    message = (
        f"{who} the target away. Unless that is known before the target is, the scores mean "
        "nothing: leave it out with --drop."
    )
    return Finding("leak", message, tuple(names))


def _as_numbers(rows: Chunk, column: Column) -> Floats:
    """Labels get a number each."""
    if column.kind not in (Kind.BOOLEAN, Kind.CATEGORY):
        return rows.numbers(column.name)
    labels = rows.labels(column.name)
    seen: dict[str, int] = {}
    numbered = [seen.setdefault(key, len(seen)) for key in labels.keys]
    return labels.spread(np.array(numbered, np.float64), np.nan)


def _ranks(values: Floats) -> Indices:
    """Each value's place among the distinct values. All NaNs share the last."""
    return np.unique(values, return_inverse=True)[1]


def _decides(cells: Floats, target: Floats, classifies: bool) -> bool:
    """Whether the column has few values, and rows that share one share their target."""
    levels = _ranks(cells)
    counts = np.bincount(levels)
    if 5 * len(counts) > len(target):
        return False
    if not classifies:
        left = target - (np.bincount(levels, target) / counts)[levels]
        return bool(left.var() < _LEFT_BY_ONE * target.var())
    classes = _ranks(target)
    table = np.zeros((len(counts), classes.max() + 1))
    np.add.at(table, (levels, classes), 1)
    wrong, wrong_by_guessing = len(target) - table.max(1).sum(), len(target) - table.sum(0).max()
    return bool(wrong < 0.01 * wrong_by_guessing)


def _known(cells: Floats, target: Floats) -> tuple[Floats, Floats] | None:
    """The rows where the column has a value, if that is most of them and both vary there."""
    known = ~np.isnan(cells)
    cells, target = cells[known], target[known]
    enough = len(cells) >= max(_FEWEST_ROWS, len(known) / 2)
    return (cells, target) if enough and np.ptp(cells) and np.ptp(target) else None


def _rises_or_falls_with(cells: Floats, target: Floats) -> bool:
    """Whether the ranks all but agree, as they do for a copy in other units or a logarithm."""
    if (pair := _known(cells, target)) is None:
        return False
    middles = []
    for ranks in map(_ranks, pair):
        counts = np.bincount(ranks)
        middles.append((counts.cumsum() - counts / 2)[ranks])
    return bool(1 - np.corrcoef(middles)[0, 1] ** 2 < _LEFT_BY_ONE)


def _cuts_apart(cells: Floats, target: Floats) -> bool:
    """Whether each class has a range of the column to itself."""
    if (pair := _known(cells, target)) is None:
        return False
    cells, classes = pair[0], _ranks(pair[1])
    lows, highs = np.full(classes.max() + 1, np.inf), np.full(classes.max() + 1, -np.inf)
    np.minimum.at(lows, classes, cells)
    np.maximum.at(highs, classes, cells)
    order = lows.argsort()
    rare = len(classes) - np.bincount(classes).max() < _FEWEST_ROWS / 2
    return bool(not rare and (highs[order][:-1] < lows[order][1:]).all())


def _exact_sum(numbers: dict[str, Floats], target: Floats, n_columns: int) -> list[str]:
    """The few number columns of which the target is a weighted sum, if there are such."""
    names = [name for name, cells in numbers.items() if np.isnan(cells).mean() < 0.2]
    if len(names) < 2:
        return []
    table = np.column_stack([*(numbers[name] for name in names), target])
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < len(names) + _FEWEST_ROWS // 2 or np.ptp(table[:, -1]) == 0:
        return []
    table = table - table.mean(axis=0)
    spans = np.maximum(np.abs(table).max(axis=0), np.finfo(float).tiny)
    table /= spans
    x, y = table[:, :-1], table[:, -1]

    def fitted(chosen: Indices) -> tuple[Floats, bool]:
        coef = np.linalg.lstsq(x[:, chosen], y)[0]
        return coef, bool((y - x[:, chosen] @ coef).var() < _LEFT_BY_SUM * y.var())

    coef, is_exact = fitted(np.arange(len(names)))
    order = np.argsort(-np.abs(coef) * x.std(axis=0))
    for count in range(1, 1 + is_exact * min(MOST_TERMS, len(names))):
        chosen = np.sort(order[:count])
        coef, enough = fitted(chosen)
        if enough:
            # An exact formula in all the columns is a leak only if it plainly adds or subtracts.
            is_plain = np.allclose(np.abs(coef) * spans[-1] / spans[chosen], 1, atol=1e-3)
            return [names[j] for j in chosen] if count < n_columns or is_plain else []
    return []
