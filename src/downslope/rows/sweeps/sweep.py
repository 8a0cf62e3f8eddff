"""The sweep: run a function on every span, in parallel, and merge the results in a fixed order."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from downslope.arrays import Floats
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import FEWEST_CELLS, Span, cut, fused, halves, work_in
from downslope.rows.threads import count_threads, for_each, in_order, power_of_two_below

Outcome = TypeVar("Outcome")
Adder = Callable[[Span, Floats], None]

# A thread's own sums are zeroed and merged, so its share of the work must outweigh their size.
_WORK_PER_SUM = 32
_MANY_LEVELS = 150


class Outline(NamedTuple):
    """What is known of a block without visiting it."""

    n_rows: int
    work: int
    n_sparse_entries: int
    n_columns: int
    n_numbers: int
    levels: tuple[int, ...]
    target_shape: tuple[int, ...]  # Of one row's.
    has_offsets: bool

    @classmethod
    def of(cls, block: Block) -> Outline:
        return cls(
            block.n_rows,
            work_in(block),
            0 if block.sparse is None else block.sparse.nnz,
            block.n_columns,
            block.n_numbers,
            block.levels,
            () if block.target is None else block.target.shape[1:],
            block.offsets is not None,
        )


class Sweeper:
    """Blocks in memory, all with the same columns, and the threads that visit them.

    Another place for blocks overrides `by_block`, `each`, `reduced` and `_total`. Functions that
    are given to these may be sent to other processes, so they must not close over the rows.

    Attributes:
        blocks, spans: These exist only while `is_in_memory`.
        gpu: The number of the GPU that visits the rows, if one does.
    """

    is_in_memory = True
    is_remote = False
    gpu: int | None = None

    def __init__(self, blocks: Sequence[Block], n_jobs: int | None = None) -> None:
        self.blocks = tuple(blocks)
        self.spans = [span for block in blocks for span in cut(block)]
        self._describe([Outline.of(block) for block in blocks], n_jobs)

    def _describe(self, outlines: list[Outline], n_jobs: int | None) -> None:
        self.outlines, first = outlines, outlines[0]
        self.n_threads = count_threads(n_jobs)
        self.n_rows = sum([outline.n_rows for outline in outlines])
        self.work = sum([outline.work for outline in outlines])
        self.n_columns, self.n_numbers = first.n_columns, first.n_numbers
        self.levels, self.has_offsets = first.levels, first.has_offsets

    @cached_property
    def large_category(self) -> range:
        """The columns of the category with most levels, if it has enough to be worth setting apart.

        No row has two of them, so their products with one another need not be stored or solved for.
        """
        count = max(self.levels, default=0)
        if count < max(_MANY_LEVELS, self.n_columns // 5):
            return range(0)
        first = self.n_numbers + sum(self.levels[: self.levels.index(count)])
        return range(first, first + count)

    @cached_property
    def block_weights(self) -> list[float]:
        return list(self.by_block(weight_in))

    @cached_property
    def total_weight(self) -> float:
        return float(sum(self.block_weights))

    def with_threads(self, n_jobs: int) -> Self:
        same = copy.copy(self)
        same.n_threads = count_threads(n_jobs)
        return same

    def by_block(self, visit: Callable[..., Outcome], *others: Iterable[Any]) -> Iterator[Outcome]:
        """Yield `visit(block, *its entry in each of the others)` for every block, in order."""
        return map(visit, self.blocks, *others)

    def each(self, visit: Callable[[Span], Outcome]) -> Iterator[Outcome]:
        """Yield `visit(span)` for every span, in the order of the rows."""
        return in_order(visit, self.spans, self.n_threads if self.work > FEWEST_CELLS else 1)

    def reduced(
        self, visit: Callable[[Span], Outcome], merge: Callable[[Outcome, Outcome], Outcome]
    ) -> Outcome:
        """What `each` yields, merged in order where the blocks are."""
        return reduce(merge, self.each(visit))

    def mean(self, add: Adder, shape: tuple[int, ...], passes: int = 1) -> Floats:
        """Have `add(span, total)` add each span's weighted sums, and divide by the total weight.

        `passes` is roughly how many plain passes over the rows the sums cost.
        """
        total = self._total(add, shape, passes)
        total /= self.total_weight
        return total

    def _total(self, add: Adder, shape: tuple[int, ...], passes: int) -> Floats:
        count = self._count_shares(shape, passes)
        if count < 2:
            return add_up(add, shape, self.spans)
        spans = halves(self.spans[0]) if len(self.spans) == 1 else self.spans
        count = min(count, len(spans))
        bounds = (len(spans) * i // count for i in range(count + 1))
        shares = [fused(spans[start:stop]) for start, stop in pairwise(bounds)]
        return reduce(added, for_each(partial(add_up, add, shape), shares, self.n_threads))

    def _count_shares(self, shape: tuple[int, ...], passes: int) -> int:
        affordable = max(2, self.work // (_WORK_PER_SUM * math.prod(shape) + 1))
        return power_of_two_below(min(self.work * passes // FEWEST_CELLS, affordable))


def weight_in(block: Block) -> float:
    return float(block.n_rows if block.weights is None else block.weights.sum())


def add_up(add: Adder, shape: tuple[int, ...], spans: Iterable[Span]) -> Floats:
    total = np.zeros(shape)
    # Callers look for NaN and infinity in the result, and name the cell that caused it.
    with np.errstate(over="ignore", invalid="ignore"):
        for span in spans:
            add(span, total)
    return total


def added(total: Floats, other: Floats) -> Floats:
    """The sum, in place if it can be: an array that has crossed a network may be read-only."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.add(total, other, out=total if total.flags.writeable else None)
