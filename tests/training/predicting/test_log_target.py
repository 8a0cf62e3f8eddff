import numpy as np
import pytest
from sklearn.metrics import r2_score

from downslope.errors import DataWarning
from downslope.training import train
from tests.training.tables import design_of, healthy


def test_it_is_fitted_on_logarithms_but_scored_and_predicted_on_the_raw_scale():
    table = healthy(target="positive")
    model = train(table, "y", log_target=True, test_size=0)
    X = np.column_stack([design_of(table, model), np.ones(400)])
    expected = np.linalg.lstsq(X, np.log(table["y"]))[0]
    assert [*model.coefficients.values(), model.intercept] == pytest.approx(expected)
    predicted = model.predict(table)
    assert predicted.mean() == pytest.approx(table["y"].mean())
    assert model.metrics["train"]["r2"] == pytest.approx(r2_score(table["y"], predicted))


def test_an_outlying_row_does_not_blow_up():
    table = healthy(target="positive")
    model = train(table, "y", log_target=True)
    with pytest.warns(DataWarning, match="Capped 1 prediction"):
        (predicted,) = model.predict({"a": [2_000], "b": [0], "colour": ["red"]})
    assert predicted < 2.5 * table["y"].max()


def test_growth_can_be_forecast():
    t = np.linspace(0, 10, 100)
    model = train({"t": t, "y": np.exp(t)}, "y", log_target=True, time="t")
    assert model.metrics["test"]["r2"] == pytest.approx(1)


def test_zeros_are_allowed_for():
    x = np.linspace(0, 3, 15)
    model = train({"x": x, "y": np.expm1(2 * x)}, "y", log_target=True)
    assert model.predict({"x": [-5.0, 0.0, 1.0]}) == pytest.approx([0, 0, np.expm1(2)], abs=1e-9)
