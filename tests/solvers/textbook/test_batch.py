import numpy as np
import pytest

import downslope as ds
from tests.solvers.textbook.helpers import FIVE_X, FIVE_Y, by_hand, line


def five_houses(rate, epochs, **options):
    model = ds.LinearRegression(solver="batch", scale=False, tol=None, **options)
    return model.set_params(learning_rate=rate, max_iter=epochs).fit(FIVE_X, FIVE_Y)


@pytest.mark.parametrize(
    ("rate", "epochs", "slope", "intercept", "last_loss"),
    [
        (0.001, 1000, 4.1737, 2.4481, 2.0038),
        (0.005, 1000, 4.0150, 4.7802, 0.0149),
        (0.001, 10**6, 4.0, 5.0, 0.0),
    ],
)
def test_the_five_houses(rate, epochs, slope, intercept, last_loss):
    model = five_houses(rate, epochs)
    found = model.coef_[0], model.intercept_, model.history_.loss[-1]
    assert found == pytest.approx((slope, intercept, last_loss), abs=5e-5)
    assert model.n_iter_ == len(model.history_.coef) == epochs
    assert not model.converged_


def test_the_history_describes_where_each_epoch_started():
    history, path = five_houses(0.001, 20).history_, by_hand(FIVE_X, FIVE_Y, [0.001] * 19, 5)
    errors = path[:, :1] * FIVE_X.T + path[:, 1:] - FIVE_Y
    np.testing.assert_allclose(history.loss, (errors**2).mean(axis=1))
    slopes = 2 * (errors * FIVE_X.T).mean(axis=1), 2 * errors.mean(axis=1)
    np.testing.assert_allclose(history.gradient_norm, np.hypot(*slopes))
    assert (history.step == 0.001).all()


@pytest.mark.parametrize(("rate", "epochs"), [(0.01, 1000), (0.01, 2), (0.00664, 50), (1e300, 5)])
def test_divergence_names_the_largest_stable_rate(rate, epochs):
    with pytest.raises(ds.DivergenceError, match=r"stable rate is 0\.00663") as caught:
        five_houses(rate, epochs)
    assert 1 <= len(caught.value.history) <= 50
    assert np.isfinite(caught.value.history.loss).all()


@pytest.mark.parametrize("optimizer", ["plain", "momentum", "nesterov"])
def test_the_stable_rate_is_sharp(optimizer):
    with pytest.raises(ds.DivergenceError) as caught:
        five_houses(1.0, 100, optimizer=optimizer)
    limit = caught.value.stable_rate
    below = five_houses(0.99 * limit, 20_000, optimizer=optimizer)
    assert below.coef_[0] == pytest.approx(4)
    with pytest.raises(ds.DivergenceError):
        five_houses(1.01 * limit, 20_000, optimizer=optimizer)


@pytest.mark.parametrize("scale", [True, False])
def test_defaults_find_the_line(scale):
    model = ds.LinearRegression(solver="batch", scale=scale).fit(FIVE_X, FIVE_Y)
    assert (model.coef_[0], model.intercept_) == pytest.approx((4, 5), abs=1e-5)
    assert model.converged_


def test_running_out_of_epochs_says_how_far_off_it_is():
    X, y = line()
    with pytest.warns(ds.ConvergenceWarning, match="after 12 epochs") as caught:
        model = ds.LinearRegression(solver="batch", max_iter=12).fit(X, y)
    least = (1 - ds.LinearRegression().fit(X, y).score(X, y)) / (1 - model.score(X, y))
    assert f"about {100 * (1 / least - 1):.2g}% above" in str(caught[0].message)
    assert not model.converged_


def test_a_flat_valley_is_not_taken_for_the_optimum():
    X, y = line()
    with pytest.warns(ds.ConvergenceWarning, match="Turn scaling on"):
        ds.LinearRegression(scale=False, solver="batch", max_iter=2000).fit(X * [1, 1, 1, 1e-6], y)


def test_rows_shared_among_threads_take_the_same_steps():
    X, y = line(70_000, 8)
    options = {"learning_rate": 0.05, "max_iter": 5, "tol": None, "scale": False}
    fits = [ds.LinearRegression(**options, n_jobs=n).fit(X, y) for n in (1, 2)]
    np.testing.assert_allclose(fits[0].coef_, by_hand(X, y, [0.05] * 5, len(X))[-1, :-1])
    assert np.array_equal(fits[0].coef_, fits[1].coef_)


def test_epochs_past_the_last_digit_match_those_run_one_by_one():
    options = {"learning_rate": 0.4, "max_iter": 300, "tol": None}
    quick = ds.LinearRegression(**options).fit(FIVE_X, FIVE_Y**2).history_
    slow = ds.LinearRegression(**options, callback=lambda epoch: None).fit(FIVE_X, FIVE_Y**2)
    for name in ("loss", "gradient_norm", "step", "coef", "intercept"):
        assert np.array_equal(quick[name], slow.history_[name])
