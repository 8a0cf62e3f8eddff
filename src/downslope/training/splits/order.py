"""Exact order statistics of values on a shelf, in a few passes that each send one histogram.

A float's bits, suitably flipped, sort as the float does. Each pass settles the next digit of every
wanted value, from the weight of each digit among the values that share the digits so far.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.rows.shelves import Shelf

Keys = NDArray[np.uint64]
# Values, and their weights unless all are 1.
Weighted = tuple[Floats, Floats | None]

_SIGN = np.uint64(1 << 63)
_HISTOGRAM_BITS, _FEWEST_BITS, _MOST_BITS = 19, 4, 16
_MOST_RUNS = 8


def least_reaching(values: Shelf[Weighted], amounts: Floats) -> Floats:
    """For each amount above 0, the least value whose weight, with all below it, reaches that."""
    found, left, n_unknown = np.zeros(len(amounts), np.uint64), amounts.astype(np.float64), 64
    while n_unknown:
        prefixes, own = np.unique(found, return_inverse=True)
        n_bits = max(_FEWEST_BITS, _HISTOGRAM_BITS - len(prefixes).bit_length())
        n_bits = min(n_bits, _MOST_BITS, n_unknown)
        n_unknown -= n_bits
        histogram = partial(_histogram, prefixes, n_bits, n_unknown)
        reached = values.reduced(histogram, operator.add, _MOST_RUNS).cumsum(axis=1)
        for i, totals in enumerate(reached[j] for j in own):
            # Rounding may leave a little more to find than there is.
            digit = int(totals.searchsorted(min(left[i], totals[-1])))
            left[i] -= totals[digit - 1] if digit else 0.0
            found[i] = (int(found[i]) << n_bits) + digit
    return np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float64)


def _histogram(prefixes: Keys, n_bits: int, n_lower: int, parts: Iterator[Weighted]) -> Floats:
    """(prefixes, digits): the weight of the values that start so."""
    total = np.zeros(len(prefixes) << n_bits)
    for values, weights in parts:
        bits = (values + 0.0).view(np.uint64)  # The sum turns -0 into 0.
        heads = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(n_lower)
        starts = heads >> np.uint64(n_bits)
        lines = prefixes.searchsorted(starts).clip(max=len(prefixes) - 1)
        rows = np.flatnonzero(prefixes[lines] == starts)
        digits = (heads[rows] & np.uint64(2**n_bits - 1)).astype(np.intp)
        np.add.at(
            total, (lines[rows] << n_bits) + digits, 1.0 if weights is None else weights[rows]
        )
    return total.reshape(len(prefixes), -1)
