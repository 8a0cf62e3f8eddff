"""Some of a table's rows: a mask for each chunk, kept beside it, and their counts, kept here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Indices, Mask
from downslope.rows.shelves import Shelf
from downslope.tables import Table

Item = TypeVar("Item")
# Each row's class. For counts, whether it is above 0; for other targets, 0.
Kinds = NDArray[np.int16]


@dataclass(frozen=True, eq=False)
class Part:
    """It is false if it has no rows.

    Attributes:
        counts: (chunks, kinds): how many of its rows there are.
        kinds, starts: Each chunk's kinds of rows, and where in the table it starts.
    """

    masks: Shelf[Mask]
    counts: Indices
    kinds: Shelf[Kinds]
    starts: Sequence[int]

    @classmethod
    def of(
        cls, masks: Shelf[Mask], kinds: Shelf[Kinds], n_kinds: int, starts: Sequence[int]
    ) -> Part:
        counts = np.array(list(masks.map(partial(_count, n_kinds), kinds)))
        return cls(masks, counts, kinds, starts)

    @classmethod
    def whole(cls, table: Table) -> Part:
        """Every row of a table that has no target."""
        sizes, starts = np.diff(table.bounds), [int(top) for top in table.bounds[:-1]]
        masks = table.chunks.map(lambda chunk: np.ones(chunk.n_rows, bool))
        return cls(masks, sizes[:, None], masks.map(partial(np.zeros_like, dtype=np.int16)), starts)

    def __bool__(self) -> bool:
        return self.size > 0

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def by_kind(self) -> Indices:
        return np.asarray(self.counts.sum(axis=0))

    @property
    def by_chunk(self) -> Indices:
        return np.asarray(self.counts.sum(axis=1))

    def having_rows(self, shelf: Shelf[Item]) -> Shelf[Item]:
        """Of a shelf with an item a chunk, those of the chunks that have some of these rows."""
        return shelf.only(np.flatnonzero(self.by_chunk).tolist())

    def narrowed(self, masks: Shelf[Mask]) -> Part:
        """The rows that `masks` marks, which must be among these."""
        return Part.of(masks, self.kinds, self.counts.shape[1], self.starts)

    def emptied(self) -> Part:
        return replace(self, masks=self.masks.map(np.zeros_like), counts=0 * self.counts)

    def holding_out(self, test: Part) -> Fold:
        masks = self.masks.map(lambda own, held: own & ~held, test.masks)
        return Fold(replace(self, masks=masks, counts=self.counts - test.counts), test)


class Fold(NamedTuple):
    train: Part
    test: Part


def _count(n_kinds: int, mask: Mask, kinds: Kinds) -> Indices:
    if n_kinds > 2:
        return np.bincount(kinds[mask], minlength=n_kinds)
    second = np.count_nonzero(np.logical_and(mask, kinds))
    return np.array([np.count_nonzero(mask) - second, second])[:n_kinds]
