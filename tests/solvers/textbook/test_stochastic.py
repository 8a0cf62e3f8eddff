import numpy as np
import pytest
from scipy import sparse

import downslope as ds
from tests.solvers.textbook.helpers import by_hand, line


def coef(X, y, sample_weight=None, **options):
    options = {"solver": "sgd", "max_iter": 2, "tol": None} | options
    return ds.LinearRegression(**options).fit(X, y, sample_weight).coef_


@pytest.mark.parametrize("n_rows", [100, 60_000])
def test_the_seed_decides_the_run_and_the_threads_do_not(n_rows):
    X, y = line(n_rows, 40)
    assert np.array_equal(coef(X, y, n_jobs=1), coef(X, y, n_jobs=2))
    assert not np.array_equal(coef(X, y), coef(X, y, random_state=1))


@pytest.mark.parametrize("stored", [np.asfortranarray, sparse.csr_array])
def test_storage_changes_no_step(stored):
    X, y = line()
    np.testing.assert_allclose(coef(stored(X), y), coef(X, y), rtol=1e-9)


def test_batches_run_across_loads():
    X, y = line(20_000, 3)
    options = {"solver": "minibatch", "learning_rate": 0.01, "scale": False, "shuffle": False}
    expected = by_hand(X, y, [0.01] * 2, 3000)[-1, :-1]
    np.testing.assert_allclose(coef(X, y, batch_size=3000, **options), expected)


def test_a_row_of_weight_zero_is_not_visited():
    X, y = line()
    kept = np.arange(len(y)) % 3 > 0
    found = coef(X, np.where(kept, y, 1e9), 5.0 * kept, learning_rate=0.01)
    np.testing.assert_allclose(found, coef(X[kept], y[kept], learning_rate=0.01))


def test_a_set_rate_is_said_to_hover():
    with pytest.warns(ds.ConvergenceWarning, match="hover"):
        model = ds.LinearRegression(solver="sgd", learning_rate=0.02, max_iter=50).fit(*line())
    assert not model.converged_


@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
def test_divergence_names_a_rate_that_works(solver):
    X, y = line(2000)
    with pytest.raises(ds.DivergenceError, match="stable rate is about") as caught:
        coef(X, y, solver=solver, learning_rate=5.0)
    limit = caught.value.stable_rate
    assert abs(coef(X, y, solver=solver, learning_rate=limit / 2, max_iter=20)).max() < 10
    with pytest.raises(ds.DivergenceError):
        coef(X, y, solver=solver, learning_rate=4 * limit, max_iter=20)
