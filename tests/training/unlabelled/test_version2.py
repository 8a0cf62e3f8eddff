"""The files in `version2/` are as release 0.2.0 wrote them. Never regenerate them."""

import json
from pathlib import Path

import pandas as pd
import pytest

import downslope as ds

VERSION_2 = Path(__file__).parents[1] / "version2"

pytestmark = [
    pytest.mark.filterwarnings("ignore::downslope.DataWarning"),
    pytest.mark.parametrize("path", sorted(VERSION_2.glob("*.json")), ids=lambda path: path.stem),
]


def test_they_open_and_predict_as_they_did(path):
    expected = pd.read_csv(
        path.with_suffix(".csv"), keep_default_na=False, na_values={"distance": ""}
    )
    (found,) = ds.load(path).predictions(VERSION_2 / "new.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(found), expected, check_dtype=False, rtol=1e-12)


def test_nothing_in_them_is_lost(path, tmp_path):
    (model := ds.load(path)).save(tmp_path / "again.json")
    before, after = (json.loads(each.read_bytes()) for each in (path, tmp_path / "again.json"))
    assert after | {"written_by": ""} == before | {"written_by": ""}
    assert "240 rows" in model.summary()
