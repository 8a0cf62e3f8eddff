import json
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from downslope.objective import Loss, Penalty
from downslope.rows import Block, Rows
from downslope.solvers import Descent, Problem, solve
from downslope.solvers.inference import Covariance, Withheld, estimate_covariance
from tests.reference import LOSSES, draw_target

LOG = sm.families.links.Log()
FAMILIES = {
    "squared": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
}


def table(loss, n_rows=300):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, 3)) * (1, 50, 0.01) + (0, 200, 1)
    return X, draw_target(loss, X, rng), rng


def fitted(blocks, loss, penalty=None, descent=None, intercept=True, **options):
    rows = Rows(blocks if isinstance(blocks, list) else [blocks])
    problem = Problem(rows, loss, penalty or Penalty.none(rows.n_columns), intercept)
    result = solve(problem, descent or Descent())
    return result, estimate_covariance(problem, result, **options)


def with_ones(X):
    return np.column_stack((X, np.ones(len(X))))


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("loss", FAMILIES)
def test_covariance_matches_statsmodels(loss, robust):
    X, y, rng = table(loss)
    offsets = rng.normal(0, 0.1, len(y))
    _, found = fitted(Block(X, target=y, offsets=offsets), LOSSES[loss], robust=robust)
    model = sm.GLM(y, with_ones(X), FAMILIES[loss], offset=offsets)
    expected = model.fit(tol=1e-14, cov_type="HC0" if robust else "nonrobust").cov_params()
    if robust and found.degrees_of_freedom:
        expected *= 300 / 296
    assert_allclose(found.matrix()[0], expected, rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
def test_multinomial_errors_are_those_of_coefficients_that_sum_to_zero(robust):
    X, y, _ = table("multinomial")
    _, found = fitted(Block(X, target=y), LOSSES["multinomial"], robust=robust)
    theirs = sm.MNLogit(y, with_ones(X)).fit(disp=0, tol=1e-13)
    against_first = np.asarray(theirs.cov_params())
    if robust:
        slopes = theirs.model.score_obs(theirs.params.ravel("F"))
        against_first = against_first @ slopes.T @ slopes @ against_first
    for k, contrast in enumerate((np.eye(3) - 1 / 3)[:, 1:]):
        change = np.kron(contrast, np.eye(4))
        assert_allclose(found.matrix()[k], change @ against_first @ change.T, rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("loss", [*FAMILIES, "multinomial"])
def test_whole_weights_equal_copies(loss, robust):
    X, y, rng = table(loss)
    counts = rng.integers(0, 4, len(y))
    _, weighted = fitted(Block(X, target=y, weights=1.0 * counts), LOSSES[loss], robust=robust)
    copies = Block(X.repeat(counts, 0), target=y.repeat(counts))
    _, copied = fitted(copies, LOSSES[loss], robust=robust)
    assert_allclose(weighted.matrix(), copied.matrix(), rtol=1e-7)
    assert weighted.degrees_of_freedom == copied.degrees_of_freedom


@pytest.mark.parametrize("robust", [False, True])
def test_fractional_weights_are_precisions_whatever_their_sum(robust):
    X, y, rng = table("squared")
    weights = rng.random(len(y)) / 1000
    _, found = fitted(Block(X, target=y, weights=weights), Loss.squared(), robust=robust)
    expected = sm.WLS(y, with_ones(X), weights).fit(cov_type="HC1" if robust else "nonrobust")
    assert_allclose(found.matrix()[0], expected.cov_params(), rtol=1e-8)


def test_fractional_weights_on_classes_get_the_sandwich():
    X, y, _ = table("logistic")
    _, found = fitted(Block(X, target=y, weights=np.full(len(y), 100.5)), Loss.logistic())
    _, plain = fitted(Block(X, target=y), Loss.logistic(), robust=True)
    assert_allclose(found.matrix(), plain.matrix(), rtol=1e-8)


@pytest.mark.parametrize("robust", [False, True])
def test_each_target_gets_the_errors_it_would_get_alone(robust):
    X, y, rng = table("squared")
    targets = np.column_stack((y, 100 * rng.normal(size=len(y))))
    _, both = fitted(Block(X, target=targets), Loss.squared(2), robust=robust)
    _, second = fitted(Block(X, target=targets[:, 1].copy()), Loss.squared(), robust=robust)
    assert_allclose(both.matrix()[1], second.matrix()[0], rtol=1e-9)


def test_intervals_on_codes_and_sparse_columns_in_two_blocks():
    X, y, rng = table("squared")
    codes = rng.integers(-1, 3, (len(y), 1)).astype(np.int32)
    words = sparse.random(len(y), 2, 0.2, "csr", rng=rng)
    whole = Block(X, codes, (3,), words, y)
    halves = [Block(X[s], codes[s], (3,), words[s], y[s]) for s in (slice(99), slice(99, None))]
    _, found = fitted(halves, Loss.squared())
    dense = with_ones(np.column_stack((X, codes == np.arange(3), words.toarray())))
    expected = sm.OLS(y, dense).fit().get_prediction(dense)
    for new_target in (False, True):
        widths = np.diff(expected.conf_int(obs=new_target, alpha=0.1))
        assert_allclose(2 * found.margins(whole, 0.9, new_target=new_target), widths, rtol=1e-9)


def test_a_huge_offset_costs_no_digits_even_after_saving():
    X, y, _ = table("squared")
    X[:, 1] = X[:, 1].round()
    far = X + np.array((0, 1.7e12, 0))
    _, near = fitted(Block(X, target=y), Loss.squared())
    _, found = fitted(Block(far, target=y), Loss.squared())
    found = Covariance.from_record(json.loads(json.dumps(found.to_record())))
    assert_allclose(found.score_variances(Block(far)), near.score_variances(Block(X)), rtol=1e-8)


@pytest.mark.parametrize(
    "damage", [{"root": [[1.0]]}, {"dispersion": [-1.0]}, {"degrees_of_freedom": 0}]
)
def test_a_damaged_record_is_refused(damage):
    X, y, _ = table("squared")
    record = fitted(Block(X, target=y), Loss.squared())[1].to_record()
    with pytest.raises(ValueError, match="covariance"):
        Covariance.from_record(record | damage)


@pytest.mark.parametrize("robust", [False, True])
def test_a_constant_column_has_no_error_and_changes_no_other(robust):
    X, y, _ = table("squared")
    result, found = fitted(Block(with_ones(X), target=y), Loss.squared(), robust=robust)
    errors = found.estimates(result.coef, result.intercept).standard_errors[0]
    expected = sm.OLS(y, with_ones(X)).fit(cov_type="HC1" if robust else "nonrobust").bse
    assert_allclose(errors, np.insert(expected, 3, np.nan), rtol=1e-9)


def test_reasons_for_withholding():
    X, y, _ = table("logistic")
    block, logistic, squared = Block(X, target=y), Loss.logistic(), Loss.squared()
    none, dummy = Penalty.none(3), (y == 1) & (X[:, 0] > 1)
    cases = {
        "penalty": fitted(block, squared, replace(none, l2=np.full(3, 1e-9))),
        "constrained": fitted(block, squared, replace(none, positive=True)),
        "Huber": fitted(block, Loss.huber()),
        "quantile": fitted(block, Loss.quantile()),
        "perfectly": fitted(Block(np.column_stack((X, dummy)), target=y), logistic),
        "combinations": fitted(Block(np.column_stack((X, X[:, 0] + 2)), target=y), logistic),
        "stopped short": fitted(block, logistic, descent=Descent(max_iter=1)),
        "no more rows": fitted(Block(X[:4], target=X[:4, 0] ** 2), squared),
    }
    for words, (_, found) in cases.items():
        assert isinstance(found, Withheld)
        assert words in found.reason


def test_nist_certified_standard_errors(real_data):
    for name, certified in json.loads((real_data / "nist/certified.json").read_text()).items():
        data = np.genfromtxt(real_data / "nist" / certified["file"], delimiter=",", names=True)
        powers = range(1, certified["degree"] + 1)
        X = np.column_stack([data[x] ** k for x in certified["predictors"] for k in powers])
        block = Block(X, target=data["y"].copy())
        result, found = fitted(block, Loss.squared(), intercept=certified["intercept"])
        errors = found.estimates(result.coef, result.intercept).standard_errors[0]
        errors = np.roll(errors, 1) if certified["intercept"] else errors[:-1]
        expected = np.array(certified["standard_errors"], dtype=float)
        # An exact fit's errors are certified as 0, and there NIST counts decimal places.
        misses = np.abs(errors - expected) / np.where(expected > 0, expected, 1)
        assert misses.max() < (1e-6 if name == "Filip" else 1e-9), name
