import numpy as np
import pytest

from downslope.cli import main
from downslope.explore.points import MOST_POINTS, read_points
from downslope.tables import ReadOptions

TABLE = "x,y,same,kind,huge,rare\n1,9,3,a,1e80,1\n5,25,3,b,2e80,\n10,45,3,a,4e80,\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--target y", 2, "Name the table"),
        ("t.csv --target y", 2, "--feature"),
        ("t.csv --target y --feature Y", 2, "both name 'y'"),
        ("t.csv --target y --feature kinds", 1, "Did you mean 'kind'"),
        ("t.csv --target y --feature kind", 1, "'kind' is a category column"),
        ("t.csv --target y --feature same", 1, "'same' is 3 in all 3 rows"),
        ("t.csv --target huge --feature x", 1, "Change its unit"),
        ("t.csv --target y --feature rare", 1, "needs two rows"),
        ("t.csv --target y --feature x --output t.csv", 2, "also an input"),
        ("t.* --target y --feature x --output t.csv", 2, "also an input"),
        ("--output absent/page.html", 1, "folder does not exist"),
    ],
)
def test_a_mistake_is_named_and_costs_no_file(
    arguments, status, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    files = {"t.csv": TABLE, "page.html": "an earlier page"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["explore", "--output", "page.html", *arguments.split()]) == status
    assert cause in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_long_table_is_sampled_from_its_complete_rows():
    x = np.arange(5000.0)
    y = np.where(x % 5 == 0, np.nan, 2 * x)
    points = read_points({"x": x, "y": y}, "y", "x", ReadOptions())
    assert len(set(points.x)) == MOST_POINTS
    assert np.array_equal(points.y, 2 * points.x)
    assert np.ptp(points.x) > 4500
    assert "1,000 rows" in points.notes[0]
    assert "200 of the 4,000 rows" in points.notes[1]
