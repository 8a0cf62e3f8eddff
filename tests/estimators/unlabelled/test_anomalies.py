import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import EllipticEnvelope
from sklearn.metrics import roc_auc_score

import downslope as ds


def normal(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns)).cumsum(axis=1)


PLANTED = {
    "shifted": lambda X, rng: X + 2.5 * rng.choice([-1, 1], X.shape[1]),
    "scattered": lambda X, rng: rng.uniform(-8, 8, X.shape),
    "in a tight group": lambda X, rng: 0.05 * X + rng.choice([-1, 1], X.shape[1]),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_planted_outliers_rank_as_well_as_in_an_elliptic_envelope(kind):
    X, is_odd = normal(600, 20), np.arange(600) < 30
    X[is_odd] = PLANTED[kind](X[is_odd], np.random.default_rng(1))
    ours, theirs = (
        roc_auc_score(is_odd, -model.fit(X).score_samples(X))
        for model in (ds.AnomalyDetector(), EllipticEnvelope(random_state=0))
    )
    assert ours >= max(theirs, 0.99)


def test_a_fifth_of_the_rows_far_away_leaves_the_covariance_as_it_was():
    X = normal(200_000, 3)
    X[::5] = 1e9 + X[::5] * 1e3
    model = ds.AnomalyDetector(contamination=0.25).fit(X + 1e7)
    np.testing.assert_allclose(
        model.covariance_, np.minimum.outer(*[np.arange(1, 4)] * 2), rtol=0.03
    )
    np.testing.assert_allclose(model.location_ - 1e7, 0, atol=0.02)
    assert np.mean(model.predict(X + 1e7) == -1) == pytest.approx(0.25, abs=1e-3)


def test_units_do_not_matter_and_clean_rows_raise_few_alarms():
    X = normal(4000, 5)
    model = ds.AnomalyDetector(contamination="auto").fit(X)
    other = X * [1e-6, 1, 1e6, 3, 3] + [0, 1e5, 0, 0, 0]
    np.testing.assert_allclose(
        model.score_samples(X), ds.AnomalyDetector().fit(other).score_samples(other)
    )
    assert 0 < np.mean(model.predict(normal(20_000, 5, seed=1)) == -1) < 0.003


def test_columns_that_are_mostly_one_value_or_dependent_flag_no_crowd():
    rng = np.random.default_rng(0)
    X = normal(3000, 2)
    X = np.column_stack([X, X.sum(axis=1), rng.random(3000) < 0.2, np.ones(3000)])
    X[0, 2] += 0.1
    model = ds.AnomalyDetector(contamination="auto").fit(X)
    assert model.score_samples(X).argmin() == 0
    assert np.mean(model.predict(X) == -1) < 0.005


def houses():
    rng = np.random.default_rng(0)
    area, city = rng.uniform(50, 200, 1000), rng.choice(["Oslo", "Bergen"], 1000, p=[0.7, 0.3])
    price = 3 * area + 200 * (city == "Oslo") + rng.normal(size=1000)
    rooms = area / 25 + 0.1 * rng.normal(size=1000)
    return pd.DataFrame({"city": city, "area": area, "price": price, "rooms": rooms})


def test_explains_a_row_by_the_columns_that_were_spoiled():
    clean = houses().assign(age=normal(1000, 1))
    frame = clean.copy()
    frame.loc[0, "price"] *= 10
    frame.loc[1, ["age", "price"]] += [40, 2000]
    first, second = ds.AnomalyDetector(contamination="auto").fit(frame).explain(frame[:2])
    assert list(first) == ["price"]
    assert first["price"] == pytest.approx(clean.price[0], abs=200)
    assert list(second) == ["age", "price"]


def test_with_a_target_rows_of_great_leverage_do_not_hide():
    frame = houses().drop(columns="rooms")
    truth = frame.price.copy()
    frame.loc[:49, "area"] *= 100
    frame.loc[50, "price"] += 10
    model = ds.AnomalyDetector(target="price", contamination="auto").fit(frame)
    flagged = model.predict(frame) == -1
    assert flagged[:51].all()
    assert flagged[51:].sum() <= 3
    assert model.explain(frame[50:51]) == [{"price": pytest.approx(truth[50], abs=4)}]


def test_a_category_as_the_target():
    frame = houses()
    truth = frame.city[3]
    frame.loc[3, "city"] = "Oslo" if truth == "Bergen" else "Bergen"
    model = ds.AnomalyDetector(target=0).fit(frame)
    assert model.score_samples(frame).argmin() == 3
    assert ds.AnomalyDetector(target=0, contamination="auto").fit(frame).offset_ == pytest.approx(
        -3.29, abs=0.01
    )
    assert model.explain(frame[3:4]) == [{"city": truth}]


@pytest.mark.parametrize(
    "options",
    [{"contamination": 0.6}, {"support_fraction": 0.2}, {"target": "size"}, {"target": 4}],
)
def test_refuses_bad_options(options):
    with pytest.raises(ds.OptionError, match=next(iter(options))):
        ds.AnomalyDetector(**options).fit(houses())


@pytest.mark.parametrize("seed", range(4))
def test_a_target_that_is_mostly_zero_has_only_its_wild_row_far_out(seed):
    rng = np.random.default_rng(seed)
    table = {"x": rng.normal(size=2000), "c": rng.choice(list("abc"), 2000)}
    table["y"] = np.append(40, rng.poisson(0.3, 1999))
    first, second = ds.anomalies(table, target="y").ranked[:2]
    assert first.row == 1
    assert first.distance > 5 * second.distance


@pytest.mark.parametrize("own", [{"c": "typo"}, {"flag": 1.0}, {"x": np.nan}], ids=str)
def test_a_row_cannot_hide_behind_a_column_of_its_own(own):
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=500), "c": rng.choice(["aaaa", "b"], 500), "flag": np.zeros(500)}
    table["y"] = table["x"] + rng.normal(size=500)
    for name, value in (own | {"y": 1000.0}).items():
        table[name][0] = value
    oddest = ds.anomalies(table, target="y").ranked[0]
    assert (oddest.row, oddest.distance) == (1, pytest.approx(1000, rel=0.2))
