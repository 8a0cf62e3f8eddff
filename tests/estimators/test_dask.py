"""Dask arrays and frames give the model that the same rows give in memory."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import downslope as ds
from downslope.estimators import partitions

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

rng = np.random.default_rng(0)
X = rng.normal(size=(1200, 4)) + np.array([0, 5, -2, 1e4])
SCORES = (X - X.mean(axis=0)) @ [1.0, -0.5, 0.2, 0.3]
X, SCORES = X[np.argsort(SCORES)], np.sort(SCORES)
Y = SCORES + rng.normal(size=len(X))
LABELS = np.array(["low", "middle", "top"])[np.digitize(Y, [0, 3])]
WEIGHTS = rng.integers(0, 3, len(X)) * (np.arange(len(X)) >= 300)
FRAME = pd.DataFrame(
    {
        "town": np.where(np.arange(len(X)) > 1190, "Aa", rng.choice(["Oslo", "Bern"], len(X))),
        "a": X[:, 0],
        "size": pd.Categorical(rng.choice([2, 10], len(X))),
        "b": rng.integers(0, 9, len(X)),
    }
)


@pytest.fixture(params=["no cluster", "cluster"])
def scheduler(request):
    if request.param == "cluster":
        with request.getfixturevalue("client").as_current():
            assert partitions.current_place().is_remote
            yield
    else:
        yield


def assert_same(found, expected):
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(found.intercept_, expected.intercept_, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ds.LinearRegression(), np.column_stack([Y, SCORES])),
        (ds.Lasso(0.1), Y),
        (ds.PoissonRegressor(), np.floor(np.exp(Y / 3))),
        (ds.LogisticRegression(class_weight="balanced"), LABELS),
    ],
    ids=lambda value: type(value).__name__,
)
def test_arrays_give_the_same_model_and_predictions(scheduler, model, y):
    lazy_X, lazy_y = da.from_array(X, (300, 2)), da.from_array(y, 500)
    found, expected = clone(model).fit(lazy_X, lazy_y, WEIGHTS), clone(model).fit(X, y, WEIGHTS)
    assert_same(found, expected)
    predicted = found.predict(lazy_X)
    assert isinstance(predicted, da.Array)
    assert predicted.shape == y.shape
    assert predicted.compute() == pytest.approx(found.predict(X))
    assert found.score(lazy_X, lazy_y) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ds.RidgeCV(), Y),
        (ds.LassoCV(alphas=4, cv=2), Y),
        (ds.LogisticRegressionCV(Cs=2, cv=2), Y > 0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_search_chooses_the_same_penalty(client, model, y):
    with client.as_current():
        found = clone(model).fit(da.from_array(X, (600, 4)), da.from_array(y, 600))
    assert_same(found, clone(model).fit(X, y))


def test_frames_find_a_level_that_only_the_last_partition_has(scheduler):
    table = dd.from_pandas(FRAME.assign(y=Y > 0), npartitions=4)
    features = table.drop(columns="y")
    found, expected = (
        ds.LogisticRegression().fit(features, table.y),
        ds.LogisticRegression().fit(FRAME, Y > 0),
    )
    assert found.coef_names_ == expected.coef_names_
    assert_same(found, expected)
    np.testing.assert_allclose(
        found.predict_proba(features).compute(), expected.predict_proba(FRAME)
    )
    assert found.score(features, table.y) == expected.score(FRAME, Y > 0)


def test_standard_errors_are_the_same(scheduler):
    lazy = dd.from_pandas(FRAME, npartitions=3)
    with pytest.warns(ds.DataWarning):
        model = ds.LinearRegression().fit(lazy, Y)
    assert str(model.summary(lazy, Y)) == str(model.summary(FRAME, Y))


def test_sparse_chunks_offsets_and_empty_partitions(scheduler):
    chunks = ((400, 0, 800), 3)
    lazy = da.from_array(X[:, :3], chunks).map_blocks(sparse.csr_matrix)
    found = ds.Ridge().fit(lazy, Y, offset=da.from_array(SCORES))
    assert_same(found, ds.Ridge().fit(X[:, :3], Y, offset=SCORES))
    np.testing.assert_allclose(
        found.predict(lazy, SCORES).compute(), found.predict(X[:, :3], SCORES)
    )


def test_validation_rows_are_watched(scheduler):
    lazy, options = da.from_array(X, (400, 4)), {"solver": "batch", "max_iter": 3, "tol": None}
    found = ds.Ridge(**options).fit(lazy, Y, X_val=lazy[:500], y_val=Y[:500])
    expected = ds.Ridge(**options).fit(X, Y, X_val=X[:500], y_val=Y[:500])
    np.testing.assert_allclose(found.history_.validation_loss, expected.history_.validation_loss)
    assert (
        len(ds.Ridge(validation_fraction=0.2, **options).fit(lazy, Y).history_.validation_loss) == 3
    )


def test_faults_are_named_by_their_row_in_the_whole(scheduler):
    lazy, holed = da.from_array(X, (400, 4)), np.where(np.arange(len(Y)) == 901, np.nan, Y)
    with pytest.raises(ds.DataError, match="y has NaN in row 901"):
        ds.Ridge().fit(lazy, holed)
    with pytest.raises(ds.DataError, match="NaN in row 901, column 1"):
        ds.Ridge().fit(da.from_array(np.column_stack([Y, holed]), (400, 2)), Y)
    with pytest.raises(ds.DataError, match="1,200 rows, but y has 1,199"):
        ds.Ridge().fit(lazy, Y[1:])
    with pytest.raises(ds.DataError, match="only one class"):
        ds.LogisticRegression().fit(lazy, np.ones(len(Y)))


def test_rows_of_a_shuffled_frame_stay_with_their_targets():
    table = dd.from_pandas(FRAME[["a", "b"]].assign(y=Y), npartitions=6).shuffle("b", npartitions=2)
    features, expected = table[["a"]], ds.Ridge().fit(FRAME[["a"]], Y)
    model = ds.Ridge().fit(features, table.y)
    assert model.score(features, table.y) == pytest.approx(expected.score(FRAME[["a"]], Y))
    with pytest.raises(ds.DataError, match="persist"):
        model.fit(features.to_dask_array(lengths=True), table.y.to_dask_array(lengths=True))
    with pytest.raises(ds.DataError, match="persist"):
        ds.RidgeCV().fit(features, table.y, table.b + 1)
    table = table.persist()
    assert_same(model.fit(*(table[c].to_dask_array(lengths=True) for c in (["a"], "y"))), expected)


def test_sequential_solvers_are_refused_on_a_cluster(client):
    with client.as_current(), pytest.raises(ds.OptionError, match="solver 'auto'"):
        ds.LinearRegression(solver="sgd").fit(da.from_array(X, (400, 4)), Y)


def test_a_worker_killed_mid_fit_changes_nothing(client):
    def kill_one(epoch):
        if epoch.epoch == 2:
            holder = next(address for address, keys in client.has_what().items() if keys)
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)

    options = {"solver": "batch", "max_iter": 5, "tol": None}
    with client.as_current():
        lazy, before = da.from_array(X, (300, 4)), set(client.nthreads())
        calm = ds.LogisticRegression(**options).fit(lazy, LABELS)
        struck = ds.LogisticRegression(callback=kill_one, **options).fit(lazy, LABELS)
    client.wait_for_workers(2)
    assert set(client.nthreads()) != before
    np.testing.assert_array_equal(struck.coef_, calm.coef_)
