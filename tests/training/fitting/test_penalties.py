import numpy as np
import pytest
from sklearn import linear_model as sk

from downslope.training import train
from downslope.training.fitting import search
from tests.training.tables import design_of, healthy, kinds, rows_of


def noisy(n, p, seed=0, useful=None, noise=3.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    effects = rng.normal(size=p) / 2 if useful is None else 3.0 * (np.arange(p) < useful)
    return {f"x{j}": X[:, j] for j in range(p)} | {"y": X @ effects + noise * rng.normal(size=n)}


@pytest.mark.parametrize(
    ("penalty", "l1_ratio"), [("ridge", 0), ("lasso", 1), ("elastic-net", 0.5)]
)
def test_alpha_is_elastic_nets_on_standardised_columns(penalty, l1_ratio):
    table = healthy()
    model = train(table, "y", test_size=0, penalty=penalty, alpha=0.1)
    X = design_of(table, model)
    peer = sk.ElasticNet(alpha=0.1, l1_ratio=l1_ratio, tol=1e-12) if l1_ratio else sk.Ridge(40)
    expected = peer.fit(X / X.std(axis=0), table["y"]).coef_ / X.std(axis=0)
    assert list(model.coefficients.values()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("target", ["number", "two"])
def test_a_columns_unit_does_not_matter(target):
    table = healthy(100, target=target)
    first, second = (train(table | {"a": table["a"] * k}, "y", penalty="lasso") for k in (1, 1e6))
    assert second.coefficients["a"] * 1e6 == pytest.approx(first.coefficients["a"], rel=1e-4)


def test_many_classes_get_the_ridge_that_helps_without_a_fit_that_has_none():
    table = noisy(120, 3, useful=1, noise=1.0)
    table["y"] = np.round(1.7 * table["y"])
    auto, ridge = (train(table, "y", loss="logistic", penalty=kind) for kind in ("auto", "ridge"))
    assert len(auto.classes) > 20
    assert "cut the loss" in auto.training.penalty.reason
    assert auto.coefficients == ridge.coefficients


@pytest.mark.parametrize("target", ["number", "two", "three"])
def test_a_healthy_table_gets_no_penalty(target):
    chosen = [train(healthy(300, seed, target), "y").training.penalty for seed in range(4)]
    assert {(choice.kind, "no clear gain" in choice.reason) for choice in chosen} == {
        ("none", True)
    }


def test_there_is_no_search_where_it_cannot_matter():
    model = train(healthy(2000), "y")
    assert model.run.penalty_curve is None
    assert "No penalty, because rows far outnumber coefficients." in model.notes


def test_a_penalty_that_clearly_helps_is_taken():
    table = noisy(1000, 60)
    table, unseen = rows_of(table, slice(100)), rows_of(table, slice(100, None))
    auto, plain = (train(table, "y", test=unseen, penalty=kind) for kind in ("auto", "none"))
    assert auto.training.penalty.kind == "ridge"
    assert auto.metrics["test"]["rmse"] < plain.metrics["test"]["rmse"]


def test_more_columns_than_rows_get_a_penalty():
    penalty = train(noisy(30, 50), "y").training.penalty
    assert penalty.alpha > 0 and "more coefficients than rows" in penalty.reason


@pytest.mark.parametrize("n", [8, 60, 3000])
def test_separable_classes_get_a_penalty(n):
    x = np.random.default_rng(0).normal(size=n)
    model = train({"x": x, "y": x > 0}, "y")
    assert model.converged and "no finite optimum" in model.training.penalty.reason
    assert kinds(model)["separation"].columns == ("x",)


def test_an_exact_plane_stays_exact():
    model = train(noisy(60, 30, useful=30, noise=0), "y")
    assert list(model.coefficients.values()) == pytest.approx([3] * 30, abs=1e-9)


@pytest.mark.parametrize("options", [{"solver": "normal"}, {"solver": "batch", "epochs": 10**5}])
def test_an_explicit_solver_gets_no_penalty_it_did_not_ask_for(options):
    assert train(noisy(100, 60), "y", **options).training.penalty.kind == "none"


def test_lasso_finds_its_own_strength_and_the_useful_columns():
    coefficients = train(noisy(150, 40, useful=3, noise=1), "y", penalty="lasso").coefficients
    sizes = np.abs(list(coefficients.values()))
    assert sizes[:3].min() > 2.5 and sizes[3:].max() < 0.3 and (sizes == 0).sum() > 15


def test_a_large_search_stops_once_it_is_past_the_best(monkeypatch):
    table = noisy(100, 60)
    whole = train(table, "y")
    monkeypatch.setattr(search, "_LARGE", 10)
    staged = train(table, "y")
    assert len(staged.run.penalty_curve.alphas) < len(whole.run.penalty_curve.alphas)
    assert staged.coefficients == whole.coefficients
