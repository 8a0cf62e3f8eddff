"""The extreme eigenvalues of a symmetric matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from downslope.arrays import Floats, Mask

_MOST_PRODUCTS = 16


def extreme_eigenvalues(times: Callable[[Floats], Floats], used: Mask) -> tuple[float, float]:
    """The least and greatest, among the coordinates `used`, by Lanczos's method.

    The greatest is found to several digits. The least is an overestimate for a large matrix.
    """
    vector = np.random.default_rng(0).normal(size=len(used)) * used
    basis = products = np.empty((0, len(used)))
    for _ in range(min(_MOST_PRODUCTS, int(used.sum()))):
        vector = vector / np.abs(vector).max()
        for _ in range(2):  # Once is not enough against rounding.
            vector = vector - (basis @ vector) @ basis
        if not (length := np.linalg.norm(vector)) > 1e-8:
            break
        basis = np.vstack((basis, vector / length))
        vector = times(basis[-1]) * used
        products = np.vstack((products, vector))
        if not vector.any():
            break
    small = basis @ products.T
    if not (small.size and np.isfinite(small).all()):
        return 0.0, np.inf if small.size else 0.0
    values = np.linalg.eigvalsh((small + small.T) / 2)
    return max(float(values[0]), 0.0), float(values[-1])
