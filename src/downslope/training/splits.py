"""Which rows train and which are held out, as masks over the whole table.

Rows are dealt like cards. The rows of each class, or the groups, are numbered in table order and
cut into short runs, and a hash of the seed and the run picks from each run. So shares are exact
to a row, and a row's lot depends only on the seed, its class or group, and its position: not on
how the table is cut into chunks or on NumPy's generators.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from downslope.tables.labels import Codes, Floats, Mask

Positions = NDArray[np.intp]

# Each kind of draw has its own stream of hashes.
_HOLD_OUT, _FOLDS, _SAMPLE, _BATCHES = range(4)


class Fold(NamedTuple):
    train: Mask
    test: Mask


@dataclass(frozen=True)
class Splitter:
    """Deals rows out. At most one of the arrays, which have an entry a row, is given.

    Attributes:
        classes: Each class keeps its share in every part, and a row in every training part.
        groups: Numbered by first appearance. A group is never divided.
        times: Later rows are held out, and rows of one time stay together.
    """

    seed: int
    classes: Codes | None = None
    groups: Codes | None = None
    times: Floats | None = None

    def hold_out(self, pool: Mask, share: float) -> Fold:
        """Hold out `share` of the pool's rows, or of its groups: at least one, if it has two."""
        if share == 0:
            return Fold(pool, np.zeros_like(pool))
        if self.times is not None:
            test = pool & (self.times >= self._time_cuts(pool, np.array([1 - share]))[0])
            return Fold(pool & ~test, test)
        held = np.zeros(self._n_units(pool), bool)
        decks = list(self._decks(pool))
        for key, deck in decks:
            # The first row of a class always trains, or the class might never be learned.
            starts = np.ceil(np.arange(len(deck) * share + 2) / share - 1e-9)
            starts[0] = self.classes is not None
            draws = uniform(np.arange(len(starts) - 1), self.seed, _HOLD_OUT, key)
            picks = (starts[:-1] + draws * np.diff(starts)).astype(np.intp)
            held[deck[picks[picks < len(deck)]]] = True
        largest = max((deck for _, deck in decks), key=len)
        if len(largest) > 1 and held[largest].all():
            held[largest[0]] = False
        if len(largest) > 1 and not held.any():
            held[largest[-1]] = True
        test = pool & self._by_row(held)
        return Fold(pool & ~test, test)

    def folds(self, pool: Mask, n_folds: int) -> list[Fold]:
        """Folds for cross-validation: fewer than asked for only if there is too little to deal."""
        if self.times is not None:
            cuts = self._time_cuts(pool, np.arange(1, n_folds + 1) / (n_folds + 1))
            period = np.searchsorted(cuts, self.times, side="right")
            found = [Fold(pool & (period <= k), pool & (period == k + 1)) for k in range(n_folds)]
        else:
            lots = np.full(self._n_units(pool), -1, np.int32)
            dealt = 0
            for key, deck in self._decks(pool):
                # A class of one row stays in training.
                if len(deck) > 1:
                    lots[deck] = (self._shuffled_runs(len(deck), n_folds, key) + dealt) % n_folds
                    dealt += len(deck)
            lots = self._by_row(lots)
            found = [Fold(pool & (lots != k), pool & (lots == k)) for k in range(n_folds)]
        return [fold for fold in found if fold.train.any() and fold.test.any()]

    def thinned(self, pool: Mask, share: float) -> Mask:
        """About `share` of the pool, with a row of each class. Larger shares contain smaller."""
        draws = uniform(np.arange(self._n_units(pool)), self.seed, _SAMPLE)
        for _, deck in self._decks(pool):
            draws[deck[:1]] = 0
        return np.asarray(pool & self._by_row(draws < share))

    def batches(self, rows: Positions, n_batches: int) -> Positions:
        """A batch for each of these rows, to judge a score's spread by. Groups stay together."""
        units = rows if self.groups is None else self.groups[rows]
        return (uniform(units, _BATCHES) * n_batches).astype(np.intp)

    def _n_units(self, pool: Mask) -> int:
        return len(pool) if self.groups is None else int(self.groups.max()) + 1

    def _by_row(self, by_unit: NDArray[Any]) -> NDArray[Any]:
        return by_unit if self.groups is None else by_unit[self.groups]

    def _decks(self, pool: Mask) -> Iterator[tuple[int, Positions]]:
        """The units that are dealt apart from the others, in order, each deck with its key."""
        if self.groups is not None:
            yield 0, np.flatnonzero(np.bincount(self.groups[pool]))
        elif self.classes is not None:
            for label in np.flatnonzero(np.bincount(self.classes[pool])).tolist():
                yield label, np.flatnonzero(pool & (self.classes == label))
        else:
            yield 0, np.flatnonzero(pool)

    def _shuffled_runs(self, n_units: int, n_folds: int, key: int) -> Positions:
        """0 to n_folds − 1 over and over, each full run in an order of its own."""
        whole, rest = divmod(n_units, n_folds)
        draws = uniform(np.arange(whole * n_folds), self.seed, _FOLDS, key)
        return np.append(draws.reshape(whole, n_folds).argsort(axis=1), np.arange(rest))

    def _time_cuts(self, pool: Mask, shares: Floats) -> Floats:
        """The first time after each share of the rows, and never the earliest time."""
        assert self.times is not None
        times = np.sort(self.times[pool])
        second = np.searchsorted(times, times[0], side="right")
        positions = np.clip(np.round(shares * len(times)).astype(np.intp), 0, len(times) - 1)
        return np.asarray(np.append(times, np.inf)[np.maximum(positions, second)])


def bounded_sample(pool: Mask, n_columns: int) -> Mask:
    """Enough of the pool to diagnose by: 5,000 rows, or down to 300 if they are wide."""
    size = np.clip(500_000 / max(1, n_columns), 300, 5_000)
    return Splitter(seed=0).thinned(pool, size / np.count_nonzero(pool))


def uniform(counters: NDArray[np.integer[Any]], *keys: int) -> Floats:
    """A number in [0, 1) for each counter, by SplitMix64's hash of it and the keys."""
    stream = np.zeros(1, np.uint64)
    for key in keys:
        stream = _mixed(stream + np.uint64(key + 1))
    return np.asarray((_mixed(stream + counters.astype(np.uint64)) >> np.uint64(11)) * 2.0**-53)


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = values * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
