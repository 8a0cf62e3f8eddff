import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from downslope.errors import OptionError
from downslope.solvers.inference import groups
from downslope.training import load, train
from tests.training.tables import design_of, healthy

PLAIN = {"test_size": 0, "penalty": "none"}


def inferred(model, level=0.95):
    """Rows of (standard error, p-value, lower, upper), the intercept's first."""
    found = model.inference(level)
    return np.array(
        [list(each.values()) for each in (found["intercept"], *found["coefficients"].values())]
    )


@pytest.mark.parametrize("errors", ["classical", "robust"])
@pytest.mark.parametrize(
    ("file", "target", "features", "loss"),
    [
        (
            "california_housing.csv",
            "median_house_value",
            "median_income,latitude,ocean_proximity",
            "squared",
        ),
        ("titanic_train.csv", "Survived", "Pclass,Sex,SibSp,Fare", "logistic"),
        ("bike_hour.csv", "cnt", "temp,hum,hr,windspeed", "poisson"),
    ],
)
def test_real_files_match_statsmodels(real_data, tmp_path, file, target, features, loss, errors):
    options = {"features": features, "loss": loss, "standard_errors": errors}
    train(real_data / file, target, **options, **PLAIN).save(tmp_path / "m.json")
    model, frame = load(tmp_path / "m.json"), pd.read_csv(real_data / file)
    X, robust = sm.add_constant(design_of(frame, model)), errors == "robust"
    if loss == "squared":
        peer = sm.OLS(frame[target].to_numpy(), X).fit(
            cov_type="HC1" if robust else "nonrobust", use_t=True
        )
    else:
        family = sm.families.Binomial() if loss == "logistic" else sm.families.Poisson()
        peer = sm.GLM(frame[target].to_numpy(), X, family)
        peer = peer.fit(cov_type="HC0" if robust else "nonrobust", tol=1e-13)
    assert [model.intercept, *model.coefficients.values()] == pytest.approx(peer.params, rel=1e-7)
    expected = np.column_stack([peer.bse, peer.pvalues, peer.conf_int(0.1)])
    np.testing.assert_allclose(inferred(model, 0.9), expected, rtol=1e-6, atol=1e-12)
    ends = (
        ["obs_ci_lower", "obs_ci_upper"]
        if loss == "squared"
        else ["mean_ci_lower", "mean_ci_upper"]
    )
    expected = peer.get_prediction(X[:50]).summary_frame(0.1)[ends]
    np.testing.assert_allclose(model.predict_interval(frame[:50], 0.9), expected, rtol=1e-6)


def test_nist_certified_coefficients_and_errors(real_data):
    for name, certified in json.loads((real_data / "nist/certified.json").read_text()).items():
        frame = pd.read_csv(real_data / "nist" / certified["file"], dtype=object).map(float)
        for power in range(2, (certified["degree"] or 1) + 1):
            frame[f"x^{power}"] = frame["x"].astype(float) ** power
        # Naming the features keeps a column of 0, 1, 2, ... from being taken for a row id.
        options = {"features": list(frame.columns.drop("y")), "intercept": certified["intercept"]}
        model = train(frame, "y", loss="squared", **options, **PLAIN)
        first = 1 - certified["intercept"]
        found = [model.intercept, *model.coefficients.values()][first:]
        expected = list(map(float, certified["coefficients"]))
        assert found == pytest.approx(expected, rel=1e-7 if name == "Filip" else 1e-12, abs=0), name
        errors = np.array(certified["standard_errors"], float)
        close = {"rtol": 1e-6 if name == "Filip" else 1e-9, "atol": 1e-9 * (errors.max() == 0)}
        np.testing.assert_allclose(inferred(model)[first:, 0].astype(float), errors, **close)


def test_the_prostate_data_gives_the_books_test_error(real_data):
    frame = pd.read_csv(real_data / "prostate.csv")
    chosen = frame.pop("train") == "T"
    model = train(frame[chosen], "lpsa", test=frame[~chosen], penalty="none")
    assert model.metrics["test"]["mse"] == pytest.approx(0.521, abs=5e-4)


def test_weights_that_are_precisions_set_the_width_of_an_interval():
    table = healthy(100) | {"w": np.linspace(0.001, 0.01, 100)}
    model = train(table, "y", weights="w", **PLAIN)
    X = sm.add_constant(design_of(table, model))
    peer = sm.WLS(table["y"], X, table["w"]).fit().get_prediction(X, weights=table["w"])
    np.testing.assert_allclose(model.predict_interval(table), peer.conf_int(obs=True))


def test_intervals_for_a_log_target_cover_new_rows():
    model, new = (
        train(healthy(2000, target="positive"), "y", log_target=True),
        healthy(500, 1, "positive"),
    )
    with warnings.catch_warnings(action="ignore"):
        lower, upper = model.predict_interval(new, 0.8).T
    assert ((lower < new["y"]) & (new["y"] < upper)).mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        ({}, {"alpha": 0.1}, "penalty"),
        ({}, {"loss": "huber"}, "Huber"),
        ({}, {"standard_errors": "none"}, "standard_errors is none"),
        ({}, {"solver": "batch", "epochs": 2, "tol": None}, "stopped short"),
        ({"twin": healthy()["a"] * 2}, {"penalty": "none"}, "not unique"),
        ({"y": healthy()["b"] > 0}, {"penalty": "none"}, "predicted perfectly"),
    ],
)
def test_invalid_errors_are_withheld_with_the_reason(change, options, reason):
    table = healthy() | change
    model = train(table, "y", **options)
    assert model.inference() is None and "p-value" not in model.summary()
    assert any("no standard errors" in note and reason in note for note in model.notes)
    with pytest.raises(OptionError, match=reason):
        model.predict_interval(table)


def test_many_coefficients_get_errors_only_when_asked():
    rng = np.random.default_rng(0)
    table = {
        "shop": np.char.add("s", (np.arange(6400) % 320).astype(str)),
        "y": rng.normal(size=6400),
    }
    assert train(table, "y", **PLAIN).inference() is None
    assert len(inferred(train(table, "y", standard_errors="classical", **PLAIN))) == 320


def test_many_classes_have_errors_for_each():
    model = train(healthy(target="three"), "y")
    assert model.inference()["coefficients"]["b"]["top"]["upper"] < 0
    assert model.summary().count("std. error") == 3


def test_counts_that_vary_more_than_poisson_get_robust_errors_unasked():
    table = healthy(2000, target="count")
    assert not train(table, "y", loss="poisson").predictor.covariance.robust
    table["y"] = table["y"] * np.random.default_rng(0).geometric(0.5, 2000)
    auto, robust, classical = (
        train(table, "y", loss="poisson", standard_errors=kind)
        for kind in ("auto", "robust", "classical")
    )
    assert auto.inference() == robust.inference()
    assert (inferred(auto)[:, 0] > 1.5 * inferred(classical)[:, 0]).all()
    assert any("too small" in note for note in classical.notes)


def in_shops(target, n_shops):
    """Every row occurs five times in its shop, so it says no more than it would once."""
    table = healthy(240, target=target) | {"shop": np.arange(240) % n_shops}
    return {name: np.repeat(values, 5) for name, values in table.items()}


@pytest.mark.parametrize(("target", "n_shops"), [("number", 30), ("two", 12), ("count", 240)])
def test_errors_by_group_match_statsmodels(target, n_shops):
    table = in_shops(target, n_shops)
    loss = {"number": "squared", "two": "logistic", "count": "poisson"}[target]
    model = train(table, "y", loss=loss, group="shop", **PLAIN)
    family = {
        "number": sm.families.Gaussian,
        "two": sm.families.Binomial,
        "count": sm.families.Poisson,
    }
    y = table["y"] == "yes" if target == "two" else table["y"]
    peer = sm.GLM(y, sm.add_constant(design_of(table, model)), family[target]())
    peer = peer.fit(cov_type="cluster", cov_kwds={"groups": table["shop"]}, use_t=True, tol=1e-13)
    expected = np.column_stack([peer.bse, peer.pvalues, peer.conf_int()])
    np.testing.assert_allclose(inferred(model), expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{"balance_classes": True}, {"interact": "b:colour"}])
def test_copies_of_a_row_in_one_group_add_no_certainty(options):
    copies = train(in_shops("three", 240), "y", group="shop", **options, **PLAIN)
    once = train(healthy(240, target="three"), "y", standard_errors="robust", **options, **PLAIN)
    found, expected = (model.predictor.estimates().standard_errors for model in (copies, once))
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_pooling_very_many_groups_changes_the_errors_little(monkeypatch):
    table = healthy(6000) | {"shop": np.arange(6000) // 2}
    apart = inferred(train(table, "y", group="shop"))[:, 0]
    monkeypatch.setattr(groups, "_MOST_SUMS", 0)
    pooled = train(table, "y", group="shop")
    assert pooled.predictor.covariance.degrees_of_freedom < 1000
    assert inferred(pooled)[:, 0] == pytest.approx(apart, rel=0.07)


def test_too_few_groups_leave_the_errors_classical_and_say_so():
    model = train(in_shops("number", 5), "y", group="shop")
    assert not model.predictor.covariance.robust
    assert any("takes 10 groups" in note for note in model.notes)
