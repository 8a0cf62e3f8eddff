import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from downslope.objective import Penalty
from downslope.rows import Block, Rows
from downslope.solvers import Descent, Problem, solve
from downslope.solvers.paths import at_strength, carried, solve_path, strength_grid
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


def hard_table(seed):
    """Few or many rows and columns: tied, duplicated, constant, in mixed units or nearly alike."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.choice([8, 30, 100]), rng.choice([5, 40, 350])
    X = rng.normal(size=(n_rows, n_columns))
    if seed % 4 == 0:
        X = X.round()
    if seed % 4 == 1:
        X[:, 1], X[:, 2], X[:, 4] = X[:, 0], X[:, 0] + X[:, 3], 7
    if seed % 4 == 2:
        X = X * 10 ** rng.uniform(-3, 3, n_columns) + 1e3
    if seed % 4 == 3:
        X = 0.01 * X + rng.normal(size=(n_rows, 1))
    return X, X[:, :3] @ rng.normal(size=3) + rng.normal(size=n_rows), rng


@pytest.mark.parametrize("seed", range(40))
def test_least_squares_paths_meet_the_conditions_for_an_optimum(seed):
    X, y, rng = hard_table(seed)
    weights, factors = rng.integers(0, 4, len(y)) + 0.0, rng.uniform(0.5, 2, X.shape[1])
    weights[:3], factors[0] = 1, seed % 3 > 0
    l1_ratio, positive = rng.choice([0, 0.3, 1, 1]), seed % 5 == 0
    block = Block(X, target=y, weights=weights)
    problem = unit_problem(block, "squared", l1_ratio, factors, positive=positive)
    strengths = strength_grid(problem, 12, 1e-4)
    path = solve_path(problem, strengths)
    shares = weights / weights.sum()
    centred = X - shares @ X
    size = np.sqrt(shares @ centred**2) * y.std() + 1e-9
    for strength, coef, intercept in zip(strengths, path.coef[:, 0], path.intercept, strict=True):
        residuals = X @ coef + intercept - y
        l1, l2 = strength * l1_ratio * factors, strength * (1 - l1_ratio) * factors
        slope = 2 * (shares * residuals) @ centred + l2 * coef
        at_zero = np.maximum((-slope if positive else np.abs(slope)) - l1, 0)
        assert (
            np.where(coef == 0, at_zero, np.abs(slope + l1 * np.sign(coef))) < 1e-7 * size
        ).all()
        assert abs(shares @ residuals) < 1e-7 * y.std()
        assert not (positive and coef.min() < 0)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_wide_path_is_the_same_on_two_blocks_of_codes_and_sparse_columns(l1_ratio):
    X, y, rng = table("squared", 40)
    codes = rng.integers(-1, 20, (40, 1)).astype(np.int32)
    words = sparse.random(40, 400, 0.2, "csr", rng=rng)
    halves = [Block(X[s], codes[s], (20,), words[s], y[s]) for s in (slice(15), slice(15, None))]
    dense = np.column_stack((X, codes == np.arange(20), words.toarray()))
    problem = unit_problem(Block(dense, target=y), "squared", l1_ratio)
    strengths = strength_grid(problem, 10)
    found = solve_path(Problem(Rows(halves), problem.loss, problem.penalty), strengths)
    assert_allclose(found.coef, solve_path(problem, strengths).coef, atol=1e-8)


@pytest.mark.parametrize("kind", ["plain", "units", "separable", "dependent", "wild", "wide"])
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson", "gamma"])
def test_one_descent_reaches_the_optimum_of_every_ridge(loss, kind):
    X, y, rng = table(loss, 300, 130 if kind == "wide" else 6)
    if kind == "units":
        X *= 10 ** rng.uniform(-3, 3, 6)
    if kind == "separable":
        X[:, 0] = (y == y.min()) & (np.arange(len(y)) < 30)
    if kind == "dependent":
        X[:, 1], X[:, 2] = X[:, 0] + 2, 1.0
    if kind == "wild":
        X[7, 3] = 1e7
    weights, strengths = rng.integers(0, 3, len(y)) + 0.0, np.geomspace(10, 1e-9, 12)
    weights[7] = 1
    problem = unit_problem(Block(X, target=y, weights=weights), loss, 0.0)
    stops = list(carried.ridge_stops(problem, strengths, 1e-7))
    assert len(stops) == (0 if kind == "wild" else 12)
    for strength, stop in zip(strengths, stops, strict=False):
        own = at_strength(problem, strength)
        least = solve(own, Descent(tol=None))
        assert own.at(stop.parameters).value <= least.history.loss[-1] * (1 + 1e-7)
    if stops and kind != "wide":
        objective = Objective(loss, X, y, 0.0, strengths[8], weights=weights)
        assert objective.gap(*problem.to_user(stops[8].parameters)) < 1e-7
