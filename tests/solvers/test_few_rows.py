"""Huber and quantile fits with about as many coefficients as rows, against a linear programme."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as peer

import downslope as ds
from tests.reference import Objective, draw_target


def table(shape):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + rng.normal(size=(shape[0], 1))) * rng.lognormal(0, 1, shape[1])
    return X, draw_target("quantile", X, rng), rng


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("shape", "alpha"), [((90, 70), 0), ((90, 70), 0.01), ((40, 300), 0.03)])
def test_quantile_fits_take_few_epochs(shape, alpha, positive):
    X, y, rng = table(shape)
    weights = rng.integers(0, 4, len(y)) * 1.0
    weights[: shape[1]] += 1
    model = ds.QuantileRegressor(quantile=0.3, alpha=alpha, positive=positive).fit(X, y, weights)
    objective = Objective("quantile", X, y, alpha, positive=positive, weights=weights)
    assert abs(objective.gap(model.coef_, model.intercept_)) < 1e-9
    assert model.n_iter_ < 60
    assert not ((model.coef_ != 0) & (np.abs(model.coef_) < 1e-8)).any()


@pytest.mark.parametrize(("shape", "alpha"), [((120, 90), 0), ((60, 120), 1.0)])
def test_huber_is_the_median_fit_once_its_scale_falls_to_nothing(shape, alpha):
    X, y, _ = table(shape)
    model = ds.HuberRegressor(alpha=alpha, l1_ratio=1).fit(X, y)
    median = peer.QuantileRegressor(alpha=alpha / (2 * 1.35 * len(y))).fit(X, y)
    assert model.converged_
    assert model.n_iter_ < 60
    assert model.scale_ < 1e-9
    assert_allclose(model.coef_, median.coef_, atol=1e-7)


@pytest.mark.parametrize("model", [ds.HuberRegressor(alpha=0), ds.QuantileRegressor(alpha=0)])
def test_an_exact_fit_has_the_least_norm(model):
    X, y, _ = table((30, 50))
    with pytest.warns(ds.DataWarning, match="Dependent"):
        model.fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-9)


@pytest.mark.parametrize("cell", [np.nan, 1e200])
@pytest.mark.parametrize(
    "model", [ds.QuantileRegressor(), ds.HuberRegressor(), ds.Ridge(), ds.RidgeCV()], ids=str
)
def test_an_unusable_cell_is_named(model, cell):
    X, y, _ = table((40, 450))
    X[7, 300] = cell
    with pytest.raises(ds.DataError, match=r"row 7.*300"):
        model.fit(X, y)
