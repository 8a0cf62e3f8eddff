import bz2
import gzip
import io
import lzma
import re
import zipfile

import pytest

from downslope.errors import DataError
from downslope.tables import read_table
from downslope.tables.formats import delimited, streams
from tests.tables.helpers import cells, contents

CLEAN = "city,area,price\nKöln,50.5,100\nSan José,61,120\nKöln,72.25,150\nOslo,80,170\n"
HOUSES = {
    "city": ["Köln", "San José", "Köln", "Oslo"],
    "area": [50.5, 61, 72.25, 80],
    "price": [100, 120, 150, 170],
}
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces around cells": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "spaces around quotes": CLEAN.replace("Köln", '"Köln" '),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\n"),
    "rows of separators": CLEAN.replace("\n", "\n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after data only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title": "House prices\n\n" + CLEAN,
    "title with commas": "Houses, flats, and huts, 2024\n" + CLEAN,
    "padded title": "House prices,,\n,,\n" + CLEAN,
    "details": "Exported:,2024-01-31,\nRows:,4,\n" + CLEAN,
    "comments": "# a, b, c\n# d\n" + CLEAN + "# end\n",
    "commented header": "# " + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "code fence": "```csv\n" + CLEAN + "```\n",
    "group names": "Place,Sizes,\n" + CLEAN,
    "units": HEADER + "\n,m²,EUR\n" + BODY,
    "totals": CLEAN + "Total,263.75,540\n",
    "footnote": CLEAN + "\nSource: the land registry,,\n",
    "repeated header": "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "space-aligned": CLEAN.replace(",", " \t ").replace("San José", ' "San José"'),
    "fixed width": "".join(
        "{:<10}{:>6}{:>7}\n".format(*line.split(",")) for line in CLEAN.splitlines()
    ),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 little-endian, unmarked": CLEAN.encode("utf-16-le"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(**{"a/houses.csv": CLEAN, "__MACOSX/._houses.csv": "x", "README.txt": "Hi"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    assert contents(read(FORMS[form])) == HOUSES


@pytest.mark.parametrize("form", ["title", "units", "totals", "footnote", "repeated header"])
def test_a_skipped_line_is_noted(read, form):
    assert "Skipped" in read(FORMS[form]).notes[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,a\n2,b\n", {"column1": [1, 2], "column2": ["a", "b"]}),
        ("?,a\n2,b\n3,b\n", {"column1": [None, 2, 3], "column2": ["a", "b", "b"]}),
        ("Title\n1 2\n3 4\n5 6\n", {"column1": [1, 3, 5], "column2": [2, 4, 6]}),
        ("a,b\na,c\nd,b\n", {"column1": ["a", "a", "d"], "column2": ["b", "c", "b"]}),
        ("p,q\na,c\nd,b\n", {"p": ["a", "d"], "q": ["c", "b"]}),
        ("x,y\n1,2\n", {"x": [1], "y": [2]}),
        ("x,y\n,2\nNA,NA\n", {"x": [None, None], "y": [2, None]}),
        ("x,y\nNA,NA\n1,2\n3,4\n", {"x": [None, 1, 3], "y": [None, 2, 4]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ('x\n1\n\n""\n2\n\n', {"x": [1, None, None, 2]}),
        ("home town\nNew York\nSan José\n", {"home town": ["New York", "San José"]}),
        ("when\n2024-01-31 10:00\n", {"when": ["2024-01-31T10:00:00"]}),
        ("floor area\n1\n2\n", {"floor area": [1, 2]}),
        ("0,1,2\n.5,1,2\n3,4,5\n", {"0": [0.5, 3], "1": [1, 4], "2": [2, 5]}),
        ("n,2019,2020\na,1,2\nb,3,4\n", {"n": ["a", "b"], "2019": [1, 3], "2020": [2, 4]}),
        (",x\n0,5\n1,6\n", {"column1": [0, 1], "x": [5, 6]}),
        ('"x" "y"\n"1" 5 7\n"2" 6 8\n', {"column1": [1, 2], "x": [5, 6], "y": [7, 8]}),
        ("   x  y\n0  5  7\n1  6  8\n", {"column1": [0, 1], "x": [5, 6], "y": [7, 8]}),
        ("lot area   y\n       1   2\n      30  40\n", {"lot area": [1, 30], "y": [2, 40]}),
        ("My own data\n x   y\n 1   2\n30  40\n 5   6\n", {"x": [1, 30, 5], "y": [2, 40, 6]}),
        (" x | y\n---+---\n 1 | 2\n 3 | 4\n(2 rows)\n", {"x": [1, 3], "y": [2, 4]}),
        ("# x y\n1 2\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
        ("x,x,X\n1,2,3\n", {"x": [1], "x (2)": [2], "X": [3]}),
        ('t,x\n"a\nb, ""c""",1\n5\'11",2\n', {"t": ['a\nb, "c"', "5'11\""], "x": [1, 2]}),
        ("g,x\nGood,1\nPoor,2\nAverage,3\n", {"g": ["Good", "Poor", "Average"], "x": [1, 2, 3]}),
        ("c,x\n#fff,1\n#000,2\n", {"c": ["#fff", "#000"], "x": [1, 2]}),
        ("x,t,y\n1,a b,2\n2,a b,3\n", {"x": [1, 2], "t": ["a b", "a b"], "y": [2, 3]}),
        ('1  2  3\t"a b"\n4  5  6\t"c"\n', None),
        ("x   y   z\n1       3\n4   5   6\n", {"x": [1, 4], "y": [None, 5], "z": [3, 6]}),
    ],
)
def test_the_header_and_rows_are_told_apart(read, text, expected):
    found = contents(read(text))
    if expected is None:
        assert list(found.values()) == [[1, 4], [2, 5], [3, 6], ["a b", "c"]]
    else:
        assert found == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("label", ["−", "£", "猫", "Мир", "✅✅ ℃㎡"])
def test_rare_letters_do_not_mislead_the_choice_of_encoding(read, label, encoding):
    text = "t,x\n" + f"{label},1.5\n" * 50
    assert set(cells(read(text.encode(encoding)), "t")) == {label}


def test_options_override_the_layout(read):
    assert contents(read("1,2\n3,4\n", header=True)) == {"1": [3], "2": [4]}
    assert cells(read("a,b\nc,d\n", header=False), "column1") == ["a", "c"]
    assert contents(read("p,q\nx,y\n1,2\n", skip_lines=1)) == {"x": [1], "y": [2]}
    assert contents(read("x~y\n1~2\n", separator="~")) == {"x": [1], "y": [2]}
    assert cells(read("t,x\nМир,1\n".encode("cp1251"), encoding="cp1251"), "t") == ["Мир"]


def test_a_short_row_is_kept_and_noted(read):
    table = read(CLEAN + "Oslo,90\n")
    assert cells(table, "price")[-1] is None
    assert "line 6 ends early" in table.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        ("c,x,y\n" + "a,1,2\n" * 20 + "Yhteensä,20,40\n", "row 21 .* totals of 'x' and 'y'"),
        ("a,b\nx,1\ny,z,2\n", "Line 3 of"),
        (CLEAN + "Oslo,1,200,7\n", "Line 6 of .* has 4 cells where the table has 3"),
        ("x,y\n1,5,2\n1,7,3\n2,5,3\n", "Line 2 of .* has 3 cells"),
        (CLEAN + 'Oslo,1,"2\n' + BODY, "Line 6 of .* opens a quote"),
        ("x y z\n1 2 3\n10 20 30\n40 5\n", "Line 4 of .* has 2 cells"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot be read"),
        (zipped(a=CLEAN).replace(b"\x14\0\0\0\x08", b"\x14\0\0\0\x09"), "Unpack it first"),
        (zipped(a=CLEAN, b=CLEAN), "holds 'a' and 'b'"),
        (b"\x89PNG\r\n\x1a\n\x81\x8d\x00\xd8\x00", "not text"),
        ("x," * 100_001 + "x\n" + "1," * 100_001 + "1\n", "limit is 100,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_limits_on_line_length_and_unpacked_size(read, monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINE_BYTES", 1000)
    monkeypatch.setattr(streams, "FREE_UNPACKED_BYTES", 1000)
    with pytest.raises(DataError, match="has a line of over"):
        read("x" * 2**21)
    for packed in (gzip.compress(b"1\n" * 10**6), zipped(a="1\n" * 10**6)):
        with pytest.raises(DataError, match="200 times its size"):
            read(packed)


def long_text(late="", separator=",", decimal="."):
    rows = [f"{i / 8},c{i % 7},{i % 5}" for i in range(1500)]
    rows = [row.replace(",", separator).replace(".", decimal) for row in rows]
    header = separator.join("xcy")
    return "\n".join([header, *rows[:1200], *filter(None, [late]), *rows[1200:]]) + "\n"


LONG_FORMS = {
    "clean": long_text(),
    "decimal commas": long_text(separator=";", decimal=","),
    "space-aligned": long_text(separator="   "),
    "missing words": long_text("NA,c2,?\n1,NA,1\n-,c1,None\n#DIV/0!,,nan"),
    "quoted decimal commas": '"' + long_text("", '","', ",").replace("\n", '"\n"')[:-1],
    "country codes": re.sub(r"c(\d)", lambda c: "ABCDEFG"[int(c[1])] * 2, long_text("1,NA,NA")),
    "currency": long_text("$5,c1,1"),
    "blank rows": long_text(",,\n  \n\n"),
    "repeated header": long_text("x,c,y"),
    "short row": long_text("1,c1"),
    "quoted line ends": long_text("\n".join(['1,"a\nb\n""c""\n",2'] * 400)),
    "quotes inside cells": long_text("\n".join(['1,"a, ""b""",2', '1,"c"d,2', "1,5'11\",2"] * 99)),
    "blanks before a quote": long_text('1,  "c1",2'),
    "stray quote": long_text("1,5'11\",2"),
    "space before a quote": long_text('1, "c1",2'),
    "late Windows-1252": long_text("1,Köln,2").encode("cp1252"),
    "UTF-16": long_text("1,Köln,2").encode("utf-16"),
    "Windows line ends": long_text().replace("\n", "\r\n"),
    "totals": long_text() + "9,Total,9\n",
}


@pytest.mark.parametrize("form", LONG_FORMS)
def test_a_large_file_reads_as_a_small_one_does(read, request, form):
    whole = read(LONG_FORMS[form])
    request.getfixturevalue("small_chunks")
    chunked = read(LONG_FORMS[form])
    assert len(whole.chunks) == 1 < len(chunked.chunks)
    assert contents(chunked) == contents(whole)
    assert chunked.notes == whole.notes
    assert cells(chunked, "x")[:1200] == [i / 8 for i in range(1200)]


@pytest.mark.parametrize("form", ["clean", "decimal commas", "space-aligned", "missing words"])
def test_regular_blocks_do_not_need_the_slow_parser(read, small_chunks, monkeypatch, form):
    monkeypatch.delattr(delimited._Reader, "parse")
    assert read(LONG_FORMS[form]).n_rows >= 1500


def test_a_late_thousands_point_is_no_decimal_point(read, small_chunks):
    table = read("x;y\n" + "999;1\n" * 3000 + "1.000;2\n" * 1000 + "1;2,5\n")
    assert set(cells(table, "x")) == {999, 1000, 1}
    with pytest.raises(DataError, match="ambiguous"):
        read("x;y\n" + "999;1\n" * 3000 + "1,000;2\n").find("x")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x\tb\n" + "2.001\t12,50 €\n" * 400, {}, {2001}),
        ("a,x\n" + '12.00,"1,234"\n' * 400, {}, {1234}),
        ("c,x,2020\n" + "a,1,2\n" * 400 + "c,x,2020\n" + "a,1,2\n" * 400, {}, {1}),
        ("x,y\n" + "1.1,1\n1.10,2\n" * 200, {"categorical": "1"}, {"1.1", "1.10"}),
        ("a,x\n" + '"1,2",7.064\n"1,2,3",7.064\nall of them,7.064\n' * 200, {}, {7.064}),
    ],
    ids=["thousands point", "thousands comma", "header of years", "category by position", "lists"],
)
def test_a_large_file_is_settled_as_a_small_one_is(read, small_chunks, text, options, expected):
    assert set(cells(read(text, **options), "x")) == expected


def test_one_of_many_files_may_start_with_a_cell_of_many_lines(read, tmp_path):
    read("text,x,y\n" + ('"' + "some, words\n" * 25 + '",1,2\n') * 9)
    assert cells(read_table([tmp_path / "data.csv"] * 2), "x") == [1] * 18


def test_numbered_labels_are_no_numbers(read):
    table = read("c,y\n" + "1. Low,1\n2. High,2\n3. Top,4\n" * 9)
    assert table.levels("c") == ("1. Low", "2. High", "3. Top")
    assert not table.columns["c"].decisions


def test_a_late_fault_is_placed(read, small_chunks):
    table = read(long_text("about 3,c1,2"))
    with pytest.raises(DataError, match=r"'x' holds numbers, but row 1,201 of .* holds 'about 3'"):
        table.find("x")
    with pytest.raises(DataError, match="Line 1,202 of"):
        read(long_text("1,c1,2,3"))
    for text in (long_text('1,"c1,2\n1,"c2,3'), "x,c\n" + "1,a\n" * 1200 + '1,"b\n'):
        with pytest.raises(DataError, match=r"Line 1,202 of .* opens a quote"):
            read(text)


def test_names_and_paths_stay_text(read, small_chunks, tmp_path, monkeypatch):
    (folder := tmp_path / "it's [1] y=2").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    name = "x'); DROP TABLE t; --"
    assert cells(read(long_text().replace("x", name, 1)), name)[8] == 1
    assert not list(folder.iterdir())


@pytest.mark.parametrize("form", LONG_FORMS)
def test_a_wide_file_reads_as_a_narrow_one_does(read, request, monkeypatch, form):
    narrow = read(LONG_FORMS[form])
    request.getfixturevalue("small_chunks")
    monkeypatch.setattr(delimited, "_WIDE_COLUMNS", 2)
    monkeypatch.setattr(delimited, "_WIDE_ROWS", 400)
    if form in ("clean", "decimal commas", "space-aligned", "missing words", "currency"):
        monkeypatch.delattr(delimited._Reader, "parse")
    wide = read(LONG_FORMS[form])
    assert len(wide.chunks) > 1
    assert (contents(wide), wide.notes) == (contents(narrow), narrow.notes)


@pytest.mark.parametrize("cell", ["2024_01", "+-5"])
def test_a_large_file_has_no_laxer_numbers(read, small_chunks, cell):
    with pytest.raises(DataError, match=f"row 1,201 of .* holds {re.escape(repr(cell))}"):
        read(long_text(f"{cell},c_1+-,2")).find("x")


def test_a_code_that_looks_like_a_number_stays_one_level(read, small_chunks):
    table = read("code,y\n" + "2.50,1\n7.25,0\n" * 1500 + "2.50,1\nV1,0\nV2,0\n" * 500)
    assert table.levels("code") == ("2.5", "7.25", "V1", "V2")
    new = read("code\n2.50\n", [table.columns["code"]])
    assert new.chunks[0].codes("code", table.levels("code")).tolist() == [0]


def test_many_small_files_do_not_need_the_slow_parser(read, tmp_path, monkeypatch):
    whole = contents(read(LONG_FORMS["missing words"]))
    monkeypatch.setattr(streams, "SMALL_BYTES", 2**15)
    monkeypatch.delattr(delimited._Reader, "parse")
    table = read_table([tmp_path / "data.csv"] * 2)
    assert contents(table) == {name: column * 2 for name, column in whole.items()}
