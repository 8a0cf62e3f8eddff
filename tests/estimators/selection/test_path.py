import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import downslope as ds


@pytest.mark.parametrize(
    "model",
    [
        ds.Ridge(),
        ds.Lasso(positive=True),
        ds.PoissonRegressor(l1_ratio=0.5),
        ds.HuberRegressor(),
        ds.LogisticRegression(l1_ratio=1),
    ],
    ids=repr,
)
def test_each_stop_is_what_the_estimator_would_fit(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 4))
    y, weights = rng.poisson(np.exp(X[:, 0])).clip(max=1), rng.uniform(1, 2, 80)
    path = ds.regularisation_path(model, X, y, weights, alphas=4, eps=0.01)
    assert not hasattr(model, "coef_")
    for alpha, coef, intercept in zip(*path, strict=True):
        strength = {"C": 1 / alpha} if hasattr(model, "C") else {"alpha": alpha}
        alone = clone(model).set_params(**strength).fit(X, y, weights)
        assert coef.shape == alone.coef_.shape
        assert_allclose(coef, alone.coef_, atol=1e-7)
        assert_allclose(intercept, alone.intercept_, atol=1e-7)


def test_an_estimator_without_a_penalty_has_no_path():
    with pytest.raises(ds.OptionError, match="alpha"):
        ds.regularisation_path(ds.LinearRegression(), np.eye(3), np.ones(3))
