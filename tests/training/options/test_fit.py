import json
import os
import random
import warnings
from fractions import Fraction

import numpy as np
import pytest

from downslope.errors import DataError, DivergenceError, OptionError
from downslope.training import train
from downslope.training.options.fit import Options
from downslope.training.options.keywords import keywords_of
from downslope.training.options.whereabouts import Placement
from tests.training.tables import healthy


@pytest.mark.parametrize(
    ("size", "n_bytes"),
    [("512MB", 512e6), (" 1.5 gib", 1.5 * 2**30), ("64k", 64e3), ("100B", 100), (2**20, 2**20)],
)
def test_sizes_of_memory(size, n_bytes):
    assert Placement(memory=size).limit == n_bytes


@pytest.mark.parametrize("size", ["", "lots", "-1GB", "0MB", "1,5GB", "4 GBs", 0, True, np.nan])
def test_what_is_no_size_is_refused(size):
    with pytest.raises(OptionError, match="--memory is a size such as 512MB"):
        Placement(memory=size)


def test_a_flag_that_is_a_method_in_python_is_pointed_out():
    with pytest.raises(OptionError, match=r"Call save\(path\)"):
        train(healthy(), "y", model="m.json")


@pytest.mark.parametrize("role", ["target", "weights", "group"])
def test_a_mistyped_column_is_named_before_the_rest_is_read(role, tmp_path):
    path = tmp_path / "ragged.csv"
    path.write_text("size,y\n" + f"{1:0999},2\n" * 20_000 + "1,2,3,4\n")
    with pytest.raises(DataError, match="Did you mean 'size'"):
        train(path, **{"target": "y", role: "sise"})


ODD_VALUES = [
    *(None, True, False, np.True_, 0, 1, 2, 3, -1, 10**6, 10**30, 10**400, np.int64(2)),
    *(0.0, 5e-324, 1e-9, 0.3, 1 - 1e-16, 1.0, 1.5, -0.5, 1e300, np.nan, np.inf),
    *(np.float32(0.25), Fraction(1, 4), 1j, b"a", object(), np.arange(2), [], ["a"], {"a": 1}),
    *("", " ", "0.2", "no", "false", "none", "auto", "a", "b", "colour", "y", "shop", "\0", "é"),
    *("lasso", "poisson", "quantile", "huber", "logistic", "robust"),
]
# Those of this package, but for the ones that would name a host or write a file.
KEYWORDS = [
    keyword
    for part in ("goal", "validation", "coefficients", "placement")
    for keyword in keywords_of(Options.records()[part])
    if keyword != "scheduler"
]


def test_any_values_give_a_sound_model_or_a_clear_error():
    draw, n_trained = random.Random(int(os.environ.get("DOWNSLOPE_FUZZ_SEED", 0))), 0
    tables = [
        healthy(40, target=target) | {"shop": np.arange(40) % 11}
        for target in ("positive", "two", "count")
    ]
    for _ in range(int(os.environ.get("DOWNSLOPE_FUZZ_RUNS", 200))):
        options = {
            name: draw.choice(ODD_VALUES) for name in draw.sample(KEYWORDS, draw.choice([1, 1, 2]))
        }
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                model = train(draw.choice(tables), **{"target": "y"} | options)
            json.dumps(model.to_dict(), allow_nan=False)
        except (OptionError, DataError, DivergenceError):
            continue
        except Exception as error:
            raise AssertionError(options) from error
        n_trained += 1
        assert sum(model.rows.values()) == 40, options
        assert model.summary()
    assert n_trained > 10


@pytest.mark.parametrize("name", ["intercept", "positive", "log_target", "learning_curve"])
def test_a_switch_is_not_turned_on_by_the_word_no(name):
    with pytest.raises(OptionError, match="True or False"):
        train(healthy(40), "y", **{name: "no"})
