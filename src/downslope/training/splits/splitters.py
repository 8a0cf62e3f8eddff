"""Three ways to part a pool of rows: at random, by whole groups, and by time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Codes, Floats, Indices, Mask
from downslope.errors import DataError
from downslope.rows.shelves import Shelf
from downslope.tables import Chunk, Kind, Table
from downslope.training.splits.dealing import SAMPLE, Folds, HoldOut, Rule, top_card, uniform
from downslope.training.splits.order import least_reaching
from downslope.training.splits.parts import Fold, Kinds, Part

# Makes a rule from the decks' sizes.
Dealer = Callable[[Indices], Rule]


class Splitter:
    """Deals rows out. If `by_class`, each class keeps its share, and a row that always trains."""

    groups: Shelf[Codes] | None = None

    def __init__(self, seed: int, *, by_class: bool = False) -> None:
        self.seed, self._by_class = seed, by_class

    def hold_out(self, pool: Part, share: float) -> Fold:
        """Hold out `share` of the pool's rows, or of its groups: at least one, if it has two."""
        if share == 0:
            return Fold(pool, pool.emptied())
        return pool.holding_out(pool.narrowed(self._held(pool, float(share)).keep()))

    def folds(self, pool: Part, n_folds: int) -> list[Fold]:
        """Folds for cross-validation: fewer than asked for only if there is too little to deal."""
        return [fold for fold in self._folds(pool, int(n_folds)) if fold.train and fold.test]

    def thinned(self, pool: Part, share: float) -> Part:
        """About `share` of the pool, with a row of each class. Larger shares contain smaller."""
        seed = self.seed

        def thin(mask: Mask, is_top: Mask, units: Indices) -> Mask:
            return mask & (is_top | (uniform(units, seed, SAMPLE) < share))

        units = self.groups
        if units is None:
            units = pool.masks.map(lambda mask, start: start + np.arange(len(mask)), pool.starts)
        return pool.narrowed(
            pool.masks.map(thin, self._dealt(pool, lambda _: top_card), units).keep()
        )

    def _held(self, pool: Part, share: float) -> Shelf[Mask]:
        dealer = partial(HoldOut, seed=self.seed, share=share, keeps_first=self._by_class)
        return self._dealt(pool, dealer)

    def _folds(self, pool: Part, n_folds: int) -> Iterator[Fold]:
        lots = self._dealt(pool, partial(Folds, seed=self.seed, n_folds=n_folds)).keep()
        for lot in range(1, n_folds + 1):
            yield pool.holding_out(pool.narrowed(lots.map(partial(_between, lot, lot))))

    def _dealt(self, pool: Part, dealer: Dealer) -> Shelf[NDArray[Any]]:
        """Each row's lot, which is 0 outside the pool."""
        counts = pool.counts if self._by_class else pool.by_chunk[:, None]
        deal = partial(_deal_rows, dealer(counts.sum(axis=0)))
        return pool.masks.map(deal, pool.kinds, list(counts.cumsum(axis=0) - counts), list(counts))


def _deal_rows(
    rule: Rule, mask: Mask, kinds: Kinds, before: Indices, counts: Indices
) -> NDArray[Any]:
    """`before` and `counts` say how many cards of each deck lie before this chunk, and in it."""
    rows = np.flatnonzero(mask)
    if len(counts) > 1:
        rows = rows[kinds[rows].argsort(kind="stable")]
    decks = np.flatnonzero(counts).tolist() or [0]
    dealt = np.concatenate([rule(deck, int(before[deck]), int(counts[deck])) for deck in decks])
    lots = np.zeros(len(mask), dealt.dtype)
    lots[rows] = dealt
    return lots


def _between(least: int, most: int, lots: Codes) -> Mask:
    return (least <= lots) & (lots <= most)


class GroupSplitter(Splitter):
    """Never divides a group. Groups are numbered by first appearance; empty cells make one."""

    groups: Shelf[Codes]

    def __init__(self, seed: int, table: Table, name: str) -> None:
        super().__init__(seed)
        keys = table.chunks.reduced(partial(_keys_in_order, name), operator.ior)
        numbers = {key: number for number, key in enumerate(keys)}
        if len(numbers) < 2:
            raise DataError(f"--group {name!r} has only one value, so no group can be held out.")

        def numbered(chunk: Chunk) -> Codes:
            labels = chunk.labels(name)
            # A label that no row holds has no number, and needs none.
            by_value = np.array([numbers.get(key, 0) for key in labels.keys], np.int32)
            return labels.spread(by_value, numbers.get(None, 0))

        self.groups, self.n_groups = table.chunks.map(numbered).keep(), len(numbers)

    def count_in(self, pool: Part) -> int:
        return int(np.count_nonzero(self._are_present(pool)))

    def _are_present(self, pool: Part) -> Mask:
        in_pool = self.groups.map(lambda groups, mask: groups[mask], pool.masks)
        return in_pool.reduced(partial(_present, self.n_groups), operator.or_)

    def _dealt(self, pool: Part, dealer: Dealer) -> Shelf[NDArray[Any]]:
        is_present = self._are_present(pool)
        size = int(np.count_nonzero(is_present))
        dealt = dealer(np.array([size]))(0, 0, size)
        lots = np.zeros(self.n_groups, dealt.dtype)
        lots[is_present] = dealt
        return self.groups.map(lambda groups, mask: lots[groups] * mask, pool.masks)


def _keys_in_order(name: str, chunks: Iterator[Chunk]) -> dict[str | None, None]:
    found: dict[str | None, None] = {}
    for chunk in chunks:
        labels = chunk.labels(name)
        keys = [*labels.keys, None]  # The last serves the code -1.
        codes, firsts = np.unique(labels.codes, return_index=True)
        found |= dict.fromkeys(keys[code] for code in codes[firsts.argsort()].tolist())
    return found


def _present(n_groups: int, parts: Iterator[Codes]) -> Mask:
    is_present = np.zeros(n_groups, bool)
    for groups in parts:
        is_present[groups] = True
    return is_present


class TimeSplitter(Splitter):
    """Holds out later rows. Rows of one time stay together; those with none are the earliest."""

    def __init__(self, seed: int, table: Table, name: str) -> None:
        super().__init__(seed)
        column = table.columns[name]
        if column.kind not in (Kind.NUMBER, Kind.DATE, Kind.TIME):
            raise DataError(
                f"--time needs dates or numbers, but {name!r} is a {column.kind} column."
            )
        if column.low is None or column.low == column.high:
            raise DataError(f"--time {name!r} never changes, so no later rows can be held out.")
        earliest = column.low
        self._times = table.chunks.map(lambda chunk: np.fmax(chunk.numbers(name), earliest)).keep()

    def _held(self, pool: Part, share: float) -> Shelf[Mask]:
        (cut,) = self._cuts(pool, np.array([1 - share]))
        return self._times.map(lambda times, mask: mask & (times >= cut), pool.masks)

    def _folds(self, pool: Part, n_folds: int) -> Iterator[Fold]:
        cuts = self._cuts(pool, np.arange(1, n_folds + 1) / (n_folds + 1))

        def period(times: Floats, mask: Mask) -> Codes:
            return np.asarray((1 + cuts.searchsorted(times, side="right")) * mask, np.int32)

        periods = self._times.map(period, pool.masks).keep()
        for last in range(1, n_folds + 1):
            sides = partial(_between, 1, last), partial(_between, last + 1, last + 1)
            yield Fold(*(pool.narrowed(periods.map(side)) for side in sides))

    def _cuts(self, pool: Part, shares: Floats) -> Floats:
        """The first time after each share of the rows, and never the earliest time."""
        times = self._times.map(lambda times, mask: times[mask], pool.masks)
        second = _two_least(np.concatenate(list(times.map(_two_least))))[1]
        ranks = np.clip(np.round(shares * pool.size), 0, pool.size - 1) + 1
        return np.asarray(
            np.maximum(least_reaching(times.map(lambda own: (own, None)), ranks), second)
        )


def _two_least(values: Floats) -> Floats:
    """The two least distinct values. Infinity stands for one that is not there."""
    least = values.min(initial=np.inf)
    return np.array([least, values.min(initial=np.inf, where=values > least)])
