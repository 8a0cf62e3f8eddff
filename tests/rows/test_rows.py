from fractions import Fraction

import numpy as np
import pytest

from downslope.objective import Loss
from downslope.rows import Block, Rows, predict_scores
from downslope.rows.sweeps import second_moments
from downslope.rows.sweeps.exact import exact_gradient
from tests.reference import LOSSES, draw_target, row_losses
from tests.storage import STORAGES, blocks, table


def close(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=1e-10, atol=1e-11)


@pytest.fixture(params=STORAGES)
def case(request):
    rng = np.random.default_rng(0)
    X = table(701, rng)
    y, weights = draw_target("multinomial", X, rng), rng.integers(0, 3, len(X)) * 1.0
    rows = Rows(blocks(request.param, X, 3, target=y, weights=weights))
    return rows, X, y, weights / weights.sum()


def shifted(rows, X):
    return np.column_stack((X - rows.centre, np.ones(len(X))))


@pytest.mark.parametrize("name", ["poisson", "multinomial"])
def test_a_pass_matches_numpy(case, name):
    rows, X, y, shares = case
    parameters = np.random.default_rng(1).normal(size=(LOSSES[name].n_scores, 12)) / 20
    values, slopes = row_losses(name, y, shifted(rows, X) @ parameters.T)
    found = rows.evaluate(LOSSES[name], rows.centre, parameters)
    close(found.losses.sum(), shares @ values)
    close(found.gradient, (slopes.T * shares) @ shifted(rows, X))


def test_second_moments_match_numpy(case):
    rows, X, _, shares = case
    expected = (shifted(rows, X).T * shares) @ shifted(rows, X)
    close(second_moments.gram(rows, rows.centre)[0], expected)
    close(second_moments.diagonal(rows, rows.centre)[0], [expected[-1], expected.diagonal()])
    factor = np.roll(second_moments.triangular_factor(rows, rows.centre), -1, axis=1)
    close(factor.T @ factor, expected)
    close(rows.moments(), [shares @ X, shares @ (X - shares @ X) ** 2])


def test_columns_and_scores_match_numpy(case):
    rows, X, _, _ = case
    columns, coef = np.array([1, 4, 5, 7, 9]), np.arange(10.0).reshape(2, 5)
    parts = [predict_scores(b, coef, np.ones(2)) for b in rows.of_columns(columns).blocks]
    close(np.vstack(parts), X[:, columns] @ coef.T + 1)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_columns", [1, 4, 127, 128, 300])
def test_gram_at_awkward_widths(n_columns, order):
    X = np.random.default_rng(0).normal(size=(3001, n_columns)).copy(order)
    rows = Rows([Block(X)])
    close(second_moments.gram(rows, rows.centre)[0], shifted(rows, X).T @ shifted(rows, X) / 3001)


def test_a_sample_follows_the_weights_across_blocks():
    X = np.arange(10_000.0)[:, None]
    weights = np.repeat([0.0, 1.0, 0.0, 3.0], 2500)
    picked = Rows(blocks("dense", X, 7, weights=weights)).sample(400).blocks[0].numbers
    assert np.bincount((picked[:, 0] // 2500).astype(int)).tolist() == [0, 100, 0, 300]


def test_a_row_of_weight_zero_may_overflow():
    block = Block(np.array([[1.0], [1e6]]), target=np.ones(2), weights=np.array([1.0, 0.0]))
    found = Rows([block]).evaluate(Loss.tweedie(1), np.zeros(1), np.array([[1.0, 0.0]]))
    close(found.gradient, [[np.e - 1, np.e - 1]])


def test_the_exact_gradient_survives_cancellation():
    rng = np.random.default_rng(0)
    x = 1e9 + rng.normal(size=50)
    y = 0.1 * x + 3
    rows = Rows([Block(x[:, None], target=y)])
    residuals = [Fraction(0.1) * Fraction(a) + 3 - Fraction(b) for a, b in zip(x, y, strict=True)]
    centred = [Fraction(a) - Fraction(rows.centre[0]) for a in x]
    expected = [float(np.dot(residuals, centred) / 25), float(sum(residuals) / 25)]
    found = exact_gradient(rows, rows.centre, np.array([[0.1, 3.0]]))
    np.testing.assert_allclose(found[0], expected, rtol=1e-14)
