import numpy as np
import pytest
from scipy import sparse

from downslope.rows import Block, Rows
from downslope.rows.kernels.loads import BEGIN, END, ROW, TARGET, Slots
from downslope.rows.scan.ordered import Scan


def scanned(scan, width, rng, extra):
    """Each visit's row number, target, and row written out."""
    for load in scan.loads(rng, extra):
        out = np.zeros((load.n_rows, width))
        out[:, : load.dense.shape[1]] = load.dense
        for i in range(load.n_rows if len(load.values) else 0):
            entries = slice(load.indices[BEGIN, i], load.indices[END, i])
            out[i, load.places[entries]] = load.values[entries]
        yield np.column_stack((load.indices[ROW], load.facts[TARGET], out))


@pytest.mark.parametrize("n_rows", [50, 60_001])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_row_of_weight_comes_once_in_standard_form(n_rows, order):
    rng = np.random.default_rng(0)
    numbers, y = rng.normal(size=(n_rows, 20)), rng.normal(size=n_rows)
    codes = rng.integers(-1, 3, (n_rows, 1)).astype(np.int32)
    words = sparse.random_array((n_rows, 4), density=0.2, format="csr", rng=rng)
    weights = 1.0 * (np.arange(n_rows) % 7 > 0)
    blocks = [
        Block(np.array(numbers[p], order=order), codes[p], (3,), words[p], y[p], weights[p])
        for p in (slice(20), slice(20, None))
    ]
    shift, factors = np.append(np.ones(20), np.zeros(7)), rng.uniform(1, 2, 27)
    slots = Slots(np.arange(27), shift, factors, np.zeros(22))
    scan, extra = Scan(Rows(blocks), slots, by_dense_row=False), np.array([1, 1, 30])

    found = np.vstack(list(scanned(scan, 27, rng, extra)))
    visited = found[:, 0].astype(int)
    expected = (np.hstack((numbers, codes == range(3), words.toarray())) - shift) * factors
    np.testing.assert_allclose(found[:, 2:], expected[visited])
    assert np.array_equal(found[:, 1], y[visited])
    assert np.array_equal(np.sort(visited), np.sort(np.append(np.flatnonzero(weights), extra)))
    assert abs(np.corrcoef(visited, np.arange(len(visited)))[0, 1]) < 0.4

    in_order = np.vstack(list(scanned(scan, 27, None, extra[:0])))[:, 0]
    assert np.array_equal(in_order, np.flatnonzero(weights))
