"""Choosing how much to fit: the penalty's path, its held-out loss, and the learning curve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.plot.canvas import axes, labelled, legend, literal, log_scale, style
from downslope.plot.palette import BLUE, INK, MUTED, SERIES
from downslope.plot.sources import classes_of, fitted, require_data, run_of
from downslope.training.model import Model
from downslope.training.wording.summary import metric_name
from downslope.training.wording.text import number

_ALPHA = "alpha, the penalty's strength"
_MOST_PATHS = 1_000
_SHARED = ("fit_intercept", "positive", "penalty_factor", "n_jobs", "class_weight")


@dataclass(frozen=True)
class _Tried:
    """`losses` is (folds, alphas), and `name` says what they are."""

    alphas: Floats
    losses: Floats
    chosen: float
    name: str


def penalty_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The cross-validated loss of each strength tried, ± a standard error, and the one chosen."""
    if (tried := _tried(model)) is None:
        raise OptionError(
            "This model kept no search for a penalty. Use LassoCV, ElasticNetCV, "
            "LogisticRegressionCV, RidgeCV(store_cv_results=True), or ds.train with a penalty "
            "and no alpha."
        )
    ax = axes(ax)
    _draw_tried(ax, tried)
    legend(ax)
    note = (
        f"chose alpha {number(tried.chosen, 3)}" if tried.chosen else "no strength clearly helped"
    )
    return labelled(ax, "Choosing the penalty", _ALPHA, tried.name, note)


def regularisation_path(
    model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Each coefficient as the penalty grows, from an estimator and its data, or a ready path.

    A cross-validating estimator also gets its held-out loss, in a strip underneath.
    """
    if isinstance(model, Model):
        raise OptionError("A model from ds.train keeps no path. Use plot.penalty_curve.")
    tried = _tried(model) if hasattr(model, "coef_") else None
    path, names = (model, None) if hasattr(model, "_fields") else _path(model, X, y)
    kept = path.alphas > 0
    alphas, coef = path.alphas[kept], path.coef.reshape(len(kept), -1)[kept]
    names = names or [f"x{j}" for j in range(path.coef.shape[-1])]
    order = np.argsort(-np.abs(coef).max(axis=0), kind="stable")[:_MOST_PATHS]
    named, others, ax = order[: len(SERIES) - 1], order[len(SERIES) - 1 :], axes(ax)
    rest = [np.column_stack([alphas, coef[:, j]]) for j in others]
    ax.add_collection(LineCollection(rest, color=MUTED, alpha=0.3, linewidth=1))
    of = [f" ({literal(c, 8)})" for c in classes_of(model)] if coef.shape[1] > len(names) else []
    lines = []
    for position, j in enumerate(named):
        label = literal(names[j % len(names)], 18) + (of[j // len(names)] if of else "")
        lines += ax.plot(alphas, coef[:, j], label=label, **style(position))
    log_scale(ax, "x")
    legend(ax, lines, loc="upper left", bbox_to_anchor=(1, 1))
    if tried is None or (cell := ax.get_subplotspec()) is None:
        return labelled(ax, "Regularisation path", _ALPHA, "coefficient")
    ax.axvline(tried.chosen, color=INK, linestyle=":", linewidth=1)
    halves = cell.subgridspec(2, 1, height_ratios=(2, 1))
    ax.set_subplotspec(halves[0])
    strip = axes(ax.figure.add_subplot(halves[1], sharex=ax))
    _draw_tried(strip, tried)
    strip.set(xlabel=_ALPHA, ylabel=tried.name.replace(" ", "\n", 1))
    ax.tick_params(labelbottom=False)
    note = f"chose alpha {number(tried.chosen, 3)}"
    return labelled(ax, "Regularisation path", "", "coefficient", note)


def learning_curve(
    model: Any, X: Any = None, y: Any = None, *, cv: Any = 5, ax: Axes | None = None
) -> Axes:
    """The score on training and held-out rows, as the training set grows.

    A model from `train` needs `learning_curve=True`. An estimator is refitted on the folds `cv`.
    """
    if isinstance(model, Model):
        if not (curve := run_of(model).learning_curve):
            raise OptionError("This model has no learning curve. Train with learning_curve=True.")
        sizes, name = [p.train.n_rows for p in curve], metric_name(curve[0].train.metrics[0])
        metrics = [[p.train.metrics[0] for p in curve], [p.held_out.metrics[0] for p in curve]]
        means = np.array([[metric.value for metric in side] for side in metrics], float)
        errors = np.array([[metric.spread for metric in side] for side in metrics], float)
    else:
        from sklearn import model_selection

        require_data(X, y)
        sizes, *scores = model_selection.learning_curve(
            model, X, y, cv=cv, shuffle=True, random_state=0, error_score="raise"
        )
        means, errors, name = *_mean_and_error(np.moveaxis(scores, -1, 0)), "score"
    ax = axes(ax)
    for position, label in enumerate(("training", "held out")):
        look, mean, error = style(position), means[position], errors[position]
        ax.plot(sizes, mean, marker="o", markersize=4, label=label, **look)
        ax.fill_between(sizes, mean - error, mean + error, color=look["color"], alpha=0.15, lw=0)
    legend(ax)
    return labelled(ax, "Learning curve", "training rows", name, "± a standard error")


def _mean_and_error(by_fold: Floats) -> tuple[Floats, Floats]:
    with np.errstate(all="ignore"):
        return by_fold.mean(axis=0), by_fold.std(axis=0) / np.sqrt(max(1, len(by_fold) - 1))


def _tried(model: Any) -> _Tried | None:
    if isinstance(model, Model):
        curve, alpha = run_of(model).penalty_curve, model.training.penalty.alpha
        return _Tried(curve.alphas, curve.losses, alpha, "held-out loss") if curve else None
    if hasattr(fitted(model), "scores_"):
        ratio = list(model.l1_ratios_).index(model.l1_ratio_) if model.refit else 0
        return _Tried(1 / model.Cs_, model.scores_[:, ratio], 1 / model.C_, "held-out score")
    if hasattr(model, "mse_path_"):
        ratios = list(np.atleast_1d(getattr(model, "l1_ratio", 1.0)))
        ratio = ratios.index(getattr(model, "l1_ratio_", 1.0))
        alphas = model.alphas_[ratio] if model.alphas_.ndim == 2 else model.alphas_
        losses = model.mse_path_.reshape(len(ratios), len(alphas), -1)[ratio].T
        return _Tried(alphas, losses, model.alpha_, "held-out MSE")
    if hasattr(model, "cv_results_") and model.scoring is None and np.ndim(model.alpha_) == 0:
        losses = model.cv_results_.reshape(-1, len(model.alphas_))
        return _Tried(model.alphas_, losses, model.alpha_, "held-out MSE")
    return None


def _draw_tried(ax: Axes, tried: _Tried) -> None:
    mean, error = _mean_and_error(tried.losses)
    # A fold that overflowed under a weak penalty would flatten the rest of the curve.
    sane = np.abs(mean) <= 100 * np.median(np.abs(mean))
    shown = [j for j in np.argsort(tried.alphas) if tried.alphas[j] > 0 and sane[j]]
    alphas, middle, reach = tried.alphas[shown], mean[shown], error[shown]
    ax.plot(alphas, middle, color=BLUE, label="mean ± standard error")
    ax.fill_between(alphas, middle - reach, middle + reach, color=BLUE, alpha=0.15, linewidth=0)
    for without in mean[(tried.alphas == 0) & sane]:
        ax.axhline(without, color=MUTED, linestyle="--", linewidth=1, label="no penalty")
    if tried.chosen:
        ax.axvline(tried.chosen, color=INK, linestyle=":", linewidth=1, label="chosen")
    log_scale(ax, "x")


def _path(model: Any, X: Any, y: Any) -> tuple[Any, list[str]]:
    from downslope import estimators
    from downslope.estimators.design import learn_design

    require_data(X, y)
    kind = type(model).__name__
    alphas: Any = 100
    if kind.endswith("CV"):
        given = fitted(model).get_params()
        options = {name: given[name] for name in _SHARED if name in given}
        options |= {"l1_ratio": model.l1_ratio_} if hasattr(model, "l1_ratio_") else {}
        alphas = tried.alphas if (tried := _tried(model)) else model.alphas_
        model = getattr(estimators, kind.removesuffix("CV"))(**options)
    path = estimators.regularisation_path(model, X, y, alphas=alphas)
    return path, learn_design(X)[0].coefficient_names()
