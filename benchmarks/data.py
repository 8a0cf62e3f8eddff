"""Seeded problems for the races."""

import numpy as np
from scipy import sparse, special


def correlated(n_rows, n_columns, rng, correlation=0.9):
    """Each column is correlated with the one before: an AR(1) series along the row."""
    X = rng.standard_normal((n_columns, n_rows))
    for j in range(1, n_columns):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


def target(kind, X, rng, n_active=None, n_classes=10):
    """Targets from a linear model of the columns, with `n_active` of them mattering."""
    truth = rng.standard_normal((X.shape[1], n_classes if kind == "classes" else 1))
    if n_active is not None:
        truth[rng.permutation(len(truth))[n_active:]] = 0
    scores = X @ truth
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    z = scores[:, 0]
    if kind == "classes":
        return (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    if kind == "binary":
        return (rng.random(len(z)) < special.expit(2 * z)).astype(int)
    if kind == "counts":
        return rng.poisson(np.exp(0.5 * z.clip(-6, 6))).astype(float)
    noise = rng.standard_t(2.5, len(z)) if kind == "outliers" else rng.standard_normal(len(z))
    return 3 + z + 0.5 * noise


def in_mixed_units(X, rng):
    """Columns times 0.01 to 1,000, and off centre by a few times their spread."""
    X += rng.normal(0, 3, X.shape[1])
    X *= 10 ** rng.uniform(-2, 3, X.shape[1])
    return X


def problem(kind, n_rows, n_columns, *, units=False, awkward=False, n_active=None, n_classes=10):
    """With `awkward`: heavy tails, rare indicators and mixed units, sorted by the target."""
    rng = np.random.default_rng(0)
    X = correlated(n_rows, n_columns, rng)
    if awkward:
        X[:, ::3] *= np.sqrt(3 / rng.chisquare(3, (n_rows, 1)))
        for j in range(1, n_columns, 10):
            X[:, j] = rng.random(n_rows) < max(10 ** rng.uniform(-4, -2), 10 / n_rows)
    y = target(kind, X, rng, n_active, n_classes)
    if units or awkward:
        X = in_mixed_units(X, rng)
    if awkward:
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]
    return X, y


def documents(n_rows, n_words, per_row, *, awkward=False, n_active=None):
    """Text-like rows of unit length: Zipf's law for words, and 50 topics that make them co-occur.

    With `awkward` they are raw counts in documents of very uneven length, sorted by label.
    """
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(0, 1 if awkward else 0.3, n_rows)
    lengths = 1 + (1.15 * per_row * lengths / lengths.mean()).astype(int)
    rows = np.repeat(np.arange(n_rows), lengths)
    ranks = (10 * ((1 + n_words / 10) ** rng.random(len(rows)) - 1)).astype(int)
    topics = rng.integers(0, 50, n_rows)[rows] * (rng.random(len(rows)) < 0.3)
    words = rng.permutation(n_words)[(ranks + topics * (n_words // 50)) % n_words]
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, words)), shape=(n_rows, n_words))
    if not awkward:
        X.data *= np.log(n_rows / (1 + np.bincount(X.indices, minlength=n_words)))[X.indices]
        X = sparse.csr_matrix(X.multiply(1 / sparse.linalg.norm(X, axis=1)[:, None]))
    y = target("binary", X, rng, n_active)
    order = np.argsort(y, kind="stable") if awkward else slice(None)
    return X[order], y[order]


def scored_documents(*shape, **options):
    """The same rows, with a number for a target."""
    X, _ = documents(*shape, **options)
    return X, target("numbers", X, np.random.default_rng(1))
