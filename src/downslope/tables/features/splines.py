"""B-splines by the Cox–de Boor recursion. Importing SciPy's would cost more than most fits."""

import numpy as np

from downslope.arrays import Codes, Floats


def basis(values: Floats, knots: Floats, degree: int) -> tuple[Codes, Floats]:
    """For each value, the first B-spline that is not 0 there, and the `degree + 1` heights.

    The outer knots are repeated, and values beyond them are taken as lying on them.
    """
    x = np.clip(values, knots[0], knots[-1])
    first = np.searchsorted(knots[1:-1], x, side="right").astype(np.int32)
    padded = np.pad(knots, degree, mode="edge")
    left = [x - padded.take(first + degree - i) for i in range(degree)]
    right = [padded.take(first + degree + 1 + i) - x for i in range(degree)]
    heights = [np.ones(len(x))]
    for order in range(1, degree + 1):
        carried = np.zeros(len(x))
        for i in range(order):
            share = heights[i] / (right[i] + left[order - 1 - i])
            heights[i] = carried + right[i] * share
            carried = left[order - 1 - i] * share
        heights.append(carried)
    return first, np.column_stack(heights)
