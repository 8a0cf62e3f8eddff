import numpy as np
import pytest
from numpy.testing import assert_allclose

from downslope.objective import Penalty
from downslope.rows import Block, Rows
from downslope.solvers import Problem
from downslope.solvers.paths import solve_path, strength_grid
from tests.reference import LOSSES, Objective, draw_target


def table(loss, n_rows=80, n_columns=5):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    X = X * rng.uniform(0.2, 5, n_columns) + 3
    return X, draw_target(loss, X, rng), rng


def unit_problem(block, loss, l1_ratio, factors=None, intercept=True, positive=False):
    factors = np.ones(block.n_columns) if factors is None else factors
    penalty = Penalty.elastic_net(1.0, l1_ratio, factors, positive=positive)
    return Problem(Rows([block]), LOSSES[loss], penalty, intercept)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_stop_is_the_optimum_and_its_loss_is_reported(loss, l1_ratio):
    X, y, _ = table(loss, 50)
    problem = unit_problem(Block(X, target=y), loss, l1_ratio)
    strengths = np.append(strength_grid(problem, 3, 1e-3), 0.0)
    path = solve_path(problem, strengths)
    losses = path.losses(Rows([Block(X[:9], target=y[:9])]))
    for i, strength in enumerate(strengths):
        model = path.coef[i], path.intercept[i], path.fitted_losses[i].scale
        objective = Objective(loss, X, y, strength * l1_ratio, strength * (1 - l1_ratio))
        assert objective.gap(*model) < 1e-7
        assert losses[i] == pytest.approx(Objective(loss, X[:9], y[:9]).value(*model))


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_grid_starts_where_the_first_coefficient_enters(loss, free):
    X, y, rng = table(loss)
    offsets = None if loss == "multinomial" else rng.normal(0, 0.3, len(y))
    factors = np.array([not free, 1, 2, 1, 1.0])
    problem = unit_problem(Block(X, target=y, offsets=offsets), loss, 0.5, factors)
    top, slack = strength_grid(problem)[0], 0.1 if loss == "quantile" else 1e-3
    above, below = solve_path(problem, top * np.array([1 + slack, 1 - slack])).coef[
        ..., factors > 0
    ]
    assert not above.any()
    assert below.any()


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@pytest.mark.parametrize("loss", LOSSES)
def test_weights_give_the_grid_of_copies(loss, l1_ratio):
    X, y, rng = table(loss)
    counts = rng.integers(0, 4, len(y))
    weighted = unit_problem(Block(X, target=y, weights=1.0 * counts), loss, l1_ratio)
    copied = unit_problem(Block(X.repeat(counts, 0), target=y.repeat(counts)), loss, l1_ratio)
    assert_allclose(strength_grid(weighted), strength_grid(copied), rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_ridge_grid_runs_from_nearly_nothing_to_nearly_everything(loss):
    X, y, _ = table(loss)
    problem = unit_problem(Block(X, target=1.0 * y), loss, 0.0)
    path = solve_path(problem, np.append(strength_grid(problem, 2), 0.0))
    strong, weak, none = np.linalg.norm(path.coef, axis=(1, 2))
    assert strong < 0.05 * none
    assert weak > 0.99 * none
