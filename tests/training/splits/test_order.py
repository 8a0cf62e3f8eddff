import numpy as np
import pytest

from downslope.rows.shelves import Shelf
from downslope.training.splits.order import least_reaching


@pytest.mark.parametrize("n_wanted", [1, 5, 700])
def test_order_statistics_are_exact(n_wanted):
    rng = np.random.default_rng(0)
    extremes = [0.0, -0.0, 5e-324, -5e-324, 1e308, -1e308]
    values = np.concatenate([rng.normal(size=500), 1.7e9 + rng.integers(0, 50, 500), extremes])
    rng.shuffle(values)
    ranks = np.append(rng.integers(1, len(values), n_wanted), [1, len(values)])
    shelf = Shelf.of((part, None) for part in np.split(values, [0, 3, 700]))
    assert (least_reaching(shelf, ranks) == np.sort(values)[ranks - 1]).all()


def test_weights_count_as_in_a_weighted_quantile():
    values, weights = np.random.default_rng(0).random((2, 1000))
    levels = np.array([1e-9, 0.3, 0.5, 0.99, 1.0])
    shelf = Shelf.of(zip(np.split(values, 4), np.split(weights, 4), strict=True))
    expected = np.quantile(values, levels, weights=weights, method="inverted_cdf")
    assert (least_reaching(shelf, levels * weights.sum()) == expected).all()
