import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np

import downslope
from downslope.compiled import kernel
from downslope.solvers.textbook.coordinates import Coordinates, write_parameters

PROBE = """
from downslope.objective import Loss
from downslope.objective.formulas import tabulate
print(Loss.tweedie(1).values([0.0], [0.0])[0], len(tabulate.stats.cache_misses))
"""


def test_the_cache_serves_a_second_process_but_not_an_edited_formula(tmp_path):
    package = tmp_path / "downslope"
    shutil.copytree(Path(downslope.__file__).parent, package, ignore=lambda *_: ["__pycache__"])

    def probe():
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
        environment.pop("NUMBA_CACHE_DIR", None)
        command = [sys.executable, "-c", PROBE]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert probe() == ["1.0", "1"]
    assert probe() == ["1.0", "0"]
    # The kernel's own file is untouched.
    helper = package / "objective/elementary.py"
    helper.write_text(
        helper.read_text("utf-8").replace("return series if", "return 2 * series if"), "utf-8"
    )
    assert probe() == ["2.0", "1"]
    assert len(list(package.rglob("*tabulate*"))) == 1


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def misses():
        fresh = kernel(write_parameters.py_func)
        out, ones = np.zeros((1, 2)), np.ones(1)
        fresh(Coordinates(ones, ones, 2 * ones, 1.0), np.array([3.0, 7.0]), out)
        assert out.tolist() == [[6.0, 1.0]]
        return len(fresh.stats.cache_misses)

    assert (misses(), misses()) == (1, 0)
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:100])
    assert (misses(), misses()) == (1, 0)
    entry.unlink()
    entry.mkdir()
    assert misses() == 1
    assert list(entry.parent.iterdir()) == [entry]
