"""The points that the explorer fits a line to: two columns of a table, or the built-in houses."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError, OptionError
from downslope.phrases import counted
from downslope.tables import Chunk, Kind, ReadOptions, Table, read_table, remarks_on

# More would hide one another, and one epoch of stochastic descent would be the whole story.
MOST_POINTS = 200
# Some update rules square a gradient, which is itself a product of two cells.
_LARGEST, _FINEST = 1e50, 1e-50

# Unscaled, their bowl is narrow enough to slow descent down, and wide enough to see into.
_AREAS = (0.8, 1.0, 1.1, 1.3, 1.4, 1.5, 1.7, 1.8, 1.9, 2.1, 2.2, 2.4, 2.6, 2.8, 3.0, 3.2)
_PRICES = (310, 380, 330, 420, 390, 360, 450, 410, 490, 460, 530, 470, 540, 520, 610, 580)


@dataclass(frozen=True)
class Points:
    feature: str
    target: str
    x: Floats
    y: Floats
    notes: tuple[str, ...] = ()


def houses() -> Points:
    x, y = np.array(_AREAS), np.array(_PRICES, dtype=np.float64)
    note = "The houses are invented. The command downslope explore also takes a table of your own."
    return Points("area (100 m²)", "price (thousands)", x, y, (note,))


def read_points(source: Any, target: str, feature: str, options: ReadOptions) -> Points:
    """The rows that have both numbers, or a seeded sample of them."""
    table = read_table(source, options)
    names = feature, target = table.find(feature), table.find(target)
    if feature == target:
        raise OptionError(f"--target and --feature both name {target!r}. Name two columns.")
    for name in names:
        _check_kind(table, name)
    notes = [*table.notes, *remarks_on([table.columns[name] for name in names])]
    complete = table.chunks.map(partial(_complete_rows, names))
    bounds = np.cumsum([0, *complete.map(len)])
    n_rows = int(bounds[-1])
    if n_rows < 2:
        raise DataError(
            f"A line needs two rows that have both {feature!r} and {target!r}, and "
            f"{table.source} has {n_rows}."
        )
    if n_rows < table.n_rows:
        notes.append(f"Left out {counted(table.n_rows - n_rows, 'row')} with a missing cell.")
    rows = np.arange(min(n_rows, MOST_POINTS))
    if n_rows > MOST_POINTS:
        notes.append(
            f"The page uses {MOST_POINTS} of the {n_rows:,} rows, drawn at random, so its best "
            "line is that of this sample."
        )
        rows = np.sort(np.random.default_rng(0).choice(n_rows, MOST_POINTS, replace=False))
    by_chunk = [rows[(rows >= start) & (rows < stop)] - start for start, stop in pairwise(bounds)]
    x, y = np.concatenate(list(complete.map(getitem, by_chunk))).T.copy()
    _check_spread(feature, x)
    _check_spread(target, y)
    return Points(feature, target, x, y, tuple(notes))


def _check_kind(table: Table, name: str) -> None:
    kind = table.columns[name].kind
    if kind not in (Kind.NUMBER, Kind.BOOLEAN):
        raise DataError(
            f"The explorer draws a line through two number columns, but {name!r} is a {kind} "
            "column. Name another."
        )


def _complete_rows(names: tuple[str, str], chunk: Chunk) -> Floats:
    pairs = np.column_stack([chunk.numbers(name) for name in names])
    return np.asarray(pairs[~np.isnan(pairs).any(axis=1)])


def _check_spread(name: str, values: Floats) -> None:
    if values.min() == values.max():
        raise DataError(
            f"Column {name!r} is {values[0]:g} in all {len(values)} rows used, so there is no "
            "slope to find. Name another."
        )
    if np.abs(values).max() > _LARGEST or np.ptp(values) < _FINEST:
        raise DataError(
            f"Column {name!r} runs from {values.min():g} to {values.max():g}, which unscaled "
            "descent cannot work with. Change its unit."
        )
