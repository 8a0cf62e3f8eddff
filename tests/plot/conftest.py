import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

matplotlib.use("agg")


@pytest.fixture
def ax():
    """Axes that must also render cleanly once the test has drawn on them."""
    figure = Figure(layout="constrained", dpi=30)
    yield figure.add_subplot()
    figure.draw_without_rendering()


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) * [1, 2, 5] + [3, 0, 10]
    return X, X @ [2.0, -1.0, 0.1] + 4 + rng.normal(size=200)
