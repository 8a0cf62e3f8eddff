"""Every loss, penalty, storage and solver, against optima found by independent code."""

from functools import cache

import numpy as np
import pytest

from downslope.errors import OptionError
from downslope.objective import Penalty
from downslope.rows import Rows
from downslope.solvers import Descent, Problem, solve
from tests.reference import LOSSES, Objective, draw_target
from tests.storage import blocks, table

PENALTIES = {
    "none": {},
    "l2": {"l2": 0.1},
    "l1": {"l1": 0.02},
    "both": {"l1": 0.01, "l2": 0.05},
    "positive": {"positive": True},
}
# The gap that each solver must reach at its defaults.
GAPS = {"auto": 1e-9, "normal": 1e-12, "batch": 1.1e-7, "minibatch": 1.1e-7, "sgd": 1.1e-7}


@cache
def reference(loss, penalty, fit_intercept=True):
    rng = np.random.default_rng(0)
    X = table(120 if loss == "quantile" else 400, rng)
    objective = Objective(
        loss,
        X,
        draw_target(loss, X, rng),
        weights=rng.integers(0, 4, len(X)) * 1.0,
        offsets=rng.normal(size=len(X)) / 5 * (loss != "multinomial"),
        fit_intercept=fit_intercept,
        **PENALTIES[penalty],
    )
    factors = rng.uniform(0.5, 2, X.shape[1])
    objective.l1, objective.l2 = objective.l1 * factors, objective.l2 * factors
    return objective, objective.least()


def check(objective, least, storage, solver):
    per_row = {"target": objective.y, "weights": objective.weights, "offsets": objective.offsets}
    rows = Rows(blocks(storage, objective.X, 2, **per_row))
    penalty = Penalty(objective.l1, objective.l2, objective.positive)
    problem = Problem(rows, LOSSES[objective.loss], penalty, objective.fit_intercept)
    if solver == "normal" and not (objective.loss == "squared" and penalty.is_smooth):
        with pytest.raises(OptionError, match="solver 'auto'"):
            solve(problem, Descent(solver=solver))
        return
    descent, gap = Descent(solver=solver), GAPS[solver]
    if objective.loss == "quantile" and descent.is_textbook:
        # First-order steps find the last digits of a loss with corners only slowly.
        descent, gap = Descent(solver=solver, tol=1e-3), 1.1e-3
    result = solve(problem, descent)
    value = objective.value(result.coef, result.intercept, result.loss.scale)
    assert value / least - 1 == pytest.approx(0, abs=gap)
    assert result.converged
    if objective.positive:
        # Raising a column's coefficient for every class costs nothing, so there 0 is optional.
        is_free = objective.loss == "multinomial" and descent.is_textbook
        assert result.coef.min() >= 0 if is_free else result.coef.min() == 0


@pytest.mark.parametrize("solver", GAPS)
@pytest.mark.parametrize("storage", ["dense", "sparse", "mixed"])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_optimum(loss, penalty, storage, solver):
    check(*reference(loss, penalty), storage, solver)


@pytest.mark.parametrize("penalty", ["none", "l1"])
@pytest.mark.parametrize("loss", LOSSES)
def test_optimum_without_an_intercept(loss, penalty):
    check(*reference(loss, penalty, fit_intercept=False), "dense", "auto")
