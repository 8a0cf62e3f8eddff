"""Penalties on the coefficients, and the conversions from the strengths that users know."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from downslope.arrays import Floats, Indices, Mask
from downslope.errors import OptionError
from downslope.objective.formulas import SQUARED
from downslope.objective.loss import Loss


@dataclass(frozen=True)
class Penalty:
    """Σ_j (l1_j·|w_j| + l2_j·w_j²/2), and with `positive` the constraint w ≥ 0.

    `l1` and `l2` hold one strength a column, shared by all of a row's scores.
    """

    l1: Floats
    l2: Floats
    positive: bool = False

    @classmethod
    def none(cls, n_columns: int) -> Penalty:
        return cls(np.zeros(n_columns), np.zeros(n_columns))

    @classmethod
    def elastic_net(
        cls,
        strength: float,
        l1_ratio: float,
        factors: Floats,
        *,
        positive: bool = False,
        spreads: Floats | None = None,
    ) -> Penalty:
        """Share `strength` between L1 and L2, times each column's factor.

        Given the columns' standard deviations as `spreads`, it acts on standardised coefficients.
        """
        check_l1_ratio(l1_ratio)
        l1, l2 = strength * l1_ratio * factors, strength * (1 - l1_ratio) * factors
        if spreads is not None:
            spreads = np.where(spreads > 0, spreads, 1.0)
            l1, l2 = l1 * spreads, l2 * spreads**2
        return cls(l1, l2, bool(positive))

    @cached_property
    def is_smooth(self) -> bool:
        return not (self.positive or self.l1.any())

    @cached_property
    def free(self) -> Mask:
        """The columns that carry no penalty."""
        return np.asarray((self.l1 == 0) & (self.l2 == 0))

    def value(self, coef: Floats) -> float:
        """The penalty of (scores, columns) coefficients."""
        ridge = 0.5 * np.vdot(self.l2 * coef, coef)
        return float(ridge if self.is_smooth else ridge + (np.abs(coef) @ self.l1).sum())

    def steepest(self, coef: Floats, gradient: Floats) -> Floats:
        """The shortest subgradient, given the gradient of the loss and L2: 0 at the optimum."""
        if self.is_smooth:
            return gradient
        # Products with masks, because `where` is slow on a mask with no pattern.
        up, down, at_zero = gradient + self.l1, gradient - self.l1, coef == 0
        up *= (coef > 0) | (at_zero & (up < 0))
        down *= (coef < 0) if self.positive else (coef < 0) | (at_zero & (down > 0))
        return np.add(up, down, out=up)

    def of_columns(self, columns: Indices) -> Penalty:
        return Penalty(self.l1[columns], self.l2[columns], self.positive)


def check_l1_ratio(l1_ratio: float) -> None:
    if not (isinstance(l1_ratio, Real) and 0 <= float(l1_ratio) <= 1):
        raise OptionError(f"l1_ratio must be a number between 0 and 1, not {l1_ratio!r}.")


def checked_factors(factors: ArrayLike | None, n_columns: int) -> Floats:
    """One penalty factor a column: 1 unless given."""
    if factors is None:
        return np.ones(n_columns)
    values = np.asarray(factors)
    if values.shape != (n_columns,) or values.dtype.kind not in "biuf":
        raise OptionError(
            f"penalty_factor needs one number for each of the {n_columns} coefficients, "
            f"but is {values.dtype} of shape {values.shape}."
        )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise OptionError("Each penalty_factor must be a finite number, 0 or more.")
    return values.astype(np.float64)


def strength_per_mean(alpha: float, loss: Loss) -> float:
    """The `alpha` of Lasso, ElasticNet, the GLMs, quantile regression and the command line.

    It is set against the mean loss, but for least squares against half of it.
    """
    return _checked(alpha) * (2.0 if loss.kind == SQUARED else 1.0)


def strength_per_sum(alpha: float, total_weight: float) -> float:
    """The `alpha` of Ridge and HuberRegressor: alpha·‖w‖² against the summed loss."""
    return 2.0 * _checked(alpha) / total_weight


def strength_from_inverse(C: float, total_weight: float) -> float:
    """The `C` of LogisticRegression, which multiplies the summed loss."""
    if not (isinstance(C, Real) and float(C) > 0):
        raise OptionError(f"C must be above 0 (infinity means no penalty), not {C!r}.")
    return 1.0 / (C * total_weight)


def _checked(alpha: float) -> float:
    if not (isinstance(alpha, Real) and 0 <= float(alpha) < np.inf):
        raise OptionError(f"alpha must be a finite number, 0 or more, not {alpha!r}.")
    return float(alpha)
