"""How predictions of a number miss."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from downslope.arrays import Floats
from downslope.plot.canvas import axes, dots, labelled, legend
from downslope.plot.palette import INK, RED
from downslope.plot.sources import judged

_MOST_GROUPS, _FEWEST_IN_GROUP = 10, 15


def predicted(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each row's target against its prediction. Perfect ones lie on the diagonal."""
    rows, ax = judged(model, X, y, classes=False), axes(ax)
    shown = dots(ax, rows.predicted[:, 0], rows.actual)
    diagonal(ax, float(np.median(rows.actual)))
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=limits, ylim=limits)
    names = f"predicted {rows.target}", f"actual {rows.target}"
    return labelled(ax, "Predicted and actual", *names, rows.note(shown))


def residuals(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each row's target less its prediction, with the mean of each tenth of the rows."""
    rows, ax = judged(model, X, y, classes=False), axes(ax)
    values = rows.predicted[:, 0]
    shown = dots(ax, values, rows.actual - values)
    ax.axhline(0, color=INK, linestyle="--", linewidth=1)
    centres, means, _ = group_means(values, rows.actual - values, rows.weights)
    if len(centres) > 2:
        ax.plot(centres, means, color=RED, label="mean")
        legend(ax, loc="upper left")
    names = f"predicted {rows.target}", "actual − predicted"
    return labelled(ax, "Residuals", *names, rows.note(shown))


def diagonal(ax: Axes, through: float) -> None:
    ax.axline((through, through), slope=1, color=INK, linestyle="--", linewidth=1)


def group_means(x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """For equal groups of rows in order of x: the means of x and y, and the latter's error."""
    n_groups = int(np.clip(len(x) // _FEWEST_IN_GROUP, 1, _MOST_GROUPS))
    edges = np.unique(np.quantile(x, np.arange(1, n_groups) / n_groups))
    groups = edges.searchsorted(x)
    groups = (np.cumsum(np.bincount(groups) > 0) - 1)[groups]
    totals = np.bincount(groups, weights)
    centres, means = (np.bincount(groups, weights * values) / totals for values in (x, y))
    errors = np.sqrt(np.bincount(groups, (weights * (y - means[groups])) ** 2)) / totals
    return centres, means, errors
