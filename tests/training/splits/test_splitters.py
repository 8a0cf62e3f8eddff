import hashlib

import numpy as np
import pytest

from downslope.training.splits.dealing import uniform
from tests.training.splits.helpers import Whole


def everything(n):
    return np.ones(n, bool)


@pytest.mark.parametrize("n", [20, 97, 1000, 20_640])
@pytest.mark.parametrize("share", [0.1, 0.2, 0.33, 0.5, 0.9])
def test_the_share_held_out_is_exact_to_a_row(n, share):
    train, test = Whole(3).hold_out(everything(n), share)
    assert abs(test.sum() - n * share) <= 1
    assert (train ^ test).all()


def test_a_rows_lot_does_not_depend_on_the_rows_after_it():
    classes = np.random.default_rng(0).integers(0, 3, 900).astype(np.int32)
    whole = Whole(1, classes=classes).hold_out(everything(900), 0.2)[1]
    start = Whole(1, classes=classes[:400]).hold_out(everything(400), 0.2)[1]
    assert (whole[:400] == start).all()


def test_over_seeds_every_row_is_held_out_equally_often():
    held = np.mean([Whole(s).hold_out(everything(50), 0.2)[1] for s in range(1000)], axis=0)
    assert np.abs(held - 0.2).max() < 0.05


def test_a_seed_keeps_its_split_in_every_release():
    assert np.flatnonzero(Whole(0).hold_out(everything(25), 0.2)[1]).tolist() == [
        2,
        7,
        12,
        19,
        21,
    ]


def test_classes_keep_their_shares_even_when_sorted():
    classes = np.repeat(np.arange(3, dtype=np.int32), [900, 90, 10])
    splitter = Whole(0, classes=classes)
    test = splitter.hold_out(everything(1000), 0.2)[1]
    assert np.bincount(classes[test]).tolist() == [180, 18, 2]
    for fold in splitter.folds(everything(1000), 5):
        assert np.bincount(classes[fold[1]]).tolist() == [180, 18, 2]


@pytest.mark.parametrize("seed", range(10))
def test_every_class_trains_in_every_part(seed):
    classes = np.repeat(np.arange(3, dtype=np.int32), [5, 4, 1])
    splitter = Whole(seed, classes=classes)
    folds = splitter.folds(everything(10), 5)
    assert len(folds) == 5
    for fold in [*folds, splitter.hold_out(everything(10), 0.5)]:
        assert set(classes[fold[0]]) == {0, 1, 2}


def test_folds_partition_the_pool_evenly():
    pool = np.random.default_rng(0).random(503) < 0.7
    folds = Whole(0).folds(pool, 7)
    assert (sum(fold[1] for fold in folds) == pool).all()
    assert np.ptp([fold[1].sum() for fold in folds]) <= 1
    assert all(((fold[0] ^ fold[1]) == pool).all() for fold in folds)


@pytest.mark.parametrize("n_groups", [2, 3, 40])
def test_groups_are_never_divided(n_groups):
    groups = (np.arange(400) % n_groups).astype(np.int32)
    splitter = Whole(0, groups=groups)
    for train, test in [
        splitter.hold_out(everything(400), 0.2),
        *splitter.folds(everything(400), 2),
    ]:
        assert train.any() and test.any()
        assert not set(groups[train]) & set(groups[test])


def test_time_splits_train_on_the_past_only():
    times = np.random.default_rng(0).integers(0, 60, 600).astype(float)
    splitter = Whole(0, times=times)
    held, folds = splitter.hold_out(everything(600), 0.2), splitter.folds(everything(600), 4)
    assert len(folds) == 4
    assert abs(held[1].mean() - 0.2) < 0.03
    for train, test in [held, *folds]:
        assert times[train].max() < times[test].min()


def test_thinner_parts_lie_inside_thicker_ones():
    small, large = (Whole(0).thinned(everything(4000), share) for share in (0.1, 0.5))
    assert not (small & ~large).any()
    assert small.mean() == pytest.approx(0.1, abs=0.02)


def test_neighbouring_seeds_draw_unrelated_numbers():
    first, second = (uniform(np.arange(20_000), seed) for seed in (0, 1))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert not set(first) & set(second)


def released_case(by):
    rows = np.arange(3000)
    scrambled = rows * 7919 % 3001
    keys = {
        "rows": {},
        "classes": {"classes": (scrambled % 7 // 3 + 2 * (rows > 2995)).astype(np.int32)},
        "groups": {"groups": (rows % 211).astype(np.int32)},
        "times": {"times": (scrambled // 4 - 300) * 1e-3},
    }
    return scrambled % 10 > 0, keys[by]


def digest(splitter, pool):
    masks = [*splitter.hold_out(pool, 0.3), splitter.thinned(pool, 0.25)]
    masks += [side for fold in splitter.folds(pool, 3) for side in fold]
    return hashlib.sha256(np.array(masks).tobytes()).hexdigest()[:12]


# From the first release, which worked its splits out over whole tables.
RELEASED = {
    "rows": "b15abbf8ed0f",
    "classes": "ed9764903299",
    "groups": "7285ee25fdc7",
    "times": "6d0441e741dc",
}


@pytest.mark.parametrize("by", RELEASED)
def test_splits_are_those_of_the_first_release_however_the_table_is_cut(by, place):
    pool, keys = released_case(by)
    for cuts in ([], [1, 2, 1000, 2999]):
        assert digest(Whole(5, **keys, cuts=cuts, place=place), pool) == RELEASED[by]


@pytest.mark.parametrize("share", [5e-324, 1e-9, 0.99, 1 - 1e-12])
def test_an_extreme_share_leaves_a_row_on_each_side(share):
    train, test = Whole(0, cuts=[3]).hold_out(everything(10), share)
    assert min(train.sum(), test.sum()) == 1
