import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import downslope as ds

METHODS = {ds.PCA: "transform", ds.KMeans: "predict", ds.AnomalyDetector: "score_samples"}


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
@pytest.mark.parametrize("estimator", METHODS)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator(), on_fail=None, on_skip=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("estimator", METHODS)
def test_thread_count_changes_no_bit(estimator):
    X = np.random.default_rng(0).normal(size=(70_000, 12))
    one, three = (getattr(estimator(n_jobs=n).fit(X), METHODS[estimator])(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("estimator", METHODS)
def test_a_dask_array_gives_the_same_answers_lazily(estimator, client):
    da = pytest.importorskip("dask.array")
    X = np.random.default_rng(0).normal(size=(900, 3)).cumsum(axis=1)
    expected = getattr(estimator().fit(X), METHODS[estimator])(X)
    with client.as_current():
        chunked = da.from_array(X, chunks=(300, 3))
        found = getattr(estimator().fit(chunked), METHODS[estimator])(chunked)
        assert isinstance(found, da.Array)
        np.testing.assert_allclose(found.compute(scheduler=client), expected, atol=1e-9)
