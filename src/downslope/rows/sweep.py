"""The sweep: run a function on every span, in parallel, and merge the results in a fixed order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from downslope.objective.loss import Floats
from downslope.rows.block import Block
from downslope.rows.span import FEWEST_CELLS, Span, cut, power_of_two_below, work_in
from downslope.rows.threads import count_threads, in_order

Outcome = TypeVar("Outcome")

# A thread's own sums are zeroed and merged, so its share of the work must outweigh their size.
_WORK_PER_SUM = 32


class Sweeper:
    """Blocks in memory, all with the same columns, and the threads that visit them."""

    def __init__(self, blocks: Sequence[Block], n_jobs: int | None = None) -> None:
        self.blocks = tuple(blocks)
        self.n_threads = count_threads(n_jobs)
        self.n_rows = sum(block.n_rows for block in blocks)
        self.n_columns = blocks[0].n_columns
        self.n_numbers = blocks[0].n_numbers
        self.work = sum(map(work_in, blocks))
        self.spans = [span for block in blocks for span in cut(block)]

    @cached_property
    def total_weight(self) -> float:
        return float(
            sum(
                block.n_rows if block.weights is None else block.weights.sum()
                for block in self.blocks
            )
        )

    def each(self, visit: Callable[[Span], Outcome]) -> Iterator[Outcome]:
        """Yield `visit(span)` for every span, in the order of the rows."""
        return in_order(visit, self.spans, self.n_threads if self.work > FEWEST_CELLS else 1)

    def mean(
        self, add: Callable[[Span, Floats], None], shape: tuple[int, ...], passes: int = 1
    ) -> Floats:
        """Have `add(span, total)` add each span's weighted sums, and divide by the total weight.

        `passes` is roughly how many plain passes over the rows the sums cost.
        """

        def add_up(spans: Sequence[Span]) -> Floats:
            total = np.zeros(shape)
            # Callers look for NaN and infinity in the result, and name the cell that caused it.
            with np.errstate(over="ignore", invalid="ignore"):
                for span in spans:
                    add(span, total)
            return total

        if len(self.spans) == 1:
            total = add_up(self.spans)
        else:
            totals = in_order(
                add_up, self._shares(self.work * passes, math.prod(shape)), self.n_threads
            )
            total = next(totals)
            with np.errstate(over="ignore", invalid="ignore"):
                for other in totals:
                    total += other
        total /= self.total_weight
        return total

    def _shares(self, work: int, n_sums: int) -> list[Sequence[Span]]:
        worthwhile = min(work // FEWEST_CELLS, max(2, self.work // (_WORK_PER_SUM * n_sums)))
        count = min(len(self.spans), power_of_two_below(worthwhile))
        bounds = (len(self.spans) * i // count for i in range(count + 1))
        return [self.spans[start:stop] for start, stop in pairwise(bounds)]
