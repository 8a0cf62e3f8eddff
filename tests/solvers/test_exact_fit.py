import numpy as np
import pytest
from scipy import optimize, sparse

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_exact_positive_fit_has_the_least_norm(store, fit_intercept):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(12, 80)) + 0.3, rng.normal(size=12), np.arange(12.0)
    offset = rng.normal(size=12)
    model = ds.LinearRegression(positive=True, fit_intercept=fit_intercept)
    model.fit(store(X), y, weights, offset)
    A, b = X[1:], (y - offset)[1:]
    A, b = A - fit_intercept * A.mean(axis=0), b - fit_intercept * b.mean()
    expected, _ = optimize.nnls(np.vstack((A, 1e-6 * np.eye(80))), np.append(b, np.zeros(80)))
    np.testing.assert_allclose(model.coef_, expected, atol=1e-7)
    np.testing.assert_allclose(model.predict(X, offset)[1:], y[1:], atol=1e-10)


@pytest.mark.parametrize(("n_columns", "powers"), [(80, 4), (22, 0)])
def test_uneven_units_and_few_columns_keep_the_least_norm(n_columns, powers):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, n_columns))
    y, units = X @ rng.random(n_columns), 10 ** rng.uniform(-powers, powers, n_columns)
    stacked = np.vstack((X, np.diag(1e-7 * units.min() / units)))
    expected = optimize.nnls(stacked, np.append(y, np.zeros(n_columns)))[0] / units
    model = ds.LinearRegression(positive=True, fit_intercept=False).fit(X * units, y)
    assert np.linalg.norm(model.coef_) == pytest.approx(np.linalg.norm(expected), 1e-5)
    np.testing.assert_allclose(model.predict(X * units), y, atol=1e-9)


def test_wide_data_with_no_exact_positive_fit_still_reaches_its_optimum():
    rng = np.random.default_rng(0)
    X, y = rng.random((12, 80)), rng.normal(size=12)
    model = ds.LinearRegression(positive=True, fit_intercept=False).fit(X, y)
    assert np.linalg.norm(model.predict(X) - y) == pytest.approx(optimize.nnls(X, y)[1])
