import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError

import downslope as ds


def table(n_rows=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] + rng.normal(size=n_rows), rng


def assert_matches(summary, theirs, order=slice(None)):
    lower, upper = np.asarray(theirs.conf_int()).T
    pairs = {"coef": theirs.params, "standard_errors": theirs.bse, "lower": lower, "upper": upper}
    for name, expected in pairs.items():
        assert_allclose(getattr(summary, name)[order], expected, rtol=1e-7, err_msg=name)
    assert_allclose(summary.p_values[order], theirs.pvalues, rtol=1e-6, atol=1e-250)


@pytest.mark.parametrize("robust", [False, True])
def test_least_squares_on_real_houses(real_data, robust):
    houses = pd.read_csv(real_data / "california_housing.csv").dropna()
    y, X = houses.pop("median_house_value"), houses.drop(columns="ocean_proximity")
    summary = ds.LinearRegression().fit(X, y).summary(X, y, robust=robust)
    theirs = sm.OLS(y, sm.add_constant(X)).fit(
        cov_type="HC1" if robust else "nonrobust", use_t=True
    )
    assert_matches(summary, theirs)
    expected = theirs.get_prediction(sm.add_constant(X)[:50])
    assert_allclose(np.transpose(summary.confidence_interval(X[:50])), expected.conf_int(), 1e-7)
    assert_allclose(
        np.transpose(summary.prediction_interval(X[:50])), expected.conf_int(True), 1e-7
    )


@pytest.mark.parametrize("robust", [False, True])
def test_logistic_with_categories_on_real_passengers(real_data, robust):
    people = pd.read_csv(real_data / "titanic_train.csv").dropna(subset=["Age", "Embarked"])
    X, y = people[["Sex", "Age", "Embarked", "Fare"]], people["Survived"]
    with pytest.warns(ds.DataWarning, match="Dependent"):
        model = ds.LogisticRegression(C=np.inf).fit(X, y)
    summary = model.summary(X, y, robust=robust)
    theirs = smf.glm(
        "Survived ~ Sex + Embarked + Age + Fare", people, family=sm.families.Binomial()
    )
    theirs = theirs.fit(tol=1e-13, cov_type="HC0" if robust else "nonrobust")
    names = ["(intercept)", "Sex=male", "Embarked=Q", "Embarked=S", "Age", "Fare"]
    assert_matches(summary, theirs, [summary.names.index(name) for name in names])
    expected = theirs.get_prediction(people[:50]).conf_int()
    assert_allclose(np.transpose(summary.confidence_interval(X[:50])), expected, rtol=1e-7)


def test_poisson_with_exposure_on_real_claims(real_data):
    claims = pd.read_parquet(real_data / "freMTPL2freq.parquet")[::5]
    X = claims[["VehPower", "VehAge", "DrivAge", "BonusMalus", "Density"]].astype(float)
    y, offset = claims["ClaimNb"].astype(float), np.log(claims["Exposure"])
    model = ds.PoissonRegressor(alpha=0).fit(X, y, offset=offset)
    summary = model.summary(X, y, offset=offset, robust=False)
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=offset).fit(tol=1e-9)
    assert_matches(summary, theirs)
    assert "Use robust=True" in " ".join(str(summary).split())


@pytest.mark.parametrize(("noise", "kind"), [(0, "nonrobust"), (1, "HC0")])
def test_overdispersed_counts_get_robust_errors_by_default(noise, kind):
    X, _, rng = table()
    y = rng.poisson(np.exp(X[:, 0] + noise * rng.normal(size=len(X))))
    theirs = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-13, cov_type=kind)
    assert_matches(ds.PoissonRegressor(alpha=0).fit(X, y).summary(X, y), theirs)


def test_prostate_has_the_books_test_error_and_z_scores(real_data):
    men = pd.read_csv(real_data / "prostate.csv")
    X, y, train = men.loc[:, "lcavol":"pgg45"], men["lpsa"], men["train"] == "T"
    X = (X - X.mean()) / X.std()
    model = ds.LinearRegression().fit(X[train], y[train])
    assert round(np.mean((model.predict(X[~train]) - y[~train]) ** 2), 3) == 0.521
    assert_matches(
        model.summary(X[train], y[train]), sm.OLS(y[train], sm.add_constant(X[train])).fit()
    )


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
def test_categories_without_an_intercept_and_levels_never_seen():
    X, y, rng = table()
    frame = pd.DataFrame({"a": rng.choice(list("pq"), 200), "x": X[:, 0]})
    frame["b"] = rng.choice(list("uvw"), 200)
    summary = ds.LinearRegression(fit_intercept=False).fit(frame, y).summary(frame, y)
    theirs = smf.ols("y ~ 0 + a + b + x", frame.assign(y=y)).fit()
    assert_matches(summary, theirs, [0, 1, 4, 5, 2])
    assert_allclose(summary.covariance[0, 2], theirs.cov_params().loc["a[p]", "x"])
    lower, _ = summary.prediction_interval(frame[:2].assign(b=["u", "new"]))
    assert np.isnan(lower).tolist() == [False, True]


def test_sparse_timestamps_keep_their_digits():
    X, y, rng = table()
    X[:, 1] = rng.integers(0, 20_000, len(y))
    expected = sm.OLS(y, sm.add_constant(X)).fit().bse[1:]
    far = sparse.csr_array(X + np.array((0, 1.7e12, 0)))
    summary = ds.LinearRegression().fit(far, y).summary(far, y)
    assert_allclose(summary.standard_errors[1:], expected, rtol=1e-6)
    bounds = sm.OLS(y, sm.add_constant(X)).fit().get_prediction().conf_int()
    for stored in (far, far.toarray()):
        assert_allclose(np.transpose(summary.confidence_interval(stored)), bounds, atol=1e-6)


def test_other_data_is_refused():
    X, y, rng = table()
    model = ds.LinearRegression().fit(X, y)
    edited = X.copy()
    edited[0, 0] += 5
    weights = rng.permutation(np.repeat((0, 2), 100))
    for data in [(edited, y), (X[1:], y[1:]), (X, y, 2), (X, y, weights), (X, np.c_[y, y])]:
        with pytest.raises(ds.DataError, match="same X, y"):
            model.summary(*data)
    with pytest.raises(NotFittedError):
        ds.LinearRegression().summary(X, y)


def test_neither_model_nor_summary_holds_the_rows():
    X, y, _ = table(20_000)
    model = ds.LinearRegression().fit(X, y)
    saved = pickle.dumps((model, model.summary(X, y)))
    assert len(saved) < 10_000
    assert str(pickle.loads(saved)[1]) == str(model.summary(X, y))


@pytest.mark.filterwarnings("ignore::downslope.DataWarning", "ignore::downslope.ConvergenceWarning")
def test_invalid_errors_are_withheld_with_the_reason():
    X, y, _ = table()
    cases = [
        (ds.Ridge(), X, y, "penalty"),
        (ds.LassoCV(), X, y, "penalty"),
        (ds.QuantileRegressor(alpha=0), X, y, "quantile"),
        (ds.LinearRegression(), X[:, [0, 1, 1]], y, "combinations"),
        (ds.LinearRegression(), X[:3], y[:3], "not unique"),
        (ds.LogisticRegression(C=np.inf), X, X[:, 0] > 0, "perfectly"),
        (ds.LogisticRegression(C=np.inf, max_iter=1), X, y > 0, "stopped short"),
        (ds.LinearRegression(solver="batch", tol=0.1), X.cumsum(axis=1), y, "stopped short"),
    ]
    for model, features, target, words in cases:
        summary = model.fit(features, target).summary(features, target)
        assert words in summary.withheld
        assert summary.withheld in " ".join(str(summary).split())
        assert summary.standard_errors is None
        assert_allclose(summary.coef[1:], model.coef_.ravel())
        with pytest.raises(ds.DataError, match=words):
            summary.confidence_interval(features)


def test_weights_that_are_not_counts():
    X, y, rng = table()
    weights = rng.integers(1, 5, len(y))
    model = ds.LinearRegression().fit(X, y, weights)
    assert model.summary(X, y, weights).degrees_of_freedom == weights.sum() - 4
    summary = model.summary(X, y, weights, weights_are_counts=False)
    theirs = sm.WLS(y, sm.add_constant(X), weights).fit()
    assert_matches(summary, theirs)
    bounds = summary.prediction_interval(X, sample_weight=weights)
    assert_allclose(np.transpose(bounds), theirs.get_prediction().conf_int(obs=True))
    with pytest.raises(ds.OptionError, match="sample_weight"):
        summary.prediction_interval(X)


def test_class_weights_do_not_pass_for_more_rows():
    X, y, _ = table()
    heavy = ds.LogisticRegression(C=np.inf, class_weight={0: 100, 1: 100}).fit(X, y > 0)
    plain = ds.LogisticRegression(C=np.inf).fit(X, y > 0)
    expected = plain.summary(X, y > 0, robust=True).standard_errors
    assert_allclose(heavy.summary(X, y > 0).standard_errors, expected)


def test_several_classes_make_one_table_each():
    X, y, _ = table()
    labels = np.array(["low", "mid", "\x1b[2Jtop"])[np.digitize(y, (-1, 1))]
    summary = ds.LogisticRegression(C=np.inf).fit(X, labels).summary(X, labels, level=0.9)
    assert summary.p_values.shape == (3, 4)
    assert summary.covariance.shape == (3, 4, 4)
    assert pd.DataFrame(summary.to_dict()).shape == (12, 8)
    assert str(summary).count("90% from") == 3
    assert "\x1b" not in str(summary)


def test_without_data_it_lists_the_coefficients_and_says_what_to_pass():
    X, y, _ = table()
    model = ds.LinearRegression().fit(X, y)
    assert_allclose(model.summary().coef, [model.intercept_, *model.coef_])
    assert "summary(X, y)" in str(model.summary())
