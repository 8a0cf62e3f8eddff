import numpy as np
import pytest

from downslope.training import train
from tests.training.tables import healthy

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")


def score_line(model):
    return model.summary().splitlines()[1]


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("number", lambda y: y * 1.2 + 3),
        ("number", lambda y: y.round(2)),
        ("positive", lambda y: -np.log(y)),
        ("count", lambda y: np.char.add("grade ", y.astype(str))),
        ("two", lambda y: np.where(y == "yes", "paid", "open")),
        ("two", lambda y: (y == "yes") * 10 + np.linspace(0, 9, len(y))),
        ("two", lambda y: np.where(y == "yes", 5.0, np.nan)),
        ("three", lambda y: np.char.upper(y) + "s"),
    ],
)
def test_a_column_that_gives_the_target_away_is_named_on_the_score_line(target, leak):
    table = healthy(target=target)
    model = train(table | {"late": leak(table["y"])}, "y")
    assert model.training.leaks == ("late",)
    assert "but 'late' gives the target away" in score_line(model)


@pytest.mark.parametrize("options", [{}, {"loss": "poisson"}, {"log_target": True}, {"alpha": 1}])
def test_a_sum_of_columns_is_found_whatever_the_model(options):
    rng = np.random.default_rng(0)
    members, guests = rng.poisson(150, 400), rng.poisson(10, 400)
    table = healthy() | {"members": members, "guests": guests, "y": members + guests}
    assert "'members' and 'guests' give" in score_line(train(table, "y", **options))


def test_a_strong_honest_model_is_no_leak():
    table = healthy()
    table["y"] = table["a"] + 5 * table["b"] + np.random.default_rng(1).normal(size=400) / 2
    assert train(table, "y").training.leaks == ()
    assert train({"x": table["a"], "y": 4 * table["a"] + 5}, "y").training.leaks == ()


def test_a_sum_that_settles_the_class():
    table = healthy() | {"c": np.random.default_rng(1).normal(size=400)}
    table["y"] = np.where(table["b"] + table["c"] > 0.3, "pass", "fail")
    assert train(table, "y").training.leaks == ("b", "c")


def test_classes_that_differ_in_most_columns_are_no_leak():
    rng = np.random.default_rng(0)
    species = rng.integers(2, size=400)
    table = {f"x{j}": rng.normal(3.5 * species * (j < 5)) for j in range(7)}
    training = train(table | {"y": species}, "y").training
    assert [finding.kind for finding in training.findings] == ["separation"]
