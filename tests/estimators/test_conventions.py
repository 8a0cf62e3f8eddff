import copy
import multiprocessing
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import config_context, linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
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


def test_coefficients_may_be_set_by_hand():
    X, y = problem(100, 3)
    fitted, model = ds.LogisticRegression().fit(X, y), ds.LogisticRegression(warm_start=True)
    model.coef_, model.intercept_, model.classes_ = fitted.coef_, fitted.intercept_, fitted.classes_
    np.testing.assert_array_equal(model.predict_proba(X), fitted.predict_proba(X))
    assert copy.deepcopy(model).partial_fit(X, y).score(X, y) > 0.6
    assert model.fit(X, y).n_iter_ < fitted.n_iter_


@pytest.mark.parametrize("name", ["fit_intercept", "positive", "warm_start"])
def test_text_is_not_taken_for_true(name):
    with pytest.raises(ds.OptionError, match=f"{name} must be True or False"):
        ds.Ridge(**{name: "False"}).fit(*problem(10, 2))


@pytest.mark.parametrize("cv", [None, GroupKFold(2)])
def test_routed_groups_reach_the_splitters_that_ask_for_them(cv):
    X, y = problem(90, 3)
    routed = {"params": {"groups": np.arange(90) % 6}, "cv": GroupKFold(2)}
    with config_context(enable_metadata_routing=True):
        ours, theirs = (
            cross_val_score(library.LassoCV(alphas=5, cv=cv, tol=1e-10), X, y, **routed)
            for library in (ds, linear_model)
        )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_a_routed_offset_reaches_fit_and_score():
    X, y = problem(90, 3)
    offset, halves = X[:, 0] / 4, [(np.arange(45), np.arange(45, 90))]
    with config_context(enable_metadata_routing=True):
        model = ds.PoissonRegressor().set_fit_request(offset=True).set_score_request(offset=True)
        (score,) = cross_val_score(model, X, y, cv=halves, params={"offset": offset})
    model.fit(X[:45], y[:45], offset=offset[:45])
    assert score == model.score(X[45:], y[45:], offset=offset[45:])


def test_score_follows_a_subclass_that_predicts_its_own_way():
    class Contrary(ds.LogisticRegression):
        def predict(self, X):
            return 3 - super().predict(X)

    X, y = problem(100, 3)
    plain = ds.LogisticRegression().fit(X, y).score(X, y)
    assert Contrary().fit(X, y).score(X, y) == pytest.approx(1 - plain)
