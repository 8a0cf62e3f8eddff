"""The short cuts for more dense columns than rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from downslope.objective import Penalty
from downslope.rows import Block, Rows
from downslope.solvers import Descent, Problem, solve
from downslope.solvers.paths import solve_path
from downslope.solvers.tuned.coordinates import start_by_coordinates
from downslope.solvers.tuned.dual import Dual
from downslope.solvers.tuned.row_span import RowSpan, suits_row_span
from downslope.solvers.tuned.run import Log
from tests.reference import LOSSES, Objective, draw_target


def wide(loss, shape=(30, 90), trouble="none", **options):
    """An objective, and its problem on two blocks of numbers, codes and sparse columns."""
    rng = np.random.default_rng(1)
    n_rows = shape[0]
    numbers = rng.normal(size=shape) + rng.normal(size=(n_rows, 1)) + 5
    codes = rng.integers(-1, 4, (n_rows, 1)).astype(np.int32)
    words = sparse.random_array((n_rows, 6), density=0.4, rng=rng, format="csr")
    numbers[:, 3] = 7
    if trouble == "low rank":
        numbers[:, 4:] = numbers[:, :3] @ rng.normal(size=(3, shape[1] - 4))
    X = np.column_stack((numbers, codes == np.arange(4), words.toarray()))
    y, weights = draw_target(loss, X, rng), rng.integers(0, 4, n_rows) * 1.0
    offsets = rng.normal(size=n_rows) / 5 * (loss != "multinomial")
    objective = Objective(loss, X, y, weights=weights, offsets=offsets, **options)
    factors = rng.uniform(0.5, 2, X.shape[1])
    objective.l1, objective.l2 = objective.l1 * factors, objective.l2 * factors
    halves = [
        Block(numbers[s], codes[s], (4,), words[s], y[s], weights[s], offsets[s])
        for s in (slice(12), slice(12, None))
    ]
    penalty = Penalty(objective.l1, objective.l2, objective.positive)
    return objective, Problem(Rows(halves), LOSSES[loss], penalty, objective.fit_intercept)


@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"trouble": "low rank"}], ids=str
)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_span_of_the_rows_holds_the_optimum(loss, options):
    objective, problem = wide(loss, l2=50 if loss == "huber" else 0.5, **options)
    assert suits_row_span(problem)
    result = solve(problem, Descent())
    assert result.converged
    assert objective.gap(result.coef, result.intercept, result.loss.scale) < 1e-9
    assert result.constant == (3,) * objective.fit_intercept


def test_wide_least_squares_has_the_least_norm_and_names_its_columns():
    objective, problem = wide("squared")
    kept, shares = objective.shares > 0, objective.shares
    X, y = objective.X, objective.y - objective.base
    expected = np.linalg.pinv((X - shares @ X)[kept], 1e-10) @ (y - shares @ y)[kept]
    result = solve(problem, Descent())
    assert_allclose(result.coef[0], expected, atol=1e-11)
    assert result.dependent == tuple(np.flatnonzero(np.ptp(X[kept], axis=0)))
    assert result.history.loss[0] == pytest.approx(shares @ (y - shares @ y) ** 2)


@pytest.mark.parametrize("passes", [1, 500], ids=["float32 factor", "conjugate gradients"])
@pytest.mark.parametrize("options", [{}, {"l2": 0.5}, {"l2": 0.5, "fit_intercept": False}], ids=str)
def test_the_dual_is_iterated_to_its_optimum(passes, options, monkeypatch):
    monkeypatch.setattr(Dual, "_affordable_passes", lambda _: passes)
    _, problem = wide("squared", **options)
    exact, iterated = solve(problem, Descent()), Dual(problem).iterated(1e-9)
    assert_allclose(iterated.coef, exact.coef, atol=1e-5)
    assert_allclose(iterated.intercept, exact.intercept, atol=1e-3)
    assert (iterated.constant, iterated.dependent) == (exact.constant, exact.dependent)


def test_the_dual_is_not_iterated_where_rows_contradict_each_other():
    assert Dual(wide("squared", (90, 120), trouble="low rank")[1]).iterated(1e-7) is None


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_warm_starts_and_paths_carry_over_to_the_span(loss):
    _, problem = wide(loss, l2=0.5)
    cold = solve(problem, Descent())
    warm = solve(problem, Descent(), cold)
    assert warm.n_iter <= 2 < cold.n_iter
    path = solve_path(problem, np.array([10.0, 1.0]))
    assert_allclose(path.coef[1], cold.coef, atol=1e-9)
    assert_allclose(path.intercept[1], cold.intercept, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{}, {"l2": 0.05}, {"positive": True}, {"fit_intercept": False}], ids=str
)
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_coordinate_descent_comes_near_the_optimum_and_the_fit_reaches_it(loss, options):
    objective, problem = wide(loss, (60, 450), l1=0.08, **options)
    least, first = objective.least(), problem.intercept_only
    # Without an intercept these columns are all nearly alike, and sweeps may give up.
    if objective.fit_intercept:
        assert start_by_coordinates(problem, Log(100), first).value < least * 1.001
    result = solve(problem, Descent())
    assert objective.value(result.coef, result.intercept) < least * (1 + 1e-9)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_sparse_columns_are_swept_and_twins_share_their_coefficient(loss):
    rng = np.random.default_rng(0)
    words = sparse.random_array((80, 250), density=0.05, rng=rng, format="csr")
    words, numbers = sparse.hstack((words, words), "csr"), rng.normal(size=(80, 2)) + 9
    X = np.column_stack((numbers, words.toarray()))
    objective = Objective(loss, X, draw_target(loss, X, rng), l1=0.004)
    rows = Rows([Block(numbers, sparse=words, target=objective.y)])
    problem = Problem(rows, LOSSES[loss], Penalty(objective.l1, objective.l2))
    point = start_by_coordinates(problem, Log(100), problem.intercept_only)
    assert point.value < objective.least() * (1 + 1e-4)
    first, second = point.parameters[0, 2:-1].reshape(2, -1)
    assert first.any()
    assert_allclose(first, second)


@pytest.mark.parametrize("loss", ["squared", "quantile"])
def test_columns_are_written_out_from_any_place(loss, place):
    _, here = wide(loss, (30, 400), l1=0.1)

    def produce(block):
        yield block

    shelf, _ = place.fill(produce, here.rows.blocks)
    there, strengths = Problem(Rows.of(shelf), here.loss, here.penalty), np.array([2.0, 1.0])
    assert_allclose(solve_path(there, strengths).coef, solve_path(here, strengths).coef, atol=1e-8)


def test_the_rows_span_is_solved_from_any_place(place):
    _, here = wide("squared", l2=0.5)

    def produce(block):
        yield block

    shelf, _ = place.fill(produce, here.rows.blocks)
    there = RowSpan(Problem(Rows.of(shelf), here.loss, here.penalty), polish=True).least_squares()
    assert_allclose(there.coef, solve(here, Descent()).coef, atol=1e-10)


def test_a_sparse_column_far_from_zero_adds_no_direction_to_twin_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 300)) * (rng.random((40, 300)) < 0.05)
    X[:, 0] = 1e4 + 0.02 * rng.normal(size=40)
    X[:5], y = X[5:10], rng.normal(size=40)
    rows = Rows([Block(sparse=sparse.csr_array(X), target=y)])
    result = solve(Problem(rows, LOSSES["squared"], Penalty.none(300)), Descent())
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-9)[0]
    np.testing.assert_allclose(result.coef[0], expected, atol=1e-7)
