"""The path of descent over the loss, as a function of one parameter or two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.objective.loss import Loss
from downslope.objective.penalty import Penalty
from downslope.plot.canvas import axes, labelled, legend, literal, outline, rows_note
from downslope.plot.losses import history_of
from downslope.plot.palette import BLUE, INK, RED, SKY
from downslope.plot.sources import fitted, require_data, run_of
from downslope.rows import Rows
from downslope.solvers import Descent, Problem, solve
from downslope.solvers.problem import Point
from downslope.solvers.result import FEW_PARAMETERS
from downslope.tables.names import find_name
from downslope.training.data.design import fitted_block
from downslope.training.fitting.objective import Objective
from downslope.training.model import Model

_MOST_ROWS = 4_000
_SPOKES, _RINGS = 61, 18
_MOST_MARKED = 60


def descent(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    parameters: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each epoch's parameters on the contours of the loss, or on its curve if there is one.

    An estimator needs the data that `fit` was given. `parameters` names one or two to show, of
    the coefficients and "intercept"; the loss is then drawn with the others at their optimum.
    """
    history = history_of(model)
    if history.coef is None or history.intercept is None or history.coef.shape[1] > 1:
        raise OptionError(
            f"A path is kept for models of one score and up to {FEW_PARAMETERS} parameters."
        )
    path, note = np.column_stack([history.coef[:, 0], history.intercept[:, 0]]), ""
    if isinstance(model, Model):
        problem, names, last = _problem_of(model), model.predictor.encoder.names, model.predictor
        path = np.vstack([path, np.append(last.coef, last.intercept)])
        if problem.rows.n_rows < model.training.rows.train:
            note = f"the loss of {rows_note(problem.rows.n_rows, model.training.rows.train)}"
    else:
        require_data(X, y)
        from downslope.estimators.design import match_design

        design = match_design(X, fitted(model)._layout, type(model).__name__)
        problem = model._problem(design, y, sample_weight, offset)
        order = np.append(design.to_block_order(np.arange(problem.rows.n_columns)), -1)
        path = np.vstack([path, np.append(model.coef_, model.intercept_)])[:, order]
        names = [model.coef_names_[j] for j in order[:-1]]
    names = [*names, *["intercept"] * problem.fit_intercept]
    shown = _chosen(names, parameters)
    if len(shown) < len(names):
        note = note or "with the other parameters at their optimum"
    ground, ax = _Ground(problem, shown), axes(ax)
    path = path[np.unique(np.concatenate([outline(path[:, j]) for j in shown]))][:, shown]
    labels = [literal(names[j]) + " coefficient" * (j < problem.rows.n_columns) for j in shown]
    if len(shown) == 1:
        _curve(ax, ground, path)
    else:
        _contours(ax, ground, path)
    return labelled(ax, "The path of descent", labels[0], [*labels, "loss"][1], note)


@dataclass(frozen=True)
class _Ground:
    """The objective as the `shown` parameters vary, in the user's units."""

    problem: Problem
    shown: list[int]

    @property
    def optimum(self) -> Floats:
        return self._solved[0][self.shown]

    def height(self, place: Floats) -> float:
        """From a sample of many rows, tilted to agree with all of them at the optimum."""
        whole, part = self._anchors
        point = self._at(self._sample, place)
        tilt = (whole.gradient - part.gradient) * (point.parameters - part.parameters)
        return point.value + whole.value - part.value + float(tilt.sum())

    def whitening(self) -> Floats:
        """Maps circles to a quadratic's contours, so a narrow valley is sampled as finely."""
        rows = self.problem.rows
        flat = Penalty.elastic_net(0.0, 0.0, np.ones(rows.n_columns))
        squares = replace(self._sample, loss=Loss.squared(), penalty=flat)
        means, variances = rows.moments()
        units = 1 / np.sqrt(np.append(variances + means**2, 1.0)[self.shown].clip(1e-300))
        reach = np.sqrt(self._at(squares, self.optimum).value) or 1.0
        points = [self._at(squares, self.optimum + step) for step in np.diag(reach * units)]
        origin = self._at(squares, self.optimum)
        moves = np.array([(p.parameters - origin.parameters)[0] for p in points])
        slopes = np.array([(p.gradient - origin.gradient)[0] for p in points])
        sizes, directions = np.linalg.eigh(moves @ slopes.T)
        return np.asarray(units[:, None] * directions / np.sqrt(sizes.clip(1e-14 * sizes.max())))

    @cached_property
    def _solved(self) -> tuple[Floats, Problem]:
        result = solve(self.problem, Descent())
        return np.append(result.coef, result.intercept), replace(self.problem, loss=result.loss)

    @cached_property
    def _sample(self) -> Problem:
        problem = self._solved[1]
        is_few = problem.rows.n_rows <= _MOST_ROWS
        return problem if is_few else replace(problem, rows=problem.rows.sample(_MOST_ROWS))

    @cached_property
    def _anchors(self) -> tuple[Point, Point]:
        return self._at(self._solved[1], self.optimum), self._at(self._sample, self.optimum)

    def _at(self, problem: Problem, place: Floats) -> Point:
        values = self._solved[0].copy()
        values[self.shown] = place
        return problem.at(problem.from_user(values[None, :-1], values[-1:]))


def _problem_of(model: Model) -> Problem:
    run, outcome, encoder = run_of(model), model.predictor.outcome, model.predictor.encoder
    rows = Rows([fitted_block(run.examples, outcome, encoder, run.class_weights)])
    objective = Objective(rows, outcome.loss, run.options, reported=False)
    return objective.problem(model.training.penalty.alpha)


def _chosen(names: list[str], parameters: Sequence[str] | None) -> list[int]:
    if parameters is None:
        return list(range(min(2, len(names))))
    wanted = [parameters] if isinstance(parameters, str) else parameters
    shown = [names.index(find_name(name, names, "the model", by_position=False)) for name in wanted]
    if not 1 <= len(set(shown)) == len(shown) <= 2:
        raise OptionError(f"parameters names one parameter or two, not {parameters!r}.")
    return shown


def _view(ground: _Ground, path: Floats) -> Floats:
    """The low and high corners of a box around the path and the optimum."""
    reach = np.abs(path - ground.optimum).max(axis=0)
    reach = np.where(reach > 0, reach, np.abs(ground.optimum) + 1)
    low = np.minimum(path.min(axis=0) - 0.15 * reach, ground.optimum - 0.6 * reach)
    high = np.maximum(path.max(axis=0) + 0.15 * reach, ground.optimum + 0.6 * reach)
    return np.array([low, high])


def _curve(ax: Axes, ground: _Ground, path: Floats) -> None:
    low, high = _view(ground, path)
    places = np.linspace(low, high, 150)
    ax.plot(places, [ground.height(place) for place in places], color=BLUE)
    walked = np.column_stack([path, [ground.height(place) for place in path]])
    _walk(ax, walked, (ground.optimum[0], ground.height(ground.optimum)))
    legend(ax, handletextpad=0.2)


def _contours(ax: Axes, ground: _Ground, path: Floats) -> None:
    view, stretch, optimum = _view(ground, path), ground.whitening(), ground.optimum
    corners = np.array([[x, y] for x in view[:, 0] for y in view[:, 1]]) - optimum
    radii = np.linalg.norm(np.linalg.solve(stretch, corners.T), axis=0)
    angles = np.linspace(0, 2 * np.pi, _SPOKES)
    circle = np.column_stack([np.cos(angles), np.sin(angles)]) @ stretch.T
    rings = np.geomspace(radii.min() / 20, 1.05 * radii.max(), _RINGS)
    places = optimum + rings[:, None, None] * circle
    excess = np.array([[ground.height(p) for p in ring] for ring in places])
    # The root of a quadratic's excess is a cone, which interpolates exactly along each spoke.
    heights = np.sqrt((excess - ground.height(optimum)).clip(0))
    levels = 1.02 * np.median(heights[:-1:2], axis=1)
    levels = np.unique(levels[np.isfinite(levels)])
    ax.contour(places[..., 0], places[..., 1], heights, levels, colors=SKY, linewidths=1)
    ax.grid(visible=False)
    _walk(ax, path, (optimum[0], optimum[1]))
    ax.set(xlim=view[:, 0], ylim=view[:, 1])
    # The corner that holds neither the start nor the optimum.
    is_left, is_below = path[0] <= optimum
    corner = f"{'upper' if is_below else 'lower'} {'left' if is_left else 'right'}"
    legend(ax, loc=corner, handletextpad=0.2)


def _walk(ax: Axes, path: Floats, optimum: tuple[float, float]) -> None:
    marker = "o" if len(path) <= _MOST_MARKED else ""
    ax.plot(*path.T, color=RED, linewidth=1.3, marker=marker, markersize=3)
    ax.plot(*path[0], "s", color=RED, markerfacecolor="white", label="start")
    ax.plot(*optimum, "*", color=INK, markersize=11, label="optimum")
    ax.plot(*path[-1], "o", color=RED, markersize=5, label="end")
