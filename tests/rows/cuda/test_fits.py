"""Solvers on a GPU. Whole fits take the simulator too long, so most of these need a card."""

from dataclasses import replace

import numpy as np
import pytest

import downslope as ds
from downslope.objective import Loss, Penalty
from downslope.rows import Rows
from downslope.rows.moving import rows_on
from downslope.solvers import Descent, Problem, solve
from tests.reference import LOSSES, draw_target
from tests.solvers.test_registry import GAPS, PENALTIES, reference
from tests.storage import blocks, table

SMOOTH = [name for name in LOSSES if name != "quantile"]


def on_gpu(problem):
    return replace(problem, rows=rows_on("cuda", problem.rows))


@pytest.mark.parametrize("storage", ["dense", "sparse", "mixed"])
@pytest.mark.parametrize("loss", LOSSES)
def test_optimum(card, loss, storage):
    for name in PENALTIES:
        objective, least = reference(loss, name)
        own = {"target": objective.y, "weights": objective.weights, "offsets": objective.offsets}
        rows = rows_on("cuda", Rows(blocks(storage, objective.X, 2, **own)))
        penalty = Penalty(objective.l1, objective.l2, objective.positive)
        solvers = ["auto"] + ["batch", "minibatch"] * (loss in SMOOTH)
        for solver in solvers + ["normal"] * (loss == "squared" and penalty.is_smooth):
            result = solve(Problem(rows, LOSSES[loss], penalty), Descent(solver=solver))
            value = objective.value(result.coef, result.intercept, result.loss.scale)
            assert value / least - 1 == pytest.approx(0, abs=GAPS[solver]), (name, solver)
            assert result.converged, (name, solver)


@pytest.mark.parametrize(
    ("storage", "loss", "options"),
    [
        ("float32", "logistic", {"learning_rate": 0.05, "optimizer": "adam"}),
        ("mixed", "multinomial", {"learning_rate": 0.05, "optimizer": "nesterov"}),
        ("sparse", "squared", {"learning_rate": 1e-3, "scale": False}),
    ],
)
@pytest.mark.parametrize("n_batches", [3, 500])
def test_unshuffled_minibatches_take_the_steps_of_the_cpu(
    cupy, n_rows, storage, loss, options, n_batches
):
    if n_batches > n_rows:
        pytest.skip("There is no GPU")
    rng = np.random.default_rng(0)
    X = table(n_rows, rng)
    own = {"target": draw_target(loss, X, rng), "weights": rng.integers(0, 3, n_rows) * 1.0}
    rows = Rows(blocks(storage, X, 2, offsets=rng.normal(size=n_rows) / 5, **own))
    problem = Problem(rows, LOSSES[loss], Penalty.elastic_net(0.02, 0.5, np.ones(11)))
    size = n_rows // n_batches
    descent = Descent(
        solver="minibatch", batch_size=size, shuffle=False, max_iter=2, tol=None, **options
    )
    ours, expected = solve(on_gpu(problem), descent), solve(problem, descent)
    np.testing.assert_allclose(ours.coef, expected.coef, rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose(ours.history.loss, expected.history.loss, rtol=1e-9)


def test_an_automatic_epoch_visits_stiff_rows_again(cupy):
    X = np.random.default_rng(0).normal(size=(16, 1))
    X[3] = 30.0
    rows = Rows(blocks("dense", X, target=2 * X[:, 0]))
    problem = on_gpu(Problem(rows, Loss.squared(), Penalty.none(1)))
    result = solve(problem, Descent(solver="minibatch", batch_size=8, max_iter=2, tol=None))
    assert set(result.state.extra_visits) == {3}
    assert abs(result.coef[0, 0] - 2) < 1


@pytest.mark.parametrize("solver", ["auto", "normal", "batch", "minibatch"])
def test_streamed_rows_reach_the_optimum(card, monkeypatch, solver):
    from downslope.rows.cuda import transfer

    monkeypatch.setattr(transfer, "room", lambda: 2**23)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 20))
    y = draw_target("squared", X, rng)
    X, y = X[y.argsort()], np.sort(y)
    model = ds.Ridge(
        solver=solver, device="cuda", batch_size=512 if solver == "minibatch" else None
    )
    np.testing.assert_allclose(model.fit(X, y).coef_, ds.Ridge().fit(X, y).coef_, atol=1e-3)
    assert model.converged_


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("shape", [(60, 3000), (20_000, 30_000)])
def test_wide_data(card, shape, l1_ratio):
    from scipy import sparse

    rng = np.random.default_rng(0)
    is_dense = shape[0] < 100
    X = rng.normal(size=shape) if is_dense else sparse.random_array(shape, density=2e-3, rng=rng)
    y = X @ rng.normal(size=shape[1]) > 0
    cpu, gpu = (
        ds.LogisticRegression(l1_ratio=l1_ratio, device=d).fit(X, y) for d in (None, "cuda")
    )
    assert gpu.converged_
    assert gpu.history_.loss[-1] == pytest.approx(cpu.history_.loss[-1], rel=1e-6)


def test_ill_conditioned_least_squares_keeps_its_digits(card):
    X = np.vander(np.arange(21.0), 8)[:, :-1]
    model = ds.LinearRegression(device="cuda").fit(X, X.sum(axis=1) + 1)
    np.testing.assert_allclose([*model.coef_, model.intercept_], 1, rtol=1e-12)


@pytest.mark.parametrize("shape", [(2**24 + 3, 129), (2**31 + 5, 1)])
def test_past_two_to_the_31_elements(card, shape):
    if card.cuda.runtime.memGetInfo()[0] < 16 * shape[0] + 3 * 4 * np.prod(shape):
        pytest.skip("The GPU is too small")
    from downslope.rows import Block
    from downslope.rows.moving import rows_where_x_is

    # Only the last rows are not 0, so the CPU can work out the answer from those alone.
    rng = np.random.default_rng(0)
    tail = rng.normal(size=(1000, shape[1])).astype(np.float32)
    X, y = card.zeros(shape, np.float32), card.zeros(shape[0])
    X[-1000:], y[-1000:] = card.asarray(tail), card.asarray(tail.sum(axis=1, dtype=float))
    rows, shift = rows_where_x_is(Block(X, target=y), None), np.zeros(shape[1])
    parameters = np.append(rng.normal(size=shape[1]), 0.0)[None]
    expected = Rows([Block(tail, target=y[-1000:].get())]).evaluate(
        Loss.squared(), shift, parameters
    )
    found = rows.evaluate(Loss.squared(), shift, parameters)
    np.testing.assert_allclose(found.gradient * shape[0], expected.gradient * 1000, rtol=1e-10)
    model = ds.LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.coef_, 1, rtol=1e-6)
    del rows, y
    np.testing.assert_allclose(model.predict(X)[-1000:].get(), tail.sum(axis=1), atol=1e-4)
    X[-1, -1] = np.nan
    with pytest.raises(ds.DataError, match=f"NaN in row {shape[0] - 1}, column {shape[1] - 1}"):
        model.predict(X)
    del X
    card.get_default_memory_pool().free_all_blocks()
