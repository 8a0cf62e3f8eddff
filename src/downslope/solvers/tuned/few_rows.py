"""Huber and quantile problems written out for the interior-point method, and its answer tidied."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.formulas import HUBER, QUANTILE
from downslope.objective.loss import Loss
from downslope.rows.columns import Columns
from downslope.rows.sweeps.second_moments import gram
from downslope.solvers.curvature.factored import MOST_PARAMETERS
from downslope.solvers.problem import GAP_FLOOR, Problem
from downslope.solvers.result import Status
from downslope.solvers.tuned.huber import minimise_huber
from downslope.solvers.tuned.interior import Iterate, Programme, central_path
from downslope.solvers.tuned.ladder import Ladder, named_constants
from downslope.solvers.tuned.minimise import minimise
from downslope.solvers.tuned.proximal import ProximalNewton
from downslope.solvers.tuned.run import Goal, Log, Run

_MOST_EPOCHS = 80
_MOST_IDLE_EPOCHS = 4
_ROWS_PER_COLUMN = {HUBER: 5, QUANTILE: 20}
_FEW_ROWS = 5000
_FEW_CELLS, _MOST_CELLS = 2**22, 2**26
# Steps cost little by the end, and only a deep gap shows which coefficients are 0.
_DEEP_GAP, _DAMAGE = 1e-12, 1e-10
_CLEAR_SCALE = 1e-3


def suits_interior(problem: Problem, log: Log, *, is_slow: bool = False) -> bool:
    rows, loss = problem.rows, problem.loss
    if loss.kind not in (HUBER, QUANTILE) or rows.gpu is not None:
        return False
    cells = rows.n_rows * rows.n_columns
    fits = cells <= max(_FEW_CELLS, min(_MOST_CELLS, 4 * rows.work) * rows.is_in_memory)
    n_free = 0 if problem.penalty.positive else int(problem.penalty.free.sum())
    fits &= max(min(rows.n_rows, rows.n_columns), n_free) < MOST_PARAMETERS
    # With epsilon near 1, Huber's scale falls to 0 and its loss is the median's.
    has_corner = loss.kind == QUANTILE or loss.shape < 1.05 or is_slow
    is_short = rows.n_rows <= max(
        _ROWS_PER_COLUMN[loss.kind] * rows.n_columns, _FEW_ROWS * has_corner
    )
    return fits and is_short and log.most_epochs >= 4 * _MOST_EPOCHS


def by_interior_point(problem: Problem, goal: Goal, log: Log) -> tuple[Problem, Run] | None:
    """The problem with Huber's scale, and its optimum; None if rounding keeps that from reach."""
    spread = problem.typical_residual()
    if not spread > 1e3 * problem.finest_scale(spread) or problem.constant_columns.all():
        return None
    level = problem.loss.shape
    floor = GAP_FLOOR * spread * (min(level, 1 - level) if problem.loss.kind == QUANTILE else 1)
    fitted, parameters, least = _optimum(problem, log, spread, floor)
    parameters, findings = _shortest(fitted, parameters)
    point = fitted.at(parameters)
    gap = max(point.value - least, 0.0) / max(point.value, floor)
    if not gap <= goal.gap:
        return None
    # Where Huber's loss is smooth at the optimum, Newton's method adds the last digits.
    if goal.polish and fitted.loss.scale > _CLEAR_SCALE * max(point.value, _CLEAR_SCALE * spread):
        polished, run = minimise_huber(fitted, goal, log, parameters)
        if run.status is Status.CONVERGED and run.point.value <= point.value * (1 + 1e-12):
            return polished, run
    return fitted, Run(parameters, point, Status.CONVERGED, gap, **findings)


def _optimum(
    problem: Problem, log: Log, spread: float, floor: float
) -> tuple[Problem, Floats, float]:
    """The problem with its scale, parameters with exact zeros, and a bound on the least value."""
    columns = np.flatnonzero(~problem.constant_columns)
    fitted, parameters, least = _Written(problem, columns, spread).solve(log, floor)
    value, used = fitted.at(parameters).value, np.flatnonzero(parameters[0, :-1])
    if value - least > _DAMAGE * max(value, floor) and not problem.penalty.is_smooth and len(used):
        # Setting coefficients to 0 has cost something, which the others can make up for.
        fitted, parameters, _ = _Written(problem, used, spread).solve(log, floor)
    if not (problem.penalty.free.all() and value < _DAMAGE * spread):
        return fitted, parameters, least
    # Every row is fitted, and least squares does that as nearly as rounding allows.
    squared, finest = replace(problem, loss=Loss.squared()), problem.finest_scale(spread)
    exact = minimise(squared, Goal(_DAMAGE, polish=True), Log(_MOST_EPOCHS))
    return _with_scale(problem, finest), exact.parameters, 1e3 * finest


def _with_scale(problem: Problem, scale: float) -> Problem:
    is_huber = problem.loss.kind == HUBER
    return replace(problem, loss=problem.loss._replace(scale=scale)) if is_huber else problem


class _Written:
    """Some of a problem's columns, centred and scaled, with the targets in units of `spread`."""

    def __init__(self, problem: Problem, columns: Indices, spread: float) -> None:
        source, loss = Columns(problem.rows, problem.shift), problem.loss
        shares, vectors = source.shares, source.take(columns)
        means = vectors @ shares * problem.fit_intercept
        vectors -= means[:, None]
        lengths = np.sqrt(np.einsum("ji,ji,i->j", vectors, vectors, shares))
        if not np.isfinite(lengths.sum()):
            problem.refuse_overflow()
        vectors /= lengths[:, None]
        penalty = problem.penalty.of_columns(columns)
        is_bounded = (penalty.l1 > 0) | penalty.positive
        order = np.argsort(~is_bounded, kind="stable")
        l1, l2 = (penalty.l1 / lengths)[is_bounded], penalty.l2 / lengths**2 * spread
        is_huber = loss.kind == HUBER
        low, high = (-2 * loss.shape, 2 * loss.shape) if is_huber else (loss.shape - 1, loss.shape)
        # No column's gradient can pass `steep`, so a penalty of that much holds it at 0.
        steep = 2 * max(-low, high)
        l1 = l1.clip(max=steep)
        ones = np.ones((int(problem.fit_intercept), len(shares)))
        self._programme = Programme(
            np.vstack((vectors[order], ones)),
            (source.targets[0] - source.offsets - problem.plain_parameters[0, -1]) / spread,
            np.append(l2[order], np.zeros(len(ones))),
            np.append(low * shares, -l1),
            np.append(high * shares, np.full(len(l1), steep) if penalty.positive else l1),
            0.5 / shares if is_huber else np.empty(0),
            np.append(shares, np.full(len(l1), 1 / max(len(l1), len(shares)))),
        )
        self._problem, self._spread, self._columns = problem, spread, columns[order]
        self._finest = problem.finest_scale(spread)
        self._means, self._units = means[order], spread / lengths[order]

    def solve(self, log: Log, floor: float) -> tuple[Problem, Floats, float]:
        """The problem with its scale, the best parameters, and a bound on the least value."""
        best, least_gap, least, idle = None, np.inf, -np.inf, 0
        for iterate, gap in islice(central_path(self._programme), _MOST_EPOCHS):
            problem = self._problem_at(iterate)
            point = problem.at(self._parameters(iterate.parameters))
            log.add(problem, point, 1.0)
            gap *= self._spread
            idle = idle + 1 if not gap < 0.9 * least_gap and least_gap < 1e-4 * self._spread else 0
            if best is None or gap < least_gap:
                best, least_gap, least = iterate, gap, point.value - gap
            if gap <= _DEEP_GAP * max(point.value, floor) or idle == _MOST_IDLE_EPOCHS:
                break
        assert best is not None
        return self._problem_at(best), self._parameters(self._with_zeros(best, least)), least

    def _problem_at(self, iterate: Iterate) -> Problem:
        scale = float(self._spread * iterate.multipliers[-1])
        return _with_scale(self._problem, max(scale, self._finest))

    def _with_zeros(self, iterate: Iterate, value: float) -> Floats:
        """Of a coefficient and its dual's distance from the box's side, one is all but 0."""
        programme, found = self._programme, iterate.parameters.copy()
        n_rows = len(programme.target)
        low, high, duals = (own[n_rows:] for own in (programme.low, programme.high, iterate.duals))
        coef, reach = found[: len(low)], np.where(low < 0, -low, high)
        distance = np.where(coef > 0, duals - low, high - duals) / reach
        coef[np.abs(coef) * reach * self._spread < distance * abs(value)] = 0.0
        if self._problem.penalty.positive:
            coef.clip(min=0.0, out=coef)
        return found

    def _parameters(self, found: Floats) -> Floats:
        parameters = self._problem.plain_parameters.copy()
        parameters[0, self._columns] = coef = found[: len(self._columns)] * self._units
        parameters[0, -1] += self._spread * found[len(coef) :].sum() - self._means @ coef
        return parameters


def _shortest(problem: Problem, parameters: Floats) -> tuple[Floats, dict[str, tuple[int, ...]]]:
    """The least norm among equal scores, and the columns to name. Least squares shows both."""
    findings = {"constant": named_constants(problem, problem.constant_columns)}
    if not problem.penalty.is_smooth:
        used = np.flatnonzero(parameters[0, :-1])
        if 0 < len(used) < MOST_PARAMETERS:
            narrow, places = problem.of_columns(used), np.append(used, -1)
            model = ProximalNewton(narrow, gram(narrow.rows, narrow.shift)[0])
            parameters[:, places] = model.shortest(parameters.take(places, axis=1))
    elif problem.penalty.free.any():
        ladder = Ladder(replace(problem, loss=Loss.squared()), may_sample=False)
        ladder.build(ladder.rungs[-1], parameters)
        return ladder.shortest(parameters), ladder.findings()
    return parameters, findings
