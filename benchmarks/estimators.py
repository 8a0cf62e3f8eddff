"""Fits to the optimum, and prediction. Every objective here is written apart from the library."""

import tracemalloc
from functools import partial

import numpy as np
from scipy import sparse, special

import downslope as ds
from benchmarks import data, peers
from benchmarks.race import RACES, Outcome, best_time, race, real_data, to_optimum


def scores(model, X):
    return X @ np.atleast_2d(model.coef_).T + model.intercept_


def penalty(model, strength, l1_ratio=0):
    coef = model.coef_
    return strength * (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2)


def least_squares(X, y):
    def fit():
        return ds.LinearRegression().fit(X, y)

    def objective(model):
        # Wide rows are fitted exactly, and a gap needs something to be a share of.
        floor = 1e-8 * y.var() * (X.shape[1] >= len(y))
        return np.mean((scores(model, X)[:, 0] - y) ** 2) + floor

    outcome = to_optimum(fit, peers.least_squares(X, y), objective)
    if sparse.issparse(X):
        return outcome
    tracemalloc.start()
    fit()
    outcome.note = f"extra memory {tracemalloc.get_traced_memory()[1] / X.nbytes:.0%} of X"
    tracemalloc.stop()
    return outcome


def ridge(X, y, alpha=1.0):
    def objective(model):
        return np.sum((scores(model, X)[:, 0] - y) ** 2) + penalty(model, 2 * alpha)

    return to_optimum(lambda: ds.Ridge(alpha).fit(X, y), peers.ridge(X, y, alpha), objective)


def lasso(X, y, share=1 / 50):
    alpha = share * np.abs(X.T @ (y - y.mean())).max() / len(y)

    def objective(model):
        return np.mean((scores(model, X)[:, 0] - y) ** 2) / 2 + penalty(model, alpha, 1)

    return to_optimum(lambda: ds.Lasso(alpha).fit(X, y), peers.lasso(X, y, alpha), objective)


def logistic(X, y, C=1.0, l1_ratio=0):
    def objective(model):
        z = scores(model, X)
        z = np.hstack((np.zeros_like(z), z)) if z.shape[1] == 1 else z
        losses = -special.log_softmax(z, axis=1)[np.arange(len(y)), y]
        return losses.mean() + penalty(model, 1 / (C * len(y)), l1_ratio)

    model = ds.LogisticRegression(C=C, l1_ratio=l1_ratio)
    return to_optimum(lambda: model.fit(X, y), peers.logistic(X, y, C, l1_ratio), objective)


def half_deviance(y, z):
    return special.xlogy(y, y) - y * z - y + np.exp(z)


def poisson(X, y, alpha=1e-4):
    def objective(model):
        return half_deviance(y, scores(model, X)[:, 0]).mean() + penalty(model, alpha)

    entrants = [peers.glum(X, y, "poisson", alpha), *peers.poisson(X, y, alpha)]
    return to_optimum(lambda: ds.PoissonRegressor(alpha=alpha).fit(X, y), entrants, objective)


def huber(X, y):
    def objective(model):
        losses = 2 * special.huber(1.35, (scores(model, X)[:, 0] - y) / model.scale_)
        return model.scale_ * (1 + losses.mean()) + penalty(model, 2e-4 / len(y))

    entrant = peers.entrant("scikit-learn", "HuberRegressor", X, y, scaled=1e5, max_iter=2000)
    return to_optimum(lambda: ds.HuberRegressor().fit(X, y), [entrant], objective)


def quantile(X, y, level=0.8):
    def objective(model):
        residuals = y - scores(model, X)[:, 0]
        return np.maximum(level * residuals, (level - 1) * residuals).mean()

    options = {"quantile": level, "alpha": 0}
    entrant = peers.entrant(
        "scikit-learn", "QuantileRegressor", X, y, tolerance=None, solver="highs-ipm", **options
    )
    return to_optimum(lambda: ds.QuantileRegressor(**options).fit(X, y), [entrant], objective)


def add(name, run, make, *shapes, **options):
    """One race for each shape, and one on awkward data of the first shape."""
    for shape, awkward in [*((shape, False) for shape in shapes), (shapes[0], True)]:
        title = f"{name}, {shape[0]:,} × {shape[1]:,}" + ", awkward" * awkward
        RACES[title] = lambda s=shape, a=awkward: run(*make(*s, awkward=a, **options))


def dense(kind):
    return partial(data.problem, kind)


add(
    "Least squares",
    least_squares,
    dense("numbers"),
    (10**6, 100),
    (10**6, 10),
    (50_000, 1000),
    (1000, 10),
    units=True,
)
RACES["Ridge, 1,000 × 10,000"] = lambda: ridge(*data.problem("numbers", 1000, 10_000))
RACES["Ridge, 10,000 × 2,000"] = lambda: ridge(*data.problem("numbers", 10_000, 2000))
add("Logistic", logistic, dense("binary"), (500_000, 100), (10**6, 10), (20_000, 500))
add("Logistic, small", logistic, dense("binary"), (2000, 20), (200, 5))
add("Ten classes", logistic, dense("classes"), (100_000, 100), (20_000, 30), (500, 10))
add("Poisson", poisson, dense("counts"), (500_000, 60), (50_000, 200))
add("Logistic, sparse", logistic, data.documents, (200_000, 100_000, 60), (20_000, 200_000, 200))
add(
    "Logistic L1, sparse",
    partial(logistic, l1_ratio=1),
    data.documents,
    (100_000, 50_000, 60),
    (20_000, 200_000, 200),
    n_active=5000,
)
add("Lasso", lasso, dense("numbers"), (1000, 20_000), (100_000, 200), n_active=50)
RACES["Lasso, 1,000 × 20,000, 10 columns matter"] = lambda: lasso(
    *data.problem("numbers", 1000, 20_000, n_active=10)
)
SMALL_SPARSE = (3000, 30_000, 60), (300, 5000, 30)
add("Least squares, small sparse", least_squares, data.scored_documents, *SMALL_SPARSE)
add("Ridge, small sparse", ridge, data.scored_documents, *SMALL_SPARSE)
add("Lasso, small sparse", partial(lasso, share=1 / 20), data.scored_documents, *SMALL_SPARSE)
add("Logistic, small sparse", logistic, data.documents, *SMALL_SPARSE)
add("Logistic L1, small sparse", partial(logistic, C=10, l1_ratio=1), data.documents, *SMALL_SPARSE)
add("Huber", huber, dense("outliers"), (100_000, 20), (20_000, 100))
add("Quantile", quantile, dense("outliers"), (100_000, 20), (5000, 50), (400, 300))


def insurance(alpha):
    import pandas as pd
    from sklearn.preprocessing import OneHotEncoder

    table = pd.read_parquet(real_data("freMTPL2freq.parquet"))
    categories = ["VehPower", "VehAge", "DrivAge", "VehBrand", "VehGas", "Area", "Region"]
    frame = table[categories].astype("category")
    frame["BonusMalus"], frame["LogDensity"] = (
        table["BonusMalus"].astype(float),
        np.log(table["Density"]),
    )
    exposure = table["Exposure"].to_numpy(float)
    rate = table["ClaimNb"].to_numpy(float) / exposure
    indicators = OneHotEncoder().fit_transform(frame[categories])
    expanded = sparse.hstack([indicators, frame.iloc[:, -2:].to_numpy(float)], format="csr")

    def objective(model):
        takes_frame = hasattr(model, "feature_names_") or isinstance(model, ds.PoissonRegressor)
        z = np.log(model.predict(frame if takes_frame else expanded))
        return np.average(half_deviance(rate, z), weights=exposure) + penalty(model, alpha)

    entrants = [
        peers.glum(frame, rate, "poisson", alpha, fit={"sample_weight": exposure}),
        *peers.poisson(expanded, rate, alpha, sample_weight=exposure),
    ]
    model = ds.PoissonRegressor(alpha=alpha)
    note = f"{expanded.shape[1]} coefficients"
    return to_optimum(lambda: model.fit(frame, rate, exposure), entrants, objective, note)


RACES["Poisson, freMTPL2 claims, alpha 1e-4"] = partial(insurance, 1e-4)
RACES["Poisson, freMTPL2 claims, alpha 1e-7"] = partial(insurance, 1e-7)


@race("Logistic `predict`, one row of 20")
def predict_one_row():
    from sklearn.linear_model import LogisticRegression

    X, y = data.problem("binary", 2000, 20)
    models = ds.LogisticRegression().fit(X, y), LogisticRegression().fit(X, y)
    ours, peer = (best_time(partial(model.predict, X[:1]))[0] for model in models)
    return Outcome(ours, peer, "scikit-learn")
