import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import downslope as ds
from downslope.solvers.options import OPTIMIZERS
from tests.reference import Objective, draw_target
from tests.solvers.textbook.helpers import by_hand, line, wide_sparse

ESTIMATORS = {
    "squared": ds.LinearRegression(),
    "logistic": ds.LogisticRegression(C=np.inf),
    "multinomial": ds.LogisticRegression(C=np.inf),
    "poisson": ds.PoissonRegressor(alpha=0),
    "gamma": ds.GammaRegressor(alpha=0),
    "tweedie": ds.TweedieRegressor(power=1.5, alpha=0),
    "huber": ds.HuberRegressor(alpha=0),
    "quantile": ds.QuantileRegressor(quantile=0.3, alpha=0),
}


def streamed(model, X, y, size):
    classes = {"classes": np.unique(y)} if hasattr(model, "C") else {}
    for top in range(0, len(y), size):
        model.partial_fit(X[top : top + size], y[top : top + size], **classes)
    return model


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("loss", ESTIMATORS)
def test_one_pass_is_about_as_good_as_the_rows_allow(loss, is_wide):
    X = wide_sparse(10_000) if is_wide else line(10_000)[0] * [1, 1e4, 1e-4, 1] + [0, 0, 0, 1e6]
    y = draw_target(loss, X, np.random.default_rng(0))
    stored = sparse.csr_array(X) if is_wide else X
    models = streamed(clone(ESTIMATORS[loss]), stored, y, 500), clone(ESTIMATORS[loss]).fit(X, y)
    ours, least = (
        Objective(loss, X, y).value(m.coef_, m.intercept_, getattr(m, "scale_", 1)) for m in models
    )
    assert ours / least - 1 < 6 * (X.shape[1] + 1) / len(y)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("size", [1, 300])
def test_raw_columns_at_any_batch_size(optimizer, size):
    X, y = line(3000)
    X, y = X * [1e-8, 1e8, 1, 1] + [0, 0, 1e12, 0], 1e3 * y + 1e9
    model = streamed(ds.LinearRegression(solver="sgd", optimizer=optimizer), X, y, size)
    assert model.score(X, y) > ds.LinearRegression().fit(X, y).score(X, y) - 0.01


def test_a_column_that_keeps_growing():
    t = 1.7e12 + 1000.0 * np.arange(3000)
    model = streamed(ds.LinearRegression(), t[:, None], 0.002 * (t - t[0]), 10)
    assert model.coef_[0] == pytest.approx(0.002, rel=0.01)


def test_a_column_that_wakes_up_late():
    X, y = line(6000)
    X[:1000, 0] *= 1e-7
    y = X.sum(axis=1) + y - X @ np.linalg.lstsq(X, y)[0]
    assert streamed(ds.LinearRegression(), X, y, 50).coef_[0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(("solver", "size"), [("sgd", 1), ("minibatch", 8), ("batch", 40)])
def test_a_set_rate_takes_the_textbook_steps(solver, size, optimizer):
    X, y = line()
    options = {"learning_rate": 0.002, "scale": False, "batch_size": 8, "optimizer": optimizer}
    model = streamed(ds.ElasticNet(0.1, l1_ratio=0, solver=solver, **options), X, y, 40)
    expected = by_hand(X, y, [0.002], size, optimizer, l2=0.2)[-1]
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), expected)


def test_penalties_and_bounds():
    X = line(20_000)[0]
    y = X @ [1, 0, -1, 2] + np.random.default_rng(1).normal(size=len(X))
    for model in (ds.Lasso(0.3, positive=True), ds.Ridge(5000, fit_intercept=False)):
        exact = clone(model).fit(X, y).coef_
        np.testing.assert_allclose(streamed(model, X, y, 1000).coef_, exact, atol=0.1)
        assert np.array_equal(model.coef_ == 0, exact == 0)


def test_saving_and_resuming_equals_one_stream():
    X, y = line()
    half = pickle.loads(pickle.dumps(streamed(ds.Ridge(), X[:60], y[:60], 20)))
    assert np.array_equal(
        streamed(half, X[60:], y[60:], 20).coef_, streamed(ds.Ridge(), X, y, 20).coef_
    )


def test_it_goes_on_from_a_fit_and_a_fit_starts_afresh():
    X, y = line(5020)
    model = ds.LinearRegression().fit(X[:5000], y[:5000])
    before = model.coef_
    np.testing.assert_allclose(streamed(model, X[5000:], y[5000:], 1).coef_, before, atol=0.02)
    assert not np.array_equal(model.coef_, before) and not model.converged_
    assert np.array_equal(model.fit(X[:5000], y[:5000]).coef_, before)


def test_batches_may_lack_a_class():
    X = line(600)[0]
    y = np.array(["high", "low", "middle"])[np.where(abs(X[:, 0]) < 0.4, 2, 1 * (X[:, 0] < 0))]
    model = streamed(ds.LogisticRegression(), X, y, 1)
    assert model.score(X, y) > 0.8
    with pytest.raises(ds.DataError, match="'other' is not among"):
        model.partial_fit(X[:1], ["other"])
    with pytest.raises(ds.OptionError, match="must list all the classes"):
        ds.LogisticRegression().partial_fit(X, y)


def test_a_batch_of_no_weight_or_with_a_bad_cell_changes_nothing():
    X, y = line()
    model = ds.Ridge().partial_fit(X, y, sample_weight=0 * y).partial_fit(X, y)
    model.partial_fit(1e9 * X, y, sample_weight=0 * y)
    bad = X.copy()
    bad[99, 1] = np.inf
    with pytest.raises(ds.DataError, match="infinity in row 99, column 1"):
        model.partial_fit(bad, y)
    expected = ds.Ridge().partial_fit(X, y).partial_fit(X, y)
    assert np.array_equal(model.partial_fit(X, y).coef_, expected.coef_)


def test_storage_may_change_between_batches():
    X = wide_sparse()
    y = X.sum(axis=1)
    for first, other in [(np.asarray, sparse.csr_array), (sparse.csr_array, np.asarray)]:
        fits = [ds.Ridge().partial_fit(first(X), y).partial_fit(f(X), y) for f in (first, other)]
        np.testing.assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-9)


def test_frames_with_categories():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"kind": pd.Categorical(rng.choice(list("abc"), 4000))})
    frame["x"] = rng.normal(50, 10, len(frame))
    y = (frame["x"] + 30 * (frame["kind"] == "b")).to_numpy()
    model = streamed(ds.Ridge(), frame, y, 100)
    assert model.score(frame, y) > 0.999 and model.coef_names_[-1] == "x"


def test_divergence_leaves_a_finite_model():
    model = ds.LinearRegression(learning_rate=2.0, solver="sgd")
    with pytest.raises(ds.DivergenceError):
        streamed(model, *line(), 1)
    assert np.isfinite(model.coef_).all()
    assert not hasattr(ds.RidgeCV(), "partial_fit")
