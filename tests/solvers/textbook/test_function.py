import math

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

import downslope as ds
from downslope.solvers.options import OPTIMIZERS
from tests.solvers.textbook.helpers import stepper

PARABOLA = (lambda x: 9 * x**2 + 6 * x + 50, lambda x: 18 * x + 6, -10)


@pytest.mark.parametrize("rate", ["auto", "search", 0.01])
def test_the_parabola(rate):
    found = ds.minimize(*PARABOLA, learning_rate=rate)
    assert isinstance(found.x, float) and found.converged
    assert (found.x, found.value) == pytest.approx((-1 / 3, 49))
    assert (found.history.coef[0], found.history.loss[0]) == (-10, 890)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_rules_step_for_step_and_at_an_automatic_rate(optimizer):
    x, step = np.array([-1.2, 1.0]), stepper(optimizer)
    found = ds.minimize(
        rosen, rosen_der, x, optimizer=optimizer, learning_rate=1e-4, max_iter=30, tol=None
    )
    for _ in range(30):
        x = x - 1e-4 * step(rosen_der(x))
    np.testing.assert_allclose(found.x, x)
    assert ds.minimize(*PARABOLA, optimizer=optimizer).x == pytest.approx(-1 / 3)


def test_a_curved_valley():
    found = ds.minimize(rosen, rosen_der, [-1.2, 1], optimizer="momentum")
    np.testing.assert_allclose(found.x, 1, atol=1e-5)


def test_divergence():
    with pytest.raises(ds.DivergenceError, match=r"about 0\.111") as caught:
        ds.minimize(*PARABOLA, learning_rate=0.2)
    assert (np.diff(caught.value.history.loss) > 0).all()
    with pytest.raises(ds.DivergenceError):
        ds.minimize(math.cosh, math.sinh, 10, learning_rate=1)


@pytest.mark.parametrize("f", [lambda x: -x * x, lambda x: 1.0 - x])
def test_no_minimum_is_never_called_one(f):
    with pytest.warns(ds.ConvergenceWarning):
        assert not ds.minimize(
            f, lambda x: (f(x * 1.5) - f(x * 0.5)) / x, 1.0, max_iter=500
        ).converged


def test_a_wrong_gradient_warns():
    with pytest.warns(ds.ConvergenceWarning, match="Check the gradient"):
        ds.minimize(PARABOLA[0], lambda x: -18 * x - 6, -10, max_iter=300)


def test_any_shape_and_a_callback():
    start, seen = np.ones((2, 3)), []
    found = ds.minimize(
        lambda x: (x**2).sum(),
        lambda x: 2 * x,
        start,
        learning_rate=0.25,
        callback=lambda epoch: seen.append(epoch.coef) or epoch.epoch == 2,
    )
    assert np.array_equal(seen, [start / 2, start / 4]) and (start == 1).all()
    assert found.history.coef.shape == (2, 2, 3) and not found.converged


def test_bad_input():
    with pytest.raises(ds.DataError, match="not finite at x0"):
        ds.minimize(np.log, np.reciprocal, -1.0)
    with pytest.raises(ds.OptionError, match="gradient 2"):
        ds.minimize(rosen, lambda x: 0.0, [0, 0])
