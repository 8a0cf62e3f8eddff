import json

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, metrics

import downslope as ds
from tests.training.tables import healthy, written

JOBS = [ds.reduce, ds.cluster, ds.anomalies]


def shops(n_rows=600):
    """Three kinds of shop, with columns in very different units."""
    rng = np.random.default_rng(0)
    kind = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    staff = np.array([5, 15, 25])[kind] + rng.normal(size=n_rows)
    columns = {
        "id": np.arange(n_rows) + 1,
        "staff": staff,
        "wages": 1e5 * (staff + 0.2 * rng.normal(size=n_rows)),
        "margin": np.array([0.01, 0.05, 0.01])[kind] + 0.002 * rng.normal(size=n_rows),
        "town": np.array(["Oslo", "Bergen", "Oslo"])[kind],
    }
    return pd.DataFrame(columns), kind


def by_hand(frame):
    numbers = frame[["staff", "wages", "margin"]]
    scaled = (numbers - numbers.mean()) / numbers.std(ddof=0)
    return np.column_stack([scaled, frame.town == "Oslo", frame.town == "Bergen"])


def test_components_are_those_of_scaled_numbers_and_every_level():
    frame, _ = shops()
    model, theirs = ds.reduce(frame, components=2), decomposition.PCA(2)
    np.testing.assert_allclose(
        model.predict(frame), theirs.fit_transform(by_hand(frame)), atol=1e-9
    )
    np.testing.assert_allclose(model.shares, theirs.explained_variance_ratio_)
    assert list(model.loadings) == ["staff", "wages", "margin", "town=Oslo", "town=Bergen"]
    assert ds.reduce(frame, scale=False).loadings["wages"] == [pytest.approx(1)]


def test_clusters_are_counted_found_and_described_in_the_files_units():
    frame, kind = shops()
    model = ds.cluster(frame)
    labels, found = model.predict(frame), model.to_dict()
    np.testing.assert_array_equal(labels, kind + 1)
    assert found["silhouette"] == pytest.approx(metrics.silhouette_score(by_hand(frame), labels))
    for cluster, (_, own) in zip(found["clusters"], frame.groupby(kind), strict=True):
        assert cluster["rows"] == len(own)
        assert cluster["profile"]["wages"] == pytest.approx(own.wages.mean())
        assert cluster["profile"]["town=Oslo"] == pytest.approx(np.mean(own.town == "Oslo"))
    assert "town=Bergen (100%)" in model.summary()
    assert not model.account.warnings


def test_a_yes_or_no_column_is_described_by_its_share():
    frame, kind = shops()
    assert "open (100%)" in ds.cluster(frame[["staff"]].assign(open=kind == 2)).summary()


def test_one_cloud_is_not_passed_off_as_clusters():
    cloud = dict(zip("abcdef", np.random.default_rng(0).normal(size=(6, 500)), strict=True))
    assert "do not stand apart" in ds.cluster(cloud).notes[-1]


def test_anomalies_name_the_row_the_column_and_what_was_expected():
    frame, _ = shops()
    truth = frame.wages[41]
    frame.loc[41, "wages"] *= 10
    frame.loc[7, "town"] = "Olso"
    frame.loc[frame.staff.idxmax(), "wages"] = np.nan
    model = ds.anomalies(frame, top=600)
    first = model.ranked[0]
    assert (first.row, first.id, [reason.column for reason in first.reasons]) == (
        42,
        "42",
        ["wages"],
    )
    assert first.reasons[0].value == 10 * truth
    assert first.reasons[0].expected == pytest.approx(truth, abs=1e5)
    (typo,) = (odd for odd in model.ranked if odd.row == 8)
    assert (typo.reasons[0].value, typo.reasons[0].expected) == ("Olso", "Oslo")
    with pytest.warns(ds.DataWarning, match="missing, and judged by the other columns"):
        distances = model.distances(frame)
    # The median in its place would be far from what the staff call for.
    assert distances[frame.staff.idxmax()] < model.limit
    assert [odd.distance for odd in model.ranked] == sorted(distances, reverse=True)
    assert model.count == np.count_nonzero(distances > model.limit)


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
def test_with_a_target_only_its_misses_count():
    table = healthy(500)
    table["y"][3] += 6
    table["y"][10:20] = np.nan
    model = ds.anomalies(table, "y", contamination=0.1)
    assert model.ranked[0].row == 4
    assert np.isnan(model.distances(table)).nonzero()[0].tolist() == list(range(10, 20))
    assert model.predict(table).sum() == model.count == 49


@pytest.mark.parametrize("job", [*JOBS, lambda data: ds.anomalies(data, "town")])
def test_a_loaded_model_is_the_same_bit_for_bit(job, tmp_path):
    frame, _ = shops(200)
    (model := job(frame)).save(path := tmp_path / "m.json")
    loaded, shuffled = ds.load(path), frame[frame.columns[::-1]]
    for ours, theirs in zip(model.predictions(frame), loaded.predictions(shuffled), strict=True):
        assert all((ours[name] == theirs[name]).all() for name in ours)
    assert (type(loaded), loaded.headlines(), loaded.notes) == (
        type(model),
        model.headlines(),
        model.notes,
    )
    # The first release refuses a later version by name, and a model with a target keeps to its own.
    assert json.loads(path.read_bytes())["version"] == 2


def test_a_model_of_an_unknown_task_asks_for_an_upgrade(tmp_path):
    ds.reduce(shops(50)[0]).save(path := tmp_path / "m.json")
    path.write_text(path.read_text().replace('"reduce"', '"forecast"'))
    with pytest.raises(ds.DataError, match=r"forecast.*Upgrade"):
        ds.load(path)


@pytest.mark.parametrize("job", JOBS)
def test_spilled_or_on_a_cluster_the_answer_is_the_same(job, tmp_path, client):
    frame, _ = shops(3000)
    for i, part in enumerate((frame[:1000], frame[1000:])):
        written(tmp_path / f"part{i}.csv", part.to_dict("list"))
    source = str(tmp_path / "part*.csv")
    expected = job(source)
    for place in ({"memory": 1}, {"scheduler": client}):
        model = job(source, **place)
        assert model.summary() == expected.summary()
        np.testing.assert_allclose(
            model.predict(source, **place), expected.predict(source), atol=1e-9
        )


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1.5, 2.5]},
        {"kind": list("aabbbc") * 3},
        {
            "day": ["2024-01-01", "2024-03-05", "2023-07-07"],
            "x": [1e-30, 3e-30, 9e-30],
            "on": [True, False, True],
        },
    ],
)
def test_tiny_tables(job, columns):
    model = job(columns)
    assert len(model.predict(columns)) == model.to_dict()["rows"]
    assert "nan" not in model.summary().split()


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": [1.5]}, {}, "too few rows"),
        ({"x": [1, 1, 1]}, {}, "no column that tells its rows apart.*constant"),
        ({"x": [1.0, 2.5, 1e200], "z": [3, 1, 2.5]}, {}, "'x' reaches 1e.200"),
        ({"x": [1, 2.5]}, {"degree": 2}, "belongs to `fit`"),
        ({"x": [1, 2.5]}, {"colour": 2}, "no option 'colour'"),
    ],
)
def test_refusals(job, columns, options, message):
    with pytest.raises(ValueError, match=message):
        job(columns, **options)


def test_known_mistakes_in_diamonds_rank_first(real_data):
    found = ds.anomalies(real_data / "diamonds.csv").ranked[:3]
    assert [(odd.reasons[0].column, odd.reasons[0].value) for odd in found] == [
        ("z", 31.8),
        ("y", 58.9),
        ("y", 31.8),
    ]
