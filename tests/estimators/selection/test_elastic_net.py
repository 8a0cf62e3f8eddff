import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as peer
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

import downslope as ds

TIGHT = {"tol": 1e-13, "max_iter": 10**6}


def table(n_rows=60, n_columns=8):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n_rows, n_columns)) + 0.5 * rng.normal(size=(n_rows, 1)) + 2
    return X, X[:, :3] @ (1, -2, 0.5) + rng.normal(size=n_rows), rng


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": KFold(4, shuffle=True, random_state=0), "positive": True},
        {"cv": ShuffleSplit(3, random_state=0), "fit_intercept": False},
        {"cv": TimeSeriesSplit(3), "alphas": [0.01, 1, 0.1]},
        {"cv": LeaveOneOut(), "alphas": 5},
        {"l1_ratio": [0.2, 0.9], "alphas": 20},
        {"l1_ratio": 0.5, "eps": 0.01},
    ],
    ids=str,
)
def test_the_choice_and_attributes_are_scikit_learns(options):
    X, y, rng = table()
    name, weights = "ElasticNetCV" if "l1_ratio" in options else "LassoCV", rng.uniform(1, 3, 60)
    ours = getattr(ds, name)(**options).fit(X, y, weights)
    theirs = getattr(peer, name)(**options, **TIGHT).fit(X, y, weights)
    for attribute in ("alphas_", "alpha_", "mse_path_", "coef_", "intercept_", "l1_ratio_"):
        expected = getattr(theirs, attribute, np.nan)
        assert np.shape(getattr(ours, attribute, np.nan)) == np.shape(expected)
        assert_allclose(getattr(ours, attribute, np.nan), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_wide_data_gets_scikit_learns_errors(l1_ratio):
    X, y, _ = table(30, 500)
    options = {"l1_ratio": l1_ratio, "alphas": 20, "eps": 0.02, "cv": 3}
    ours = ds.ElasticNetCV(**options).fit(X, y)
    theirs = peer.ElasticNetCV(**options, **TIGHT).fit(X, y)
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-6)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_errors_equal_a_plain_loop_with_weights_offsets_and_an_outlier():
    X, y, rng = table()
    X[3], y[3] = 1e7 * X[3], 1e7
    weights, offsets, alphas = rng.integers(0, 4, 60) + 0.0, rng.normal(size=60), [1, 0.1, 0.01]
    weights[3] = 1
    model = ds.LassoCV(alphas=alphas).fit(X, y, weights, offsets)
    train, test = next(KFold(5).split(X))
    for alpha, found in zip(alphas, model.mse_path_[:, 0], strict=True):
        plain = peer.Lasso(alpha, **TIGHT).fit(X[train], (y - offsets)[train], weights[train])
        errors = (y - offsets)[test] - plain.predict(X[test])
        assert found == pytest.approx(np.average(errors**2, weights=weights[test]), rel=1e-7)


def test_a_large_refit_is_the_plain_estimators_optimum():
    X, y, _ = table(20_000, 30)
    X[:, 5] += 1.7e9
    model = ds.LassoCV().fit(X, y)
    plain = ds.Lasso(model.alpha_, tol=None).fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_, plain.coef_, atol=1e-9)
