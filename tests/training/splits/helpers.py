"""Splitters over whole arrays, cut into chunks at will."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np

from downslope.rows.shelves import Place
from downslope.tables import Chunk, Column, Kind
from downslope.training.splits.parts import Part
from downslope.training.splits.splitters import GroupSplitter, Splitter, TimeSplitter


class Whole:
    """Takes and gives masks over the whole table. `cuts` are the rows where new chunks start."""

    def __init__(self, seed, classes=None, groups=None, times=None, cuts=(), place=None):
        self.seed, self.cuts, self.place = seed, list(cuts), place or Place()
        self.classes, self.groups, self.times = classes, groups, times

    def hold_out(self, pool, share):
        splitter, part = self._prepared(pool)
        return [self._mask(side) for side in splitter.hold_out(part, share)]

    def folds(self, pool, n_folds):
        splitter, part = self._prepared(pool)
        return [[self._mask(side) for side in fold] for fold in splitter.folds(part, n_folds)]

    def thinned(self, pool, share):
        splitter, part = self._prepared(pool)
        return self._mask(splitter.thinned(part, share))

    def _mask(self, part):
        mask = np.concatenate(list(part.masks))
        assert part.size == mask.sum()
        return mask

    def _prepared(self, pool):
        kinds = np.zeros(len(pool)) if self.classes is None else self.classes
        key = next((each for each in (self.groups, self.times) if each is not None), kinds)
        columns = {"pool": pool, "kinds": kinds.astype(np.int16), "key": key.astype(float)}
        bounds = [0, *self.cuts, len(pool)]
        sources = [
            Chunk(a, b - a, "", a, {name: cells[a:b] for name, cells in columns.items()})
            for a, b in pairwise(bounds)
        ]
        chunks, _ = self.place.fill(lambda chunk: (each for each in [chunk]), sources)
        masks, own_kinds = (chunks.map(lambda c, n=name: c.cells[n]) for name in ("pool", "kinds"))
        part = Part.of(masks, own_kinds, int(kinds.max()) + 1, bounds[:-1])
        column = Column("key", Kind.NUMBER, low=np.nanmin(key), high=np.nanmax(key))
        table = SimpleNamespace(chunks=chunks, columns={"key": column})
        if self.groups is not None:
            return GroupSplitter(self.seed, table, "key"), part
        if self.times is not None:
            return TimeSplitter(self.seed, table, "key"), part
        return Splitter(self.seed, by_class=self.classes is not None), part
