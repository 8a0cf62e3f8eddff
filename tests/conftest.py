import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.places import client, place  # noqa: F401

# Seeded, and with no deadline because a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which are not ours to ship."""
    folder = os.environ.get("DOWNSLOPE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DOWNSLOPE_TEST_DATA does not name the folder of public data sets")
    return Path(folder)
