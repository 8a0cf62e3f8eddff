import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from downslope.errors import DataWarning
from downslope.training import train
from downslope.training.findings import influence
from tests.training.tables import design_of, healthy, kinds


@pytest.mark.parametrize("n", [40, 300, 6000])
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("number", {}),
        ("number", {"quantile": 0.9}),
        ("number", {"loss": "huber"}),
        ("positive", {"log_target": True}),
        ("positive", {"loss": "gamma"}),
        ("count", {"loss": "poisson"}),
        ("two", {}),
    ],
)
def test_a_healthy_table_raises_no_finding(n, target, options):
    assert kinds(train(healthy(n, target=target), "y", **options)) == {}


def test_overfitting():
    rng = np.random.default_rng(1)
    table = healthy(100) | {f"noise{j}": rng.normal(size=100) for j in range(55)}
    assert "--penalty ridge" in kinds(train(table, "y", penalty="none"))["overfitting"].message


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "quantile"])
def test_a_curve_is_named_and_the_option_cures_it(loss):
    rng, table = np.random.default_rng(1), healthy(1000)
    z = table["b"] ** 2 / 2 + table["a"] / 20 - 3
    draws = {"logistic": rng.random(1000) < expit(2 * z), "poisson": rng.poisson(np.exp(z / 2))}
    table["y"] = draws.get(loss, z + rng.normal(size=1000))
    finding = kinds(train(table, "y", loss=loss))["underfitting"]
    assert finding.columns == ("b",) and "--degree 2" in finding.message
    assert "underfitting" not in kinds(train(table, "y", loss=loss, degree=2))


def test_nearly_and_exactly_collinear_columns():
    table = healthy(2000)
    near = train(table | {"twin": table["a"] + np.random.default_rng(1).normal(size=2000)}, "y")
    assert set(kinds(near)["collinear"].columns) == {"a", "twin"}
    with pytest.warns(DataWarning, match="Dependent"):
        exact = train(table | {"twin": table["a"] + 2}, "y")
    assert set(kinds(exact)["collinear"].columns) == {"a", "twin"}


def test_separation_without_a_penalty():
    table = healthy(target="two")
    table["flag"] = ((table["y"] == "yes") & (np.arange(400) % 5 == 0)).astype(float)
    with pytest.warns(DataWarning, match="Separation"):
        model = train(table, "y", penalty="none")
    assert kinds(model)["separation"].columns == ("flag",)
    assert model.predict_proba(table).sum(axis=1) == pytest.approx(1)


def test_imbalance_and_its_cure():
    rng, table = np.random.default_rng(1), healthy(3000)
    table["y"] = np.where(rng.random(3000) < expit(table["b"] - 3.5), "fraud", "fair")
    plain, balanced = (train(table, "y", balance_classes=on) for on in (False, True))
    assert "'fraud'" in kinds(plain)["imbalance"].message
    assert kinds(balanced) == {}
    assert plain.metrics["test"]["recall"] < 0.2 < 0.5 < balanced.metrics["test"]["recall"]


@pytest.mark.parametrize(
    ("target", "options", "family"),
    [
        ("number", {}, sm.families.Gaussian()),
        ("number", {"standard_errors": "robust"}, sm.families.Gaussian()),
        ("two", {}, sm.families.Binomial()),
    ],
)
def test_an_influential_row_is_named_with_its_distance(target, options, family):
    table = healthy(200, target=target)
    table["b"][41], table["y"][41] = 12, "yes" if target == "two" else 14
    model = train(table, "y", test_size=0, **options)
    X = sm.add_constant(design_of(table, model))
    y = table["y"] == "yes" if target == "two" else table["y"]
    distance = sm.GLM(y, X, family).fit().get_influence().cooks_distance[0][41]
    message = kinds(model)["influential"].message
    assert "on row 42 " in message and f"up to {distance:.2g})" in message


def test_a_wild_target_is_found_among_many_rows(monkeypatch):
    monkeypatch.setattr(influence, "_CHEAP", 0)
    table = healthy(3000)
    table["y"][2500] = 90
    assert "on row 2501 " in kinds(train(table, "y", test_size=0))["influential"].message
