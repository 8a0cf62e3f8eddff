import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.places import client, place  # noqa: F401

# Seeded, and with no deadline because a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    # For the processes that the tests run in, which share the cores. NumPy and SciPy each bring a
    # BLAS whose idle threads spin, and that made the reference solvers five times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which are not ours to ship."""
    folder = os.environ.get("DOWNSLOPE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DOWNSLOPE_TEST_DATA does not name the folder of public data sets")
    return Path(folder)
