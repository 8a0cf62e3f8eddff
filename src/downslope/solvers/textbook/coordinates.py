"""The coordinates θ that descent moves in: those of centred and scaled columns.

    coefficient_j = factor_j · θ_j          intercept = θ_b − Σ mean_j · coefficient_j

It is a change of variables, so the optimum stays where it is, and X is never rewritten.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import kernel


class Coordinates(NamedTuple):
    """Each array has one entry a column.

    Attributes:
        shift: What is taken from a number column as it is read, which loses no digits.
        means: What is taken from any other column through the intercept, so it stays sparse.
        factors: One over the column's spread. A factor of 0 holds the coefficient at 0.
        intercept: 1.0 if there is one, else 0.0.
    """

    shift: Floats
    means: Floats
    factors: Floats
    intercept: float

    def parameters(self, position: Floats) -> Floats:
        """(scores, columns + 1), for the columns less `shift`."""
        out = np.empty((len(position) // (len(self.shift) + 1), len(self.shift) + 1))
        write_parameters(self, position, out)
        return out

    def to_user(self, position: Floats) -> Floats:
        """(scores, columns + 1), for the columns as given."""
        out = self.parameters(position)
        out[:, -1] -= out[:, :-1] @ self.shift
        return out

    def from_user(self, coef: Floats, intercept: Floats) -> Floats:
        moving = self.factors > 0
        centred = (intercept + coef @ (self.shift + self.means)) * self.intercept
        return np.column_stack((coef * moving / (self.factors + ~moving), centred)).ravel()

    def per_parameter(self, strengths: Floats, power: int, n_scores: int) -> Floats:
        """A penalty's strengths as they act on θ, for a penalty of this power."""
        return np.tile(np.append(strengths * self.factors**power, 0.0), n_scores)


def spread_factors(variances: Floats, relative_l2: Floats) -> Floats:
    """Factors that give every column the same curvature, the L2 penalty's included.

    Without that part, a column in small units would make the penalty too steep for any rate.
    """
    varies = variances > 0
    return np.asarray(varies / np.sqrt(variances + relative_l2 + ~varies))


@kernel
def write_parameters(coordinates: Any, position: Any, out: Any) -> None:
    n_scores, width = out.shape
    for k in range(n_scores):
        intercept = position[k * width + width - 1]
        for j in range(width - 1):
            out[k, j] = coefficient = coordinates.factors[j] * position[k * width + j]
            intercept -= coordinates.means[j] * coefficient
        out[k, width - 1] = intercept


@kernel
def write_gradient(coordinates: Any, gradient: Any, share: float, out: Any) -> None:
    """The chain rule: `share` of the gradient in the parameters, as a gradient in θ."""
    n_scores, width = gradient.shape
    for k in range(n_scores):
        by_intercept = gradient[k, width - 1]
        for j in range(width - 1):
            centred = gradient[k, j] - coordinates.means[j] * by_intercept
            out[k * width + j] = share * coordinates.factors[j] * centred
        out[k * width + width - 1] = share * coordinates.intercept * by_intercept
