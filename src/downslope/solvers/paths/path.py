"""A path as a record."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope.objective.formulas import HUBER
from downslope.objective.loss import Floats, Loss
from downslope.rows.rows import Rows
from downslope.rows.scored import mean_losses
from downslope.rows.select import Indices
from downslope.rows.threads import serial_blas
from downslope.solvers.problem import Problem


def at_strength(problem: Problem, strength: float) -> Problem:
    penalty = problem.penalty
    penalty = replace(penalty, l1=strength * penalty.l1, l2=strength * penalty.l2)
    return replace(problem, penalty=penalty)


class Stop(NamedTuple):
    """One optimum: (scores, len(columns) + 1) parameters. Other columns' coefficients are 0."""

    columns: Indices
    parameters: Floats
    loss: Loss
    n_iter: int = 1
    converged: bool = True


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
    def coef(self) -> Floats:
        """(strengths, scores, all columns)."""
        coef = np.zeros((*self.parameters.shape[:2], len(self.shift)))
        coef[..., self.columns] = self.parameters[..., :-1]
        return coef

    @property
    def intercept(self) -> Floats:
        """(strengths, scores), for the columns as given."""
        carried = np.einsum("skj,j->sk", self.parameters[..., :-1], self.shift[self.columns])
        return np.asarray(self.parameters[..., -1] - carried)

    def losses(self, rows: Rows) -> Floats:
        """Each strength's mean loss on other rows, without the penalty; infinite if it overflows."""
        shift, loss, models = self.shift, self.fitted_losses[0], self.parameters
        if 0 < 2 * len(self.columns) < rows.n_columns:
            rows, shift = rows.of_columns(self.columns), shift[self.columns]
        elif len(self.columns) < rows.n_columns:
            models = np.concatenate((self.coef, models[..., -1:]), axis=2)
        with serial_blas:
            if loss.kind == HUBER:
                each = zip(self.fitted_losses, models, strict=True)
                found = np.array([rows.evaluate(own, shift, m).losses[0] for own, m in each])
            else:
                found = mean_losses(rows, loss, shift, models)
        return np.where(np.isfinite(found), found, np.inf)
