import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline

from downslope.errors import DataError, OptionError
from downslope.tables import FeatureOptions, ReadOptions, learn_encoder, read_table
from downslope.tables.features import summaries
from tests.tables.helpers import applied, design, has_full_rank, learned


def mixed(n=600, seed=0):
    random = np.random.default_rng(seed)
    hours = random.integers(0, 24 * 800, n).astype("timedelta64[h]")
    words = ["good", "bad", "late", "cheap", "big", "new", "red", "old", "shiny", "soft"]
    return {
        "x": np.where(random.random(n) < 0.1, np.nan, random.normal(size=n)),
        "z": random.uniform(1, 9, n),
        "c": random.choice(["a", "b", "c", ""], n),
        "g": random.choice(["p", "q", "r"], n),
        "on": random.random(n) < 0.4,
        "when": np.datetime64("2020-01-01T00") + hours,
        "text": [" ".join(random.choice(words, random.integers(2, 6))) for _ in range(n)],
    }


def fallbacks(encoder, source):
    table = read_table(source, expected=encoder.columns)
    return encoder.describe_fallbacks(encoder.fallbacks(table.chunks[0]))


def test_numbers_are_filled_with_the_median_and_flagged():
    encoder, columns = learned({"x": [1, 2, None, 10, 4], "z": [1, 2, 3, 4, 6]})
    assert {name: values.tolist() for name, values in columns.items()} == {
        "x": [1, 2, 3, 10, 4],
        "z": [1, 2, 3, 4, 6],
        "x missing": [0, 0, 1, 0, 0],
    }
    new = {"z": [None], "x": [5]}
    assert applied(encoder, new)["z"] == 3
    assert fallbacks(encoder, new) == ["'z': 1 row missing, filled with the training median."]


def test_values_in_another_unit_are_pointed_out():
    encoder, _ = learned({"t": [1.7e9, 1.71e9]})
    assert not fallbacks(encoder, {"t": [1.8e9]})
    assert "another unit" in fallbacks(encoder, {"t": [1.7e12]})[0]


def test_columns_missing_together_share_a_flag():
    encoder, columns = learned({"a": [1, None, 3, 7], "b": [5, None, 4, 0]})
    assert list(columns) == ["a", "b", "a missing (with 1 more)"]
    assert applied(encoder, {"a": [None], "b": [1]})["a missing (with 1 more)"] == 0.5


def test_categories_have_a_reference_and_pool_rare_levels():
    encoder, columns = learned({"c": ["b"] * 5 + ["A", "a ", "A", "x", "y", None, None]})
    assert list(columns) == ["c=A", "c=(other)", "c=(missing)"]
    assert [values.sum() for values in columns.values()] == [3, 2, 2]
    assert applied(encoder, {"c": ["new", "B"]})["c=(other)"].tolist() == [1, 0]


def test_an_unseen_level_falls_back_to_the_reference_and_is_counted():
    encoder, _ = learned({"c": ["a", "b", "b"]})
    new = {"c": ["z", None, "a", "z"]}
    assert applied(encoder, new)["c=a"].tolist() == [0, 0, 1, 0]
    assert fallbacks(encoder, new) == [
        "'c': 2 rows with a level unseen in training, taken as 'b'.",
        "'c': 1 row missing, taken as 'b'.",
    ]


def test_a_level_matches_itself_however_it_is_stored(read):
    encoder = learn_encoder(read("k,x\n020,1\n1,2\n1,3\n2.50,4\n1,5\n20,6\n", categorical="k"))
    for stored in ([20, 2.5], ["20.0", "2,5"], np.array([20, 2.5])):
        columns = applied(encoder, {"k": stored, "x": [0, 0]})
        assert [columns["k=020"].tolist(), columns["k=2.50"].tolist()] == [[1, 0], [0, 1]]


def test_booleans_take_any_spelling():
    encoder, columns = learned({"on": ["Yes", "no", "no"]})
    assert columns["on"].tolist() == [1, 0, 0]
    assert applied(encoder, {"on": ["TRUE", "0", "1"]})["on"].tolist() == [1, 0, 1]


def test_dates_give_a_trend_and_calendar_parts():
    when = mixed()["when"]
    _, columns = learned({"when": when})
    index = pd.DatetimeIndex(when)
    start = index.min().normalize()
    trend = columns.pop(f"when (days since {start.date()})")
    np.testing.assert_allclose(trend, (index - start) / pd.Timedelta(days=1))
    parts = {"month": index.month_name(), "weekday": index.day_name(), "hour": index.hour}
    assert len(columns) == 11 + 6 + 23
    for name, values in columns.items():
        cycle, level = name.removeprefix("when ").split("=")
        assert values.tolist() == (parts[cycle].astype(str) == level).tolist()


def test_a_calendar_part_that_a_column_already_gives_is_not_repeated():
    index = pd.DatetimeIndex(mixed()["when"]).normalize()
    _, columns = learned({"day": index, "m": index.month, "w": index.day_name()})
    assert len(columns) == 1 + 1 + 6


@pytest.mark.parametrize(("every", "n_months"), [("YS", 0), ("MS", 11), ("ME", 11), ("BMS", 11)])
def test_dates_that_stand_for_months_or_years_have_no_weekday(every, n_months):
    _, columns = learned({"day": pd.date_range("1980", periods=40, freq=every).repeat(20)})
    assert len(columns) == 1 + n_months
    assert not any("weekday" in name for name in columns)


def test_text_becomes_its_common_words():
    texts = [f"Order{i}: {'GOOD, good' if i % 3 else 'Los Angeles'} 猫" for i in range(60)]
    encoder, columns = learned({"t": [*texts, None]})
    assert len(columns) == 3
    assert columns["t has good"].tolist() == [bool(i % 3) for i in range(60)] + [0]
    assert applied(encoder, {"t": ["so\ngood!", "goodness", ""]})["t has good"].tolist() == [
        1,
        0,
        0,
    ]


def test_libsvm_features_keep_their_indices(read):
    encoder = learn_encoder(read("1 2:5 1000000000:1\n0 7:-1\n"), exclude=["label"])
    new = read("2:3 5:9\n1000000000:4\n", encoder.columns)
    columns = {name: values.tolist() for name, values in design(encoder, new).items()}
    assert columns == {"2": [3, 0], "7": [0, 0], "1000000000": [0, 4]}
    assert encoder.fallbacks(new.chunks[0]).total() == 1


def test_ids_and_constants_are_left_out_unless_asked_for():
    data = {"id": [1, 2, 3], "k": [7, 7, 7], "e": [None] * 3, "x": [1, 5, 2]}
    encoder, columns = learned(data)
    assert list(columns) == [column.name for column in encoder.columns] == ["x"]
    assert encoder.treatments == {
        "x": "number",
        "id": "left out (a row id)",
        "k": "left out (constant)",
        "e": "left out (empty)",
    }
    assert list(learned(data, features="x,ID")[1]) == ["id", "x"]
    assert list(learned({"id": [1, 2, 3]})[1]) == ["id"]


def test_a_bad_column_matters_only_if_it_is_used():
    data = {"x": [1, 2, 4], "bad": [1, 2, "oops"]}
    assert list(learned(data, drop="bad")[1]) == ["x"]
    with pytest.raises(DataError, match="'oops'"):
        learned(data)


def test_whole_numbers_that_look_like_codes_are_pointed_out():
    encoder, _ = learned({"class": [1, 2, 3] * 20, "flag": [0, 1] * 30, "x": np.arange(60) * 3})
    assert encoder.notes == (
        "Whole numbers in 'class' are used as amounts. If they are codes for categories, "
        "name them in --categorical.",
    )


def test_a_count_under_another_name_is_kept_and_pointed_out():
    encoder, columns = learned({"dose": np.arange(60), "on": [0, 1] * 30})
    assert "dose" in columns
    assert "'dose' is used as a number. If it is an id" in encoder.notes[0]


def test_polynomials():
    a, b = np.array([1.5, 2, 3, 5]), np.array([0.0, 1, 1, 0])
    encoder, columns = learned({"a": a, "b": b}, degree=3, interact="b:a")
    expected = {"a": a, "b": b, "a^2": a**2, "a:b": a * b, "a^3": a**3, "a^2:b": a**2 * b}
    np.testing.assert_equal(columns, expected)
    assert encoder.features[2].columns == ("a",)
    with pytest.raises(DataError, match=r"'a\^2' overflows in row 1"):
        applied(encoder, {"a": [1e200], "b": [0]})


def test_logarithms():
    encoder, columns = learned({"a": [2, 10, 100], "b": [0, 1, 9]}, log=["a", "b"])
    np.testing.assert_allclose(columns["log(a)"], np.log([2, 10, 100]))
    np.testing.assert_allclose(columns["log(1+b)"], np.log([1, 2, 10]))
    new = {"a": [-5], "b": [1]}
    assert applied(encoder, new)["log(a)"] == np.log(2)
    assert "too low for a logarithm" in fallbacks(encoder, new)[0]
    with pytest.raises(DataError, match="goes down to -1"):
        learned({"a": [-1, 1]}, log="a")


def test_splines_match_scipy_and_level_off():
    z = mixed()["z"]
    encoder, columns = learned({"z": z}, splines="z=6")
    knots = np.quantile(z, np.linspace(0, 1, 6), method="inverted_cdf")
    expected = BSpline.design_matrix(z, np.pad(knots, 3, "edge"), 3).toarray()[:, 1:]
    np.testing.assert_allclose(np.column_stack(list(columns.values())), expected, atol=1e-14)
    far, ends = (applied(encoder, {"z": v}) for v in ([-1e9, 1e9], [z.min(), z.max()]))
    np.testing.assert_equal(far, ends)


def test_splines_stop_before_a_stray_value():
    encoder, _ = learned({"z": [*mixed()["z"], 1e4]}, splines="z")
    assert encoder.terms[0].knots[-1] < 9


def test_splines_of_few_values_can_fit_any_of_them():
    _, columns = learned({"k": [1, 2, 5, 9] * 30, "flag": [0, 1, 1] * 40}, splines="all")
    assert len(columns) == 1 + 3
    assert has_full_rank(columns)


@pytest.mark.parametrize(
    "pair", ["x:z", "x:c", "c:g", "z:g", "on:c", "text:g", "when:on", "z:text"]
)
@pytest.mark.parametrize("splines", [None, "z=4"])
def test_interactions_are_products_and_keep_the_design_of_full_rank(pair, splines):
    encoder, columns = learned(mixed(), interact=pair, splines=splines)
    products = [feature.name for feature in encoder.features if len(feature.columns) == 2]
    assert products
    for name in products:
        left, right = name.split(":")
        np.testing.assert_allclose(columns[name], columns[left] * columns[right])
    assert has_full_rank(columns)


def test_an_interaction_leaves_out_what_empty_cells_make_redundant():
    data = {"a": [*"pppppqqqq"] * 5, "b": [*"uuuuuuvvv"] * 5, "t": 1e12 + np.arange(45.0) ** 2}
    _, columns = learned(data, interact=["a:b", "a:t"])
    assert list(columns) == ["t", "a=q", "b=v", "a=q:t"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": "c"}, "'c' is a category column"),
        ({"splines": "1"}, "2 to 1,000 knots"),
        ({"splines": "z", "drop": "z"}, "not among the features"),
        ({"interact": "x"}, "as A:B"),
        ({"interact": "x:x"}, "one column twice"),
        ({"degree": 10**9}, "over 10,000 features"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        learned(mixed(), **options)


RICH = FeatureOptions(splines="z", degree=2, interact=["c:g", "z:g"], drop="when")


def learn_with_weights(data, weights):
    table = read_table(data)
    return learn_encoder(
        table, RICH, rows=table.chunks.map(lambda c: weights[c.start : c.start + c.n_rows])
    )


def test_a_weight_is_a_number_of_copies_and_other_rows_teach_nothing():
    frame = pd.DataFrame(mixed())
    weights = np.random.default_rng(1).integers(0, 4, len(frame))
    copies = frame.loc[frame.index.repeat(weights)]
    frame.loc[weights == 0, ["x", "z", "c", "text"]] = [1e6, -50, "leak", "leak now"]
    expected = learn_encoder(read_table(copies, expected=read_table(frame).columns.values()), RICH)
    found = learn_with_weights(frame, weights.astype(float))
    assert found.terms == expected.terms


@pytest.mark.parametrize("sample_rows", [200_000, 200])
def test_chunks_do_not_change_what_is_learned(request, monkeypatch, sample_rows):
    monkeypatch.setattr(summaries, "SAMPLE_ROWS", sample_rows)
    data = mixed() | {"late": np.arange(600) // 599, "level": ["a"] * 580 + ["b"] * 20}
    mask = np.arange(600) % 5 > 0
    whole = learn_with_weights(data, mask)
    columns = design(whole, read_table(data))
    request.getfixturevalue("small_chunks")
    assert learn_with_weights(data, mask) == whole
    np.testing.assert_equal(design(whole, read_table(data)), columns)
    assert {"late", "level=b"} <= columns.keys()


def test_too_many_levels_are_refused(monkeypatch):
    monkeypatch.setattr(summaries, "MAX_LEVELS", 10)
    with pytest.raises(DataError, match="over 10 levels"):
        learn_encoder(read_table({"k": np.arange(50)}, ReadOptions(categorical="k")))


def test_words_that_never_repeat_are_not_all_counted(monkeypatch, small_chunks):
    texts = [f"order n{i} {'late' if i % 4 else 'early'} shop{i % 7}" for i in range(2000)]
    exact = learn_encoder(read_table({"t": texts}))
    assert exact.terms[0].words == ("early", "late", *(f"shop{i}" for i in range(7)))
    monkeypatch.setattr("downslope.tables.features.vocabulary._MOST_COUNTED", 100)
    monkeypatch.setattr(summaries, "SAMPLE_ROWS", 300)
    assert learn_encoder(read_table({"t": texts})) == exact
