import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

from downslope.objective import Loss
from downslope.training.scoring.ranking import EXACT_ROWS
from downslope.training.scoring.scorer import N_BATCHES, Scorer


def scored(loss, baseline, target, predicted, weights=None, offsets=None, n_chunks=3):
    n = len(target)
    weights = np.ones(n) if weights is None else weights
    scorer, later = (Scorer(loss, np.atleast_1d(baseline).astype(float), n) for _ in range(2))
    for rows in np.array_split(np.arange(n), n_chunks):
        (later if rows[0] else scorer).add(
            target[rows].astype(float),
            predicted.reshape(n, -1)[rows],
            weights[rows],
            None if offsets is None else offsets[rows],
            rows % N_BATCHES,
        )
    scorer.merge(later)
    return scorer.scores()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_regression_metrics(rng, offset):
    y, w = offset + rng.normal(size=500), rng.random(500)
    predicted = y + rng.normal(size=500) / 2
    scores = scored(Loss.squared(), offset + 0.1, y, predicted, w)
    assert dict(scores) == pytest.approx(
        {
            "r2": sk.r2_score(y, predicted, sample_weight=w),
            "rmse": sk.root_mean_squared_error(y, predicted, sample_weight=w),
            "mae": sk.mean_absolute_error(y, predicted, sample_weight=w),
            "mse": sk.mean_squared_error(y, predicted, sample_weight=w),
        }
    )
    baseline = sk.r2_score(y, np.full(500, offset + 0.1), sample_weight=w)
    assert scores.metrics[0].baseline == pytest.approx(baseline)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_deviance_is_set_against_a_constant_rate(rng, power):
    exposure, w = 0.1 + rng.random(300), rng.random(300)
    mean = exposure * np.exp(rng.normal(size=300))
    y = rng.poisson(mean) + (power == 2) * 0.5
    scores = scored(Loss.tweedie(power), 1.6, y, mean, w, np.log(exposure))
    own, plain = (
        sk.mean_tweedie_deviance(y, m, sample_weight=w, power=power) for m in (mean, 1.6 * exposure)
    )
    assert scores["deviance"] == pytest.approx(own)
    assert scores["deviance_explained"] == pytest.approx(1 - own / plain)


def test_pinball_loss(rng):
    y, predicted = rng.normal(size=(2, 100))
    scores = scored(Loss.quantile(0.9), 1.0, y, predicted)
    assert scores["pinball"] == pytest.approx(sk.mean_pinball_loss(y, predicted, alpha=0.9))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_metrics(rng, n_classes):
    loss, w = Loss.logistic(n_classes), rng.random(400)
    z = rng.normal(size=(400, loss.n_scores)).round(1)  # Rounding makes ties.
    p = softmax(z if n_classes > 2 else np.column_stack([0 * z, z]), axis=1)
    y = np.array([rng.choice(n_classes, p=row) for row in p])
    scores, chosen = scored(loss, np.zeros(loss.n_scores), y, z, w), p.argmax(axis=1)
    average = "binary" if n_classes == 2 else "macro"
    rates = sk.precision_recall_fscore_support(y, chosen, average=average, sample_weight=w)
    expected = dict(zip(["precision", "recall", "f1"], rates, strict=False))
    expected["accuracy"] = sk.accuracy_score(y, chosen, sample_weight=w)
    expected["log_loss"] = sk.log_loss(y, p, sample_weight=w)
    expected["deviance_explained"] = 1 - expected["log_loss"] / np.log(n_classes)
    if n_classes == 2:
        expected["auc"] = sk.roc_auc_score(y, z, sample_weight=w)
    assert dict(scores) == pytest.approx(expected)
    lean = np.eye(loss.n_scores)[-1] / 2
    plain = scored(loss, lean, y, np.tile(lean, (400, 1)), w)
    assert [m.baseline for m in plain.metrics] == pytest.approx([m.value for m in plain.metrics])
    np.testing.assert_allclose(scores.confusion, sk.confusion_matrix(y, chosen, sample_weight=w))


@pytest.mark.parametrize("scale", [1e-3, 1, 100])
def test_auc_of_many_rows_is_close_and_the_same_however_they_are_cut(rng, scale):
    z = rng.normal(size=EXACT_ROWS + 5000)
    y = rng.random(len(z)) < expit(z)
    few, many = (scored(Loss.logistic(), 0, y, z * scale, n_chunks=k)["auc"] for k in (1, 9))
    assert few == many
    assert few == pytest.approx(sk.roc_auc_score(y, z), abs=1e-5)


def test_the_spread_is_the_standard_error(rng):
    def draw():
        z = rng.normal(size=400)
        return scored(Loss.logistic(), 0, rng.random(400) < expit(z), z, n_chunks=1).metrics[:3]

    for same in zip(*(draw() for _ in range(150)), strict=True):
        told = np.mean([metric.spread for metric in same])
        assert told == pytest.approx(np.std([metric.value for metric in same]), rel=0.2)


def test_what_is_not_defined_is_none():
    assert scored(Loss.logistic(), 0, np.ones(5), np.arange(5.0))["auc"] is None
    assert scored(Loss.squared(), 0.3, np.ones(5), np.arange(5.0))["r2"] is None
