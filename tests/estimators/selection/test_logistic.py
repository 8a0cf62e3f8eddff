import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model as peer

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore:The least populated class")


def table(n_classes):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(120, 5))
    y = (X[:, :n_classes] + rng.gumbel(size=(120, n_classes))).argmax(axis=1)
    return X, np.array(list("abc"))[y], rng


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"scoring": None},
        {"scoring": "neg_log_loss", "class_weight": "balanced"},
        {"scoring": "balanced_accuracy", "fit_intercept": False},
        {"scoring": "neg_log_loss", "refit": False},
    ],
    ids=str,
)
def test_the_choice_and_attributes_are_scikit_learns(options, n_classes):
    X, y, rng = table(n_classes)
    weights = rng.uniform(0.5, 2, len(y))
    options |= {"Cs": [1, 0.01, 100, 0.1], "cv": 3, "l1_ratios": (0.0,)}
    ours = ds.LogisticRegressionCV(**options).fit(X, y, weights)
    tight = {"solver": "newton-cg", "tol": 1e-11, "use_legacy_attributes": False}
    theirs = peer.LogisticRegressionCV(**options, **tight).fit(X, y, weights)
    for attribute in ("C_", "Cs_", "scores_", "coefs_paths_", "coef_", "intercept_"):
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-6)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


def test_the_best_pair_is_refitted():
    X, y, _ = table(2)
    model = ds.LogisticRegressionCV(Cs=5, l1_ratios=(0, 1), scoring="neg_log_loss").fit(X, y)
    ratio, place = np.unravel_index(model.scores_.mean(axis=0).argmax(), (2, 5))
    assert (model.l1_ratio_, model.C_) == (ratio, model.Cs_[place])
    plain = ds.LogisticRegression(C=model.C_, l1_ratio=model.l1_ratio_).fit(X, y)
    assert_allclose(model.coef_, plain.coef_, atol=1e-9)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_class_sizes_five_four_and_one_finish_and_name_the_class(scoring, l1_ratio):
    X, y = table(2)[0][:10], np.repeat(["cat", "dog", "emu"], (5, 4, 1))
    with pytest.warns(ds.DataWarning, match="class 'emu'"):
        model = ds.LogisticRegressionCV(cv=5, scoring=scoring, l1_ratios=[l1_ratio]).fit(X, y)
    assert np.isfinite(model.scores_).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_fold_left_with_one_class_is_refused_by_name():
    X, y = table(2)[0][:10], np.repeat(["cat", "emu"], (9, 1))
    with pytest.raises(ds.DataError, match="class 'emu'"):
        ds.LogisticRegressionCV().fit(X, y)
