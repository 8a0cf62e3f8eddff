"""The tuned solver's routes for problems too large to solve by plain Newton steps."""

import numpy as np
import pytest
from scipy import sparse

from downslope.objective import Loss, Penalty
from downslope.rows import Block, Rows
from downslope.solvers import Descent, Problem, Status, solve
from downslope.solvers.curvature.factored import loss_hessian
from downslope.solvers.tuned.ladder import Form, Ladder
from downslope.solvers.tuned.proximal import minimise_model
from tests.reference import LOSSES, Objective, draw_target, row_losses


@pytest.fixture
def built(monkeypatch):
    """The rungs that the solver builds."""
    rungs, build = [], Ladder.build

    def recording(self, rung, *arguments):
        rungs.append((rung.form, rung.sampled))
        return build(self, rung, *arguments)

    monkeypatch.setattr(Ladder, "build", recording)
    return rungs


def fit(objective, store=np.asarray, **options):
    X = store(objective.X)
    block = Block(
        **{"sparse" if sparse.issparse(X) else "numbers": X},
        target=objective.y,
        weights=objective.weights,
    )
    penalty = Penalty(objective.l1.copy(), objective.l2.copy(), objective.positive)
    return solve(Problem(Rows([block]), LOSSES[objective.loss], penalty), Descent(**options))


def newton_gap(objective, result):
    """The gap of a smooth problem with one score, from a Hessian made by differences of slopes."""
    X = np.column_stack((objective.X - objective.X.mean(axis=0), np.ones(len(objective.X))))
    scores = objective.X @ result.coef.T + result.intercept
    down, slopes, up = (
        row_losses(objective.loss, objective.y, scores + h)[1][:, 0] for h in (-1e-5, 0, 1e-5)
    )
    l2 = np.append(objective.l2, 0)
    gradient = objective.shares * slopes @ X + l2 * np.append(result.coef, 0)
    hessian = X.T * (objective.shares * (up - down) / 2e-5) @ X + np.diag(l2)
    return (
        gradient
        @ np.linalg.solve(hessian, gradient)
        / 2
        / objective.value(result.coef, result.intercept)
    )


@pytest.mark.parametrize("trouble", ["none", "heavy tails", "uneven weights", "rare column"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_tall_data_starts_from_a_sample(loss, trouble, built):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(45_000, 170 if loss == "squared" else 90)).cumsum(axis=1)
    if trouble == "heavy tails":
        X[:, :5] = rng.standard_cauchy((len(X), 5))
    if trouble == "rare column":
        X[:, 0] = np.arange(len(X)) % 4000 == 7
    weights = rng.lognormal(0, 3, len(X)) if trouble == "uneven weights" else None
    objective = Objective(loss, X, draw_target(loss, X, rng), l2=1e-7, weights=weights)
    result = fit(objective)
    assert result.converged
    assert newton_gap(objective, result) < 1e-7
    assert (Form.WHOLE, True) in built


@pytest.mark.parametrize(
    ("loss", "shape", "density", "penalty", "form"),
    [
        ("logistic", (300, 1500), 0.03, {"l2": 1e-2}, Form.DIAGONAL),
        ("logistic", (1000, 1500), 0.01, {"l1": 4e-4}, Form.DIAGONAL),
        ("squared", (1500, 900), 0.02, {"positive": True}, Form.WHOLE),
        ("squared", (40, 400), 0.1, {"l2": np.arange(400) / 4e4}, Form.ROW_SPACE),
        ("squared", (80, 2000), 1, {"l1": 0.05}, Form.WHOLE),
        ("multinomial", (80, 1300), 1, {"l1": 0.03, "l2": 0.01}, Form.WHOLE),
        ("multinomial", (3000, 300), 1, {"l2": 1e-3}, Form.PER_CLASS),
    ],
)
def test_wide_data(loss, shape, density, penalty, form, built):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    objective = Objective(loss, X, draw_target(loss, X, rng), **penalty)
    result = fit(objective, np.asarray if density == 1 else sparse.csr_array)
    assert result.converged
    assert objective.gap(result.coef, result.intercept) < 1e-7
    assert (form, False) in built


@pytest.mark.parametrize("trouble", ["none", "huge", "tiny", "near", "dependent", "constant"])
def test_curvature_in_float32_leaves_least_squares_exact(trouble):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 140))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    if trouble in ("near", "dependent"):
        X[:, 0] = X[:, 1] + 1e-4 * X[:, 0] * (trouble == "near")
    X[:, 0] *= trouble != "constant"
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    unit = {"huge": 1e25, "tiny": 1e-25}.get(trouble, 1.0)
    result = fit(Objective("squared", X * unit, y))
    np.testing.assert_allclose(result.coef[0] * unit, expected, rtol=1e-8, atol=1e-10)
    assert result.dependent == (0, 1) * (trouble == "dependent")
    assert result.constant == (0,) * (trouble == "constant")


def test_least_norm_with_too_many_sparse_columns_to_factorise():
    rng = np.random.default_rng(0)
    X, y = (
        sparse.random_array((300, 100_000), density=1e-3, rng=rng, format="csr"),
        rng.normal(size=300),
    )
    problem = Problem(
        Rows([Block(sparse=X, target=y)]), Loss.squared(), Penalty.none(100_000), False
    )
    expected = X.T @ np.linalg.solve((X @ X.T).toarray(), y)
    np.testing.assert_allclose(solve(problem, Descent()).coef[0], expected, atol=1e-7)


def test_running_out_of_epochs_is_reported_with_the_gap():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    objective = Objective("logistic", X, draw_target("logistic", X, rng))
    result = fit(objective, max_iter=1)
    assert (result.status, result.n_iter) == (Status.OUT_OF_EPOCHS, 1)
    assert 0.5 < result.gap / objective.gap(result.coef, result.intercept) < 10


@pytest.mark.parametrize("seed", range(10))
def test_the_l1_model_meets_its_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 40)).cumsum(axis=1)
    X /= np.linalg.norm(X, axis=0)
    l1, positive = np.full(40, 10 ** rng.uniform(-4, 0)), rng.random(40) < 0.3
    start, gradient = rng.random(40) * (rng.random(40) < 0.5), X.T @ rng.normal(size=25)
    move = minimise_model(X.T @ X, gradient, l1, positive, start)
    end, slope = start + move, gradient + X.T @ X @ move
    assert (end[positive] >= 0).all()
    np.testing.assert_allclose((slope + l1 * np.sign(end))[end != 0], 0, atol=1e-9)
    assert (np.where(positive, -slope, abs(slope)) <= l1 + 1e-9).all()


def test_separable_sparse_rows_are_named_as_such():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 15_000), density=1e-3, rng=rng, format="csr")
    y = rng.integers(0, 2, 3000) * 1.0
    problem = Problem(Rows([Block(sparse=X, target=y)]), Loss.logistic(), Penalty.none(15_000))
    result = solve(problem, Descent())
    assert result.status is Status.SEPARATED
    np.testing.assert_array_equal(X @ result.coef[0] + result.intercept > 0, y)


@pytest.mark.parametrize("seed", range(6, 10))
def test_a_tweedie_loss_that_is_not_convex_ends_in_its_lowest_valley(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, 15)
    y = np.exp(np.tanh(x) + rng.normal(size=15))

    def deviance(slope, intercept):
        mean = np.exp((np.multiply.outer(slope, x) + intercept[..., None]).clip(-50, 50))
        return (y**-3 / 12 + y * mean**-4 / 4 - mean**-3 / 3).mean(axis=-1)

    problem = Problem(Rows([Block(x[:, None], target=y)]), Loss.tweedie(5), Penalty.none(1))
    result = solve(problem, Descent())
    grid = np.meshgrid(np.linspace(-4, 4, 150), np.linspace(-4, 4, 150))
    assert deviance(result.coef[0], result.intercept)[0] <= deviance(*grid).min()


@pytest.mark.parametrize(("n_rows", "n_classes", "n_columns"), [(3000, 15, 3), (41_000, 11, 2)])
def test_the_hessian_of_many_classes_is_the_change_in_the_gradient(n_rows, n_classes, n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, n_columns)), rng.integers(0, n_classes, n_rows) * 1.0
    rows = Rows([Block(X, target=y, weights=rng.integers(0, 3, n_rows) * 1.0)])
    problem = Problem(rows, Loss.logistic(n_classes), Penalty.none(n_columns))
    here, move = rng.normal(size=(2, *problem.shape))
    up, down = (problem.at(here + h * move).gradient.ravel() for h in (1e-5, -1e-5))
    found = loss_hessian(problem, here)[0] @ move.ravel()
    np.testing.assert_allclose(found, (up - down) / 2e-5, atol=1e-8)


@pytest.mark.parametrize("seed", [0, 2])
def test_huber_is_not_stalled_by_an_outlier_with_a_column_to_itself(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack((rng.normal(size=3000), np.arange(3000) == 2999))
    y = X[:, 0] + rng.normal(size=3000) * np.where(X[:, 1], 30, 1)
    problem = Problem(Rows([Block(X, target=y)]), LOSSES["huber"], Penalty.none(2))
    result = solve(problem, Descent(max_iter=60))
    assert result.converged
    residuals = (X @ result.coef[0] + result.intercept - y) / result.loss.scale
    assert np.abs(residuals.clip(-1.35, 1.35) @ X).max() < 1e-6


def test_shares_that_sum_to_one_but_for_rounding_do_not_use_up_the_epochs():
    rng, loss = np.random.default_rng(0), LOSSES["quantile"]
    X = np.hstack((rng.dirichlet(np.ones(4), 120).round(9), rng.normal(size=(120, 20))))
    y = draw_target("quantile", X, rng)
    whole, without = (
        solve(Problem(Rows([Block(own, target=y)]), loss, Penalty.none(own.shape[1])), Descent())
        for own in (X, X[:, 1:])
    )
    assert whole.n_iter < 1000
    assert whole.history.loss[-1] <= without.history.loss[-1] * (1 + 1e-7)


def test_separation_is_seen_when_the_hessian_is_fresh_only_every_other_epoch():
    rng = np.random.default_rng(1)
    first, x, second = rng.integers(0, 200, 6000), rng.normal(size=6000), rng.integers(0, 160, 6000)
    y = (x + rng.normal(size=200)[first] + rng.normal(size=6000) > 0) | (first == 0)
    codes = np.column_stack((first, second)).astype(np.int32)
    rows = Rows([Block(x[:, None], codes, (200, 160), target=1.0 * y)])
    result = solve(Problem(rows, Loss.logistic(), Penalty.none(361)), Descent())
    assert result.status is Status.SEPARATED
    assert 1 in result.separating
