"""Every form of X and y gives what the plain arrays give."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, special
from sklearn import metrics

import downslope as ds

# Below and above the size at which rows are shared among threads.
SIZES = [50, 40_000]
FORMS = {
    "lists": lambda frame: frame.to_numpy(float).tolist(),
    "objects": lambda frame: frame.to_numpy(object),
    "sparse": lambda frame: sparse.csr_array(frame.to_numpy(float)),
    "mixed": lambda frame: frame,
    "one block": lambda frame: pd.DataFrame(frame.to_numpy(float), columns=frame.columns),
    "nullable": lambda frame: frame.convert_dtypes(),
    "sparse column": lambda frame: frame.astype({"count": pd.SparseDtype(int)}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
}


def table(n_rows):
    rng = np.random.default_rng(0)
    size, count = rng.normal(size=n_rows), rng.poisson(2, n_rows)
    frame = pd.DataFrame({"size": size, "count": count, "flag": rng.random(n_rows) < 0.3})
    return frame, size + count / 3 + rng.normal(size=n_rows)


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_x(form, n_rows):
    frame, y = table(n_rows)
    X, given, Y = frame.to_numpy(float), FORMS[form](frame), np.column_stack((y, y**2))
    model = ds.Ridge().fit(X, Y)
    np.testing.assert_allclose(model.predict(given), X @ model.coef_.T + model.intercept_)
    if form not in ("sparse", "objects"):
        np.testing.assert_allclose(ds.Ridge().fit(given, Y).coef_, model.coef_)


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("form", ["mixed", "nullable", "polars"])
def test_frames_are_matched_by_name_and_an_empty_cell_is_named(form, n_rows):
    frame, y = table(n_rows)
    model = ds.Ridge().fit(frame, y)
    shuffled = frame[["flag", "size", "count"]].assign(extra="text")
    np.testing.assert_allclose(model.predict(FORMS[form](shuffled)), model.predict(frame))
    shuffled.loc[n_rows - 1, "size"] = np.nan
    with pytest.raises(ds.DataError, match=f"row {n_rows - 1:,}.*'size'|row {n_rows - 1}.*'size'"):
        model.predict(FORMS[form](shuffled))


@pytest.mark.parametrize("X", [[[1, 2], [3]], [[1, 2], "12"], [[1, 2], {0: 1, 1: 2}], [[], []]])
def test_lists_that_are_no_matrix_are_refused(X):
    with pytest.raises(ds.DataError):
        ds.Ridge().fit(X, [1, 2])


def test_repeated_sparse_entries_are_summed():
    X = sparse.csr_array(([1.0, 2.0, 4.0, 1.0], [0, 0, 0, 0], [0, 2, 3, 4]), shape=(3, 1))
    model = ds.LinearRegression().fit(X, [6, 8, 2])
    np.testing.assert_allclose(model.predict(X), [6, 8, 2])
    np.testing.assert_allclose(model.predict(X, offset=[1, 1, 1]), [7, 9, 3])
    assert X.nnz == 4


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("classes", [["yes", "no"], ["b", "c", "a"], [7, 0, 3], [0, 1, 2], [-1, 1]])
def test_forms_of_labels(classes, n_rows):
    frame, y = table(n_rows)
    X, weights = frame.to_numpy(float), frame["count"].to_numpy()
    labels = np.array(classes)[np.digitize(y, [0, 1.5][: len(classes) - 1])]
    model = ds.LogisticRegression().fit(X, labels)
    assert model.classes_.tolist() == sorted(classes)
    scores = X @ model.coef_.T + model.intercept_
    scores = np.hstack((0 * scores, scores)) if len(classes) == 2 else scores
    np.testing.assert_allclose(model.predict_proba(X), special.softmax(scores, axis=1))
    np.testing.assert_allclose(model.predict_log_proba(X), special.log_softmax(scores, axis=1))
    predicted = model.classes_[scores.argmax(axis=1)]
    np.testing.assert_array_equal(model.predict(X), predicted)
    expected = metrics.accuracy_score(labels, predicted, sample_weight=weights)
    series = pd.Series(labels)
    for given in (labels.tolist(), series, series.astype("category"), pl.Series(labels)):
        assert model.score(X, given, weights) == pytest.approx(expected)
        assert ds.LogisticRegression().fit(X, given).classes_.tolist() == sorted(classes)
    some = labels == classes[0]
    assert model.score(X[some], labels[some]) == np.mean(predicted[some] == classes[0])


@pytest.mark.parametrize("n_rows", SIZES)
def test_scores_of_regressors(n_rows):
    frame, y = table(n_rows)
    weights, Y = frame["count"], np.column_stack((y, y**2, np.ones(n_rows)))
    model = ds.Ridge().fit(frame, Y * (1, 1, 2))
    expected = metrics.r2_score(Y, model.predict(frame), sample_weight=weights)
    assert model.score(frame, Y, weights) == pytest.approx(expected)
    with pytest.raises(ds.DataError, match="y has 1 columns, but the model predicts 3"):
        model.score(frame, y)
    model = ds.GammaRegressor().fit(frame, Y[:, 1])
    expected = metrics.d2_tweedie_score(y**2, model.predict(frame), sample_weight=weights, power=2)
    assert model.score(frame, Y[:, [1]], weights) == pytest.approx(expected)


def test_tiny_probabilities_keep_their_digits():
    model = ds.LogisticRegression().fit([[-1.0], [1.0]], [0, 1])
    X = np.array([[-1e4], [-300], [300], [1e4]])
    log_odds = model.decision_function(X)
    expected = special.expit(np.column_stack((-log_odds, log_odds)))
    np.testing.assert_allclose(model.predict_proba(X), expected, rtol=1e-14)


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_an_unseen_level_is_reported_at_the_callers_line(method):
    model = ds.LogisticRegression().fit(pd.DataFrame({"kind": ["a", "b"]}), [0, 1])
    with pytest.warns(ds.DataWarning, match="never saw") as caught:
        getattr(model, method)(pd.DataFrame({"kind": ["c"]}))
    assert caught[0].filename == __file__
