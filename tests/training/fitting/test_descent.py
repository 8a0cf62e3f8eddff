import numpy as np
import pytest

from downslope.errors import OptionError
from downslope.training import train
from tests.training.tables import healthy

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")


@pytest.mark.parametrize("solver", ["batch", "minibatch", "sgd"])
def test_each_solver_arrives_untouched(solver):
    table = healthy(1000)
    exact, descended = (train(table, "y", solver=name) for name in ("normal", solver))
    assert descended.metrics["train"]["r2"] == pytest.approx(exact.metrics["train"]["r2"], abs=1e-3)


def test_early_stopping_watches_validation_rows_and_keeps_the_best_epoch():
    rng = np.random.default_rng(1)
    table = healthy(150) | {f"noise{j}": rng.normal(size=150) for j in range(90)}
    model = train(table, "y", early_stopping=True, patience=5, cv=2)
    assert model.rows == {"train": 108, "validation": 12, "test": 30, "skipped": 0}
    assert "early" in model.training.stop.reason
    losses = model.run.result.history.validation_loss
    assert model.metrics["validation"]["mse"] == pytest.approx(losses.min())
    with pytest.raises(OptionError, match="validation_size"):
        train(table, "y", early_stopping=True, validation_size=0)


def test_a_callback_sees_each_epoch_and_may_stop_the_run():
    seen = []
    model = train(healthy(), "y", solver="batch", callback=lambda e: seen.append(e) or e.epoch == 3)
    assert [epoch.epoch for epoch in seen] == [1, 2, 3]
    assert list(model.coefficients.values()) == pytest.approx(seen[-1].coef[0])


def test_the_seed_decides_the_shuffling():
    options = {"solver": "sgd", "epochs": 2, "tol": None, "test_size": 0}
    first, again, other = (train(healthy(), "y", seed=s, **options).coefficients for s in (1, 1, 2))
    assert first == again != other


def test_a_search_for_the_rate_is_shown():
    model = train(healthy(), "y", learning_rate="search")
    search = model.to_dict()["rate_search"]
    assert {"good", "diverged"} <= {trial["verdict"] for trial in search["trials"]}
    assert search["best"] in [trial["rate"] for trial in search["trials"]]
    assert "Learning-rate search" in model.summary()
