import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as peer
from sklearn.model_selection import ShuffleSplit

import downslope as ds

ALPHAS = np.roll(np.geomspace(0.01, 1000, 12), 3)


def table(n_rows, n_columns, n_targets=1):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(n_rows, n_columns)) + 1
    y = X[:, :n_targets] + rng.normal(size=(n_rows, n_targets)) * 4 ** np.arange(n_targets)
    return X, y.squeeze(), rng


@pytest.mark.parametrize("shape", [(50, 6), (20, 150), (50, 6, 2), (20, 150, 2)])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "fit_intercept": False, "alpha_per_target": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 4},
        {"cv": ShuffleSplit(2, test_size=0.3, random_state=0), "scoring": "neg_mean_squared_error"},
    ],
    ids=str,
)
def test_the_choice_and_attributes_are_scikit_learns(options, shape):
    X, y, rng = table(*shape)
    weights = rng.uniform(0.5, 2, len(y))
    options = options | ({} if y.ndim == 2 else {"alpha_per_target": False})
    ours = ds.RidgeCV(ALPHAS, **options).fit(X, y, weights)
    theirs = peer.RidgeCV(ALPHAS, **options).fit(X, y, weights)
    for attribute in ("alpha_", "best_score_", "coef_", "intercept_", "cv_results_"):
        expected = getattr(theirs, attribute, np.nan)
        assert_allclose(getattr(ours, attribute, np.nan), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("shape", [(25, 5), (12, 30)])
def test_leave_one_out_equals_refitting_in_mixed_units_with_a_free_column(shape):
    X, y, rng = table(*shape)
    X[:, 0], X[:, 2] = X[:, 0] * 1e7, X[:, 2] + 1e6
    weights, offsets = rng.uniform(0.5, 2, len(y)), rng.normal(size=len(y))
    weights[4] = 0
    factors = np.where(np.arange(shape[1]) == 1, 0.0, 2.0)
    model = ds.RidgeCV(ALPHAS, store_cv_results=True, penalty_factor=factors)
    model.fit(X, y, weights, offsets)
    design = np.column_stack(((X - X.mean(axis=0)) / X.std(axis=0), np.ones(len(y))))
    for alpha, found in zip(ALPHAS, model.cv_results_.T, strict=True):
        penalty = np.diag(np.append(np.sqrt(alpha * factors) / X.std(axis=0), 0))
        for row, weight in enumerate(weights):
            roots = np.sqrt(weights) * (np.arange(len(y)) != row)
            target = np.append(roots * (y - offsets), np.zeros(len(penalty)))
            coef = np.linalg.lstsq(np.vstack((design * roots[:, None], penalty)), target)[0]
            error = (y - offsets - design @ coef)[row]
            assert found[row] == pytest.approx(weight * error**2, rel=1e-5)


def test_a_derived_grid_follows_the_units():
    X, y, _ = table(60, 20)
    plain, scaled = (ds.RidgeCV(None).fit(X * unit, y) for unit in (1, 1000))
    assert plain.alphas_[-1] < plain.alpha_ < plain.alphas_[0]
    assert scaled.alpha_ == pytest.approx(1e6 * plain.alpha_)


def test_a_large_refit_is_the_plain_estimators_optimum():
    X, y, _ = table(20_000, 30)
    model = ds.RidgeCV(ALPHAS).fit(X, y)
    assert_allclose(model.coef_, peer.Ridge(model.alpha_).fit(X, y).coef_, atol=1e-11)
