"""Rows whose blocks are on a shelf: spilled to disk, or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Floats
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span, cut
from downslope.rows.rows import Rows
from downslope.rows.shelves import Shelf
from downslope.rows.sweeps.sweep import Adder, Outcome, Outline, add_up, added, weight_in

if TYPE_CHECKING:
    from downslope.rows.kernels.loads import Slots
    from downslope.rows.scan.spilled import SpilledScan


class ShelvedRows(Rows):
    """Make them with `Rows.of`, which keeps the shelf first."""

    is_in_memory = False

    def __init__(self, shelf: Shelf[Block], n_jobs: int | None = None) -> None:
        found = list(shelf.map(lambda block: (Outline.of(block), weight_in(block))))
        self._describe([outline for outline, _ in found], n_jobs)
        self.block_weights = [weight for _, weight in found]
        self._shelf, self.is_remote = shelf, shelf.is_remote

    @property
    def shelf(self) -> Shelf[Block]:
        return self._shelf.with_threads(self.n_threads)

    def by_block(self, visit: Callable[..., Outcome], *others: Iterable[Any]) -> Iterator[Outcome]:
        return iter(self.shelf.map(visit, *others))

    def each(self, visit: Callable[[Span], Outcome]) -> Iterator[Outcome]:
        return chain.from_iterable(self.by_block(lambda block: list(map(visit, cut(block)))))

    def reduced(
        self, visit: Callable[[Span], Outcome], merge: Callable[[Outcome, Outcome], Outcome]
    ) -> Outcome:
        return self.shelf.reduced(lambda run: reduce(merge, map(visit, _spans(run))), merge)

    def _total(self, add: Adder, shape: tuple[int, ...], passes: int) -> Floats:
        most_runs = min(32, self._count_shares(shape, passes))
        total = self.shelf.reduced(lambda run: add_up(add, shape, _spans(run)), added, most_runs)
        return np.require(total, requirements="W")

    def derived(self, change: Callable[..., Block], *others: Iterable[Any]) -> Rows:
        return Rows.of(self.shelf.map(change, *others), self.n_threads)

    def scan(self, slots: Slots, *, by_dense_row: bool) -> SpilledScan:
        from downslope.rows.scan.spilled import SpilledScan

        return SpilledScan(self, slots, by_dense_row=by_dense_row)


def _spans(blocks: Iterator[Block]) -> Iterator[Span]:
    return chain.from_iterable(map(cut, blocks))
