import datetime as dt
import gzip
import io
import json
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from downslope.errors import DataError
from downslope.tables import Kind, ReadOptions, read_table
from tests.tables.helpers import cells, contents

DATA = {
    "x": [0.123456789012345, None, 1.234e-12],
    "n": [1, 2, None],
    "city": ["Köln", None, "Köln"],
    "day": [dt.datetime(2024, 3, 4), dt.datetime(2024, 1, 31, 18, 30), None],
    "ok": [True, False, None],
}
EXPECTED = DATA | {"day": ["2024-03-04", "2024-01-31T18:30:00", None]}
ROWS = [dict(zip(DATA, row, strict=True)) for row in zip(*DATA.values(), strict=True)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(data, **options):
    pl.DataFrame(data).write_parquet(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def check(table):
    found = contents(table)
    assert [value and value.lower() for value in found.pop("ok")] == ["true", "false", None]
    assert found == {name: EXPECTED[name] for name in ("x", "n", "city", "day")}
    assert table.columns["ok"].kind is Kind.BOOLEAN


FILES = {
    "Parquet": lambda: parquet(DATA),
    "packed Parquet": lambda: gzip.compress(parquet(DATA)),
    "JSON Lines": lambda: "\n\n".join(json.dumps(row, default=str) for row in ROWS),
    "JSON Lines without nulls": lambda: "\n".join(
        json.dumps({k: v for k, v in row.items() if v is not None}, default=str) for row in ROWS
    ).encode("utf-16"),
    "JSON Lines in a code fence": lambda: f"```json\n{FILES['JSON Lines']()}\n```",
    "JSON list": lambda: json.dumps(ROWS, default=str, indent=2),
    "Excel": lambda: workbook(a=[list(DATA), *(list(row.values()) for row in ROWS)]),
    "Excel with a title, gaps and totals": lambda: workbook(
        empty=[],
        about=[["Notes"]],
        data=[
            [],
            [None, "Report"],
            [],
            [None, *DATA],
            [None, *ROWS[0].values()],
            [],
            *([None, *row.values()] for row in ROWS[1:]),
            [None, "Total", 3],
        ],
    ),
}


@pytest.mark.parametrize("form", FILES)
def test_formats_are_told_by_content(read, form):
    check(read(FILES[form](), name="it's [1].dat"))


@pytest.mark.parametrize("form", ["Parquet", "JSON Lines", "Excel"])
def test_standard_input(monkeypatch, form):
    content = FILES[form]()
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
    check(read_table("-"))


@pytest.mark.parametrize(
    "make",
    [
        dict,
        lambda data: ROWS,
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        lambda data: pd.DataFrame(data, dtype=object),
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda data: pl.DataFrame(data).to_arrow(),
    ],
)
def test_frames(make):
    check(read_table(make(DATA)))


def test_a_frames_own_types_are_respected():
    frame = pd.DataFrame(
        {
            0: pd.Categorical([3, 1, None]),
            "when": pd.to_datetime(["2024-01-31 12:00+01:00"] * 3),
            "wait": pd.to_timedelta([1, 2, None], unit="min"),
            "lists": [[1], [1], None],
        }
    )
    assert contents(read_table(frame)) == {
        "0": ["3", "1", None],
        "when": ["2024-01-31T11:00:00"] * 3,
        "wait": [60, 120, None],
        "lists": ["[1]", "[1]", None],
    }


def test_whole_numbers_of_any_width_keep_their_gaps():
    for kind in (pl.UInt8, pl.Int32, pl.Int128):
        assert cells(read_table(pl.DataFrame({"n": [7, None]}, {"n": kind})), "n") == [7, None]


def test_long_ids_stay_distinct_as_categories(read):
    data = {"k": [2**60, 2**60 + 1]}
    for table in (
        read(parquet(data), categorical="k"),
        read_table(pl.DataFrame(data), ReadOptions(categorical="k")),
    ):
        assert cells(table, "k") == list(map(str, data["k"]))


def test_parquet_types_read_as_a_frames_do(read, small_chunks):
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta([90, None, 0.5], unit="s"),
            "money": [Decimal("123456.33"), None, Decimal("1.10")],
            "when": pd.to_datetime(["2024-01-31 12:00+09:00", None, "2024-02-01 00:00+09:00"]),
            "day": [dt.date(1900, 1, 1), None, dt.date(2024, 1, 31)],
            "time": [dt.time(18, 30), None, dt.time(1, 2, 3)],
            "grade": pd.Categorical(["b", None, "a"], ["a", "b", "unused"]),
            "small": pd.array([1, None, -3], "Int8"),
            "none": [None] * 3,
        }
    ).iloc[[0, 1, 2] * 200]
    table = read(frame.to_parquet(index=False, row_group_size=7))
    assert cells(table, "wait")[:3] == [90, None, 0.5]
    assert cells(table, "when")[0] == "2024-01-31T03:00:00"
    assert contents(table) == contents(read_table(frame))
    assert 1 < len(table.chunks) < 6


def test_parquet_from_other_writers(read):
    labels = [pd.Categorical([f"g{i}x{j}" for j in range(60)]) for i in range(4)]
    end = np.full(60, "9999-12-31", "datetime64[us]")
    groups = [pa.table({"c": pa.array(c), "end": end}) for c in labels]
    settings = {"row_group_size": 60, "use_deprecated_int96_timestamps": True}
    pq.write_table(pa.concat_tables(groups), buffer := io.BytesIO(), **settings)
    assert contents(read(buffer.getvalue())) == {
        "c": [label for group in labels for label in group],
        "end": ["9999-12-31"] * 240,
    }


def test_no_reader_loads_pandas(tmp_path):
    for name in ("Parquet", "Excel"):
        (tmp_path / name).write_bytes(FILES[name]())
    (tmp_path / "json").write_text((FILES["JSON Lines"]() + "\n") * 1000)
    (tmp_path / "csv").write_text("x,c\n" + "1.5,a\n,b\n" * 20_000)
    script = (
        "import sys; from downslope.tables import read_table\n"
        "for path in sys.argv[1:]: read_table(path)\n"
        "assert 'pandas' not in sys.modules and {'pyarrow.csv', 'pyarrow.json'} <= {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)


def test_parquet_in_chunks_keeps_its_order(read, small_chunks):
    data = {"x": np.arange(3000) / 2, "c": ["a", "b", None] * 1000, "file_row_number": [7] * 3000}
    table = read(parquet(data, row_group_size=700))
    assert len(table.chunks) > 2
    assert contents(table) == data | {"x": data["x"].tolist()}


def test_json_of_mixed_types_and_late_keys(read, small_chunks):
    lines = [{"x": i / 2, "d": "03-04-2024"} for i in range(600)] + [{"x": "n/a", "it's": 1}]
    table = read("\n".join(map(json.dumps, lines)))
    assert cells(table, "x")[-2:] == [299.5, None]
    assert cells(table, "it's") == [None] * 600 + [1]
    with pytest.raises(DataError, match="--day-first"):
        table.find("d")


def test_a_json_list_may_be_one_long_line(read, small_chunks, monkeypatch):
    monkeypatch.setattr("downslope.tables.formats.streams.MAX_LINE_BYTES", 100)
    assert cells(read(json.dumps([{"x": 1}] * 2000)), "x") == [1] * 2000


def test_json_that_is_no_plain_table_is_pointed_out(read):
    assert "objects in 'a' are read as text" in read('{"a": {"b": 1}}').notes[0]
    assert contents(read('{"a": 1, "A": 2}')) == {"a": [1], "A": [2]}


def test_sheets_are_chosen_by_name_or_position(read):
    book = workbook(One=[["x"], [1]], Two=[["x"], [2]])
    assert "not 'Two'" in read(book).notes[0]
    assert cells(read(book, sheet="two"), "x") == cells(read(book, sheet=2), "x") == [2]
    with pytest.raises(DataError, match="no sheet 'Three', only 'One' and 'Two'"):
        read(book, sheet="Three")


def test_excel_numbers_beside_text_keep_their_digits(read):
    book = workbook(a=[["x", "y"], [1 / 3, 1], ["?", 2], [1.234, "1,5"], [4e-13, "2,25"]])
    assert cells(read(book), "x") == [1 / 3, None, 1.234, 4e-13]
    assert cells(read(book), "y") == [1, 2, 1.5, 2.25]


def test_excel_numbers_typed_as_text_follow_their_own_convention(read):
    rows = [["a", "b", "c"], ["1.234", "0,5", 1.234], ["2.500", 2.25, "?"], ["7", -1e-7, 2.345]]
    assert contents(read(workbook(a=rows))) == {
        "a": [1234, 2500, 7],
        "b": [0.5, 2.25, -1e-7],
        "c": [1.234, None, 2.345],
    }


def test_an_excel_time_is_a_time_of_day(read):
    book = workbook(a=[["t", "y"], [dt.time(18, 30), 1], [None, 2], [dt.time(0), 3]])
    table = read(book)
    assert cells(table, "t") == [66_600, None, 0]
    assert cells(read(book, [table.columns["t"]]), "t") == [66_600, None, 0]


def test_excel_labels_that_look_missing_are_kept(read):
    book = workbook(a=[["c", "k", "y"], ["None", "EU", 1], ["Brick", "NA", 2], ["None", "AS", 3]])
    assert cells(read(book), "c") == ["None", "Brick", "None"]
    assert cells(read(book), "k") == ["EU", "NA", "AS"]


def test_a_stray_cell_far_from_the_table_is_refused(read):
    book = openpyxl.load_workbook(io.BytesIO(workbook(a=[["x"], [1]])))
    book.active["XFD9000"].number_format = "0.0"
    book.save(formatted := io.BytesIO())
    assert cells(read(formatted.getvalue()), "x") == [1]
    book.active["XFD9000"] = 1
    book.save(filled := io.BytesIO())
    with pytest.raises(DataError, match="such as XFD9000"):
        read(filled.getvalue())


def test_libsvm(read):
    table = read("# made by hand\n+1 qid:3 1:0.5 7:-2e1 # why\n\n-1\n-1\t7:1 0:3\r\n")
    assert cells(table, "label") == [1, -1, -1]
    matrix = table.chunks[0].cells["features"]
    entries = dict(matrix.todok().items())
    assert entries == {(0, 1): 0.5, (0, 7): -20, (2, 0): 3, (2, 7): 1}


@pytest.mark.parametrize("entry", ["2:x", "2:nan", "2.5:1", "2:1 2:3", "2", "9999999999:1"])
def test_a_bad_libsvm_line_is_named(read, entry):
    with pytest.raises(DataError, match="Line 31 of"):
        read("1 1:1 3:2\n" * 30 + f"0 1:1 {entry}\n" + "1 1:1\n")


def test_times_after_numbers_are_not_libsvm(read):
    assert cells(read("n t\n1 10:30\n2 11:00\n"), "t") == [37_800, 39_600]


@pytest.mark.parametrize(
    "content", [b"PAR1 cut off", b"\xd0\xcf\x11\xe0 cut", b"PK\x03\x04 cut", '{"x": 1}\n{"x": \n']
)
def test_a_damaged_file_is_named(read, content):
    with pytest.raises(DataError, match=r"data\.csv"):
        read(content)


@pytest.mark.parametrize("layout", ["list", "indented list", "indented objects", "lines"])
def test_json_in_any_layout_is_read_in_chunks(read, small_chunks, layout):
    texts = ["a", "b", "}\n{", "}, {", "c}{"]
    rows = [{"x": i / 4, "t": texts[i % (2 + i // 225)]} for i in range(900)]
    indent = 2 if "indented" in layout else None
    objects = "\n".join(json.dumps(row, indent=indent) for row in rows)
    table = read(json.dumps(rows, indent=indent) if "list" in layout else objects)
    assert len(table.chunks) > 2
    assert contents(table) == {key: [row[key] for row in rows] for key in "xt"}


def test_a_copy_leaves_nothing_and_a_full_disk_is_named(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(parquet({"x": np.arange(5000)})))
    assert read_table(path).n_rows == 5000
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(DataError, match=r"a\.gz cannot be copied to .*scratch: .* set TMPDIR"):
            read_table(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("fault", ['{"x": oops}', "null", '{"x": 1, "x": 2}', "[1]"])
def test_a_faulty_json_row_is_placed(read, small_chunks, fault):
    with pytest.raises(DataError, match=f"row 901 of .* starts {re.escape(repr(fault))}"):
        read('{"x": 1}\n' * 900 + fault + '\n{"x": 1}\n')


def test_a_little_text_cannot_fill_the_memory(read, monkeypatch):
    monkeypatch.setattr("downslope.tables.formats.parts.FREE_CELLS", 10_000)
    keys = [f"k{i}" for i in range(300)]
    rows = [",".join(keys), *["1," * 299 + "1"] * 200, *["1"] * 20_000]
    for text in ("\n".join(json.dumps({key: 1}) for key in keys), "\n".join(rows)):
        with pytest.raises(DataError, match="300 columns, and its rows leave nearly all"):
            read(text)


def test_very_long_cells_are_no_trouble(read):
    assert read("1 " + "1" * 60_000 + "\n").n_rows == 1
    assert cells(read(" " * 60_000 + "x\n1\n"), "x") == [1]
    long = [digit * 100_000 + "x" for digit in "01"]
    assert read("\n".join(["c", "a", *long])).levels("c") == (*long, "a")
