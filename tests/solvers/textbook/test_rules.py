"""Every rule and schedule against NumPy, step for step."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import downslope as ds
from downslope.solvers import Descent, solve
from downslope.solvers.options import OPTIMIZERS
from downslope.solvers.textbook.skipped import after_skipping
from tests.solvers.textbook.helpers import SOLVERS, by_hand, line, problem, wide_sparse

AS_WRITTEN = {"tol": None, "scale": False, "shuffle": False, "max_iter": 6}
SIZES = {"batch": 10**6, "minibatch": 32, "sgd": 1}


def path_of(result):
    last = np.append(result.coef, result.intercept)
    if result.history.coef is None:
        return last[None]
    return np.vstack((np.hstack((result.history.coef[:, 0], result.history.intercept)), last))


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_rules(solver, optimizer, stored):
    X, y = line()
    descent = Descent(solver=solver, optimizer=optimizer, learning_rate=0.002, **AS_WRITTEN)
    result = solve(problem(X, y, l2=0.1, stored=stored), descent)
    expected = by_hand(X, y, [0.002] * 6, SIZES[solver], optimizer, l2=0.1)
    np.testing.assert_allclose(path_of(result), expected, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize(
    ("l1", "l2", "positive"), [(0, 0, False), (0, 0.3, False), (0.02, 0, False), (0.02, 0.3, True)]
)
@pytest.mark.parametrize("solver", SOLVERS)
def test_skipping_absent_columns_changes_no_step(solver, l1, l2, positive):
    X = wide_sparse()
    y = X @ np.cos(np.arange(X.shape[1]))
    descent = Descent(solver=solver, learning_rate=0.01, **AS_WRITTEN)
    result = solve(problem(X, y, "squared", l1, l2, positive, sparse.csr_array), descent)
    lowest = 0.0 if positive else -np.inf
    expected = by_hand(X, y, [0.01] * 6, SIZES[solver], "plain", l1, l2, lowest)[-1]
    np.testing.assert_allclose(path_of(result)[-1], expected, rtol=1e-8, atol=1e-13)


@numba.njit
def skip(position, count, rate, steady, l2, l1, lowest):
    return after_skipping(position, count, rate, steady, l2, l1, lowest)


@given(
    st.floats(-3, 3),
    st.integers(0, 300),
    st.floats(-1, 1),
    st.sampled_from([0.0, 1e-9, 0.2, 15.0]),
    st.sampled_from([0.0, 0.05, 0.7]),
    st.booleans(),
)
def test_the_closed_form_equals_the_steps(position, count, steady, l2, l1, positive):
    lowest = 0.0 if positive else -np.inf
    position = expected = max(position, lowest)
    for _ in range(count):
        moved = expected - 0.1 * (steady + l2 * expected)
        expected = max(lowest, np.sign(moved) * max(abs(moved) - 0.1 * l1, 0))
    assert skip(position, count, 0.1, steady, l2, l1, lowest) == pytest.approx(expected, abs=1e-9)


EPOCHS = np.arange(6)


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"schedule": "inverse-time", "decay": 0.5}, 1 / (1 + 0.5 * EPOCHS)),
        ({"schedule": "exponential", "decay": 0.5}, np.exp(-0.5 * EPOCHS)),
        ({"schedule": "cosine"}, (1 + np.cos(np.pi * EPOCHS / 6)) / 2),
        ({"learning_rate": lambda epoch: 0.01 / (1 + epoch**2)}, 1 / (1 + EPOCHS**2)),
    ],
)
@pytest.mark.parametrize("solver", SOLVERS)
def test_schedules(solver, options, shares):
    X, y = line()
    descent = Descent(solver=solver, **AS_WRITTEN, **{"learning_rate": 0.01} | options)
    result = solve(problem(X, y), descent)
    np.testing.assert_allclose(result.history.step, 0.01 * shares)
    np.testing.assert_allclose(path_of(result), by_hand(X, y, 0.01 * shares, SIZES[solver]))


def test_a_schedule_must_give_rates():
    with pytest.raises(ds.OptionError, match=r"gave -1 for epoch 0"):
        ds.LinearRegression(learning_rate=lambda epoch: -1).fit(*line())


def test_scaling_is_descent_on_standardised_columns():
    X, y = line()
    X = X * [1, 100, 0.01, 1] + [0, 0, 5, 1e6]
    options = AS_WRITTEN | {"scale": True, "learning_rate": 0.01, "batch_size": 7}
    model = ds.LinearRegression(**options).fit(X, y)
    expected = by_hand((X - X.mean(axis=0)) / X.std(axis=0), y, [0.01] * 6, 7)[-1]
    np.testing.assert_allclose(model.coef_ * X.std(axis=0), expected[:-1], rtol=1e-7)


@pytest.mark.parametrize("scale", [True, False])
def test_starting_points(scale):
    def first(**options):
        model = ds.LinearRegression(
            learning_rate=1e-3, max_iter=1, tol=None, scale=scale, **options
        )
        history = model.fit(*line()).history_
        return np.append(history.coef[0], history.intercept[0])

    assert not first().any()
    np.testing.assert_allclose(first(init=np.arange(1, 6)), [1, 2, 3, 4, 5])
    np.testing.assert_allclose(first(init=[1, 2, 3, 4]), [1, 2, 3, 4, 0], atol=1e-15)
    assert np.array_equal(first(init="random"), first(init="random"))
    assert (first(init="random") != first(init="random", random_state=1)).all()
    with pytest.raises(ds.OptionError, match="init needs 4 coefficients"):
        first(init=[1, 2])
