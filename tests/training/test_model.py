import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as sk

from downslope.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    DivergenceError,
    OptionError,
)
from downslope.training import train
from tests.training.tables import FIVE_HOUSES, design_of, healthy, rows_of, written

ALL_ROWS = {"test_size": 0, "penalty": "none"}
TEXTBOOK = {"solver": "batch", "scale": False, "tol": None}


def test_an_exact_line_comes_out_exact_and_nothing_is_held_out():
    model = train(FIVE_HOUSES, "y")
    assert (model.coefficients["x"], model.intercept) == pytest.approx((4, 5), abs=1e-12)
    assert model.rows == {"train": 5, "validation": 0, "test": 0, "skipped": 0}
    assert any("none are held out" in note for note in model.notes)
    assert "y = 4 * x + 5" in model.summary()


@pytest.mark.parametrize(
    ("rate", "slope", "intercept", "loss"),
    [(0.001, 4.1737, 2.4481, 2.0038), (0.005, 4.0150, 4.7802, 0.0149)],
)
def test_textbook_descent(rate, slope, intercept, loss):
    model = train(FIVE_HOUSES, "y", learning_rate=rate, epochs=1000, **TEXTBOOK)
    found = model.coefficients["x"], model.intercept, model.run.result.history.loss[-1]
    assert found == pytest.approx((slope, intercept, loss), abs=5e-5)


def test_divergence_raises_and_running_out_warns():
    with pytest.raises(DivergenceError, match=r"0\.00663"):
        train(FIVE_HOUSES, "y", learning_rate=0.01, epochs=1000, **TEXTBOOK)
    with pytest.warns(ConvergenceWarning):
        assert not train(FIVE_HOUSES, "y", solver="batch", learning_rate=1e-4, epochs=3).converged


@pytest.mark.parametrize(
    ("target", "options", "peer"),
    [
        ("number", {}, sk.LinearRegression()),
        ("number", {"intercept": False}, sk.LinearRegression(fit_intercept=False)),
        ("number", {"positive": True}, sk.LinearRegression(positive=True)),
        ("number", {"loss": "huber"}, sk.HuberRegressor(alpha=0, tol=1e-10, max_iter=1000)),
        ("number", {"quantile": 0.8}, sk.QuantileRegressor(quantile=0.8, alpha=0)),
        (
            "count",
            {"loss": "poisson"},
            sk.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10),
        ),
        (
            "count",
            {"power": 1.3},
            sk.TweedieRegressor(power=1.3, alpha=0, solver="newton-cholesky", tol=1e-10),
        ),
        (
            "positive",
            {"loss": "gamma"},
            sk.GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-10),
        ),
        ("two", {}, sk.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)),
        ("three", {}, sk.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)),
    ],
)
def test_every_loss_predicts_as_scikit_learn_does(target, options, peer):
    table = healthy(target=target) | {"w": np.random.default_rng(1).uniform(0.5, 2, 400)}
    model = train(table, "y", weights="w", **ALL_ROWS, **options)
    X = design_of(table, model)
    peer.fit(X, table["y"], sample_weight=table["w"])
    if model.classes is None:
        np.testing.assert_allclose(model.predict(table), peer.predict(X), rtol=1e-3)
    else:
        np.testing.assert_allclose(model.predict_proba(table), peer.predict_proba(X), atol=1e-4)
        assert (model.predict(table) == peer.predict(X)).all()


def test_exposure_gives_a_poisson_rate():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=300), rng.uniform(0.1, 5, 300)
    table = {"x": x, "years": years, "y": rng.poisson(years * np.exp(x / 2))}
    model = train(table, "y", exposure="years", **ALL_ROWS)
    peer = sk.PoissonRegressor(alpha=0, tol=1e-10).fit(x[:, None], table["y"] / years, years)
    assert model.coefficients == pytest.approx({"x": peer.coef_[0]}, rel=1e-5)
    with pytest.warns(DataWarning, match="'years': 1 row with no usable value"):
        predicted = model.predict({"x": [0.0, 0.0, 0.0], "years": [2, 0, np.nan]})
    np.testing.assert_allclose(predicted, np.exp(peer.intercept_) * np.array([2, 0, 1]), rtol=1e-5)


@pytest.mark.parametrize("target", ["number", "two"])
def test_a_weight_of_k_is_k_copies_and_0_is_no_row(target):
    table, copies = healthy(200, target=target), np.arange(200) % 4
    options = {"test_size": 0, "penalty": "elastic-net", "alpha": 0.02}
    weighted = train(table | {"w": copies}, "y", weights="w", **options)
    repeated = train(rows_of(table, np.arange(200).repeat(copies)), "y", **options)
    assert weighted.coefficients == pytest.approx(repeated.coefficients, abs=1e-6)
    assert weighted.metrics["train"] == pytest.approx(repeated.metrics["train"], abs=1e-6)
    assert weighted.rows["skipped"] == 50


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([0, 1], [0, 1]),
        ([7.5, -2], [-2, 7.5]),
        ([True, False], [False, True]),
        (["b", "a"], ["a", "b"]),
    ],
)
def test_two_values_are_classes_and_come_back_as_they_were(values, classes):
    table = healthy(100, target="two")
    table["y"] = np.where(table["y"] == "yes", *values)
    model = train(table, "y")
    assert model.classes.tolist() == classes
    assert (model.predict(table) == table["y"]).mean() > 0.6
    assert "classification" in model.notes[0]


def test_loss_overrides_the_task():
    table = healthy(100) | {"y": np.arange(100) % 3}
    assert train(table, "y").classes is None
    assert train(table, "y", loss="logistic").classes.tolist() == [0, 1, 2]
    assert train(table | {"y": np.arange(100) % 2}, "y", loss="squared").classes is None


def test_every_row_is_counted_and_every_row_is_predicted():
    table = healthy(100)
    table["y"][:7], table["a"][5:20] = np.nan, np.nan
    model = train(table, "y")
    assert model.rows["skipped"] == 7
    assert sum(model.rows.values()) == 100
    assert "Skipped 7 rows with no value for 'y'." in model.notes
    with pytest.warns(DataWarning, match="15 rows missing"):
        assert np.isfinite(model.predict(table)).sum() == 100


def test_columns_are_matched_by_name_and_unseen_levels_are_counted():
    table = healthy(100)
    model = train(table, "y")
    shuffled = {name: table[name] for name in ("colour", "b", "a")} | {"extra": table["a"]}
    assert (model.predict(shuffled) == model.predict(table)).all()
    with pytest.warns(DataWarning, match="colour"):
        assert np.isfinite(model.predict({"a": [50], "b": [0], "colour": ["mauve"]})).all()
    with pytest.raises(DataError, match="'b'"):
        model.predict({"a": [50], "colour": ["red"]})


def test_a_file_a_frame_and_a_dictionary_give_one_model(tmp_path):
    table = healthy(100)
    models = [
        train(t, "y") for t in (table, pd.DataFrame(table), written(tmp_path / "t.csv", table))
    ]
    assert models[0].to_dict() == models[1].to_dict() == models[2].to_dict()


def test_a_table_with_no_usable_feature_predicts_the_mean():
    model = train({"same": [1.0] * 6, "y": [1, 2, 3, 4, 5, 9]}, "y")
    assert model.predict({"same": [1.0, 2.0]}) == pytest.approx([4, 4])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": [3.0] * 50}, {}, "nothing to learn"),
        ({"y": [np.nan] * 50}, {}, "no values"),
        ({"y": [f"id{i}" for i in range(50)]}, {}, "too many to learn as classes"),
        ({"y": np.arange(50) - 1}, {"loss": "poisson"}, "-1 in row 1 .* cannot be negative"),
        ({"y": np.arange(50)}, {"loss": "gamma"}, "0 in row 1 .* above 0"),
        ({"y": np.arange(50) - 1}, {"log_target": True}, "row 1 .* log_target=True"),
        ({"w": [1, 1, -2] + [1] * 47}, {"weights": "w"}, "-2 in row 3 .* weight"),
        ({"w": [0] * 50}, {"weights": "w"}, "no usable rows"),
        ({"y": ["a", "b", "c", "d", "e"] * 10}, {"loss": "huber"}, "must hold numbers"),
        ({"y": np.arange(50) ** 2 * 1e160}, {}, "row 2 .* too large"),
        ({"b": np.arange(50) ** 2 * 1e160}, {}, "'b' .* too large"),
        ({}, {"weights": "colur"}, "Did you mean 'colour'"),
        ({}, {"time": "colour"}, "dates or numbers"),
        ({}, {"cv": 45}, "more folds"),
    ],
)
def test_bad_data_is_named(change, options, message):
    with pytest.raises(DataError, match=message):
        train(healthy(50) | change, "y", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_sise": 0.1}, "Did you mean 'test_size'"),
        ({"test_size": 20}, "^test_size is"),
        ({"loss": "hinge"}, "one of squared"),
        ({"loss": "huber", "quantile": 0.2}, "quantile= belongs to loss='quantile'"),
        ({"quantile": 2}, "between 0 and 1"),
        ({"loss": "squared", "exposure": "a"}, "exposure="),
        ({"penalty": "none", "alpha": 1}, "^alpha is"),
        ({"alpha": -1}, "0 or more"),
        ({"penalty": "lasso", "l1_ratio": 0.2}, "l1_ratio="),
        ({"penalty": "lasso", "solver": "normal"}, "auto"),
        ({"group": "a", "time": "b"}, "not both"),
        ({"seed": -1}, "^seed is"),
    ],
)
def test_bad_options_are_refused_before_any_data_is_read(options, message):
    with pytest.raises(OptionError, match=message):
        train("no such file.csv", "y", **options)


def test_a_line_that_gets_no_prediction_is_mentioned(tmp_path):
    columns = np.random.default_rng(0).normal(size=(5, 30))
    model = train(dict(zip("abcdy", columns, strict=True)), target="y")
    path = tmp_path / "new.csv"
    path.write_text("a,b,c,d\n1,1,1,1\n2,2,2,2\n,,,\n")
    with pytest.warns(DataWarning, match="Skipped 1 empty row"):
        assert len(model.predict(path)) == 2


def test_an_evaluation_prints_as_its_scores():
    model = train(table := healthy(), "y")
    found = model.evaluate(table)
    assert f"of 400 rows: r2 {found.scores['r2']:.4g}, rmse" in str(found)


def test_a_target_that_may_be_counts_is_told_of_poisson_loss():
    table = healthy()
    assert "poisson" not in train(table, "y").notes[0]
    assert "poisson suits counts" in train(table | {"y": np.arange(400) % 7}, "y").notes[0]
