"""Mean test scores at default settings, over ten splits of public data."""

import numpy as np
import pytest

from downslope.training import train

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")


@pytest.mark.parametrize(
    ("file", "target", "least"),
    [
        ("california_housing.csv", "median_house_value", 0.63),
        ("AmesHousing.csv", "SalePrice", 0.85),
        ("titanic_train.csv", "Survived", 0.83),
    ],
)
def test_default_scores(real_data, file, target, least):
    models = [train(real_data / file, target, seed=seed) for seed in range(10)]
    assert np.mean([model.training.test.metrics[0].value for model in models]) >= least


def test_the_bike_counts_leak_is_on_the_score_line(real_data):
    line = train(real_data / "bike_hour.csv", "cnt").summary().splitlines()[1]
    assert line.startswith("Test R² 1.000") and "'casual' and 'registered'" in line
