import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from downslope.errors import DataError
from downslope.tables import Kind, ReadOptions, read_table, remarks_on
from tests.tables.helpers import cells


def column(values, name="v", **options):
    return read_table({name: values}, ReadOptions(**options))


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,234.5", "12,345,678", " 7 "], [1234.5, 12_345_678, 7]),
        (["1.234,5", "12.345.678", "0,5"], [1234.5, 12_345_678, 0.5]),
        (["1 234,5", "1\u202f000", "2'500,0"], [1234.5, 1000, 2500]),
        (["12,34,567.5", "1e3", "+.5", "5."], [1_234_567.5, 1000, 0.5, 5]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["$1,200.50", "-$3", "$-4", "($5)", "$(6)", "7"], [1200.5, -3, -4, -5, -6, 7]),
        (["3,50 €", "1.200,00 €"], [3.5, 1200]),
        (["(5)", "6-", "−7", "１２"], [-5, -6, -7, 12]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["5kg", "7.5 kg"], [5, 7.5]),
        (["36 months", "60 months"], [36, 60]),
        (["1", "?", "NA", "n/a", "", "-", "None", "#DIV/0!", "inf"], [1] + [None] * 8),
    ],
)
def test_number_spellings(texts, numbers):
    assert cells(column(texts), "v") == numbers


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_numbers_are_read_exactly(numbers):
    assert cells(column(list(map(repr, numbers)), keep_codes=True), "v") == numbers


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%y", "%Y%m%d"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %B %Y", "%Y年%m月%d日", "%d%b%Y"),
        *("%Y-%m-%dT%H:%M:%S.%fZ", "%d/%m/%Y %I:%M %p", "%Y%m%dT%H%M%S"),
        *("%a %b %d %H:%M:%S %Y", "%Y-%m-%d %H:%M EST"),
        "%Y-%m-%d 05:30:00+05:30",
    ],
)
def test_date_spellings(form):
    days = ["2024-02-29", "1999-12-01", "2001-03-04"]
    texts = [np.datetime64(day, "s").item().strftime(form) for day in days]
    assert cells(column(texts), "v") == days


def test_a_spreadsheets_day_numbers_are_dates_only_under_such_a_name():
    assert cells(column([45_322, 45_323], "SaleDate"), "SaleDate") == ["2024-01-31", "2024-02-01"]
    table = column([45_322, 45_323])
    assert cells(table, "v") == [45_322, 45_323]
    assert "spreadsheet's dates" in remarks_on([table.columns["v"]])[0]


def test_times_of_day():
    assert cells(column(["18.00.00", "10.11.12"]), "v") == [64_800, 36_672]
    assert cells(column(["12:15 AM", "1:00 pm", "23:59:59"]), "v") == [900, 46_800, 86_399]


def test_an_ambiguous_date_names_the_option():
    texts = ["01/01/2024", "03/04/2024"]
    with pytest.raises(DataError, match=r"'03/04/2024' in row 2 .* --day-first or --month-first"):
        column(texts).find("v")
    assert cells(column(texts, day_first=True), "v")[1] == "2024-04-03"
    assert cells(column(texts, day_first=False), "v")[1] == "2024-03-04"
    assert cells(read_table({"v": texts, "w": ["13/01/2024"] * 2}), "v")[1] == "2024-04-03"


def test_an_ambiguous_number_names_the_option(read):
    for text in ('v,w\n"1,234",1\n"5,678",2\n', "v;w\n1.234;1\n5.678;2\n"):
        with pytest.raises(DataError, match="--decimal"):
            read(text).find("v")
    assert cells(column(["1,234"], decimal=","), "v") == [1.234]
    assert cells(column(["1,234"], decimal="."), "v") == [1234]
    assert cells(read('v,w\n"1,234",0.5\n'), "v") == [1234]
    assert cells(read("v;w\n1.234;0,5\n"), "v") == [1234]


def test_a_late_row_settles_the_order_of_earlier_ones(small_chunks):
    table = column(["03/04/2024"] * 1000 + ["13/04/2024"])
    assert len(table.chunks) > 1
    assert cells(table, "v")[0] == "2024-04-03"


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ([1, 2, 3, 4], "about 5"),
        ([1, 2] * 100, "2O"),
        ([0.5, 1.5, 2.5], "1,5"),
        ([0.5, 0.25, 0.1], "50%"),
        (["5 kg", "6 kg", "7 kg"], "500 g"),
        (["$5", "$6", "$7"], "€8"),
        ([3, 4, 5], "5 million"),
        (["2024-01-30", "2024-01-31"], "2024-02-30"),
        (["13/01/2024", "14/01/2024"], "01/15/2024"),
    ],
)
def test_one_odd_cell_is_reported_and_makes_no_category(good, bad):
    texts = [*map(str, good), bad]
    with pytest.raises(DataError, match=f"row {len(texts)} of the data frame holds '{bad}'"):
        column(texts).find("v")
    assert cells(column(texts, missing=bad), "v")[-1] is None
    assert cells(column(texts, categorical="v"), "v") == texts


def test_a_column_half_in_another_convention_is_no_category():
    with pytest.raises(DataError, match=r"holds '0[.,]5'"):
        column([f"{i}.5" for i in range(30)] + [f"{i},5" for i in range(30)]).find("v")


def test_a_common_word_among_many_numbers_is_reported():
    with pytest.raises(DataError, match="--missing 'refused'"):
        column([*map(str, range(50)), *["refused"] * 200]).find("v")


RANDOM = np.random.default_rng(0)
AGES = RANDOM.integers(18, 90, 300).tolist()


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*AGES, -999, -999], ("-999",)),
        ([*AGES, 999, 999], ("999",)),
        ([*AGES, -999, -999, -9999, -9999], ("-9999", "-999")),
        ([*RANDOM.uniform(2, 1500, 300), -200, -200], ("-200",)),
        ([*RANDOM.normal(0, 10, 300), -200, -200], ("-200",)),
        ([*AGES, -999], ()),
        ([*AGES, *[99] * 30], ()),
        ([*AGES, *[0] * 300], ()),
        ([*[0] * 300, 5178, 15_024, 41_310, 99_999, 99_999], ()),
        ([*RANDOM.normal(0, 60, 300).clip(-200), -200, -200], ()),
        ([99, 99, 999, 999, 9999, 9999], ()),
    ],
)
def test_missing_codes_are_told_from_caps(values, codes):
    found = column(np.array(values)).columns["v"]
    assert found.missing == codes
    assert found.n_missing == sum(values.count(int(code)) for code in codes)
    assert len(remarks_on([found])) == len(codes)
    assert column(np.array(values), keep_codes=True).columns["v"].n_missing == 0


def test_missing_values_can_be_named_for_one_column():
    data = {"a": np.array([0.0, 1]), "b": np.array([0.0, 1]), "c": ["Skip", "x"]}
    table = read_table(data, ReadOptions(missing=["a=0", "skip,gone", "1,000"]))
    assert [cells(table, name) for name in data] == [[None, 1], [0, 1], [None, "x"]]
    with pytest.raises(DataError, match="no column 'z'"):
        read_table(data, ReadOptions(missing="z=0"))


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["0", "1", "2", "3+"] * 10, Kind.CATEGORY),
        (["1A", "2B", "1A", "3C"], Kind.CATEGORY),
        (["1st", "2nd", "3rd", "1st"], Kind.CATEGORY),
        (["1 year", "2 years", "3 years", "10+ years"] * 9, Kind.CATEGORY),
        (["Yes", "no", "YES", ""], Kind.BOOLEAN),
        (["T", "F"], Kind.BOOLEAN),
        (["M", "F"], Kind.CATEGORY),
        (["New York", "San José"] * 50, Kind.CATEGORY),
        ([f"item {i} was fine" for i in range(50)], Kind.TEXT),
        ([None] * 500 + ["1"], Kind.NUMBER),
    ],
)
def test_kinds(values, kind):
    table = column(values)
    assert table.columns[table.find("v")].kind is kind


def test_labels_that_look_missing_can_be_real():
    assert cells(column(["EU", "NA", "AS", ""]), "v") == ["EU", "NA", "AS", None]
    assert cells(column(["Na", "None", "K", "NA"]), "v") == ["Na", "None", "K", None]


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("id", [3, 1, 2], True),
        ("PassengerId", range(892, 950), True),
        ("instant", range(1, 101), True),
        ("PASSENGERID", range(1, 101), True),
        ("ref", [f"u{i}" for i in range(30)], True),
        ("x", range(100), False),
        ("day", range(1, 101), False),
        ("dose", range(100), False),
        ("year", range(1900, 2000), False),
        ("store_id", [1, 2, 3] * 30, False),
        ("acid", [5, 9, 2], False),
        ("price index", [105, 109, 102], False),
    ],
)
def test_row_ids(name, values, is_id):
    assert column(list(values), name).columns[name].is_id is is_id


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1.1k", "900", "3.4M", "-2bn"], [1100, 900, 3.4e6, -2e9]),
        (["$5K", "$1,250K", "($2B)", "$7.5"], [5e3, 1.25e6, -2e9, 7.5]),
        (["1,5k €", "12k €"], [1500, 12_000]),
        ([f"{i}K" for i in range(30)], [1000 * i for i in range(30)]),
    ],
)
def test_thousands_and_millions_are_written_out(texts, numbers):
    table = read_table({"v": texts})
    assert cells(table, "v") == numbers
    assert "k, M and B are read as thousands" in remarks_on([table.columns["v"]])[0]


def test_labels_like_4k_are_numbers_only_to_a_model_that_learned_numbers():
    for labels in (["4K", "8K", "4K"], ["1A", "1B", "2B"], ["3M", "6M", "1Y"], ["<=50K", ">50K"]):
        assert cells(read_table({"v": labels}), "v") == labels
    learned = read_table({"v": ["$1,000.5", "$9"]}).columns.values()
    assert cells(read_table({"v": ["4K"]}, expected=learned), "v") == [4000]
    with pytest.raises(DataError, match=r"is in '\$m', but the model learned it in '\$'"):
        read_table({"v": ["$1.2m"]}, expected=learned)
