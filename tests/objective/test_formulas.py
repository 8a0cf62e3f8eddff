import numba
import numpy as np
import pytest

from downslope.errors import OptionError
from downslope.objective import Loss
from downslope.objective.elementary import exp, log, log1p
from tests.reference import LOSSES, row_losses

SCALAR = {name: loss for name, loss in LOSSES.items() if name != "multinomial"}
CONVEX = SCALAR | {"quantile": Loss.quantile(0.3)._replace(scale=0.2)}
OTHERS = {
    "inverse Gaussian": Loss.tweedie(3),
    "log-normal mean": Loss.tweedie(0),
    **{f"identity {p}": Loss.tweedie(p, log_link=False) for p in (-1, 1, 1.5, 2)},
}


def points(name):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 200) * 1.0 if name == "logistic" else rng.uniform(0.1, 4, 200)
    return y, rng.uniform(0.2 if name in OTHERS else -3, 3, 200)


@pytest.mark.parametrize("name", SCALAR)
def test_value_and_slope_match_the_reference(name):
    y, z = points(name)
    value, slope = row_losses(name, y, z[:, None])
    np.testing.assert_allclose(SCALAR[name].derivatives(y, z)[:2], [value, slope[:, 0]], atol=1e-12)


@pytest.mark.parametrize("name", CONVEX | OTHERS)
def test_derivatives_match_differences(name):
    loss, (y, z) = (CONVEX | OTHERS)[name], points(name)
    differences = (loss.derivatives(y, z + 1e-6) - loss.derivatives(y, z - 1e-6)) / 2e-6
    _, slope, curvature = loss.derivatives(y, z)
    np.testing.assert_allclose(slope, differences[0], rtol=1e-6, atol=1e-7)
    if name in CONVEX:
        np.testing.assert_allclose(curvature, differences[1], rtol=1e-6, atol=2e-4)


@pytest.mark.parametrize("name", OTHERS)
def test_a_perfect_fit_costs_nothing(name):
    y, _ = points(name)
    np.testing.assert_allclose(OTHERS[name].values(y, OTHERS[name].score_of(y)), 0, atol=1e-13)


def test_tiny_logistic_losses_keep_their_digits():
    value, slope, _ = Loss.logistic().derivatives(np.array([1.0, 0.0]), np.array([200.0, -200.0]))
    np.testing.assert_allclose([value, abs(slope)], np.exp(-200.0), rtol=1e-14)


@pytest.mark.parametrize(
    "make", [lambda: Loss.tweedie(0.5), lambda: Loss.huber(0.9), lambda: Loss.quantile(1)]
)
def test_parameters_out_of_range_are_refused(make):
    with pytest.raises(OptionError, match="must"):
        make()


def test_exp_and_log_match_the_c_library():
    @numba.njit
    def apply(powers, positives):
        return [exp(x) for x in powers], [log(x) for x in positives], [log1p(x) for x in positives]

    rng = np.random.default_rng(0)
    powers = np.r_[rng.uniform(-750, 712, 10_000), rng.normal(size=10_000), np.nan, np.inf, -np.inf]
    positives = np.r_[10 ** rng.uniform(-323, 308, 10_000), 1 + rng.normal(size=10_000) / 9, 1]
    with np.errstate(over="ignore"):
        expected = np.exp(powers), np.log(positives), np.log1p(positives)
    for ours, theirs in zip(apply(powers, positives), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=7e-16, atol=1e-323)
