"""What a model says of its columns: coefficients, effect curves and the fitted line."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.plot.canvas import MOST_DOTS, axes, dots, labelled, legend, literal, sampled, style
from downslope.plot.palette import BLUE, INK, MUTED, RED, SERIES
from downslope.plot.sources import classes_of, fitted, require_data, run_of, target_of, targets
from downslope.rows import predict_scores
from downslope.tables import Kind
from downslope.tables.names import find_name
from downslope.training.model import Model
from downslope.training.predicting.effects import LEVEL, MOST_LEVELS, Effect, Effects, stops_over

_MARKERS = "osD^vPX"
_MOST_TICKS = 150


def fitted_line(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The fit of a model of one column, over its data."""
    if isinstance(model, Model):
        columns = [column.name for column in model.predictor.encoder.columns]
    else:
        columns = fitted(model)._layout.feature_names()
        require_data(X, y)
    if len(columns) != 1:
        raise OptionError(
            f"A fitted line needs a model of one column, and this has {len(columns):,}. "
            "Use plot.effect or plot.predicted."
        )
    found = _effect(model, columns[0], X, y, tail=0.0)
    return draw_effect(found, model, y, ax, title="The fitted line", note="")


def effect(
    model: Any, column: str | int, X: Any = None, y: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The prediction as one column varies and the others stand still.

    Dots are rows, less what the other columns explain. An estimator needs X, and y for the dots.
    """
    return draw_effect(_effect(model, column, X, y, tail=0.01), model, y, ax)


def draw_effect(
    found: Effect,
    model: Any,
    y: Any,
    ax: Axes | None,
    *,
    title: str | None = None,
    note: str | None = None,
    most_dots: int = MOST_DOTS,
) -> Axes:
    ax, classes, column = axes(ax), classes_of(model), literal(found.column, 24)
    # Of many classes, those that the column moves most.
    moved = np.sort(np.argsort(-np.ptp(found.predicted, axis=0))[: len(SERIES)])
    labels = [literal(classes[k], 12) if len(classes) > 2 else "" for k in moved]
    found = replace(found, predicted=found.predicted[:, moved])
    lines = _levels(ax, found, labels) if found.levels else _curve(ax, found, labels, most_dots)
    if len(classes) > 2:
        legend(ax, lines, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.6)
    if note is None:
        note = "other columns at their average"
        if found.n_levels > len(found.levels):
            note = f"its {len(found.levels)} commonest levels"
    names = (column + " (hours)" * (found.kind is Kind.TIME), quantity(model, y))
    names = (names[1], "") if found.levels else names
    return labelled(ax, title or f"Effect of {column}", *names, note)


def quantity(model: Any, y: Any) -> str:
    """What a model predicts, as an axis names it."""
    if classes := classes_of(model):
        second = f"P({target_of(model, y, 14)} = {literal(classes[1], 12)})"
        return second if len(classes) == 2 else "probability"
    exposure = model.predictor.outcome.exposure if isinstance(model, Model) else None
    return target_of(model, y) + (f" per {literal(exposure.name, 12)}" if exposure else "")


def coefficients(
    model: Any, X: Any = None, y: Any = None, *, most: int = 15, ax: Axes | None = None
) -> Axes:
    """The `most` largest coefficients, with 95% intervals where they are valid.

    Each is shown times its feature's standard deviation, so that they can be compared. An
    estimator needs its X for that, and its y too for intervals.
    """
    names, coef, bounds, spreads = _estimates(model, X, y)
    if not (names and most >= 1):
        raise OptionError("There are no coefficients to show.")
    if len(coef) > 1:
        of = classes_of(model) or [f"target {k}" for k in range(len(coef))]
        suffixes = [f" ({literal(label, 14)})" for label in of]
    else:
        suffixes = [""]
    factors = np.ones(len(names)) if spreads is None else spreads
    values, ax = (coef * factors).ravel(), axes(ax)
    shown = np.argsort(-np.abs(values), kind="stable")[:most]
    places = np.arange(len(shown))
    note = f"the {len(shown)} largest of {len(values):,}" if len(shown) < len(values) else ""
    if bounds is not None:
        ax.hlines(places, *(bounds * factors).reshape(2, -1)[:, shown], color=BLUE)
        note = ", ".join(filter(None, [note, f"{LEVEL:.0%} intervals"]))
    ax.axvline(0, color=INK, linewidth=1)
    ax.plot(values[shown], places, "o", color=BLUE, markersize=4.5)
    labels = [literal(names[j % len(names)], 24) + suffixes[j // len(names)] for j in shown]
    _rows_named(ax, labels)
    name = "coefficient" if spreads is None else "per standard deviation"
    return labelled(ax, "Coefficients", name, "", note)


def _estimates(
    model: Any, X: Any, y: Any
) -> tuple[list[str], Floats, Floats | None, Floats | None]:
    """Names, (scores, features) coefficients, their lower and upper bounds, and spreads."""
    if isinstance(model, Model):
        own, found = model.predictor, model.predictor.estimates(LEVEL)
        bounds = None if found is None else np.array([found.lower, found.upper])[..., :-1]
        return own.encoder.names, own.coef, bounds, own.spreads
    names, coef, bounds = fitted(model).coef_names_, np.atleast_2d(model.coef_), None
    if X is None:
        return names, coef, None, None
    from downslope.rows import Rows

    design = _design(model, X)
    spreads = design.to_user_order(np.sqrt(Rows([design.block]).moments()[1]))
    if y is not None and not (summary := model.summary(X, y, level=LEVEL)).withheld:
        parts = (summary.coef, summary.lower, summary.upper)
        table = np.array([np.atleast_2d(part)[:, -len(names) :] for part in parts])
        coef, bounds = table[0], table[1:]
    return names, coef, bounds, spreads


def _design(estimator: Any, X: Any) -> Any:
    from downslope.estimators.design import match_design

    return match_design(X, estimator._layout, type(estimator).__name__)


def _effect(model: Any, column: str | int, X: Any, y: Any, tail: float) -> Effect:
    if isinstance(model, Model):
        if X is not None or y is not None:
            raise OptionError("A model from ds.train draws this from its own rows: give no data.")
        return Effects(model.predictor, run_of(model).examples).of(str(column), tail)
    columns = fitted(model)._layout.feature_names()
    require_data(X)
    if not isinstance(column, str) and not 0 <= column < len(columns):
        raise OptionError(f"There is no column {column}: X has {len(columns):,}, counted from 0.")
    wanted = column if isinstance(column, str) else columns[column]
    name = find_name(wanted, columns, "X", by_position=False)
    return _linear_effect(model, name, columns.index(name), X, y, tail)


def _linear_effect(model: Any, name: str, place: int, X: Any, y: Any, tail: float) -> Effect:
    """An estimator's column adds its own term to the score, whatever the others hold."""
    design, scores, loss = _design(model, X), model._scores(X), model._fitted_loss
    coef, levels = np.atleast_2d(model.coef_), model._layout.levels.get(place, ())
    first = sum(model._layout.widths()[:place])
    own = slice(first, first + max(1, len(levels)))
    picker = np.zeros((1, coef.shape[1]))
    picker[0, own] = 1 + np.arange(own.stop - first)
    seen = predict_scores(design.block, design.to_block_order(picker), np.zeros(1))[:, 0]
    if levels:
        counts = np.bincount(seen.astype(np.intp), minlength=len(levels) + 1)[1:]
        kept = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        rest = scores.mean(axis=0) - coef[:, own] @ counts / len(seen)
        predicted, shown = loss.mean(rest + coef[:, own].T[kept]), tuple(levels[k] for k in kept)
        stops = np.arange(len(kept), dtype=float)
        return Effect(name, Kind.CATEGORY, stops, predicted, seen, None, None, shown, len(levels))
    others = scores - seen[:, None] * coef[:, first]
    rest, stops, adjusted = others.mean(axis=0), stops_over(seen, tail), None
    is_additive = not (loss.classifies or loss.has_log_link)
    if y is not None and (is_additive or coef.size == 1):
        adjusted = targets(model, y, len(seen)) - (others - rest)[:, 0]
    predicted = loss.mean(rest + stops[:, None] * coef[:, first])
    return Effect(name, Kind.NUMBER, stops, predicted, seen, adjusted)


def _curve(ax: Axes, found: Effect, labels: list[str], most_dots: int) -> list[Any]:
    inside = (found.stops[0] <= found.seen) & (found.seen <= found.stops[-1])
    x, seen = (_on_axis(values, found.kind) for values in (found.stops, found.seen[inside]))
    if found.kind is Kind.DATE:
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif len(x) <= 6:
        ax.set_xticks(x)
    if found.adjusted is not None:
        dots(ax, seen, found.adjusted[inside], most_dots)
    else:
        ticks, low = np.unique(seen[sampled(len(seen), _MOST_TICKS)]), ax.get_xaxis_transform()
        ax.plot(ticks, np.full(len(ticks), 0.03), "|", color=MUTED, alpha=0.5, transform=low)
        ax.margins(y=0.1)
    if found.bounds is not None:
        ax.fill_between(x, *found.bounds, color=RED, alpha=0.2, linewidth=0)
    looks = [style(k) for k in range(len(labels))] if len(labels) > 1 else [{"color": RED}]
    return [
        ax.plot(x, values, linewidth=2, label=label, **look)[0]
        for values, label, look in zip(found.predicted.T, labels, looks, strict=True)
    ]


def _on_axis(values: Floats, kind: Kind) -> Any:
    if kind is Kind.DATE:
        return values.astype("datetime64[s]")
    return values / 3600 if kind is Kind.TIME else values


def _levels(ax: Axes, found: Effect, labels: list[str]) -> list[Any]:
    order = np.argsort(-found.predicted[:, 0], kind="stable")
    if found.bounds is not None:
        ax.hlines(found.stops, *found.bounds[:, order], color=RED, alpha=0.6)
    colours = SERIES if len(labels) > 1 else [RED]
    lines = [
        ax.plot(values[order], found.stops, _MARKERS[k], color=colours[k], label=labels[k])[0]
        for k, values in enumerate(found.predicted.T)
    ]
    _rows_named(ax, [literal(found.levels[k], 16) for k in order])
    return lines


def _rows_named(ax: Axes, labels: list[str]) -> None:
    ax.set_yticks(range(len(labels)), labels, color=INK)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.locator_params("x", nbins=5)
