import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import check_estimator

import downslope as ds

SEARCHES = [ds.RidgeCV, ds.LassoCV, ds.ElasticNetCV, ds.LogisticRegressionCV]


def table(n_rows=90, n_columns=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, 1.0 * (X[:, 0] + rng.logistic(size=n_rows) > 0), rng


def chosen(model):
    return model.C_ if hasattr(model, "C_") else model.alpha_


@pytest.mark.filterwarnings("ignore::downslope.DataWarning", "ignore:The least populated class")
@pytest.mark.parametrize(
    "model",
    [
        ds.RidgeCV(),
        ds.RidgeCV(cv=2),
        ds.LassoCV(),
        ds.ElasticNetCV(alphas=10),
        ds.LogisticRegressionCV(Cs=2, cv=2),
    ],
    ids=repr,
)
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed


@pytest.mark.parametrize("search", SEARCHES)
def test_weights_equal_copies_when_folds_keep_copies_together(search):
    X, y, rng = table()
    counts, groups = rng.integers(0, 4, len(y)), np.arange(len(y)) % 3
    weighted = search(cv=GroupKFold(3)).fit(X, y, counts, groups=groups)
    X, y, groups = (array.repeat(counts, axis=0) for array in (X, y, groups))
    copied = search(cv=GroupKFold(3)).fit(X, y, groups=groups)
    assert chosen(weighted) == pytest.approx(chosen(copied))
    assert_allclose(weighted.coef_, copied.coef_, atol=1e-8)


@pytest.mark.parametrize("shape", [(90, 4), (30, 400)])
@pytest.mark.parametrize("search", SEARCHES)
def test_every_storage_gives_the_same_choice(search, shape):
    X, y, rng = table(*shape)
    X = X.astype(np.float32)
    colours = rng.integers(0, 3, len(y))
    frame = pd.DataFrame(X).add_prefix("x")
    frame.insert(0, "colour", pd.Categorical(colours))
    dense = np.column_stack((colours[:, None] == np.arange(3), X))
    options = {"Cs": 3} if search is ds.LogisticRegressionCV else {"alphas": (0.3, 0.1, 0.03)}
    expected = search(**options).fit(dense.astype(float), y)
    for stored in (dense, np.asfortranarray(dense), sparse.csc_array(dense), frame):
        model = pickle.loads(pickle.dumps(search(**options).fit(stored, y)))
        assert chosen(model) == chosen(expected)
        assert_allclose(model.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("search", SEARCHES)
def test_thread_count_changes_no_bit(search):
    X, y, _ = table(12_000, 60)
    one, three = (search(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.coef_, three.coef_)


@pytest.mark.parametrize("shape", [(90, 4), (30, 400)])
@pytest.mark.parametrize("value", [np.nan, 1e200])
@pytest.mark.parametrize("search", SEARCHES)
def test_a_bad_cell_is_named_by_its_true_row(search, value, shape):
    X, y, _ = table(*shape)
    X[27, 2] = value
    with pytest.raises(ds.DataError, match="row 27, column 2"):
        search().fit(X, y)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (ds.LassoCV(alphas=0), "alphas"),
        (ds.LassoCV(alphas=[1, -1]), "alphas"),
        (ds.LassoCV(eps=0), "eps"),
        (ds.LassoCV(cv="five"), "cv"),
        (ds.LassoCV(cv=500), "cv cannot split"),
        (ds.LassoCV(cv=GroupKFold()), "groups"),
        (ds.LassoCV(cv=[]), "no fold"),
        (ds.ElasticNetCV(l1_ratio=[0.5, 2]), "l1_ratio"),
        (ds.RidgeCV(alphas=[0, 1]), "above 0"),
        (ds.RidgeCV(positive=True), "cv=5"),
        (ds.RidgeCV(cv=3, store_cv_results=True), "cv=None"),
        (ds.LogisticRegressionCV(Cs=[0]), "Cs"),
        (ds.LogisticRegressionCV(scoring="nonsense"), "scoring"),
    ],
    ids=repr,
)
def test_bad_options_are_named(model, words):
    X, y, _ = table()
    with pytest.raises((ds.OptionError, ds.DataError), match=words):
        model.fit(X, y)
    assert not hasattr(model, "coef_")
