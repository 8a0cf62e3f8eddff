import numpy as np
import pytest
from sklearn import linear_model as sk
from sklearn import metrics

from downslope.errors import DataError
from downslope.training import train
from downslope.training.scoring import judging
from tests.training.splits.helpers import Whole
from tests.training.tables import healthy, rows_of, written


def test_held_out_rows_have_no_say_in_the_model():
    table = healthy(150)
    table["a"][::9] = np.nan
    model = train(table, "y", splines=True)
    held = model.run.sample.rows
    assert len(held) == model.rows["test"] == 30
    table["a"][held], table["y"][held], table["colour"][held] = 400.5, -3, "pink"
    assert train(table, "y", splines=True).coefficients == model.coefficients


@pytest.mark.parametrize("target", ["number", "three"])
def test_test_scores_are_those_of_evaluate_and_of_a_test_table(target):
    table = healthy(200, target=target)
    model = train(table, "y")
    held = model.run.sample.rows
    test, rest = rows_of(table, held), rows_of(table, np.setdiff1d(np.arange(200), held))
    assert dict(model.evaluate(test).scores) == pytest.approx(model.metrics["test"])
    apart = train(rest, "y", test=test)
    assert apart.rows == model.rows
    assert apart.metrics["test"] == pytest.approx(model.metrics["test"])


def test_scoring_a_few_rows_at_a_time_changes_nothing(monkeypatch):
    table = healthy(200, target="three")
    whole = train(table, "y", penalty="none")
    monkeypatch.setattr(judging, "_MOST_SCORES", 50)
    sliced = train(table, "y", penalty="none")
    assert sliced.metrics["train"] == pytest.approx(whole.metrics["train"])
    assert sliced.training.test.confusion == whole.training.test.confusion
    np.testing.assert_allclose(sliced.run.sample.predicted, whole.run.sample.predicted)


def test_evaluate_counts_rows_it_cannot_score():
    table = healthy(100, target="two")
    model = train(table, "y")
    table["y"] = np.array(["maybe"] * 3 + [None] * 2 + table["y"][5:].tolist(), object)
    found = model.evaluate(table)
    assert (found.scores.n_rows, found.skipped) == (95, 5)
    assert any("3 rows with a class that training never saw" in note for note in found.notes)


def test_cross_validation_equals_a_plain_loop_that_refits_everything():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(120, 3)) * [1, 100, 0.01], rng.integers(1, 4, 120)
    y = X @ [1, 0.01, 50] + rng.normal(size=120)
    X[17, 1] = 5000  # An outlier, which must not touch the scaling of the fold that holds it out.
    table = {"p": X[:, 0], "q": X[:, 1], "r": X[:, 2], "w": w, "y": y}
    model = train(table, "y", weights="w", cv=4, test_size=0, alpha=0.3, keep_codes=True)
    expected = []
    for fit, held in Whole(0).folds(np.ones(120, bool), 4):
        Z = X / np.sqrt(np.cov(X[fit].T, aweights=w[fit], ddof=0).diagonal())
        peer = sk.Ridge(alpha=0.3 * w[fit].sum()).fit(Z[fit], y[fit], w[fit])
        expected.append(metrics.r2_score(y[held], peer.predict(Z[held]), sample_weight=w[held]))
    assert [fold["r2"] for fold in model.run.folds] == pytest.approx(expected, rel=1e-8)
    r2 = model.training.cv.metrics[0]
    assert (r2.value, r2.spread) == pytest.approx((np.mean(expected), np.std(expected, ddof=1)))


def test_each_fold_learns_its_own_preprocessing_and_penalty():
    table = healthy(90)
    table["a"][::4] = np.nan
    options = {"penalty": "lasso", "splines": "b=4"}
    model = train(table, "y", cv=3, test_size=0, **options)
    for (fit, held), fold in zip(
        Whole(0).folds(np.ones(90, bool), 3), model.run.folds, strict=True
    ):
        alone = train(rows_of(table, fit), "y", test=rows_of(table, held), **options)
        assert dict(fold) == pytest.approx(alone.metrics["test"], rel=1e-5)


def test_tiny_classes_cross_validate():
    table = {"x": np.arange(10.0) % 7, "y": ["a"] * 5 + ["b"] * 4 + ["c"]}
    assert train(table, "y", cv=5).training.cv.n_rows == 9


def test_groups_stay_together_and_are_no_feature():
    table = healthy(200) | {"shop": np.array([f"shop {i % 20}" for i in range(200)])}
    model = train(table, "y", group="shop", cv=3)
    assert len(set(table["shop"][model.run.sample.rows])) == 4
    assert model.rows["test"] == 40
    assert not any("shop" in name for name in model.coefficients)


def test_time_holds_out_the_latest_rows_and_a_random_split_of_dates_is_remarked_on(tmp_path):
    days = np.random.default_rng(0).permutation(200)
    path = written(
        tmp_path / "t.csv", healthy(200) | {"day": (np.datetime64("2024-01-01") + days).astype(str)}
    )
    by_time = train(path, "y", time="day", cv=3)
    assert sorted(days[by_time.run.sample.rows]) == list(range(160, 200))
    assert not any("flatter" in note for note in by_time.notes)
    assert any("flatter" in note and "time=" in note for note in train(path, "y").notes)


def test_a_split_that_loses_a_class_names_it():
    table = {"t": np.arange(50.0) ** 2, "y": ["a", "b"] * 23 + ["late"] * 4}
    with pytest.raises(DataError, match="no row of class 'late'"):
        train(table, "y", time="t")


def test_validation_rows_come_out_of_the_training_rows():
    model = train(healthy(200), "y", validation_size=0.25)
    assert model.rows == {"train": 120, "validation": 40, "test": 40, "skipped": 0}
    assert 0.5 < model.metrics["validation"]["r2"] < 1


def test_a_learning_curve_ends_at_the_model():
    model = train(healthy(300), "y", learning_curve=True)
    curve = model.run.learning_curve
    sizes = [point.train.n_rows for point in curve]
    assert sizes == sorted(set(sizes)) and sizes[0] < 30 and sizes[-1] == 240
    assert dict(curve[-1].held_out) == pytest.approx(model.metrics["test"])
    assert "Learning curve" in model.summary()


def test_the_sample_of_predictions_is_bounded_and_true():
    table = healthy(200_000)
    model = train(table, "y")
    sample = model.run.sample
    assert len(sample.rows) == pytest.approx(judging.SAMPLED_PREDICTIONS, rel=0.1)
    assert (sample.predicted[:, 0] == model.predict(table)[sample.rows]).all()
    assert (sample.actual == table["y"][sample.rows]).all()
