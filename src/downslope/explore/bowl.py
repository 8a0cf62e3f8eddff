"""The loss over (slope, intercept), which for a line is a bowl with elliptical contours.

With the column's mean m and variance v, a move (dw, db) from the best line adds to the least loss

    (m·dw + db)² + v·dw²
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats

# Each contour is this share of the last one's distance from the best line.
_SPACING = 0.72
_N_CONTOURS, _N_OUTSIDE_START = 14, 3
_POINTS_PER_SIDE = 41


@dataclass(frozen=True)
class Bowl:
    """In the coordinates that descent moves in, which starts from (0, 0)."""

    mean: float
    variance: float
    slope: float
    intercept: float
    target_spread: float

    @property
    def mean_square(self) -> float:
        return self.mean**2 + self.variance

    @property
    def depth(self) -> float:
        """The square root of how much loss there is to lose, but never next to nothing."""
        height = self.mean * self.slope + self.intercept
        return max(math.hypot(height, math.sqrt(self.variance) * self.slope), self.target_spread)

    def view(self, *, square: bool) -> Floats:
        """The slopes and intercepts worth showing, each as (low, high).

        They take in the start, the best line, and the far side that a large step lands on.
        """
        best = np.array([self.slope, self.intercept])
        if square:
            return np.asarray(best[:, None] + 1.2 * self.depth * np.array([-1, 1]))
        hessian = np.array([[self.mean_square, self.mean], [self.mean, 1.0]])
        steepest = np.linalg.eigh(hessian).eigenvectors[:, -1]
        across = 2 * (best @ steepest) * steepest
        corners = np.array([(0, 0), best, across])
        low, high = corners.min(axis=0), corners.max(axis=0)
        least = 0.2 * self.depth * np.array([1 / math.sqrt(self.mean_square), 1])
        margin = np.maximum(0.2 * (high - low), least)
        return np.column_stack((low - margin, high + margin))

    def contours(self, view: Floats) -> list[Floats]:
        """Closed curves, outermost first, as shares of the view's width and height.

        An unscaled ellipse can be millions of views long, so only its part in view is traced.
        """
        radii = self.depth * _SPACING ** (np.arange(_N_CONTOURS) - _N_OUTSIDE_START)
        low, size = view[:, 0], np.ptp(view, axis=1)
        intercepts = view[1] + 0.05 * size[1] * np.array([-1, 1])
        return [((self._ellipse(r, intercepts) - low) / size).clip(-9, 10) for r in radii]

    def _ellipse(self, radius: float, intercepts: Floats) -> Floats:
        reach = radius * math.sqrt(self.mean_square / self.variance)
        low, high = (intercepts - self.intercept).clip(-reach, reach)
        # Closest together at the tips, where the curve turns fastest.
        db = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, _POINTS_PER_SIDE))) / 2
        half = np.sqrt((radius**2 * self.mean_square - self.variance * db**2).clip(0))
        db, half = np.append(db, db[::-1]), np.append(half, -half[::-1])
        dw = (half - self.mean * db) / self.mean_square
        return np.column_stack((self.slope + dw, self.intercept + db))
