"""Warm starts, callbacks, validation rows and early stopping."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import downslope as ds
from tests.solvers.textbook.helpers import SOLVERS, line

every_solver = pytest.mark.parametrize("solver", SOLVERS)


@every_solver
@pytest.mark.parametrize("estimator", [ds.Ridge(), ds.Lasso(0.1), ds.HuberRegressor()])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimizer": "momentum", "validation_fraction": 0.2},
        {"optimizer": "adam", "learning_rate": 0.01, "schedule": "inverse-time"},
        {"learning_rate": "search"},
    ],
)
def test_stopping_saving_and_resuming_equals_one_run(solver, estimator, options):
    X, y = line()
    model = clone(estimator).set_params(solver=solver, tol=None, warm_start=True, **options)
    whole = clone(model).set_params(max_iter=40).fit(X, y)
    model = pickle.loads(pickle.dumps(model.set_params(max_iter=7).fit(X, y)))
    model.set_params(max_iter=33).fit(X, y)
    assert np.array_equal(model.coef_, whole.coef_) and model.n_iter_ == 40
    for name in whole.history_.keys():  # noqa: SIM118
        np.testing.assert_allclose(model.history_[name], whole.history_[name], rtol=1e-12)


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
def test_a_warm_start_on_a_new_problem_begins_at_the_old_model(solver):
    X, y = line()
    model = ds.Lasso(0.1, solver=solver, warm_start=True).fit(X, y)
    before = model.coef_
    model.set_params(alpha=0.05).fit(2 * X, y)
    np.testing.assert_allclose(model.history_.coef[0, 0], before)
    np.testing.assert_allclose(model.coef_, ds.Lasso(0.05).fit(2 * X, y).coef_, atol=2e-3)
    with pytest.raises(ds.DataError, match="warm_start needs"):
        model.fit(X[:, :2], y)


@pytest.mark.parametrize("solver", ["auto", *SOLVERS])
def test_a_callback_sees_each_epoch_and_can_stop(solver):
    X, y = line()
    seen = []
    model = ds.LinearRegression(solver=solver, tol=None)
    model.set_params(callback=lambda epoch: seen.append(epoch) or epoch.epoch == 3).fit(X, y)
    assert [epoch.epoch for epoch in seen] == [1, 2, 3] and model.n_iter_ == 3
    assert np.array_equal(seen[-1].coef[0], model.coef_)
    assert seen[-1].loss == pytest.approx(np.mean((model.predict(X) - y) ** 2))


@every_solver
def test_early_stopping_restores_the_best_epoch(solver):
    X, y = line(400, 14, seed=2)
    y = X[:, 0] + 3 * np.random.default_rng(0).normal(size=len(y))
    X_val, y_val = X[25:], y[25:]
    model = ds.LinearRegression(solver=solver, learning_rate=0.003, early_stopping=True, patience=4)
    history = model.fit(X[:25], y[:25], X_val=X_val, y_val=y_val).history_
    errors = history.coef[:, 0] @ X_val.T + history.intercept - y_val
    np.testing.assert_allclose(history.validation_loss, (errors**2).mean(axis=1))
    best = history.validation_loss.argmin()
    assert 0 < best == model.n_iter_ - 4 and not model.converged_
    np.testing.assert_allclose(model.coef_, history.coef[best, 0])


def test_held_out_rows_are_not_learned_from():
    X, y = np.eye(40), np.arange(1.0, 41)
    with pytest.warns(ds.DataWarning, match="Constant"):
        model = ds.Ridge(1e-3, validation_fraction=0.25, fit_intercept=False).fit(X, y)
    held_out = model.coef_ == 0
    assert held_out.sum() == 10
    assert model.history_.validation_loss[-1] == pytest.approx(np.mean(y[held_out] ** 2))


def test_a_rare_class_keeps_a_training_row():
    X, y = line(41)[0], np.array(["a"] * 20 + ["b"] * 20 + ["c"])
    model = ds.LogisticRegression(validation_fraction=0.9, tol=1e-3).fit(X, y)
    assert np.isfinite(model.history_.validation_loss).all() and len(model.classes_) == 3


def test_validation_rows_may_be_stored_otherwise():
    X, y = line()
    X[:, 2] += 1e6

    def losses(X, X_val):
        model = ds.LinearRegression(max_iter=3, tol=None, learning_rate=0.1)
        return model.fit(X, y, X_val=X_val, y_val=y).history_.validation_loss

    for pair in [(sparse.csr_array(X), X), (X, sparse.csr_array(X))]:
        np.testing.assert_allclose(losses(*pair), losses(X, X))


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (ds.Ridge(validation_fraction=1), {}, "between 0 and 1"),
        (ds.Ridge(validation_fraction=0.001), {}, "holds out none"),
        (ds.Ridge(solver="normal", early_stopping=True), {}, "no epochs"),
        (ds.Ridge(callback=3), {}, "callback must be"),
        (ds.RidgeCV(early_stopping=True), {}, "runs many fits"),
        (ds.Ridge(), {"X_val": np.ones((1, 4))}, "both"),
        (ds.Ridge(), {"X_val": np.full((1, 4), np.nan), "y_val": [1]}, "X_val has NaN"),
    ],
)
def test_refusals(model, keywords, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*line(), **keywords)


def test_starts_and_callbacks_use_the_order_of_coef():
    X, y = line()
    frame = pd.DataFrame({"kind": pd.Categorical(np.where(X[:, 1] > 0, "a", "b")), "x": X[:, 0]})
    seen = []
    model = ds.Ridge(init=[1, 2, 3, 4], learning_rate=1e-12, max_iter=1, tol=None)
    np.testing.assert_allclose(clone(model).partial_fit(frame, y).coef_, [1, 2, 3])
    model.set_params(callback=seen.append).fit(frame, y)
    np.testing.assert_allclose([model.coef_, seen[0].coef[0]], [[1, 2, 3]] * 2)
