from functools import cache

import pytest

from downslope.errors import OptionError
from downslope.rows.devices import check_device


@cache
def has_card():
    try:
        return check_device("cuda") is not None
    except OptionError:
        return False


@pytest.fixture(scope="module")
def cupy():
    """CuPy, or without a GPU a stand-in that runs the kernels in Numba's simulator."""
    if has_card():
        yield pytest.importorskip("cupy")
        return
    from tests.rows.cuda.simulator import simulated_gpu

    with simulated_gpu() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def card():
    """CuPy, for tests that are too large for the simulator."""
    if not has_card():
        pytest.skip("There is no GPU")
    return pytest.importorskip("cupy")


@pytest.fixture(scope="session")
def n_rows():
    """More than a block of threads takes at once, and no multiple of a tile."""
    return 70_001 if has_card() else 23
