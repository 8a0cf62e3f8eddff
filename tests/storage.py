"""One table of 3 numbers, 2 categories and 3 mostly empty columns, stored in every way."""

import numpy as np
from scipy import sparse

from downslope.rows import Block


def table(n_rows, rng):
    """Its cells are exact in float32. Each category leaves one level out."""
    numbers = (rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, 3)) + 1) * (0.1, 1, 10)
    levels = [np.eye(size + 1)[rng.integers(0, size + 1, n_rows), :size] for size in (2, 3)]
    scattered = rng.normal(size=(n_rows, 3)) * (rng.random((n_rows, 3)) < 0.3)
    return np.hstack([numbers, *levels, scattered]).astype(np.float32).astype(np.float64)


def _mixed(X, order="C"):
    codes = [part @ np.arange(1, part.shape[1] + 1) - 1 for part in (X[:, 3:5], X[:, 5:8])]
    return {
        "numbers": np.array(X[:, :3], order=order),
        "codes": np.column_stack(codes).astype(np.int32),
        "levels": (2, 3),
        "sparse": sparse.csr_array(X[:, 8:]),
    }


STORAGES = {
    "dense": lambda X: {"numbers": X},
    "fortran": lambda X: {"numbers": np.asfortranarray(X)},
    "float32": lambda X: {"numbers": X.astype(np.float32)},
    "strided": lambda X: {"numbers": np.repeat(X, 2, axis=1)[:, ::2]},
    "sparse": lambda X: {"sparse": sparse.csr_array(X)},
    "mixed": _mixed,
}


def blocks(storage, X, n_blocks=1, **per_row):
    return [
        Block(**STORAGES[storage](X[rows]), **{k: v[rows] for k, v in per_row.items()})
        for rows in np.array_split(np.arange(len(X)), n_blocks)
    ]
