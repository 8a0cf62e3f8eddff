import numpy as np
import pytest

import downslope as ds
from tests.solvers.textbook.helpers import FIVE_X, FIVE_Y, SOLVERS, line


@pytest.mark.parametrize("optimizer", ["plain", "adam"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_the_best_trial_is_used(solver, optimizer):
    X, y = line()
    options = {"solver": solver, "optimizer": optimizer, "tol": None}
    model = ds.LinearRegression(learning_rate="search", max_iter=50, **options).fit(X, y)
    search = model.rate_search_
    assert (model.history_.step == search.best).all()
    assert model.score(X, y) > ds.LinearRegression().fit(X, y).score(X, y) - 0.02
    assert [t.rate for t in search.trials] == sorted(t.rate for t in search.trials)
    assert search.trials[0].verdict == "too slow"
    assert search.trials[-1].verdict in ("diverged", "oscillating")

    best = min(search.trials, key=lambda trial: trial.final_loss)
    assert (best.rate, best.verdict) == (search.best, "good")
    again = ds.LinearRegression(learning_rate=best.rate, max_iter=len(best.losses), **options)
    np.testing.assert_allclose(again.fit(X, y).history_.loss, best.losses)
    assert f"{search.best:.3g}" in next(r for r in str(search).splitlines() if "chosen" in r)


def test_every_rate_past_the_limit_is_called_diverged():
    model = ds.LinearRegression(learning_rate="search", scale=False).fit(FIVE_X, FIVE_Y)
    assert all((t.rate > 0.00663) == (t.verdict == "diverged") for t in model.rate_search_.trials)
    assert model.coef_[0] == pytest.approx(4)


def test_stochastic_steps_oscillate_before_they_diverge():
    model = ds.LinearRegression(solver="sgd", learning_rate="search", tol=0.05).fit(*line(1000))
    verdicts = dict.fromkeys(trial.verdict for trial in model.rate_search_.trials)
    assert list(verdicts) == ["too slow", "good", "oscillating", "diverged"]
