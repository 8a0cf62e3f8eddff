import numpy as np
import pytest
from sklearn import decomposition, linear_model

import downslope as ds
from tests.training.tables import design_of, healthy


def components_by_hand(table, count):
    numbers = [(table[name] - table[name].mean()) / table[name].std() for name in "ab"]
    levels = [table["colour"] == level for level in ("blue", "green", "red")]
    return decomposition.PCA(count).fit_transform(np.column_stack([*numbers, *levels]))


@pytest.mark.parametrize("count", [1, 3, 0.9])
def test_least_squares_on_components_in_the_files_units(count):
    table = healthy(300)
    model, scores = (
        ds.train(table, "y", components=count, test_size=0),
        components_by_hand(table, count),
    )
    expected = linear_model.LinearRegression().fit(scores, table["y"]).predict(scores)
    by_coefficients = design_of(table, model) @ list(model.coefficients.values()) + model.intercept
    np.testing.assert_allclose(by_coefficients, expected)
    assert model.inference() is None
    assert any(f"on {scores.shape[1]} principal component" in note for note in model.notes)


def test_classes_on_components():
    table = healthy(300, target="three")
    model, scores = (
        ds.train(table, "y", components=2, test_size=0, cv=2),
        components_by_hand(table, 2),
    )
    theirs = linear_model.LogisticRegression(C=np.inf, tol=1e-10).fit(scores, table["y"])
    np.testing.assert_allclose(model.predict_proba(table), theirs.predict_proba(scores), atol=1e-6)


def test_all_the_components_give_the_plain_fit():
    table = healthy(300)
    plain = ds.train(table, "y", penalty="none").coefficients
    assert ds.train(table, "y", components=50).coefficients == pytest.approx(plain)
    watched = ds.train(table, "y", components=50, solver="batch", validation_size=0.1)
    assert watched.run.result.history.coef.shape[-1] == len(plain)


def test_separable_classes_get_a_penalty():
    table = healthy(100)
    model = ds.train(table | {"y": table["a"] > 50}, "y", components=4)
    assert model.training.penalty.kind == "ridge"


@pytest.mark.parametrize("options", [{"components": 0}, {"components": 2, "penalty": "lasso"}])
def test_refusals(options):
    with pytest.raises(ds.OptionError, match=r"^components"):
        ds.train(healthy(50), "y", **options)
