"""How a shelf's items are worked out in this process. Each Dask worker does the same."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, ClassVar, Protocol, Self

from downslope.rows.shelves.stock import Stock
from downslope.rows.threads import count_threads, in_order, power_of_two_below

# Handing less work than this to a thread costs more than it saves.
_SECONDS_WORTH_A_THREAD = 3e-4
_ITEMS_PER_RUN = 4


class Holder(Protocol):
    """Items by their position in the fill that they descend from."""

    @property
    def is_in_memory(self) -> bool: ...

    def __getitem__(self, position: int, /) -> Any: ...

    def put_back(self, position: int) -> None:
        """A visit to the item is over."""

    def drained(self) -> Holder:
        """The same items, each dropped as it is put back."""


class Listed(dict[int, Any]):
    """Items that the caller made, which count against no limit."""

    is_in_memory = True

    def put_back(self, position: int) -> None:
        pass

    def drained(self) -> Listed:
        return self


def _itself(item: Any) -> Any:
    return item


@dataclass(frozen=True)
class Plan:
    """The item at each position is `make` of what the holders have there."""

    positions: Sequence[int]
    holders: tuple[Holder, ...]
    make: Callable[..., Any] = _itself

    def item(self, position: int) -> Any:
        return self.make(*[holder[position] for holder in self.holders])

    def put_back(self, position: int) -> None:
        for holder in self.holders:
            holder.put_back(position)


@dataclass(frozen=True)
class Site:
    """This process. None means a safe share of its memory, and every core."""

    memory: int | None = None
    n_threads: int | None = None
    is_remote: ClassVar[bool] = False

    def with_threads(self, n_threads: int) -> Self:
        return replace(self, n_threads=n_threads)

    def each(self, plan: Plan) -> Iterator[Any]:
        if not plan.positions:
            return
        # What the first item costs decides whether the others are worth threads.
        began = time.perf_counter()
        item = plan.item(plan.positions[0])
        is_slow = time.perf_counter() - began > _SECONDS_WORTH_A_THREAD
        yield item
        del item
        plan.put_back(plan.positions[0])
        rest = plan.positions[1:]
        items = in_order(plan.item, rest, count_threads(self.n_threads) if is_slow else 1)
        for position in rest:
            yield next(items)
            plan.put_back(position)

    def reduced(self, plan: Plan, summarise: Any, merge: Any, most: int) -> Any:
        count = power_of_two_below(min(most, max(len(plan.positions) // _ITEMS_PER_RUN, 2)))
        abandoned = threading.Event()

        def items(positions: Sequence[int]) -> Generator[Any]:
            for position in positions:
                if abandoned.is_set():
                    # Otherwise Ctrl-C would wait for the end of every run.
                    raise InterruptedError
                try:
                    yield plan.item(position)
                finally:
                    plan.put_back(position)

        def run(positions: Sequence[int]) -> Any:
            with closing(items(positions)) as visit:
                return summarise(visit)

        bounds = (len(plan.positions) * i // count for i in range(count + 1))
        shares = [plan.positions[a:b] for a, b in pairwise(bounds) if b > a]
        try:
            return reduce(merge, in_order(run, shares, count_threads(self.n_threads)))
        finally:
            abandoned.set()

    def keep(self, plan: Plan) -> Holder:
        stock = Stock(self.memory)

        def hold(position: int, *values: Any) -> None:
            stock.add(position, plan.make(*values))

        positions = Listed(zip(plan.positions, plan.positions, strict=True))
        for _ in self.each(Plan(plan.positions, (positions, *plan.holders), hold)):
            pass
        return stock

    def fill(
        self, produce: Callable[..., Any], sources: Iterable[Any], on_remote_end: Any
    ) -> tuple[Plan, list[Any]]:
        stock = Stock(self.memory)
        facts = [stock.extend(produce(_value(source))) for source in sources]
        return Plan(range(len(stock)), (stock,)), facts

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*map(_value, arguments))


def is_delayed(source: Any) -> bool:
    return hasattr(type(source), "__dask_graph__") and hasattr(type(source), "compute")


def _value(source: Any) -> Any:
    return source.compute() if is_delayed(source) else source
