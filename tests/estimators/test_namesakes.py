"""The same parameters give the same optimum as in scikit-learn."""

import numpy as np
import pytest
from sklearn import linear_model

import downslope as ds
from tests.reference import draw_target

TIGHT = {"tol": 1e-12, "max_iter": 100_000}
NEWTON = {"solver": "newton-cholesky", "tol": 1e-12}
CASES = [
    ("LinearRegression", "squared", {}, {}),
    ("LinearRegression", "squared", {"positive": True}, {}),
    ("Ridge", "squared", {"alpha": 30}, {}),
    ("Ridge", "squared", {"alpha": 30, "fit_intercept": False}, {}),
    ("Lasso", "squared", {"alpha": 0.1}, TIGHT),
    ("ElasticNet", "squared", {"alpha": 0.1, "l1_ratio": 0.3, "positive": True}, TIGHT),
    ("LogisticRegression", "logistic", {"C": 0.05, "class_weight": {0: 3, 1: 1}}, NEWTON),
    ("LogisticRegression", "multinomial", {"C": 0.3, "class_weight": "balanced"}, NEWTON),
    ("LogisticRegression", "multinomial", {"C": 0.05, "l1_ratio": 0.6}, TIGHT | {"solver": "saga"}),
    ("PoissonRegressor", "poisson", {}, NEWTON),
    ("GammaRegressor", "gamma", {"alpha": 0.1}, NEWTON),
    ("TweedieRegressor", "squared", {}, NEWTON),
    ("TweedieRegressor", "tweedie", {"power": 1.3}, NEWTON),
    ("TweedieRegressor", "gamma", {"power": 3}, TIGHT),
    ("TweedieRegressor", "gamma", {"power": 0, "link": "log"}, TIGHT),
    ("HuberRegressor", "huber", {"alpha": 5, "epsilon": 1.2}, TIGHT),
    ("QuantileRegressor", "quantile", {"alpha": 0.03, "quantile": 0.77}, {}),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("name", "loss", "options", "precision"), CASES)
def test_same_model(name, loss, options, precision):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6)) + 0.3
    y, weights = draw_target(loss, X, rng), rng.uniform(0.5, 2, 200)
    ours = getattr(ds, name)(**options).fit(X, y, weights)
    theirs = getattr(linear_model, name)(**options, **precision).fit(X, y, sample_weight=weights)
    close = {"atol": 1e-4 if name == "HuberRegressor" else 1e-6, "rtol": 0}
    np.testing.assert_allclose(ours.coef_, theirs.coef_, **close, strict=True)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    method = "predict_proba" if name == "LogisticRegression" else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-4, 1e-4)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights), abs=1e-5)
    np.testing.assert_array_equal(getattr(ours, "outliers_", 0), getattr(theirs, "outliers_", 0))


def test_class_weights_name_labels_that_are_digits_in_text():
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 1, 0, 1, 1])
    ours = ds.LogisticRegression(class_weight={"1": 3}).fit(X, y.astype(str))
    theirs = linear_model.LogisticRegression(class_weight={1: 3}, **NEWTON).fit(X, y)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_)
    with pytest.raises(ds.OptionError, match=r"names \['2'\], but not \['0', '1'\]"):
        ds.LogisticRegression(class_weight={"2": 3}).fit(X, y.astype(str))


@pytest.mark.parametrize("classes", [(1, 2), ("no", "yes")])
def test_a_search_takes_the_second_class_as_the_positive_one(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3))
    y = np.array(classes)[draw_target("logistic", X, rng).astype(int)]
    options = {"Cs": [0.01, 1], "cv": 3, "scoring": "f1", "l1_ratios": (0,)}
    theirs = linear_model.LogisticRegressionCV(**options, **NEWTON, use_legacy_attributes=False)
    ours = ds.LogisticRegressionCV(**options).fit(X, y)
    np.testing.assert_allclose(ours.scores_, theirs.fit(X, y).scores_)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso"])
def test_several_targets_of_different_sizes(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 4))
    Y = (X @ rng.normal(size=(4, 3)) + rng.normal(size=(100, 3))) * (1e-6, 3, 1e6)
    ours = getattr(ds, name)().fit(X, Y)
    theirs = getattr(linear_model, name)(tol=1e-14).fit(X, Y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-7, strict=True)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6, strict=True)


def test_offsets_and_penalty_factors():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(300, 2)), rng.uniform(0.1, 2, 300)
    counts = rng.poisson(exposure * np.exp(X[:, 0] / 2))
    ours = ds.PoissonRegressor(alpha=100, l1_ratio=1, penalty_factor=[0, 1])
    ours.fit(X, counts, offset=np.log(exposure))
    theirs = linear_model.PoissonRegressor(alpha=0, **NEWTON).fit(
        X[:, :1], counts / exposure, exposure
    )
    np.testing.assert_allclose(ours.coef_, [*theirs.coef_, 0])
    np.testing.assert_allclose(
        ours.predict(X, np.log(exposure)), exposure * theirs.predict(X[:, :1])
    )


def test_a_hopeless_pairing_is_refused_before_the_data_is_read():
    with pytest.raises(ds.OptionError, match="solver 'auto'"):
        ds.Lasso(solver="normal").fit(None, None)
