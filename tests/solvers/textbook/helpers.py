"""Small problems, and the update rules written out in NumPy."""

import numpy as np
from scipy import sparse

from downslope.objective import Penalty
from downslope.rows import Block, Rows
from downslope.solvers import Problem
from tests.reference import LOSSES

FIVE_X = np.array([[1.0], [5], [10], [15], [20]])
FIVE_Y = np.array([9.0, 25, 45, 65, 85])
SOLVERS = ("batch", "minibatch", "sgd")


def line(n_rows=120, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) @ (np.eye(n_columns) + 0.3)
    return X, 2 + X @ rng.normal(size=n_columns) + rng.normal(size=n_rows)


def wide_sparse(n_rows=600, n_columns=80):
    """Too many scattered columns to be moved at every step, and one that needs centring."""
    rng = np.random.default_rng(1)
    X = (rng.random((n_rows, n_columns)) < 0.06) * rng.uniform(0.5, 2, (n_rows, n_columns))
    X[:, 3] = rng.normal(1, 0.3, n_rows)
    return X


def problem(X, y, loss="squared", l1=0.0, l2=0.0, positive=False, stored=np.asarray, **facts):
    matrix, ones = stored(X), np.ones(X.shape[1])
    part = {"sparse" if sparse.issparse(matrix) else "numbers": matrix}
    rows = Rows([Block(**part, target=y, **facts)])
    return Problem(rows, LOSSES[loss], Penalty(l1 * ones, l2 * ones, positive))


def stepper(optimizer):
    """A function from the gradient to the move that a rate of 1 gives."""
    v = s = t = 0

    def step(g):
        nonlocal v, s, t
        t += 1
        if optimizer in ("momentum", "nesterov"):
            v = 0.9 * v + g
            return v if optimizer == "momentum" else g + 0.9 * v
        if optimizer in ("adagrad", "rmsprop"):
            s = s + g**2 if optimizer == "adagrad" else 0.99 * s + 0.01 * g**2
            return g / (np.sqrt(s) + 1e-8)
        if optimizer == "adam":
            v, s = 0.9 * v + 0.1 * g, 0.999 * s + 0.001 * g**2
            return v / (1 - 0.9**t) / (np.sqrt(s / (1 - 0.999**t)) + 1e-8)
        return g

    return step


def by_hand(X, y, rates, batch_size, optimizer="plain", l1=0.0, l2=0.0, lowest=-np.inf):
    """Least squares from zeros. The parameters, intercept last, at each epoch's start and end."""
    X, step = np.column_stack((X, np.ones(len(X)))), stepper(optimizer)
    path = [np.zeros(X.shape[1])]
    for rate in rates:
        theta = path[-1].copy()
        for top in range(0, len(X), batch_size):
            rows, targets = X[top : top + batch_size], y[top : top + batch_size]
            gradient = 2 * rows.T @ (rows @ theta - targets) / len(rows)
            gradient[:-1] += l2 * theta[:-1]
            theta -= rate * step(gradient)
            shrunk = np.sign(theta[:-1]) * np.maximum(np.abs(theta[:-1]) - rate * l1, 0)
            theta[:-1] = np.maximum(shrunk, lowest)
        path.append(theta)
    return np.array(path)
