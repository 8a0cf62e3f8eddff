"""Inputs that have broken other trainers."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import downslope as ds
from tests.reference import Objective, draw_target


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def gap(model, loss, X, y, **penalty):
    return Objective(loss, X, y, **penalty).gap(model.coef_, model.intercept_)


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]


@pytest.mark.parametrize("name", NIST + [f"Wampler{k}" for k in range(1, 6)])
def test_nist_certified_coefficients(real_data, name):
    facts = json.loads((real_data / "nist/certified.json").read_text())[name]
    table = pl.read_csv(real_data / "nist" / facts["file"], infer_schema_length=None)
    X = table[facts["predictors"]].to_numpy().astype(float)
    if X.shape[1] == 1:
        X = X ** np.arange(1, facts["degree"] + 1)
    model = ds.LinearRegression(fit_intercept=facts["intercept"]).fit(X, table["y"])
    ours = np.r_[[model.intercept_] * facts["intercept"], model.coef_]
    certified = np.array(facts["coefficients"], dtype=float)
    np.testing.assert_allclose(ours, certified, rtol=1e-7 if name == "Filip" else 1e-12)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [ds.LinearRegression(), ds.HuberRegressor(), ds.QuantileRegressor(alpha=0)]
)
def test_timestamps(model, store):
    x = 1.7e12 + np.linspace(0, 20_000, 24).round()
    model.fit(store(x[:, None]), 0.002 * (x - 1.7e12) + 5)
    assert model.coef_[0] == pytest.approx(0.002, rel=1e-9)


def test_one_column_scaled_and_one_offset(rng):
    X = rng.normal(size=(500, 3))
    y = draw_target("logistic", X, rng)
    X = X * (1e4, 1, 1) + (0, 1e4, 0)
    assert abs(gap(ds.LogisticRegression().fit(X, y), "logistic", X, y, l2=1 / 500)) < 1e-10


def test_a_few_huge_cells(rng):
    X = rng.normal(size=(500, 3))
    y = draw_target("logistic", X, rng)
    X[:4, 0] = 1000, -990, 1010, 995
    assert abs(gap(ds.LogisticRegression().fit(X, y), "logistic", X, y, l2=1 / 500)) < 1e-10


@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("n_rows", [300, 200_000])
def test_one_wild_cell_on_the_right_side_changes_nothing(rng, n_rows, C):
    X = rng.normal(size=(n_rows, 3))
    y = (X[:, 0] + rng.logistic(size=n_rows) > 0) * 1.0
    without = ds.LogisticRegression(C=C).fit(X, y)
    wild = ds.LogisticRegression(C=C).fit(np.vstack([X, (9_999_999_999, 0, 0)]), np.append(y, 1))
    np.testing.assert_allclose(wild.coef_, without.coef_, atol=1e-3)


def test_class_scores_far_below_zero():
    X, y = load_iris(return_X_y=True)
    model = ds.LogisticRegression().fit(X, y)
    expected = model.predict_proba(X)
    model.intercept_ = model.intercept_ - 1000
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    np.testing.assert_allclose(expected.sum(axis=1), 1)


def test_poisson_on_a_raw_column(rng):
    X = np.column_stack((rng.uniform(0, 3000, 400), rng.normal(size=400)))
    y = rng.poisson(np.exp(X[:, 0] / 1000)) * 1.0
    assert abs(gap(ds.PoissonRegressor(alpha=0).fit(X, y), "poisson", X, y)) < 1e-10


def test_two_rows_far_apart():
    X = [[0], [1e100]]
    assert ds.LogisticRegression().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_elastic_net_on_three_points():
    model = ds.ElasticNet(0.5, l1_ratio=0.3).fit([[-1], [0], [1]], [-1, 0, 1])
    assert model.coef_[0] == pytest.approx(0.508197, abs=1e-6)


@pytest.mark.parametrize("scales", [(1, 1e7), (1e-7, 1), (1e-100, 1e100)])
def test_no_column_is_lost_to_its_unit(rng, scales):
    X = rng.normal(size=(50, 2))
    model = ds.LinearRegression().fit(X * scales, X.sum(axis=1))
    np.testing.assert_allclose(model.coef_ * scales, 1, rtol=1e-12)


def test_millions_of_float32_integers(rng):
    X = rng.integers(0, 1000, (3_000_000, 2), dtype=np.int16).astype(np.float32)
    model = ds.LinearRegression().fit(X, X @ np.array([3.0, -2.0]) + 7)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [3, -2, 7], rtol=1e-10)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [60, 300_000])
def test_dependent_and_constant_columns(rng, n_rows, store):
    a, b = rng.normal(size=(2, n_rows))
    X = np.column_stack([a, a + 2, np.ones(n_rows), b, np.eye(3)[rng.integers(0, 3, n_rows)]])
    y = 4 * a + b + X[:, 4] * 3 + 1
    with pytest.warns(ds.DataWarning) as caught:
        model = ds.LinearRegression().fit(store(X), y)
    constant, dependent = (str(warning.message) for warning in caught)
    assert "x2" in constant
    assert "x0, x1, x4, x5, x6." in dependent
    np.testing.assert_allclose(model.coef_, [2, 2, 0, 1, 2, -1, -1], atol=1e-9)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)


def test_a_column_that_varies_only_by_rounding_is_constant(rng):
    X = np.column_stack((rng.normal(size=40), rng.choice([0.3, 0.1 + 0.2], 40)))
    with pytest.warns(ds.DataWarning, match="Constant"):
        assert ds.LinearRegression().fit(X, rng.normal(size=40)).coef_[1] == 0


@pytest.mark.parametrize("shape", [(8, 12), (30, 400)])
def test_more_columns_than_rows_gives_the_least_norm(rng, shape):
    X, y = rng.normal(size=shape) * rng.uniform(0.1, 10, shape[1]), rng.normal(size=shape[0])
    with pytest.warns(ds.DataWarning, match="Dependent"):
        model = ds.LinearRegression().fit(X, y)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-12)[0]
    np.testing.assert_allclose(model.coef_, expected, atol=1e-10)


def test_lasso_shares_a_coefficient_between_twin_columns(rng):
    X = rng.normal(size=(80, 3))
    y = X @ (3, 1, 0) + rng.normal(size=80)
    single = ds.Lasso(0.2).fit(X, y).coef_
    twinned = ds.Lasso(0.2).fit(X[:, [0, 1, 2, 0]], y).coef_
    np.testing.assert_allclose(twinned, single[[0, 1, 2, 0]] / (2, 1, 1, 2), atol=1e-10)


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


@pytest.mark.parametrize("model", [ds.Ridge(), ds.LogisticRegression(), ds.ElasticNet(0.01)])
def test_every_storage_gives_the_same_model(rng, model):
    colour, numbers = rng.choice(["blue", "green", "red"], 200), rng.normal(size=(200, 2))
    X = np.column_stack([numbers[:, 0], colour[:, None] == np.unique(colour), numbers[:, 1]])
    y = draw_target("logistic", X, rng)
    expected, predictions = model.fit(X, y).coef_, model.predict(X)
    columns = {"a": numbers[:, 0], "colour": colour, "b": numbers[:, 1]}
    forms = [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        read_only(X),
        X.tolist(),
        sparse.csr_array(X),
        sparse.csc_matrix(X),
        pd.DataFrame(columns),
        pd.DataFrame(columns).astype({"colour": "category"}),
        pl.DataFrame(columns).cast({"colour": pl.Categorical}),
    ]
    for form in forms:
        before = pickle.dumps(form)
        np.testing.assert_allclose(model.fit(form, y).coef_, expected, atol=1e-11)
        np.testing.assert_allclose(model.predict(form), predictions, atol=1e-11)
        assert isinstance(form, pl.DataFrame | sparse.csr_array) or pickle.dumps(form) == before
    np.testing.assert_array_equal(forms[4].toarray(), X)
    assert model.coef_names_ == ["a", "colour=blue", "colour=green", "colour=red", "b"]


@pytest.mark.parametrize(
    "model",
    [
        ds.Ridge(),
        ds.Lasso(0.01),
        ds.LogisticRegression(class_weight="balanced"),
        ds.PoissonRegressor(),
        ds.HuberRegressor(epsilon=1.5),
    ],
)
def test_a_weight_counts_as_copies(rng, model):
    X, weights = rng.normal(size=(60, 3)), rng.integers(0, 4, 60)
    y = draw_target("logistic", X, rng)
    X[weights == 0] *= 1e6
    copies = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).coef_
    np.testing.assert_allclose(model.fit(X, y, weights).coef_, copies, atol=1e-8)


@pytest.mark.parametrize("n_rows", [200, 200_000])
def test_a_dummy_that_is_on_only_for_positives(rng, n_rows):
    X = np.column_stack((rng.normal(size=n_rows), np.zeros(n_rows)))
    y = draw_target("logistic", X, rng)
    X[np.flatnonzero(y)[:8], 1] = 1
    with pytest.warns(ds.DataWarning, match="Separation.* from x1,"):
        model = ds.LogisticRegression(C=np.inf).fit(X, y)
    assert not model.converged_
    rest = ds.LogisticRegression(C=np.inf).fit(X[X[:, 1] == 0, :1], y[X[:, 1] == 0])
    assert model.coef_[0, 0] == pytest.approx(rest.coef_[0, 0], rel=1e-3)


def test_a_rare_class_that_separates_by_a_hair():
    rng = np.random.default_rng(10)
    X = rng.normal(size=(3000, 10))
    X[:, 0] = rng.integers(0, 2, 3000)
    y = 1 * (X[:, 1] + rng.normal(size=3000) > 1)
    X[-40:, 0], y[-8:] = 2, 2
    with pytest.warns(ds.DataWarning, match="Separation"):
        assert not ds.LogisticRegression(C=np.inf).fit(X, y).converged_


def test_iris_without_a_penalty_is_separated():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ds.DataWarning, match="Separation"):
        model = ds.LogisticRegression(C=np.inf).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, y) == pytest.approx(148 / 150)


@pytest.mark.parametrize(
    "model",
    [ds.LinearRegression(), ds.PoissonRegressor(), ds.HuberRegressor(), ds.QuantileRegressor()],
)
def test_a_constant_target(rng, model):
    model.fit(rng.normal(size=(30, 2)), np.full(30, 0.7))
    assert model.converged_
    np.testing.assert_allclose(model.predict([[1, 2]]), 0.7, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "X", "y", "weights", "message"),
    [
        (ds.LogisticRegression(), [[1], [2]], ["a", "a"], None, r"one class, \['a'\]"),
        (ds.LogisticRegression(), [[1], [2], [3]], ["a", None, "b"], None, "empty label.*row 1"),
        (ds.Ridge(), np.empty((0, 2)), [], None, "0 sample"),
        (ds.Ridge(), [[1, 2], [3, np.nan]], [1, 2], None, "NaN in row 1, column 1"),
        (
            ds.Lasso(),
            sparse.csr_array([[0, np.inf], [3, 0]]),
            [1, 2],
            None,
            "infinity in row 0, column 1",
        ),
        (
            ds.Ridge(),
            pd.DataFrame({"c": ["u", "v"], "n": [1, None]}),
            [1, 2],
            None,
            "row 1, column 'n'",
        ),
        (ds.Ridge(), [[1], [1e200], [2]], [1, 2, 3], None, "1e\\+200 in row 1"),
        (ds.LinearRegression(), [[1e-200], [3e-200], [2e-200]], [1, 2, 4], None, "too small"),
        (ds.Ridge(), [[1], [2]], [1, np.inf], None, "y has infinity in row 1"),
        (ds.Ridge(), [[1], [2]], [1, 2], [1, -1], r"negative \(-1\) in row 1"),
        (ds.PoissonRegressor(), [[1], [2]], [1, -3], None, "y is -3 in row 1"),
        (ds.GammaRegressor(), [[1], [2]], [0, 3], None, "y is 0 in row 0"),
    ],
)
def test_bad_input_is_named(model, X, y, weights, message):
    with pytest.raises(ds.DataError, match=message):
        model.fit(X, y, weights)


@pytest.mark.parametrize("row", [0, 77_777])
def test_a_nan_in_a_large_array_is_found(rng, row):
    X = rng.normal(size=(150_000, 40))
    X[row, 5] = np.nan
    with pytest.raises(ds.DataError, match=f"row {row}, column 5"):
        ds.LogisticRegression().fit(X, X[:, 0] > 0)


def test_sorted_rows_and_a_late_category(rng):
    X = np.column_stack((rng.normal(size=(200_000, 20)), np.zeros(200_000)))
    y = draw_target("logistic", X, rng)
    X, y = X[np.argsort(y)], np.sort(y)
    X[-40:, -1], y[-10:] = 1, 0
    assert abs(gap(ds.LogisticRegression().fit(X, y), "logistic", X, y, l2=1 / len(y))) < 1e-7


def peak_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_lasso_on_a_million_sparse_columns(rng):
    X = sparse.random_array((10_000, 1_000_000), density=2e-5, rng=rng, format="csr")
    y = X[:, :20_000].sum(axis=1) + rng.normal(size=10_000) / 10
    alpha = np.abs(X.T @ (y - y.mean())).max() / len(y) / 3
    model = ds.Lasso(alpha)
    ds.Lasso().fit(X[:10, :10], y[:10])
    assert peak_memory(lambda: model.fit(X, y)) < 200e6
    pull = X.T @ (y - model.predict(X)) / len(y) / alpha
    assert np.abs(pull).max() < 1.001
    np.testing.assert_allclose(np.abs(pull[model.coef_ != 0]), 1, atol=1e-3)


def test_quantile_loss_on_three_million_rows(rng):
    X = rng.normal(size=(3_000_000, 1))
    y = 2 * X[:, 0] + rng.normal(size=len(X))
    model = ds.QuantileRegressor(quantile=0.9, alpha=0).fit(X[:50], y[:50])
    assert peak_memory(lambda: model.fit(X, y)) < 2 * X.nbytes
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=1e-5)


def test_a_large_fit_does_not_copy_x(rng):
    X = rng.random((300_000, 100), dtype=np.float32)
    y = X[:, 0] + rng.normal(size=len(X))
    ds.LinearRegression().fit(X[:500], y[:500])
    assert peak_memory(lambda: ds.LinearRegression().fit(X, y)) < 0.1 * X.nbytes


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_unseen_levels_and_reordered_columns(frame):
    model = ds.Ridge().fit(frame({"x": [1, 2, 3, 5], "c": list("abab")}), [1, 4, 3, 7])
    with pytest.warns(ds.DataWarning, match="1 rows of column 'c' .* such as 'z'"):
        found = model.predict(frame({"c": ["b", "z"], "unused": [0, 0], "x": [2, 2]}))
    np.testing.assert_allclose(found, model.intercept_ + model.coef_ @ [[2, 2], [0, 0], [1, 0]])
    with pytest.raises(ds.DataError, match=r"lacks.*x"):
        model.predict(frame({"c": ["a"]}))


@pytest.mark.parametrize("model", [ds.HuberRegressor(), ds.QuantileRegressor(alpha=0)])
def test_a_robust_fit_does_not_care_how_far_an_outlier_is(rng, model):
    X = rng.normal(size=(300, 3))
    y = X.sum(axis=1) + rng.normal(size=300)
    y[7] = 100
    expected = model.fit(X, y).coef_
    y[7] = 9.97e36
    np.testing.assert_allclose(model.fit(X, y).coef_, expected, atol=1e-6)


def test_lasso_on_wide_columns_with_a_common_factor(rng):
    X = rng.normal(size=(100, 2000))
    X += 3 * X[:, :1]
    y = X[:, :5].sum(axis=1) + rng.normal(size=100)
    model = ds.Lasso(0.01).fit(X, y)
    assert model.n_iter_ < 1000
    assert np.abs(X.T @ (y - model.predict(X))).max() / 100 == pytest.approx(0.01, rel=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cell", [1e6, 1e15])
def test_one_wild_cell_in_an_indicator(rng, cell, store):
    X = np.column_stack((rng.normal(size=3000), rng.random(3000) < 0.02))
    y = (X @ (1, 2) + rng.logistic(size=3000) > 0) * 1.0
    without = ds.LogisticRegression().fit(X, y)
    wild = ds.LogisticRegression().fit(store(np.vstack([X, (0, cell)])), np.append(y, 1))
    np.testing.assert_allclose(wild.coef_, without.coef_, atol=1e-3)


def test_a_sparse_index_out_of_range_is_refused():
    X = sparse.csr_array((np.ones(2), np.array([1, 2]), np.array([0, 1, 2])), shape=(2, 2))
    with pytest.raises(ds.DataError, match="indices run from 1 to 2"):
        ds.Ridge().fit(X, [1, 2])


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
@pytest.mark.parametrize(
    "estimator", [ds.LogisticRegression, ds.PoissonRegressor, ds.HuberRegressor]
)
@pytest.mark.parametrize("change", [(0, 1, 1), (1e3, 1e3, 1e3)])
def test_a_warm_start_on_other_data_reaches_its_optimum(rng, estimator, change):
    X = rng.normal(size=(200, 3))
    y = draw_target("multinomial", X, rng) + (estimator is ds.HuberRegressor) * X[:, 0] ** 2
    warm = estimator(warm_start=True, l1_ratio=0.1).fit(X, y).set_params(l1_ratio=0)
    expected = estimator().fit(X * change, y).coef_
    np.testing.assert_allclose(warm.fit(X * change, y).coef_, expected, atol=1e-7)


def test_columns_with_numbers_for_names_are_matched_too(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 2)))
    model = ds.LinearRegression().fit(frame, 3 * frame[0])
    np.testing.assert_allclose(model.predict(frame[[1, 0]]), 3 * frame[0])


@pytest.mark.parametrize(
    "model",
    [
        ds.Ridge([1, 2]),
        ds.ElasticNet(l1_ratio=None),
        ds.LogisticRegression(C="1"),
        ds.Lasso(penalty_factor={0: 1}),
    ],
)
def test_a_parameter_of_the_wrong_type_is_named(model):
    with pytest.raises(ds.OptionError, match=r"alpha|l1_ratio|C must|penalty_factor"):
        model.fit([[1], [2]], [0, 1])


def test_a_class_weight_for_an_unknown_label_is_refused():
    with pytest.raises(ds.OptionError, match="class_weight does not match y"):
        ds.LogisticRegression(class_weight={"yse": 2}).fit([[1], [2]], ["no", "yes"])
