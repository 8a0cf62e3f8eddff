import copy
import json
import pickle

import numpy as np
import pytest

from downslope.errors import DataError
from downslope.tables import Encoder, read_table
from downslope.tables.features.words import bucket_of
from tests.tables.features.test_learn import mixed
from tests.tables.helpers import applied, learned

X = {"type": "number", "column": "x", "fill": 2.0, "scale": "plain", "floor": 0.0}
C = {
    "type": "category",
    "column": "c",
    "reference": "a",
    "levels": ["b"],
    "other": True,
    "missing": True,
}
# Model files that are already saved hold records like this. It must keep its meaning.
RELEASED = {
    "columns": [
        {
            "name": "x",
            "kind": "number",
            "missing": ["-999"],
            "low": 0.0,
            "high": 4.0,
            "unit": "kg",
            "na_is_label": False,
        },
        {"name": "c", "kind": "category"},
        {"name": "d", "kind": "date"},
        {"name": "t", "kind": "text"},
    ],
    "terms": [
        X | {"scale": "log1p"},
        {"type": "number", "column": "d", "fill": 0.0, "scale": "days", "floor": 86400.0},
        {"type": "missing", "columns": ["x"]},
        {"type": "polynomial", "factors": [X], "products": [[0, 0]]},
        C,
        {
            "type": "calendar",
            "column": "d",
            "cycle": "weekday",
            "reference": "Monday",
            "levels": ["Sunday"],
        },
        {"type": "spline", "of": X, "degree": 1, "knots": [0.0, 2.0, 4.0]},
        {"type": "words", "column": "t", "words": ["good", "猫"]},
        {"type": "interaction", "left": X, "right": C, "pairs": [[0, 0]]},
    ],
    "left_out": [{"column": "id", "reason": "a row id"}],
}
ROWS = {"x": [3, -999], "c": ["B", "?"], "d": ["1970-01-04", None], "t": ["Good", "黒猫"]}


def test_a_released_record_keeps_its_meaning():
    columns = applied(Encoder.from_record(RELEASED), ROWS)
    assert {name: values.tolist() for name, values in columns.items()} == {
        "log(1+x)": pytest.approx(np.log([4, 3])),
        "d (days since 1970-01-02)": [2, -1],
        "x missing": [0, 1],
        "x^2": [9, 4],
        "c=b": [1, 0],
        "c=(other)": [0, 0],
        "c=(missing)": [0, 1],
        "d weekday=Sunday": [1, 0],
        "x spline 1": [0.5, 1],
        "x spline 2": [0.5, 0],
        "t has good": [1, 0],
        "t has 猫": [0, 1],
        "x:c=b": [3, 0],
    }
    assert bucket_of("123456789") == 0xF43926  # the low bits of CRC-32's published check value


def test_a_record_round_trips_exactly():
    options = {"splines": "x", "log": "z", "degree": 2, "interact": ["x:c", "when:on"]}
    encoder, columns = learned(mixed(), **options)
    loaded = Encoder.from_record(json.loads(json.dumps(encoder.to_record(), allow_nan=False)))
    assert loaded == encoder == pickle.loads(pickle.dumps(encoder))
    assert loaded.treatments == encoder.treatments
    np.testing.assert_equal(applied(loaded, mixed()), columns)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("junk", [None, "x", -7, 1e300, float("nan"), [], {}, [[9]], True])
def test_a_damaged_record_is_refused_or_still_works(junk):
    n_refused = 0
    for *parents, key in filter(None, places(RELEASED)):
        holder = record = copy.deepcopy(RELEASED)
        for parent in parents:
            holder = holder[parent]
        holder[key] = junk
        try:
            encoder = Encoder.from_record(record)
            block = encoder.encode(read_table(ROWS, expected=encoder.columns).chunks[0])
        except DataError:
            n_refused += 1
        else:
            assert block.n_columns == len(encoder.names)
    assert n_refused > 50


def test_blocks_keep_the_promises_of_their_type():
    encoder, _ = learned(mixed(), splines="z", interact="c:g")
    block = encoder.encode(read_table(mixed()).chunks[0])
    assert block.codes.dtype == np.int32
    assert block.codes.flags.c_contiguous
    assert block.codes.min() == -1
    assert block.sparse.format == "csr"
    assert block.sparse.has_canonical_format
    assert block.n_columns == len(set(encoder.names))


def test_names_are_unique_even_when_columns_collide():
    encoder, _ = learned({"c=a": [1, 5, 2], "c": ["a", "b", "b"]})
    assert encoder.names == ["c=a", "c=a (2)"]
