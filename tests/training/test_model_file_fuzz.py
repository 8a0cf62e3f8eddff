"""A damaged model file is refused with a clear error, or else works in every way.

Set DOWNSLOPE_FUZZ_ROUNDS for a longer search.
"""

import contextlib
import copy
import json
import os
import random

import numpy as np
import pytest

import downslope as ds
from tests.training.tables import healthy

ROUNDS = int(os.environ.get("DOWNSLOPE_FUZZ_ROUNDS", "60"))
JUNK = [None, True, "", "x", "\ud800", "\x1b[2J", 0, -1, 1, 2, 0.5, 1e308, -1e308, 5e-324, 2**31]
JUNK += [10**30, 10**400, float("nan"), float("inf"), [], {}, [[]], [None], [0], ["x", "x"]]


def table(n_rows, target="number"):
    columns = healthy(n_rows, target=target)
    columns["b"][::10] = np.nan
    days = np.datetime64("2020-01-01") + np.arange(n_rows) * 3
    return {"day": days.astype(str), **columns}


MAKERS = {
    "features": lambda: ds.train(table(200), "y", degree=2, splines="b", interact="a:colour"),
    "log target": lambda: ds.train(table(200, "positive"), "y", log_target=True, penalty="none"),
    "counts": lambda: ds.train(table(200, "count"), "y", exposure="a", penalty="none"),
    "classes": lambda: ds.train(table(200, "three"), "y", penalty="none", cv=2),
    "reduce": lambda: ds.reduce(table(200), components=2, log="a"),
    "cluster": lambda: ds.cluster(table(200), clusters=2, log="a"),
    "anomalies": lambda: ds.anomalies(table(200), contamination=0.5),
    "anomalies of a number": lambda: ds.anomalies(table(200), "y", contamination=0.5),
    "anomalies of a level": lambda: ds.anomalies(table(200), "colour", contamination=0.5),
}
TARGETS = {"log target": "positive", "counts": "count", "classes": "three"}


def some_place(document, rng):
    """A walk down from the top, so that long lists of numbers do not get all the damage."""
    parent, key = None, None
    while (
        isinstance(document, dict | list) and document and (parent is None or rng.random() < 0.85)
    ):
        keys = list(document) if isinstance(document, dict) else range(len(document))
        parent, key = document, rng.choice(keys)
        document = parent[key]
    return parent, key


def damaged(text, rng):
    if rng.random() < 0.1:
        place = rng.randrange(len(text))
        return text[:place] + bytes([rng.choice(b'-9e."[]{},\xff\x00')]) + text[place + 1 :]
    document = json.loads(text)
    for _ in range(rng.choice([1, 1, 2])):
        (parent, key), (other, other_key) = some_place(document, rng), some_place(document, rng)
        if (luck := rng.random()) < 0.15:
            del parent[key]
        elif luck < 0.3 and isinstance(parent, list):
            parent.append(copy.deepcopy(parent[key]))
        else:
            parent[key] = copy.deepcopy(other[other_key] if luck < 0.45 else rng.choice(JUNK))
    return json.dumps(document).encode()


def use(model, rows, path):
    assert "\x1b" not in model.summary()
    model.summary().encode(), model._repr_html_().encode()
    json.dumps(model.to_dict(), allow_nan=False)
    model.save(path)
    ds.load(path)
    with contextlib.suppress(ds.DataError, ds.OptionError):
        assert len(model.predict(rows)) == len(rows["a"])
        if isinstance(model, ds.Model):
            model.evaluate(rows)
            model.predict_interval(rows)


# A file may hold any finite number, and then its predictions may overflow.
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::downslope.DataWarning")
@pytest.mark.parametrize("kind", MAKERS)
def test_damage_is_refused_or_harmless(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    MAKERS[kind]().save(path := tmp_path / "model.json")
    text, rows, refused = path.read_bytes(), table(12, TARGETS.get(kind, "number")), 0
    for seed in range(ROUNDS):
        path.write_bytes(damaged(text, random.Random(f"{kind} {seed}")))
        try:
            model = ds.load(path)
        except ds.DataError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            use(model, rows, tmp_path / "again.json")
    assert 0 < refused < ROUNDS
