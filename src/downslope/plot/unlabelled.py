"""Pictures of components, clusters and anomalies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.plot.canvas import axes, labelled, legend, literal, log_scale, rows_note
from downslope.plot.palette import BLUE, INK, MUTED, RED, RULE, SERIES
from downslope.plot.sources import fitted, require_data
from downslope.rows import Rows
from downslope.solvers.unlabelled.flat_map import FlatMap, flat_map
from downslope.solvers.unlabelled.silhouette import Trial, best_count
from downslope.training.unlabelled import Clustering, Detection, Reduction
from downslope.training.unlabelled.census import BIN_EDGES, by_distance

Part = TypeVar("Part")

_MOST_BARS, _MOST_ACROSS, _MOST_NUMBERED = 30, 6, 30
_MARKERS = "os^Dv"
_SIGNED = LinearSegmentedColormap.from_list("signed", [RED, "white", BLUE])


def scree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance, for a `PCA` or what `reduce` returns."""
    if isinstance(model, Reduction):
        kept, later = model.shares, model.later_shares
    else:
        kept = _having(model, "components_", "PCA", "reduce").explained_variance_ratio_
        later = np.empty(0)
    shares, ax = np.append(kept, later)[: max(_MOST_BARS, len(kept))], axes(ax)
    places = np.arange(1, len(shares) + 1)
    if len(kept) > 3 * _MOST_BARS:
        ax.fill_between(places, shares, color=BLUE, label="each")
    else:
        ax.bar(places[: len(kept)], kept, color=BLUE, label="kept")
    if len(shares) > len(kept):
        ax.bar(places[len(kept) :], shares[len(kept) :], color=MUTED, alpha=0.5, label="left out")
    marker = "." if len(shares) <= _MOST_BARS else ""
    ax.plot(places, np.cumsum(shares), color=INK, marker=marker, linewidth=1, label="in all")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set_xlim(0.4, len(shares) + 0.6)
    ax.grid(False, axis="x")
    legend(ax, loc="center right")
    return labelled(ax, "Variance by component", "component", "share of the variance")


def loadings(model: Any, *, most: int = 12, ax: Axes | None = None) -> Axes:
    """How the first components are made up, of the `most` features that count most in them."""
    if isinstance(model, Reduction):
        names, directions, shares = model.encoder.names, model.directions, model.shares
    else:
        directions = _having(model, "components_", "PCA", "reduce").components_
        names, shares = model._layout.coefficient_names(), model.explained_variance_ratio_
    directions, ax = directions[:_MOST_ACROSS], axes(ax)
    shown = np.argsort(-(shares[:_MOST_ACROSS] @ directions**2), kind="stable")[:most]
    # Features are grouped by the component that they count most in.
    shown = shown[np.argsort(np.abs(directions[:, shown]).argmax(axis=0), kind="stable")]
    cells = directions[:, shown].T
    reach = float(np.abs(cells).max()) or 1.0
    edges = np.arange(cells.shape[1] + 1) + 0.5, np.arange(len(cells) + 1) - 0.5
    ax.pcolormesh(*edges, cells, cmap=_SIGNED, vmin=-reach, vmax=reach, edgecolor="white")
    for i, k in np.argwhere(np.abs(cells) >= 0.25 * reach).tolist():
        colour = "white" if abs(cells[i, k]) > 0.75 * reach else INK
        text = f"{cells[i, k]:.2f}".replace("-", "−")
        ax.text(k + 1, i, text, ha="center", va="center_baseline", color=colour, fontsize="x-small")
    ax.set_xticks(places := range(1, cells.shape[1] + 1), list(map(str, places)))
    ax.set_yticks(range(len(shown)), [literal(names[j], 22) for j in shown])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    note = f"the {len(shown)} largest of {len(names):,}" * (len(shown) < len(names))
    which = f" (the first {len(directions)} of {len(shares):,})" * (len(directions) < len(shares))
    return labelled(ax, "Loadings", f"component{which}", "", note)


def clusters(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """Rows on their first two principal components: of `KMeans` and X, or from `cluster`."""
    found, first = _flat_map_of(model, X), int(isinstance(model, Clustering))
    ax, size = axes(ax), 6 if len(found.points) < 100 else 4 if len(found.points) < 500 else 2.8
    is_line = not found.shares[1]
    heights = np.random.default_rng(0).random(len(found.points)) - 0.5 if is_line else None
    x, y = found.points[:, 0], found.points[:, 1] if heights is None else heights
    for k, centre in enumerate(found.centres):
        look: dict[str, Any] = {"color": SERIES[k % len(SERIES)], "markeredgewidth": 0}
        own, marker = found.labels == k, _MARKERS[k % len(_MARKERS)]
        ax.plot(x[own], y[own], marker, markersize=size, alpha=0.55, **look)
        if k < _MOST_NUMBERED:
            halo = [patheffects.withStroke(linewidth=3, foreground="white")]
            place: dict[str, Any] = {"ha": "center", "va": "center", "clip_on": True}
            ax.text(centre[0], centre[1], str(k + first), weight="bold", path_effects=halo, **place)
    hidden = _frame(ax, np.column_stack((x, y)), found.centres[np.unique(found.labels)])
    note = rows_note(len(x), found.n_rows) + f"; {hidden} lie outside" * bool(hidden)
    names = [f"component {k + 1} ({share:.0%} of variance)" for k, share in enumerate(found.shares)]
    if is_line:
        ax.set_yticks([])
    return labelled(ax, "Clusters", names[0], "" if is_line else names[1], note)


def _frame(ax: Axes, points: Floats, centres: Floats) -> int:
    """Keep a few far rows from squeezing the others into a corner. Says how many are cut off."""
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    low, high = low - (high - low) / 2, high + (high - low) / 2
    inside = ((points >= low) & (points <= high)).all(axis=1)
    seen = np.vstack((points[inside], centres))
    low, high = seen.min(axis=0), seen.max(axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1.0)
    low, high = low - margin, high + margin
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return int(np.count_nonzero(((points < low) | (points > high)).any(axis=1)))


def _flat_map_of(model: Any, X: Any) -> FlatMap:
    if isinstance(model, Clustering):
        return _kept(model.course, "cluster").flat_map
    centres = _having(model, "cluster_centers_", "KMeans", "cluster").cluster_centers_
    require_data(X)
    design = model._matched(X)
    centres = design.to_block_order(centres)
    return flat_map(Rows([design.block]), centres, np.ones(centres.shape[1]))


def anomalies(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """How many rows lie at each distance: of `AnomalyDetector` and X, or from `anomalies`."""
    if isinstance(model, Detection):
        counts, limit = _kept(model.census, "anomalies").by_distance, model.limit
    else:
        limit = -_having(model, "offset_", "AnomalyDetector", "anomalies").offset_
        require_data(X)
        counts = by_distance(-np.asarray(model.score_samples(X)))
    used, ax = np.flatnonzero(counts), axes(ax)
    edges, counts = BIN_EDGES[used[0] : used[-1] + 2], counts[used[0] : used[-1] + 1]
    # The limit cuts its bin in two, so that the colours change exactly there.
    for colour, own in ((BLUE, edges.clip(max=limit)), (RED, edges.clip(min=limit))):
        ax.stairs(np.maximum(counts, 0.6), own, baseline=0.6, fill=True, color=colour)
    ax.axvline(limit, color=INK, linestyle="--", linewidth=1, label=f"limit: {limit:.3g}")
    ax.set(xlim=(0.9 * min(edges[0], limit or np.inf), 1.1 * max(edges[-1], limit)))
    ax.set(ylim=(0.6, max(10, 1.5 * counts.max())))
    log_scale(ax, "x")
    log_scale(ax, "y")
    legend(ax, loc="upper right")
    return labelled(ax, "Rows by distance", "distance (log scale)", "rows (log scale)")


def silhouettes(trials: list[Trial], ax: Axes | None = None) -> Axes:
    counts, widths = [trial.n_clusters for trial in trials], [trial.silhouette for trial in trials]
    ax, best = axes(ax), best_count(trials)
    ax.plot(counts, widths, "o-", color=BLUE)
    ax.axvline(best, color=RED, linestyle="--", label=f"chosen: {best}")
    ax.set_xticks(counts, list(map(str, counts)))
    ax.set_ylim(min(0.0, *widths), 1.1 * max(0.01, *widths))
    legend(ax, loc="lower right")
    return labelled(ax, "How many clusters", "clusters", "silhouette")


def culprits(counts: Mapping[str, int], ax: Axes | None = None) -> Axes:
    names, ax = sorted(counts, key=counts.__getitem__, reverse=True)[:10], axes(ax)
    ax.barh(range(len(names)), [counts[name] for name in names], color=RED, edgecolor=RULE)
    ax.set_yticks(range(len(names)), [literal(name, 22) for name in names])
    ax.set_ylim(max(len(names), 4) - 0.5, -0.5)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.grid(False, axis="y")
    return labelled(ax, "What makes rows odd", "anomalies", "")


def _kept(part: Part | None, function: str) -> Part:
    if part is None:
        raise OptionError(f"A model file keeps no rows to draw. Plot the model from `{function}`.")
    return part


def _having(model: Any, attribute: str, estimator: str, function: str) -> Any:
    if not hasattr(model, "fit") or not hasattr(fitted(model), attribute):
        raise OptionError(f"This plot needs a fitted {estimator}, or a model from `{function}`.")
    return model
