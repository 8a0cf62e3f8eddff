import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster, datasets, metrics

import downslope as ds
from downslope.rows import Block, Rows
from downslope.solvers.unlabelled.silhouette import Silhouettes


def far_group():
    """Nine rows in 60,000, which no even sample would hold, have most of the variance."""
    X = np.random.default_rng(0).normal(size=(60_000, 4))
    X[:6] += 300
    X[6:9] -= 500
    return X


def tiny_groups():
    """Twenty groups of four rows, some of them a thousand times further out than others."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 4))
    X[:80] += (rng.normal(size=(20, 4)) * np.geomspace(30, 30_000, 20)[:, None]).repeat(4, axis=0)
    return X


DATA = {
    "digits": lambda: (datasets.load_digits().data, 10),
    "blobs": lambda: (datasets.make_blobs(20_000, 5, centers=12, random_state=0)[0], 12),
    "far group": lambda: (far_group(), 4),
    "tiny groups": lambda: (tiny_groups(), 22),
}


@pytest.mark.parametrize("name", DATA)
def test_inertia_is_within_a_hundredth_of_scikit_learns(name):
    X, count = DATA[name]()
    ours, theirs = (
        np.mean([kind(count, random_state=seed).fit(X).inertia_ for seed in range(4)])
        for kind in (ds.KMeans, cluster.KMeans)
    )
    assert ours <= 1.01 * theirs


def test_batch_descent_is_lloyds_from_the_same_start():
    X = datasets.load_digits().data + np.random.default_rng(0).random(64)
    ours = ds.KMeans(10, init=X[:10], solver="batch", tol=0).fit(X)
    theirs = cluster.KMeans(10, init=X[:10], tol=0).fit(X)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.inertia_ == pytest.approx(theirs.inertia_) == -ours.score(X)
    assert (np.diff(ours.history_.loss) < 0).all()
    assert ours.history_.loss[-1] == pytest.approx(ours.inertia_ / len(X))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_auto_on_few_rows_takes_lloyds_steps_too(store):
    rng = np.random.default_rng(0)
    X, weights = rng.random((300, 200)) * (rng.random((300, 200)) < 0.1), rng.random(300)
    start = X[:30].reshape(3, 10, -1).mean(axis=1)
    auto, batch = (
        ds.KMeans(3, init=start, solver=solver, tol=0).fit(store(X), sample_weight=weights)
        for solver in ("auto", "batch")
    )
    assert auto.n_iter_ > 3
    np.testing.assert_allclose(auto.history_.loss, batch.history_.loss)
    np.testing.assert_allclose(
        auto.history_.gradient_norm, batch.history_.gradient_norm, atol=1e-12
    )
    np.testing.assert_allclose(auto.cluster_centers_, batch.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "batch", "minibatch"])
def test_each_solver_finds_sorted_blobs_far_from_zero(solver):
    X, truth = datasets.make_blobs(9000, 6, centers=4, shuffle=False, random_state=0)
    model = ds.KMeans(4, solver=solver, n_init=2).fit(X + 1e9)
    assert metrics.adjusted_rand_score(truth, model.labels_) > 0.999
    assert model.inertia_ == pytest.approx(6 * len(X), rel=0.03)
    np.testing.assert_array_equal(model.labels_, model.predict(X + 1e9))


def test_a_far_row_costs_the_history_no_digits():
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[0] += 1e9
    auto, batch = (ds.KMeans(4, init=X[:4], solver=s, tol=0).fit(X) for s in ("auto", "batch"))
    np.testing.assert_allclose(auto.history_.loss, batch.history_.loss)


def test_auto_counts_the_blobs_by_their_silhouette():
    X, _ = datasets.make_blobs(600, 8, centers=5, random_state=0)
    model = ds.KMeans("auto").fit(X)
    assert len(model.cluster_centers_) == 5
    ours = Silhouettes(Rows([Block(X)]), np.ones(8)).of(model.cluster_centers_)
    assert ours == pytest.approx(metrics.silhouette_score(X, model.labels_))


def test_a_centre_with_no_rows_is_moved_to_some():
    X, _ = datasets.make_blobs(300, 2, centers=3, random_state=1)
    model = ds.KMeans(3, init=[X[0], X[0], [1e4, 1e4]]).fit(X)
    assert np.bincount(model.labels_).min() > 30


def test_warns_of_too_few_distinct_rows_or_epochs():
    with pytest.warns(ds.DataWarning, match="Only 2 of the 3"):
        assert ds.KMeans(3).fit([[0.1], [0.1], [0.7], [0.7]]).inertia_ == 0
    with pytest.warns(ds.ConvergenceWarning):
        ds.KMeans(solver="batch", max_iter=1).fit(np.random.default_rng(0).random((500, 2)))


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 0},
        {"init": "best"},
        {"n_init": 0},
        {"tol": -1},
        {"solver": "sgd"},
        {"max_iter": 1.5},
    ],
)
def test_refuses_bad_options(options):
    with pytest.raises(ds.OptionError, match=next(iter(options))):
        ds.KMeans(**options).fit(np.eye(9))
