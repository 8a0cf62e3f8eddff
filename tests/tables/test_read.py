import subprocess
import sys
import weakref

import numpy as np
import pytest

from downslope.errors import DataError, OptionError
from downslope.tables import (
    MISSING,
    UNKNOWN,
    FeatureOptions,
    ReadOptions,
    learn_encoder,
    read_table,
    source_paths,
)
from tests.tables.helpers import cells, contents


def test_a_glob_is_one_table_and_each_file_has_its_own_conventions(tmp_path):
    (tmp_path / "part-2.csv").write_text("x,c,d\n1.5,01,13/01/2024\n2,2,03/04/2024\n")
    (tmp_path / "part-3.csv").write_text("x,c,d\n")
    (tmp_path / "part-10.csv").write_text("D;C;X;\n01/13/2024;a;2,5;\n03/04/2024;b;3;\n")
    table = read_table(tmp_path / "part-*.csv")
    assert contents(table) == {
        "x": [1.5, 2, 2.5, 3],
        "c": ["01", "2", "a", "b"],
        "d": ["2024-01-13", "2024-04-03", "2024-01-13", "2024-03-04"],
    }
    assert [chunk.start for chunk in table.chunks] == [0, 2]
    assert table.chunks[1].where(1).startswith("row 2 of")
    assert [path.stem for path in source_paths(tmp_path / "*")] == ["part-2", "part-3", "part-10"]


def test_files_that_disagree_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_text("x,z\n1,2\n")
    with pytest.raises(DataError, match=r"b\.csv and .*a\.csv .* only one of them has 'y' and 'z'"):
        read_table(tmp_path / "*.csv")


def test_sources_that_are_no_table(tmp_path):
    for source, message in [
        (tmp_path / "none.csv", "There is no file"),
        (tmp_path / "*.csv", "No file matches"),
        (tmp_path, "is a folder"),
        (np.ones((2, 2)), "not ndarray"),
        ({"x": [1], "y": [1, 2]}, "differ in length"),
        ({"x": []}, "no rows"),
    ]:
        with pytest.raises(DataError, match=message):
            read_table(source)


def test_columns_are_found_as_people_type_them(read):
    table = read("Sale Price ,area\n1,2\n")
    assert table.find("sale_price") == table.find("1") == "Sale Price"
    assert table.find("last") == "area"
    with pytest.raises(DataError, match=r"no column 'aera'\. Did you mean 'area'"):
        table.find("aera")
    with pytest.raises(DataError, match="no header row"):
        read("1,2\n3,4\n").find("area")


def test_levels_and_codes_ignore_spelling():
    table = read_table({"c": ["b", "A", "ａ. ", "A", None, "c"], "n": [10, 2, 2.0, 10, None, 2]})
    assert table.levels("c") == ("A", "b", "c")
    assert table.levels("c", most=2) is None
    assert table.levels("n", most=2) == ("2", "10")
    assert table.chunks[0].codes("c", ["a", "B"]).tolist() == [1, 0, 0, 0, MISSING, UNKNOWN]
    assert table.chunks[0].codes("n", ["02", "10.0"]).tolist() == [1, 0, 0, 1, MISSING, 0]


def test_draining_frees_the_chunks(small_chunks):
    table = read_table({"x": np.arange(600.0)})
    cells = list(table.chunks.map(weakref.ref))
    assert sum(table.chunks.drain().map(lambda chunk: chunk.n_rows)) == 600
    assert [held() for held in cells] == [None] * 3


def test_expected_columns_are_read_as_they_were_learned(read):
    first = {"Zone": ["020", "a", "a"], "x": [1, 2, 3], "on": [0, 1, 1], "day": ["2024-01-31"] * 3}
    columns = read_table(first).columns.values()
    table = read("junk,DAY,on,X,zone\n1,45322,TRUE,,020\noops,20240201,no,,20\n", columns)
    assert [cells(table, name) for name in first] == [
        ["020", "20"],
        [None, None],
        [1, 0],
        ["2024-01-31", "2024-02-01"],
    ]
    with pytest.raises(DataError, match="no column 'x'"):
        read("day,on,zone\n2024-01-01,1,a\n", columns)
    with pytest.raises(DataError, match=r"'x' holds numbers, but row 1 of .* holds 'big'"):
        read("day,on,zone,x\n2024-01-01,1,a,big\n", columns)
    assert list(read_table({"x": [1]}, optional=columns).columns) == ["x"]


@pytest.mark.parametrize("width", [2, 4, 600])
def test_empty_rows_keep_predictions_in_line(read, width):
    header, row = (",".join(f"{cell}{j}" for j in range(width)) for cell in "x1")
    empty = "," * (width - 1)
    text = "\n".join([header, empty, row, empty, "", row, empty, ""])
    learned = read(text)
    assert cells(learned, "x0") == [10, 10]
    table = read(text, learned.columns.values())
    assert cells(table, "x0") == [None, 10, None, 10]
    assert "Skipped 1 empty row" in table.notes[0]


def test_an_absent_column_is_named_before_the_rest_is_read(read, small_chunks):
    expected = read("x,z\n1,2\n").columns.values()
    with pytest.raises(DataError, match="has no column 'z'"):
        read("x,y\n" + "1,2\n" * 9000 + "1,2,3,4\n", expected)


def test_files_with_no_header_are_matched_by_place(read):
    _, *features, _ = read("1,2,3,4\n5,6,7,9\n").columns.values()
    for text in ("?,20,30,40\n", "20,30\n", "column3,column2\n30,20\n"):
        table = read(text, features)
        assert (cells(table, "column2"), cells(table, "column3")) == ([20], [30])
    with pytest.raises(DataError, match="no header and 3 columns, but the model was trained on 4"):
        read("20,30,40\n", features)


def test_missing_codes_carry_over_and_learned_values_stay_real():
    data = {"a": [*range(30), -999, -999], "b": [*range(0, 1200, 40), 7, -1]}
    columns = read_table(data, ReadOptions(missing="b=-1")).columns.values()
    new = {"a": [-999, 1, 2, 3, 4], "b": [-1, 1, 2, 999, 999]}
    table = read_table(new, expected=columns)
    assert contents(table) == {"a": [None, 1, 2, 3, 4], "b": [None, 1, 2, 999, 999]}


def test_units_at_prediction():
    def reread(first, later):
        columns = read_table({"v": first}).columns.values()
        return cells(read_table({"v": later}, expected=columns), "v")

    assert reread([0.1, 0.9], ["50%"]) == [0.5]
    assert reread([10, 90], ["50%"]) == reread(["10%", "90%"], ["50"]) == [50]
    with pytest.raises(DataError, match="in 'lb', but the model learned it in 'kg'"):
        reread(["1 kg", "2 kg"], ["3 lb"])


def test_options_take_one_value_or_many():
    assert ReadOptions(missing=-1, separator="tab") == ReadOptions(missing=["-1"], separator="\t")
    assert FeatureOptions(splines={"a": 5}, interact=[("a", "b")]).splines == ("a=5",)
    assert FeatureOptions(splines=True, drop=None) == FeatureOptions(splines="all")
    for bad in ({"decimal": ";"}, {"encoding": "x"}, {"separator": ",,"}, {"skip_lines": -1}):
        with pytest.raises(OptionError):
            ReadOptions(**bad)
    with pytest.raises(OptionError, match="--degree"):
        FeatureOptions(degree=0)


def test_a_small_file_loads_no_heavy_library(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,c\n1,a\n2,b\n3,a\n")
    script = f"""
import sys
from downslope.tables import ReadOptions
assert "numpy" not in sys.modules
from downslope.tables import learn_encoder, read_table
table = read_table({str(path)!r})
learn_encoder(table).encode(table.chunks[0])
print(sorted({{"numba", "pandas", "pyarrow", "scipy", "sklearn"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("file", "target", "n_rows", "left_out"),
    [
        ("california_housing.csv", "median_house_value", 20_640, []),
        ("AmesHousing.csv", "SalePrice", 2930, ["Order", "PID"]),
        ("diamonds.csv", "price", 53_940, []),
        ("bike_hour.csv", "cnt", 17_379, ["instant"]),
        ("freMTPL2freq.parquet", "ClaimNb", 677_991, ["IDpol"]),
        ("titanic_train.csv", "Survived", 891, ["PassengerId", "Ticket"]),
        ("adult.data", "last", 32_561, []),
        ("a9a.t", "label", 16_281, []),
        ("AirQualityUCI.csv", "C6H6(GT)", 9357, []),
        ("winequality-red.csv", "quality", 1599, []),
        ("auto-mpg.data", "column1", 398, []),
        ("Concrete_Data.xls", "last", 1030, []),
        ("prostate.csv", "lpsa", 97, ["id"]),
    ],
)
def test_real_files(real_data, file, target, n_rows, left_out):
    table = read_table(real_data / file)
    encoder = learn_encoder(table, exclude=[table.find(target)])
    assert table.n_rows == sum(encoder.encode(chunk).n_rows for chunk in table.chunks) == n_rows
    assert [item.column for item in encoder.left_out] == left_out
    coded = {name for name, column in table.columns.items() if column.missing}
    assert len(coded) == (13 if file.startswith("Air") else 0)


def test_two_forms_of_one_real_table_agree(real_data):
    aligned, plain = (read_table(real_data / f"auto-mpg.{end}") for end in ("data", "csv"))
    assert list(contents(aligned).values())[:8] == list(contents(plain).values())[:8]
