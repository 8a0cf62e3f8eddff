import multiprocessing
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

import downslope as ds

ESTIMATORS = [
    ds.LinearRegression,
    ds.Ridge,
    ds.Lasso,
    ds.ElasticNet,
    ds.LogisticRegression,
    ds.PoissonRegressor,
    ds.GammaRegressor,
    ds.TweedieRegressor,
    ds.HuberRegressor,
    ds.QuantileRegressor,
]


def problem(n_rows, n_columns=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, 1 + (X[:, 0] + rng.logistic(size=n_rows) > 0)


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator(), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_pipeline_search_and_pickle(estimator):
    X, y = problem(200, 3)
    pipeline = make_pipeline(StandardScaler(), estimator())
    grid = {f"{estimator.__name__.lower()}__fit_intercept": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(restored.predict(X), search.predict(X))


def fit_all(X, y):
    return [estimator().fit(X, y).coef_ for estimator in ESTIMATORS[:-1]]


def test_fits_from_several_threads_agree_and_restore_blas():
    X, y = problem(40_000)
    alone = fit_all(X, y)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        limits = [library["num_threads"] for library in threadpool_info()]
        for together in pool.map(lambda _: fit_all(X, y), range(4)):
            np.testing.assert_equal(together, alone)
        assert [library["num_threads"] for library in threadpool_info()] == limits


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fit_after_a_fork():
    X, y = problem(40_000)
    before = fit_all(X, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.apply_async(fit_all, (X, y)).get(timeout=120), before)


@pytest.mark.parametrize("estimator", [ds.LinearRegression, ds.LogisticRegression, ds.Lasso])
def test_thread_count_changes_no_bit(estimator):
    X, y = problem(120_000, 80)
    one, three = (estimator(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.coef_, three.coef_)
    np.testing.assert_array_equal(one.history_.loss, three.history_.loss)


def test_one_job_does_all_work_on_the_calling_thread():
    X, y = problem(20_000, 300)
    model = ds.Ridge(solver="normal", n_jobs=1).fit(X, y)
    time.sleep(0.3)  # Idle BLAS threads spin for a while before they sleep.
    process, thread = time.process_time(), time.thread_time()
    model.fit(X, y).predict(X)
    assert time.process_time() - process < 1.1 * (time.thread_time() - thread)
