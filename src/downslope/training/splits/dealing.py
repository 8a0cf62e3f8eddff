"""Dealing rows out like cards.

A deck is the rows of one class, or all the rows, or the groups, in table order. It is cut into
short runs, and a hash of the seed and the run picks from each. So shares are exact to a row, and a
card's lot depends only on the seed, its deck and its place there: not on NumPy's generators, nor on
how the table is cut into chunks. A rule gives the lots of `count` cards from place `first` on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Codes, Floats, Indices, Mask

# Takes the deck, `first` and `count`. A lot of 0 or False means that the card is not chosen.
Rule = Callable[[int, int, int], NDArray[Any]]

# Each kind of draw has its own stream of hashes.
HOLD_OUT, FOLDS, SAMPLE, BATCHES = range(4)
# Any smaller share holds out the same one card, and would overflow.
_LEAST_SHARE = 1e-30


class HoldOut:
    """Holds out `share` of each deck, but neither all of the largest deck nor no card at all.

    With `keeps_first` a deck's first card always trains, or its class might never be learned.
    """

    def __init__(self, sizes: Indices, seed: int, share: float, keeps_first: bool) -> None:
        self._seed, self._share, self._keeps_first = seed, max(share, _LEAST_SHARE), keeps_first
        self._exception: tuple[int, int, bool] | None = None
        largest, most = int(sizes.argmax()), int(sizes.max())
        if most > 1 and self._n_held(largest, most) >= most:
            self._exception = largest, 0, False
        elif most > 1 and not any(map(self._n_held, range(len(sizes)), sizes.tolist())):
            self._exception = largest, most - 1, True

    def __call__(self, deck: int, first: int, count: int) -> Mask:
        picks = self._picks(deck, self._run_before(first), first + count)
        held = np.zeros(count, bool)
        held[picks[picks >= first] - first] = True
        if self._exception is not None:
            own_deck, place, is_held = self._exception
            if own_deck == deck and first <= place < first + count:
                held[place - first] = is_held
        return held

    def _n_held(self, deck: int, size: int) -> int:
        run = self._run_before(size)
        return run + len(self._picks(deck, run, size))

    def _run_before(self, place: int) -> int:
        return max(0, int(place * self._share) - 2)

    def _picks(self, deck: int, first_run: int, stop: int) -> Indices:
        """The places before `stop` that are picked, one from each run from `first_run` on."""
        runs = np.arange(first_run, int(stop * self._share) + 3)
        starts = np.ceil(runs / self._share - 1e-9)
        if first_run == 0:
            starts[0] = self._keeps_first
        picks = starts[:-1] + uniform(runs[:-1], self._seed, HOLD_OUT, deck) * np.diff(starts)
        return np.asarray(picks[picks < stop], np.intp)


class Folds:
    """Numbers folds from 1. The one card of a deck of one is in none, so it always trains."""

    def __init__(self, sizes: Indices, seed: int, n_folds: int) -> None:
        self._sizes, self._seed, self._n_folds = sizes, seed, n_folds
        dealt = np.where(sizes > 1, sizes, 0)
        self._dealt_before = dealt.cumsum() - dealt

    def __call__(self, deck: int, first: int, count: int) -> Codes:
        n_folds, size = self._n_folds, int(self._sizes[deck])
        if size == 1:
            return np.zeros(count, np.int32)
        # Each full run has the folds in an order of its own.
        start, stop = first - first % n_folds, first + count
        end = min(stop + -stop % n_folds, size - size % n_folds)
        draws = uniform(np.arange(start, end), self._seed, FOLDS, deck)
        lots = np.append(draws.reshape(-1, n_folds).argsort(axis=1), np.arange(size % n_folds))
        lots = lots[first - start : stop - start] + self._dealt_before[deck]
        return np.asarray(lots % n_folds + 1, np.int32)


def top_card(deck: int, first: int, count: int) -> Mask:
    return np.asarray(np.arange(first, first + count) == 0)


def uniform(counters: NDArray[np.integer[Any]], *keys: int) -> Floats:
    """A number in [0, 1) for each counter, by SplitMix64's hash of it and the keys."""
    stream = np.zeros(1, np.uint64)
    for key in keys:
        stream = _mix(stream + np.uint64(key + 1))
    hashes = counters.astype(np.uint64)
    hashes += stream
    return np.asarray((_mix(hashes) >> np.uint64(11)).view(np.int64) * 2.0**-53)


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """In place."""
    for factor, shift in (
        (0x9E3779B97F4A7C15, 30),
        (0xBF58476D1CE4E5B9, 27),
        (0x94D049BB133111EB, 31),
    ):
        values *= np.uint64(factor)
        values ^= values >> np.uint64(shift)
    return values
