"""A path as a record."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.formulas import HUBER
from downslope.objective.loss import Loss
from downslope.rows.rows import Rows
from downslope.rows.sweeps.scored import Measure, mean_of, row_losses
from downslope.rows.threads import serial_blas
from downslope.solvers.problem import Problem
from downslope.solvers.result import History, Result, Status
from downslope.solvers.verdict import concerns


def at_strength(problem: Problem, strength: float) -> Problem:
    penalty = problem.penalty
    return problem.with_penalty(
        replace(penalty, l1=strength * penalty.l1, l2=strength * penalty.l2)
    )


class Stop(NamedTuple):
    """One optimum: (scores, len(columns) + 1) parameters. Other columns' coefficients are 0."""

    columns: Indices
    parameters: Floats
    loss: Loss
    n_iter: int = 1
    converged: bool = True

    @classmethod
    def of(cls, result: Result, problem: Problem) -> Stop:
        columns = np.flatnonzero(result.coef.any(axis=0))
        parameters = problem.from_user(result.coef, result.intercept)[:, np.append(columns, -1)]
        # Where the loss falls for ever, the solver has come as close as is of any use.
        is_done = result.converged or result.status in (Status.SEPARATED, Status.RAN_ALL_EPOCHS)
        if result.status is Status.DIVERGED:
            concerns(result)
        return cls(columns, parameters, result.loss, result.n_iter, is_done)

    def as_result(self, problem: Problem) -> Result:
        """With no history: something for a solver to start from."""
        parameters = np.zeros(problem.shape)
        parameters[:, np.append(self.columns, -1)] = self.parameters
        history = History.empty()
        return Result(*problem.to_user(parameters), self.loss, Status.CONVERGED, 0.0, history)


@dataclass(frozen=True)
class Path:
    """An optimum for each strength, kept only for the columns that some strength uses.

    Attributes:
        columns: Those columns, in rising order.
        parameters: (strengths, scores, len(columns) + 1), for columns less `shift`.
        shift: One for each of the problem's columns.
        fitted_losses: Each with the parameter that it learned, if it has one.
    """

    columns: Indices
    parameters: Floats
    shift: Floats
    fitted_losses: tuple[Loss, ...]
    n_iter: tuple[int, ...]
    converged: tuple[bool, ...]

    @classmethod
    def through(cls, stops: Iterable[Stop], problem: Problem) -> Path:
        own_columns, own_parameters, *rest = zip(*stops, strict=True)
        used = np.zeros(problem.rows.n_columns, dtype=bool)
        for own in own_columns:
            used[own] = True
        columns, places = np.flatnonzero(used), used.cumsum() - 1
        parameters = np.zeros((len(own_columns), problem.loss.n_scores, len(columns) + 1))
        for out, own, values in zip(parameters, own_columns, own_parameters, strict=True):
            out[:, places[own]], out[:, -1] = values[:, :-1], values[:, -1]
        return cls(columns, parameters, problem.shift, *rest)

    @property
    def all_parameters(self) -> Floats:
        """(strengths, scores, all columns + 1)."""
        parameters = np.zeros((*self.parameters.shape[:2], len(self.shift) + 1))
        parameters[..., np.append(self.columns, -1)] = self.parameters
        return parameters

    @property
    def coef(self) -> Floats:
        """(strengths, scores, all columns)."""
        return self.all_parameters[..., :-1]

    def stop(self, index: int) -> Stop:
        return Stop(self.columns, self.parameters[index], self.fitted_losses[index])

    @property
    def intercept(self) -> Floats:
        """(strengths, scores), for the columns as given."""
        carried = np.einsum("skj,j->sk", self.parameters[..., :-1], self.shift[self.columns])
        return np.asarray(self.parameters[..., -1] - carried)

    def reordered(self, order: Indices) -> Path:
        by_stop = (self.fitted_losses, self.n_iter, self.converged)
        rest: Any = (tuple(values[i] for i in order) for values in by_stop)
        return Path(self.columns, self.parameters[order], self.shift, *rest)

    def losses(self, rows: Rows) -> Floats:
        """Each strength's mean loss on other rows, less the penalty; infinite if it overflows."""
        if self.fitted_losses[0].kind == HUBER:
            each = zip(self.fitted_losses, self.all_parameters, strict=True)
            found = np.array([rows.evaluate(own, self.shift, m).losses[0] for own, m in each])
        else:
            found = self.means(rows, partial(row_losses, self.fitted_losses[0]))
        return np.where(np.isfinite(found), found, np.inf)

    def means(self, rows: Rows, measure: Measure) -> Floats:
        """Each strength's weighted mean of `measure` on other rows, in one pass."""
        with serial_blas:
            if 0 < 2 * len(self.columns) < rows.n_columns:
                rows = rows.of_columns(self.columns)
                return mean_of(rows, measure, self.shift[self.columns], self.parameters)
            return mean_of(rows, measure, self.shift, self.all_parameters)
