"""How well classes are told apart, and whether predictions can be taken at their word."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.plot.canvas import axes, labelled, legend, literal, rows_note, style
from downslope.plot.effects import quantity
from downslope.plot.misses import diagonal, group_means
from downslope.plot.palette import BLUE, INK, SERIES
from downslope.plot.sources import Judged, classes_of, judged, target_of
from downslope.training.model import Model
from downslope.training.wording.text import number

_MOST_CORNERS = 1_000
_MOST_CLASSES = 10
_SHADES = LinearSegmentedColormap.from_list("shades", ["white", BLUE])
_WHOLE = (-0.02, 1.02)


def roc(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The ROC curve of the second of two classes, or of each common class against the rest."""
    rows = judged(model, X, y, classes=True)
    sizes = np.bincount(rows.actual.astype(np.intp), rows.weights, len(rows.classes))
    if np.count_nonzero(sizes) < 2:
        raise DataError("A ROC curve needs rows of two classes or more, and these have one.")
    common = np.sort(np.argsort(-sizes, kind="stable")[: len(SERIES)])
    shown = [1] if len(sizes) == 2 else [k for k in common.tolist() if sizes[k]]
    ax, lines = axes(ax), []
    for position, k in enumerate(shown):
        chances = rows.predicted[:, min(k, rows.predicted.shape[1] - 1)]
        false, true = _rates(chances, rows.actual == k, rows.weights)
        area = np.trapezoid(true, false)
        label = f"{literal(rows.classes[k], 16)} (AUC {area:.3f})"
        label = label if len(sizes) > 2 else f"AUC {area:.3f}"
        kept = np.unique((false + true).searchsorted(np.linspace(0, 2, _MOST_CORNERS)))
        lines += ax.plot(false[kept], true[kept], label=label, **style(position))
    diagonal(ax, 0.5)
    ax.set(xlim=_WHOLE, ylim=_WHOLE)
    legend(ax, lines, loc="lower right")
    title = "ROC curve" if len(sizes) == 2 else "ROC curves, each class against the rest"
    note = rows.note() + f"; {len(shown)} of {len(sizes)} classes" * (len(sizes) > len(SERIES))
    return labelled(ax, title, "false positive rate", "true positive rate", note)


def calibration(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """What happened against what was predicted, in up to ten groups of rows, ± 2 standard errors.

    With over two classes, the prediction is the likeliest one's probability. For numbers such as
    counts, it is their mean.
    """
    rows, ax = judged(model, X, y, classes=None), axes(ax)
    promised, happened = rows.predicted.max(axis=1), rows.actual
    names = f"mean predicted {rows.target}", f"mean actual {rows.target}"
    if len(rows.classes) == 2:
        names = f"predicted {quantity(model, y)}", "actual share"
    elif rows.classes:
        happened = (rows.predicted.argmax(axis=1) == rows.actual).astype(float)
        names = "probability of the predicted class", "share that were right"
    centres, means, errors = group_means(promised, happened, rows.weights)
    ends = np.clip([means - 2 * errors, means + 2 * errors], happened.min(), happened.max())
    ax.vlines(centres, *ends, color=BLUE, linewidth=1, alpha=0.6)
    ax.plot(centres, means, "o-", color=BLUE, markersize=4)
    diagonal(ax, float(centres.mean()))
    return labelled(ax, "Calibration", *names, rows.note())


def confusion(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Rows by actual and predicted class, shaded by their share of the actual class."""
    if isinstance(model, Model) and classes_of(model) and X is None and y is None:
        scores = model.training.test or model.training.train
        part = "training" if model.training.test is None else "test"
        counts, note = np.array(scores.confusion), rows_note(scores.n_rows, scores.n_rows, part)
    else:
        rows = judged(model, X, y, classes=True)
        counts, note = _counts(rows), rows.note(rows.n_rows)
    counts, names = _pooled(counts, [literal(name, 14) for name in classes_of(model)])
    shares, ax = counts / counts.sum(axis=1, keepdims=True).clip(1e-300), axes(ax)
    edges = np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap=_SHADES, vmin=0, vmax=1)
    size = "medium" if len(names) <= 4 else "small" if len(names) <= 7 else "x-small"
    for (i, j), count in np.ndenumerate(counts):
        if count or len(names) <= 4:
            text = f"{count / 1e3:,.0f}k" if count * len(names) >= 1e5 else number(count, 3)
            text = f"{count:,.0f}" if count >= 1e3 and len(names) <= 4 else text
            ink = "white" if shares[i, j] > 0.7 else INK
            ax.text(j, i, text, ha="center", va="center", color=ink, fontsize=size)
    is_crowded = max(map(len, names)) * len(names) > 28
    slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, **(slant if is_crowded else {}))
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(edges[-1], edges[0])
    ax.grid(visible=False)
    return labelled(ax, "Confusion matrix", f"predicted {target_of(model, y)}", "actual", note)


def _rates(chances: Floats, is_positive: Any, weights: Floats) -> tuple[Floats, Floats]:
    """The false and true positive rates as the threshold falls past each distinct chance."""
    ranks = np.unique(-chances, return_inverse=True)[1]
    false, true = (
        np.append(0.0, np.bincount(ranks, weights * side).cumsum())
        for side in (~is_positive, is_positive)
    )
    return false / false[-1], true / true[-1]


def _counts(rows: Judged) -> Floats:
    if rows.scores is not None:
        return np.array(rows.scores.confusion)
    size, is_two = len(rows.classes), rows.predicted.shape[1] == 1
    chosen = rows.predicted[:, 0] > 0.5 if is_two else rows.predicted.argmax(axis=1)
    cells = rows.actual.astype(np.intp) * size + chosen
    return np.bincount(cells, rows.weights, size * size).reshape(size, size).astype(float)


def _pooled(counts: Floats, names: list[str]) -> tuple[Floats, list[str]]:
    """With the rarest classes merged, if there are too many to read."""
    if len(names) <= _MOST_CLASSES:
        return counts, names
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: _MOST_CLASSES - 1])
    members = np.eye(len(names))[kept]
    members = np.vstack([members, 1 - members.sum(axis=0)])
    others = f"({len(names) - len(kept):,} others)"
    return members @ counts @ members.T, [*(names[k] for k in kept), others]
