import os
import shutil
import subprocess
import sys
from pathlib import Path

import downslope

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
        command = [sys.executable, "-c", PROBE]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert probe() == ["1.0", "1"]
    assert probe() == ["1.0", "0"]
    # The kernel's own file is untouched.
    helper = package / "objective/elementary.py"
    helper.write_text(
        helper.read_text("utf-8").replace("return series if", "return 2 * series if"), "utf-8"
    )
    # Nor is the stale index unpickled: it may name what the edit has removed.
    (index,) = package.rglob("*tabulate*.nbi")
    index.write_bytes(index.read_bytes().replace(b"numba.core", b"numba.gone"))
    assert probe() == ["2.0", "1"]
