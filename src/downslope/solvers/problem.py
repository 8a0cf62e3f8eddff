"""A problem: rows, a loss and a penalty, as a function of the parameters.

Parameters are a (scores, columns + 1) array: coefficients in the user's units, then the intercept
for columns less `shift`. Shifting is a change of variables that leaves the optimum where it is.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from downslope.arrays import Floats, Indices, Mask
from downslope.errors import CellError, DataError
from downslope.objective.formulas import TWEEDIE_IDENTITY
from downslope.objective.loss import Loss
from downslope.objective.penalty import Penalty
from downslope.rows.rows import Evaluation, Rows
from downslope.rows.sweeps.second_moments import diagonal
from downslope.rows.sweeps.survey import ROUNDING

# The gap is measured against the least loss, but never against less than this share of the
# intercept-only model's.
GAP_FLOOR = 1e-8
EPSILON = float(np.finfo(np.float64).eps)


class Point(NamedTuple):
    """The objective at some parameters. The gradient is that of the loss and the L2 penalty."""

    parameters: Floats
    value: float
    gradient: Floats
    evaluation: Evaluation


@dataclass(frozen=True)
class Problem:
    rows: Rows
    loss: Loss
    penalty: Penalty
    fit_intercept: bool = True
    shift: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        if not self.rows.total_weight > 0:
            raise DataError("There are no rows to learn from: every weight is zero.")
        if len(self.shift) != self.rows.n_columns:
            shift = self.rows.centre if self.fit_intercept else np.zeros(self.rows.n_columns)
            object.__setattr__(self, "shift", shift)

    @property
    def shape(self) -> tuple[int, int]:
        return self.loss.n_scores, self.rows.n_columns + 1

    def at(self, parameters: Floats) -> Point:
        """One pass over the rows. The value is infinite where anything overflowed."""
        evaluation = self.rows.evaluate(self.loss, self.shift, parameters)
        coef, gradient = parameters[:, :-1], evaluation.gradient
        gradient[:, :-1] += self.penalty.l2 * coef
        if not self.fit_intercept:
            gradient[:, -1] = 0.0
        value = sum(evaluation.losses.tolist()) + self.penalty.value(coef)
        finite = math.isfinite(value) and math.isfinite(gradient.sum())
        return Point(parameters, value if finite else math.inf, gradient, evaluation)

    def steepest(self, point: Point) -> Floats:
        """The objective's shortest subgradient, which is 0 at the optimum."""
        if self.penalty.is_smooth:
            return point.gradient
        coef_part = self.penalty.steepest(point.parameters[:, :-1], point.gradient[:, :-1])
        return np.hstack((coef_part, point.gradient[:, -1:]))

    @cached_property
    def plain_parameters(self) -> Floats:
        """Zero coefficients, and the intercept that predicts the mean target."""
        parameters = np.zeros(self.shape)
        if self.fit_intercept:
            parameters[:, -1] = self.plain_intercept()
        return parameters

    @cached_property
    def intercept_only(self) -> Point:
        point = self.at(self.plain_parameters)
        if point.value == math.inf:
            self.refuse_overflow()
        return point

    def plain_intercept(self) -> Floats:
        mean = self.rows.mean_target(self.loss)
        if self.loss.classifies:
            mean = mean.clip(1e-12, 1 - 1e-12)
        elif (self.loss.has_log_link or self.loss.kind == TWEEDIE_IDENTITY) and not mean[0] > 0:
            raise DataError(
                f"The targets average {mean[0]:g}, but {self.loss.name} loss predicts only "
                "values above 0."
            )
        return self.loss.score_of(mean) - self.rows.mean_offset(self.loss)

    def centred(self, sums: Floats, squares: Floats) -> tuple[Floats, Floats, Floats]:
        """From Σ h·x and Σ h·x²: the means, the centred squares, and their rounding error."""
        total, sums, squares = sums[..., -1:], sums[..., :-1], squares[..., :-1]
        if not self.fit_intercept:
            return np.zeros_like(sums), squares, np.zeros_like(sums)
        means = sums / np.maximum(total, 1e-300)
        rounding = ROUNDING * squares + total * (EPSILON * self.shift) ** 2
        return means, squares - means * sums, rounding

    @cached_property
    def constant_columns(self) -> Mask:
        _, spread, rounding = self.centred(*diagonal(self.rows, self.shift)[0])
        return spread <= rounding

    def refuse_overflow(self) -> NoReturn:
        """Name the cause of a sum that is not finite. Waiting for one spares X a checking pass."""
        if (cell := self.rows.first_unusable_cell()) is not None:
            raise CellError(*cell)
        if self.loss.kind == TWEEDIE_IDENTITY and not self.fit_intercept:
            raise DataError("Tweedie loss with the identity link needs an intercept to start from.")
        raise DataError("The targets, weights or offsets overflow the loss. Use a larger unit.")

    def resolution(self, parameters: Floats) -> float:
        """The change in the loss that rounding the intercept can cause. No solver can beat it."""
        intercept = parameters[:, -1]
        rounding = 1e-15 * (np.abs(intercept) + (self.loss.classifies or self.loss.has_log_link))
        if self.loss.classifies:
            return float(rounding @ rounding)
        curvature = self.loss.derivatives(self.loss.mean(intercept), intercept)[2]
        return float(curvature @ rounding**2)

    def typical_residual(self) -> float:
        """The mean absolute residual of the intercept-only model."""
        return 2.0 * replace(self, loss=Loss.quantile(0.5)).intercept_only.value

    def finest_scale(self, typical_residual: float) -> float:
        """The least scale that a loss may take: below it, residuals are mostly rounding."""
        level = abs(float(self.rows.mean_target(self.loss)[0]))
        return max(1e-14 * (typical_residual + level), 1e-100)

    def to_user(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Coefficients and intercepts for the columns as given. Leading axes are kept."""
        coef = parameters[..., :-1]
        return coef.copy(), parameters[..., -1] - coef @ self.shift

    def from_user(self, coef: Floats, intercept: Floats) -> Floats:
        return np.column_stack((coef, (intercept + coef @ self.shift) * self.fit_intercept))

    def with_penalty(self, penalty: Penalty) -> Problem:
        """What is known of the intercept-only model holds under any penalty, and is kept."""
        other = copy.copy(self)
        object.__setattr__(other, "penalty", penalty)
        return other

    def of_columns(self, columns: Indices) -> Problem:
        """The problem in which every other coefficient is 0."""
        rows, penalty = self.rows.of_columns(columns), self.penalty.of_columns(columns)
        return replace(self, rows=rows, penalty=penalty, shift=self.shift[columns])
