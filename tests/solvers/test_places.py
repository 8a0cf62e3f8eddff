"""The same solvers reach the same optimum wherever the blocks are."""

from functools import cache

import numpy as np
import pytest

from downslope.errors import CellError, OptionError
from downslope.objective import Penalty
from downslope.rows import Block, Rows
from downslope.rows.scan import spilled
from downslope.rows.shelves import Place
from downslope.solvers import Descent, Problem, solve
from downslope.solvers.inference import estimate_covariance
from downslope.solvers.paths import solve_path, strength_grid
from tests.reference import LOSSES, Objective, draw_target
from tests.storage import blocks, table

PENALTIES = {"none": {}, "both": {"l1": 0.01, "l2": 0.05}}


@pytest.fixture(params=["spilled", "cluster"])
def away(request):
    return Place(0, request.getfixturevalue("client") if request.param == "cluster" else None)


def shelved(place, all_blocks):
    def produce(own):
        yield from own

    sources = [all_blocks[i : i + 2] for i in range(0, len(all_blocks), 2)]
    rows = Rows.of(place.fill(produce, sources)[0])
    assert not rows.is_in_memory
    return rows


@cache
def reference(loss, penalty):
    """Sorted by target, with a level that only the last block has and a block of no weight."""
    rng = np.random.default_rng(0)
    X = table(900, rng)
    y = draw_target(loss, X, rng)
    order = np.argsort(y, kind="stable")
    X, y, weights = X[order], y[order], rng.integers(0, 4, len(X)) * 1.0
    weights[150:300] = 0
    if penalty != "none":
        X[:-20, 7] = 0
    objective = Objective(loss, X, y, weights=weights, **PENALTIES[penalty])
    return objective, objective.least()


def problem_in(place, objective):
    parts = blocks("mixed", objective.X, 6, target=objective.y, weights=objective.weights)
    rows = Rows(parts) if place is None else shelved(place, parts)
    ones = np.ones(rows.n_columns)
    return Problem(rows, LOSSES[objective.loss], Penalty(objective.l1 * ones, objective.l2 * ones))


def gap(objective, least, result):
    return objective.value(result.coef, result.intercept, result.loss.scale) / least - 1


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        *((loss, "both") for loss in LOSSES if loss != "quantile"),
        ("squared", "none"),
        ("poisson", "none"),
    ],
)
def test_the_optimum_is_the_same_everywhere(away, loss, penalty):
    objective, least = reference(loss, penalty)
    result = solve(problem_in(away, objective), Descent())
    assert result.converged
    assert gap(objective, least, result) == pytest.approx(0, abs=1e-9)


def test_batch_descent_takes_the_same_steps_everywhere(away):
    objective, _ = reference("logistic", "both")
    descent = Descent(solver="batch", learning_rate=0.1, max_iter=5, tol=None)
    here, there = (solve(problem_in(place, objective), descent) for place in (None, away))
    np.testing.assert_allclose(there.coef, here.coef, rtol=1e-12)


@pytest.fixture
def short_stretches(monkeypatch):
    monkeypatch.setattr(spilled, "_WORK_PER_STRETCH", 8000)
    monkeypatch.setattr(spilled, "_SLICES_PER_STRETCH", 16)


@pytest.mark.parametrize("solver", ["sgd", "minibatch"])
def test_stochastic_solvers_arrive_on_spilled_rows_sorted_by_label(short_stretches, solver):
    objective, least = reference("logistic", "both")
    result = solve(problem_in(Place(0), objective), Descent(solver=solver))
    assert result.converged
    assert gap(objective, least, result) < 1.1e-7


def test_unshuffled_steps_are_the_same_when_spilled(short_stretches):
    objective, _ = reference("squared", "none")
    descent = Descent(solver="minibatch", learning_rate=0.01, max_iter=3, tol=None, shuffle=False)
    here, there = (solve(problem_in(place, objective), descent) for place in (None, Place(0)))
    np.testing.assert_allclose(there.coef, here.coef, rtol=1e-10)


def test_stochastic_solvers_are_refused_on_a_cluster(client):
    problem = problem_in(Place(client=client), reference("squared", "none")[0])
    with pytest.raises(OptionError, match="solver 'auto'"):
        solve(problem, Descent(solver="sgd"))


def test_standard_errors_and_paths_are_the_same_everywhere(away):
    def measure(place):
        plain, penalised = (problem_in(place, reference("poisson", p)[0]) for p in PENALTIES)
        result = solve(plain, Descent(), polish=True)
        found = estimate_covariance(plain, result, robust=True)
        path = solve_path(penalised, strength_grid(penalised, 3))
        errors = found.estimates(result.coef, result.intercept, 0.95).standard_errors
        return np.append(errors, path.losses(plain.rows))

    np.testing.assert_allclose(measure(away), measure(None), rtol=1e-6)


@pytest.mark.parametrize("l1", [0.0, 0.2])
def test_wide_rows_work_everywhere(away, l1):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 1500))
    y = X[:, :3].sum(axis=1)
    parts = [Block(X[i : i + 10].copy(), target=y[i : i + 10]) for i in range(0, 60, 10)]
    penalty = Penalty(np.full(1500, l1), np.full(1500, 0.01))
    here, there = (
        solve(Problem(rows, LOSSES["squared"], penalty), Descent())
        for rows in (Rows(parts), shelved(away, parts))
    )
    np.testing.assert_allclose(there.coef, here.coef, atol=1e-8)


def test_a_bad_cell_is_named_by_its_row_in_the_whole_table(away):
    X = np.random.default_rng(2).normal(size=(1200, 4))
    X[1001, 2] = np.nan
    rows = shelved(away, [Block(part.copy(), target=part[:, 0]) for part in np.split(X, 6)])
    with pytest.raises(CellError, match="row 1001, column 2"):
        solve(Problem(rows, LOSSES["squared"], Penalty.none(4)), Descent())
