import subprocess
import sys

import numpy as np
import pytest

import downslope as ds
from downslope.solvers import Descent


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("solver", "lbfgs"),
        *(("learning_rate", rate) for rate in (0, -1, np.inf, np.nan, "fast", "cosine", None)),
        ("schedule", "linear"),
        ("decay", -1),
        ("optimizer", "lion"),
        ("momentum", 1),
        ("smoothing", -0.1),
        ("batch_size", 0),
        ("max_iter", 2.5),
        ("tol", -1),
        ("scale", "no"),
        *(("init", start) for start in ("ones", [1, np.nan], [[1], [1, 2]], None)),
        ("patience", 0),
        ("random_state", -1),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(ds.OptionError, match=f"^{name} must be"):
        Descent(**{name: value})


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"tol": 1e-3, "max_iter": 5, "random_state": 1}, "auto"),
        ({"learning_rate": 0.1}, "batch"),
        ({"optimizer": "adam"}, "batch"),
        ({"optimizer": "adam", "batch_size": 8}, "minibatch"),
        ({"solver": "sgd", "batch_size": 8}, "sgd"),
    ],
)
def test_a_textbook_option_implies_a_textbook_solver(options, method):
    assert Descent(**options).method == method


def test_the_default_fit_loads_no_textbook_solver():
    code = (
        "import sys, downslope as ds; ds.Ridge().fit([[0.0], [1.0]], [0, 1]);"
        "sys.exit(any('textbook' in name for name in sys.modules))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
