"""The coefficients' covariance as a record, and all that follows from it without the data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.checks import is_share
from downslope.errors import OptionError
from downslope.rows.blocks.block import Block
from downslope.rows.sweeps.many import squared_lengths
from downslope.rows.sweeps.sweep import Sweeper
from downslope.rows.threads import serial_blas


class Estimates(NamedTuple):
    """Each is (scores, columns + 1), the intercept last. What was not estimated has NaN errors."""

    values: Floats
    standard_errors: Floats
    statistics: Floats
    p_values: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Covariance:
    """For each score V = root·rootᵀ, over the columns less `shift` and then the intercept.

    A variance is then a sum of squares, which keeps its digits where xᵀ·V·x would cancel.

    Attributes:
        root: (scores, columns + 1, columns + 1), upper triangular.
        shift: (columns,).
        dispersion: (scores,) Pearson's estimate. For least squares it is the residual variance;
            for Poisson loss, how many times more the counts vary than it assumes.
        degrees_of_freedom: Of Student's t; None where the normal distribution applies.
        robust: Whether it is the sandwich, which assumes nothing about the targets' variance.
        weights: How row weights were read: "counts" or "precisions"; None if there were none.
    """

    root: Floats
    shift: Floats
    dispersion: Floats
    degrees_of_freedom: float | None
    robust: bool
    weights: str | None = None

    def matrix(self) -> Floats:
        """(scores, columns + 1, columns + 1) for the columns as given, the intercept last."""
        root = self._unshifted()
        with serial_blas:
            return root @ root.transpose(0, 2, 1)

    def estimates(self, coef: Floats, intercept: Floats, level: float = 0.95) -> Estimates:
        """Standard errors, two-sided tests against 0, and confidence intervals."""
        from scipy.special import ndtr, stdtr

        values = np.column_stack((coef, intercept))
        errors = np.hypot.reduce(self._unshifted(), axis=2)
        # Constant columns and an absent intercept. An exact fit, though, has true errors of 0.
        errors[(errors == 0) & (values == 0)] = np.nan
        with np.errstate(divide="ignore"):
            statistics = values / errors
        freedom, below = self.degrees_of_freedom, -np.abs(statistics)
        p_values = 2 * (ndtr(below) if freedom is None else stdtr(freedom, below))
        margins = self.multiplier(level) * errors
        return Estimates(values, errors, statistics, p_values, values - margins, values + margins)

    def multiplier(self, level: float) -> float:
        """How many standard errors an interval reaches to either side."""
        from scipy.special import ndtri, stdtrit

        tail, freedom = (1 - check_level(level)) / 2, self.degrees_of_freedom
        return -float(ndtri(tail) if freedom is None else stdtrit(freedom, tail))

    def score_variances(self, block: Block, n_jobs: int | None = None) -> Floats:
        """The (rows, scores) variances xᵀ·V·x."""
        rows = Sweeper([block], n_jobs)
        # Only numbers are shifted as they are read.
        roots = self._unshifted(block.n_numbers)
        with serial_blas:
            return np.column_stack([squared_lengths(rows, self.shift, root) for root in roots])

    def margins(
        self, block: Block, level: float, *, new_target: bool, n_jobs: int | None = None
    ) -> Floats:
        """(rows, scores): how far each score's interval reaches to either side.

        With `new_target`, which is for least squares only, the interval is for a new row's target
        and not for its mean. Where weights were precisions, the block's say how noisy its rows are.
        """
        variances = self.score_variances(block, n_jobs)
        if new_target and self.weights == "precisions" and block.weights is not None:
            with np.errstate(divide="ignore"):
                variances += self.dispersion / block.weights[:, None]
        elif new_target:
            variances += self.dispersion
        return self.multiplier(level) * np.sqrt(variances)

    def reordered(self, order: Indices) -> Covariance:
        """For the same columns in another order. Its root is no longer triangular."""
        return replace(self, root=self.root[:, np.append(order, -1)], shift=self.shift[order])

    def to_record(self) -> dict[str, Any]:
        """Plain lists and numbers, with only the upper triangles."""
        rows, columns = np.triu_indices(self.root.shape[1])
        arrays = {"root": self.root[:, rows, columns], "shift": self.shift}
        arrays["dispersion"] = self.dispersion
        return vars(self) | {name: array.tolist() for name, array in arrays.items()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Covariance:
        """Raises ValueError, KeyError or TypeError if the record is damaged."""
        packed, shift, dispersion = (
            np.array(record[name], dtype=np.float64) for name in ("root", "shift", "dispersion")
        )
        width, freedom = len(shift) + 1, record["degrees_of_freedom"]
        shapes = (len(dispersion), width * (width + 1) // 2), 1, 1
        if (packed.shape, shift.ndim, dispersion.ndim) != shapes:
            raise ValueError("the covariance has the wrong shape")
        finite = all(np.isfinite(array).all() for array in (packed, shift, dispersion))
        if not (finite and (dispersion >= 0).all() and (freedom is None or freedom > 0)):
            raise ValueError("the covariance holds an impossible number")
        root = np.zeros((len(dispersion), width, width))
        root[:, *np.triu_indices(width)] = packed
        return cls(root, shift, dispersion, freedom, bool(record["robust"]), record["weights"])

    def _unshifted(self, first: int = 0) -> Floats:
        root = self.root.copy()
        root[:, -1] -= np.einsum("j,kjq->kq", self.shift[first:], root[:, first:-1])
        return root


def check_level(level: float) -> float:
    if not is_share(level):
        raise OptionError(
            f"An interval's level must lie between 0 and 1, like 0.95, not {level!r}."
        )
    return level
