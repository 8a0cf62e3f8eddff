"""Each job gives the answer of plain NumPy on dense rows, however and wherever they are kept."""

import numpy as np
import pytest

from downslope.errors import CellError
from downslope.rows import Block, Rows
from downslope.solvers.unlabelled.bulk import find_bulk
from downslope.solvers.unlabelled.clusters import find_clusters
from downslope.solvers.unlabelled.components import principal_components
from downslope.solvers.unlabelled.cutoff import choose_limit
from downslope.solvers.unlabelled.expectation import find_expectation
from downslope.solvers.unlabelled.options import Search
from tests.storage import blocks, table

SCALES = np.array([10, 1, 0.1, 1, 1, 1, 1, 1, 2, 2, 2])
STORAGES = ["dense", "fortran", "sparse", "mixed"]


def weighted_table(n_rows):
    rng = np.random.default_rng(0)
    return table(n_rows, rng), rng.integers(0, 4, n_rows).astype(float)


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("storage", STORAGES)
def test_components_are_those_of_repeated_rows(storage, iterative):
    X, weights = weighted_table(400)
    rows = Rows(blocks(storage, X, 3, weights=weights))
    found = principal_components(rows, 4, SCALES, iterative=iterative)
    repeated = np.repeat(X, weights.astype(int), axis=0) * SCALES
    _, values, vectors = np.linalg.svd(repeated - repeated.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(found.variances, values[:4] ** 2 / len(repeated), rtol=1e-10)
    np.testing.assert_allclose(np.abs(found.directions), np.abs(vectors[:4]), atol=1e-9)
    np.testing.assert_allclose(found.total_variance, repeated.var(axis=0).sum())


@pytest.mark.parametrize("storage", STORAGES)
def test_clusters_are_a_fixed_point_of_lloyd(storage):
    X, weights = weighted_table(400)
    rows = Rows(blocks(storage, X, 3, weights=weights))
    found = find_clusters(rows, 5, Search(tol=0), SCALES, labelled=True)
    squares = (((X[:, None] - found.centres) * SCALES) ** 2).sum(axis=2)
    np.testing.assert_array_equal(found.labels, squares.argmin(axis=1))
    means = [np.average(X, 0, weights * (found.labels == k)) for k in range(5)]
    np.testing.assert_allclose(found.centres, means, atol=1e-12)
    assert found.losses.sum() == pytest.approx(np.average(squares.min(axis=1), weights=weights))
    assert found.converged


def test_a_weight_counts_a_row_that_often_in_the_bulk():
    X, weights = weighted_table(300)
    X = X[:, :3]
    weighted = find_bulk(Rows([Block(X, weights=weights)]))
    X[weights == 0] = 1e6
    np.testing.assert_array_equal(
        find_bulk(Rows([Block(X, weights=weights)])).centre, weighted.centre
    )
    repeated = find_bulk(Rows([Block(np.repeat(X, weights.astype(int), axis=0))]))
    np.testing.assert_allclose(weighted.centre, repeated.centre, rtol=0.02)
    np.testing.assert_allclose(weighted.whitener, repeated.whitener, rtol=0.05)


def test_a_distance_adds_the_rarity_of_each_level():
    X, _ = weighted_table(600)
    (block,) = blocks("mixed", X)
    bulk = find_bulk(Rows([block]))
    gaps = np.hstack([X[:, :3], X[:, 8:]]) - bulk.centre
    expected = np.einsum("ij,jk,ik->i", gaps, bulk.precision, gaps)
    for codes in block.codes.T + 1:
        expected += 2 * np.log(np.bincount(codes).max() / np.bincount(codes)[codes])
    np.testing.assert_allclose(bulk.squares(block), expected)


def answers(rows):
    bulk, expectation = find_bulk(rows), find_expectation(rows, 1, 0.75)
    return [
        principal_components(rows, 3).directions,
        principal_components(rows, 3, iterative=True).directions,
        find_clusters(rows, 4, Search(tol=1e-2), SCALES).centres,
        find_clusters(rows, 4, Search(solver="minibatch", max_iter=2), SCALES).centres,
        bulk.whitener,
        choose_limit(rows, bulk, 0.05),
        expectation.coef,
    ]


def test_every_place_gives_the_same_answers(place):
    X, weights = weighted_table(6000)
    parts = blocks("mixed", X, 4, weights=weights)
    shelf, _ = place.fill(lambda block: (yield block), parts)
    for found, expected in zip(answers(Rows.of(shelf)), answers(Rows(parts)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("row", [0, 7777])
def test_a_bad_cell_is_named_whether_or_not_it_is_sampled(row):
    X = np.random.default_rng(0).normal(size=(9000, 3))
    X[row : row + 2, 2] = np.nan
    jobs = [
        find_bulk,
        lambda r: find_clusters(r, 2, Search()),
        lambda r: principal_components(r, 1),
    ]
    for job in jobs:
        with pytest.raises(CellError, match=f"NaN in row {row}, column 2"):
            job(Rows([Block(X)]))
