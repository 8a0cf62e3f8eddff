import numpy as np

import downslope as ds
from downslope.report.page import _with_flags


def test_commands_and_flags_are_set_as_code():
    marked = _with_flags("Try --log, or `downslope cluster` on <b>.")
    assert marked == "Try <code>--log</code>, or <code>downslope cluster</code> on &lt;b&gt;."


def test_years_have_no_comma(tmp_path):
    year = np.arange(60) % 3 + 2007
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    ds.train({"year": year, "x": x, "y": year + x + noise}, "y").report(tmp_path / "r.html")
    assert "(at 2007)" in (tmp_path / "r.html").read_text(encoding="utf-8")
