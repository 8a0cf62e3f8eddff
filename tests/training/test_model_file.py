import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from downslope.errors import DataError, OptionError
from downslope.training import load, train
from tests.training.tables import healthy, written

VERSION_1 = Path(__file__).parent / "version1"

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")


@pytest.fixture
def saved(tmp_path):
    train(healthy(100), "y").save(tmp_path / "m.json")
    return tmp_path / "m.json"


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("number", {"degree": 2, "splines": "b", "interact": "a:colour"}),
        ("number", {"quantile": 0.3}),
        ("positive", {"log_target": True}),
        ("count", {"exposure": "a"}),
        ("two", {}),
        ("three", {"cv": 2}),
    ],
)
def test_a_loaded_model_is_the_same_bit_for_bit(tmp_path, target, options):
    table, new = healthy(150, target=target), healthy(50, seed=1, target=target)
    table["b"][::10] = new["b"][::7] = np.nan
    model = train(table, "y", **options)
    model.save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    for ours, theirs in zip(model.predictions(new), loaded.predictions(new), strict=True):
        assert all((ours[name] == theirs[name]).all() for name in ours)
    assert loaded.evaluate(new) == model.evaluate(new)
    assert (loaded.to_dict(), loaded.summary()) == (model.to_dict(), model.summary())


def test_a_file_cut_short_is_refused(saved):
    text = saved.read_bytes()
    for length in (40, len(text) // 2, len(text) - 3):
        saved.write_bytes(text[:length])
        with pytest.raises(DataError, match="cut short"):
            load(saved)


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", b'{"a": 1}', b"[{}]", b"\x80\x04{\xff", b'{"a":' * 10**4]
)
def test_a_foreign_file_is_refused(saved, content):
    saved.write_bytes(content)
    with pytest.raises(DataError, match="not a Downslope model"):
        load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    saved.write_text(json.dumps(json.loads(saved.read_bytes()) | {"version": 3}))
    with pytest.raises(DataError, match=r"newer.*Upgrade"):
        load(saved)


def places(value, path=()):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:1])
        if isinstance(value, list)
        else ()
    )
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


def test_damage_anywhere_is_a_clear_error_or_harmless(saved):
    text, table, refused = saved.read_bytes(), healthy(5), 0
    for *way, last in places(json.loads(text)):
        for junk in (None, "x", [], float("nan")):
            parent = document = json.loads(text)
            for key in way:
                parent = parent[key]
            parent[last] = junk
            saved.write_text(json.dumps(document))
            try:
                model = load(saved)
                model.summary()
                assert np.isfinite(model.predict(table)).all()
            except DataError:
                refused += 1
    assert refused > 100


def test_a_failed_save_leaves_the_earlier_file_whole(saved, monkeypatch):
    before = saved.read_bytes()

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        train(healthy(50, seed=1), "y").save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_model_is_never_saved_over_its_table(tmp_path):
    path = written(tmp_path / "t.csv", healthy(50))
    with pytest.raises(OptionError, match="also an input"):
        train(path, "y").save(path)


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.json")), ids=lambda path: path.stem)
def test_version_1_files_open_and_predict_as_they_did(path):
    expected, model = pd.read_csv(path.with_suffix(".csv")), load(path)
    (found,) = model.predictions(VERSION_1 / "new.csv", 0.95 if "lower" in expected else None)
    pd.testing.assert_frame_equal(pd.DataFrame(found), expected, check_dtype=False, rtol=1e-12)
    assert "Notes" in model.summary()


def test_a_prediction_can_be_worked_out_from_the_file_by_hand():
    document = json.loads((VERSION_1 / "counts.json").read_bytes())
    coef = {feature["name"]: feature["coef"][0] for feature in document["features"]}
    score = document["intercept"][0] + 40 * coef["a"] - coef["b"] + coef["colour=blue"]
    row = {"a": [40], "b": [-1], "colour": ["blue"], "size": [3]}
    assert load(VERSION_1 / "counts.json").predict(row) == pytest.approx([3 * np.exp(score)])
