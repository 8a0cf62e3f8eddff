"""Every sweep on the GPU against the CPU's answer, for every storage."""

from functools import partial

import numpy as np
import pytest

from downslope.errors import OptionError
from downslope.objective import Loss
from downslope.rows import Block, Rows
from downslope.rows.moving import rows_on, rows_where_x_is
from downslope.rows.sweeps import second_moments
from downslope.rows.sweeps.exact import exact_gradient
from downslope.rows.sweeps.scored import count_rows, mean_of, row_losses, sums
from tests.reference import LOSSES, draw_target
from tests.storage import STORAGES, blocks, table

pytestmark = pytest.mark.usefixtures("cupy")


def close(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-11)


def both(storage, n_rows, loss="multinomial"):
    rng = np.random.default_rng(0)
    X = table(n_rows, rng)
    per_row = {
        "target": draw_target(loss, X, rng),
        "weights": rng.integers(0, 3, n_rows) * 1.0,
        "offsets": rng.normal(size=n_rows) / 5,
    }
    cpu = Rows(blocks(storage, X, 3, **per_row))
    return rows_on("cuda", cpu), cpu


def parameters_for(loss, rows):
    size = loss.n_scores, rows.n_columns + 1
    return np.random.default_rng(1).normal(size=size) / (6 * np.sqrt(size[1]))


def check_pass(gpu, cpu, loss):
    arguments = loss, cpu.centre, parameters_for(loss, cpu)
    ours, expected = gpu.evaluate(*arguments), cpu.evaluate(*arguments)
    close(ours.losses, expected.losses)
    close(ours.gradient, expected.gradient)
    if loss.n_scores == 1:
        close(ours.squared_slopes, expected.squared_slopes)


def check_moments(gpu, cpu, weigh=second_moments.by_row_weight, n_sets=1):
    for sweep in (second_moments.gram, second_moments.diagonal):
        close(sweep(gpu, cpu.centre, weigh, n_sets), sweep(cpu, cpu.centre, weigh, n_sets))


@pytest.mark.parametrize("name", LOSSES)
def test_a_pass_for_each_loss(name, n_rows):
    check_pass(*both("mixed", n_rows, name), LOSSES[name])


@pytest.mark.parametrize("storage", STORAGES)
def test_each_storage(storage, n_rows):
    gpu, cpu = both(storage, n_rows)
    check_pass(gpu, cpu, LOSSES["poisson"])
    check_moments(gpu, cpu)
    close(gpu.centre, cpu.centre)
    directions = parameters_for(Loss.squared(2), cpu)
    close(gpu.movement(cpu.centre, directions), cpu.movement(cpu.centre, directions))


@pytest.mark.parametrize("name", ["squared", "logistic", "multinomial"])
def test_curvature(name, n_rows):
    (gpu, cpu), loss = both("mixed", n_rows, name), LOSSES[name]
    for pairs in {True, loss.n_scores == 1}:
        weigh = second_moments.Curvature(
            loss, cpu.centre, parameters_for(loss, cpu), pairs=pairs, damping=0.01
        )
        check_moments(gpu, cpu, weigh, loss.n_scores)


def test_factors_and_the_exact_gradient(n_rows):
    gpu, cpu = both("mixed", n_rows, "squared")
    factor = np.roll(second_moments.triangular_factor(gpu, cpu.centre), -1, axis=1)
    close(factor.T @ factor, second_moments.gram(cpu, cpu.centre)[0])
    close(second_moments.written_out(gpu, cpu.centre), second_moments.written_out(cpu, cpu.centre))
    x = 1e9 + np.random.default_rng(0).normal(size=n_rows)
    cpu = Rows([Block(x[:, None], target=0.1 * x + 3)])
    line = cpu.centre, np.array([[0.1, 3.0]])
    found = exact_gradient(rows_on("cuda", cpu), *line)
    np.testing.assert_allclose(found, exact_gradient(cpu, *line), rtol=1e-12)


@pytest.mark.parametrize("storage", ["float32", "mixed"])
def test_samples_columns_and_summaries(storage, n_rows):
    gpu, cpu = both(storage, n_rows)
    loss, columns = LOSSES["poisson"], np.array([1, 4, 5, 7, 9])
    for change in (
        lambda rows: rows.sample(9),
        lambda rows: rows.of_columns(columns),
        lambda rows: rows.of_columns(columns[1:]).with_targets_within(0.5, 1.5),
    ):
        check_pass(change(gpu), change(cpu), loss)
    for summary in (
        lambda rows: rows.mean_target(LOSSES["multinomial"]),
        lambda rows: (*rows.mean_target(loss), rows.mean_offset(loss), rows.total_weight),
        lambda rows: (*rows.target_bulk(), *count_rows(rows)),
    ):
        close(summary(gpu), summary(cpu))


def test_many_models_are_scored_in_one_pass(n_rows):
    (gpu, cpu), loss = both("mixed", n_rows), LOSSES["multinomial"]
    models = parameters_for(Loss.logistic(18), cpu).reshape(6, 3, -1)
    arguments = partial(row_losses, loss), cpu.centre, models
    close(mean_of(gpu, *arguments), mean_of(cpu, *arguments))


def test_wild_and_unusable_cells_are_found(n_rows):
    X = table(n_rows, np.random.default_rng(0))
    X[:, 1], X[[3, 5], 1], X[7, 9] = 0.0, (1.0, 1e6), 1e5
    cpu = Rows(blocks("mixed", X))
    assert rows_on("cuda", cpu).wildness == pytest.approx(cpu.wildness)
    assert cpu.wildness > 1e4
    for column in (9, 2):
        X[-2, column] = -np.inf
        found = rows_on("cuda", Rows(blocks("mixed", X, 2))).first_unusable_cell()
        assert found == (n_rows - 2, column, -np.inf)


@pytest.mark.parametrize("layout", ["C", "F", "reversed"])
@pytest.mark.parametrize("n_columns", [1, 33, 1000])
def test_awkward_widths_in_place(cupy, n_columns, layout, n_rows):
    if n_columns == 1000 and n_rows < 1000:
        pytest.skip("There is no GPU")
    rng, n_rows = np.random.default_rng(0), min(n_rows, 5003)
    X = (rng.normal(size=(n_rows, n_columns)) + 100).astype(np.float32)
    X = np.asfortranarray(X) if layout == "F" else X
    y, there = draw_target("multinomial", X, rng), cupy.asarray(X)
    if layout == "reversed":
        X, there = X[::-1, ::-1], there[::-1, ::-1]
    gpu, cpu = rows_where_x_is(Block(there, target=y), None), Rows([Block(X, target=y)])
    check_pass(gpu, cpu, LOSSES["poisson"])
    check_pass(gpu, cpu, LOSSES["multinomial"])
    check_moments(gpu, cpu)


@pytest.mark.parametrize("loss", [Loss.logistic(10), Loss.logistic(19), Loss.squared(3)])
def test_many_scores(loss, n_rows):
    rng = np.random.default_rng(0)
    y = rng.integers(0, loss.n_scores, n_rows) if loss.classifies else rng.normal(size=(n_rows, 3))
    cpu = Rows([Block(rng.normal(size=(n_rows, 2)), target=y * 1.0, weights=rng.random(n_rows))])
    arguments = loss, cpu.centre, parameters_for(loss, cpu)
    ours, expected = rows_on("cuda", cpu).evaluate(*arguments), cpu.evaluate(*arguments)
    close(ours.losses, expected.losses)
    close(ours.gradient, expected.gradient)


def test_a_row_of_weight_zero_may_overflow():
    block = Block(np.array([[1.0], [1e6]]), target=np.ones(2), weights=np.array([1.0, 0.0]))
    rows = rows_on("cuda", Rows([block]))
    found = rows.evaluate(Loss.tweedie(1), np.zeros(1), np.array([[1.0, 0.0]]))
    close(found.gradient, [[np.e - 1, np.e - 1]])


def test_rows_that_do_not_fit_are_streamed(monkeypatch, place, n_rows):
    from downslope.rows.cuda import part, transfer

    _, cpu = both("mixed", n_rows)
    monkeypatch.setattr(transfer, "room", lambda: 60 * n_rows)
    monkeypatch.setattr(part, "SCRATCH_CELLS", 4 * n_rows)
    shelf, _ = place.fill(lambda block: (yield block), cpu.blocks)
    if place.is_remote:
        with pytest.raises(OptionError, match="cluster"):
            rows_on("cuda", Rows.of(shelf))
        return
    gpu = rows_on("cuda", Rows.of(shelf))
    assert gpu._stays[0]
    assert not gpu._stays[-1]
    check_pass(gpu, cpu, LOSSES["poisson"])
    check_pass(gpu.sample(9), cpu.sample(9), LOSSES["poisson"])
    columns = np.array([1, 4, 9])
    check_moments(gpu.of_columns(columns), cpu.of_columns(columns))


def test_a_sweep_that_only_the_cpu_has_is_refused(n_rows):
    with pytest.raises(OptionError, match="cannot be done on a GPU"):
        sums(both("dense", n_rows)[0], second_moments.by_row_weight)
