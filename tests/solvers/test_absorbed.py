"""A category with many levels is eliminated before factorising, which must change no answer."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog

from downslope.objective import Loss, Penalty
from downslope.rows import Block, Rows
from downslope.solvers import Descent, Problem, solve
from downslope.solvers.curvature.factored import Factoriser, loss_hessian
from downslope.solvers.paths import solve_path
from tests.reference import LOSSES, draw_target

LEVELS = 4, 160, 3


def coded_and_dense(loss, ridge, intercept=True):
    """The first category is nested in the large one, of which one level never occurs."""
    rng = np.random.default_rng(0)
    large = rng.integers(-1, LEVELS[1] - 1, 4000)
    codes = np.column_stack((large % 4, large, rng.integers(-1, 3, 4000))).astype(np.int32)
    numbers = rng.normal(size=(4000, 3)) * [1, 1e3, 1e-3] + 5
    numbers[:, 2] = 1e-3 * (large % 7)
    indicators = [own[:, None] == np.arange(n) for own, n in zip(codes.T, LEVELS, strict=True)]
    X = np.hstack((numbers, *indicators))
    own = {"target": 1.0 * draw_target(loss, numbers, rng), "weights": rng.uniform(0.5, 2, 4000)}
    penalty = Penalty.elastic_net(ridge, 0.0, np.ones(X.shape[1]))
    blocks = Block(numbers, codes, LEVELS, **own), Block(X, **own)
    return X, own, [Problem(Rows([b]), LOSSES[loss], penalty, intercept) for b in blocks]


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_has_the_least_norm_and_names_the_same_columns(intercept):
    X, own, (coded, dense) = coded_and_dense("squared", 0.0, intercept)
    ours, plain = solve(coded, Descent(tol=None)), solve(dense, Descent(tol=None))
    roots, y = np.sqrt(own["weights"]), own["target"]
    X, y = (a - intercept * np.average(a, 0, own["weights"]) for a in (X, y))
    expected = np.linalg.lstsq(X * roots[:, None], y * roots, rcond=1e-12)[0]
    assert_allclose(ours.coef[0], expected, atol=1e-8)
    assert ours.dependent == plain.dependent != ()
    assert ours.constant == plain.constant == (3 + 4 + 159,)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_a_step_is_newtons_and_a_path_is_that_of_dense_columns(loss):
    _, _, (coded, dense) = coded_and_dense(loss, 0.01)
    point = coded.intercept_only
    hessian = loss_hessian(coded, point.parameters)[0]
    factor = Factoriser()(coded, point.parameters, hessian)
    assert factor.absorbed is not None
    expected = np.linalg.solve(hessian + np.diag(np.append(coded.penalty.l2, 0)), point.gradient[0])
    assert_allclose(factor(point.gradient)[0], expected, rtol=1e-7, atol=1e-12)
    strengths = np.geomspace(10, 1e-3, 3)
    ours, plain = (solve_path(own, strengths, Descent(tol=None)).coef for own in (coded, dense))
    assert_allclose(ours, plain, atol=1e-7)


def test_a_quantile_of_tied_targets_is_the_linear_programmes():
    X, own, (coded, _) = coded_and_dense("squared", 0.0)
    y = own["target"].round()
    rows = Rows([replace(coded.rows.blocks[0], target=y, weights=None)])
    problem = Problem(rows, Loss.quantile(0.8), coded.penalty)
    result = solve(problem, Descent())
    columns = sparse.csr_array(np.vstack((X.T / np.abs(X).max(axis=0, initial=1)[:, None], y**0)))
    dual = linprog(-y, A_eq=columns, b_eq=np.zeros(columns.shape[0]), bounds=(-0.2, 0.8))
    value = problem.at(problem.from_user(result.coef, result.intercept)).value
    assert result.converged
    assert value == pytest.approx(-dual.fun / len(y), rel=1e-7)
