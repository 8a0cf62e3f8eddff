"""A shelf: a row of items that are worked on where they live."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

from downslope.rows.shelves.site import Listed, Plan, Site

Item = TypeVar("Item", covariant=True)
Outcome = TypeVar("Outcome")

_MOST_RUNS = 32


class Shelf(Generic[Item]):
    """Items in a fixed order, which nothing ever writes to.

    Functions that are given to a shelf must be pure. They run on threads or in other processes,
    and run again if a worker is lost. They travel by pickle with all that they close over.
    """

    def __init__(self, site: Site, plan: Plan) -> None:
        self._site, self._plan = site, plan

    @staticmethod
    def of(items: Iterable[Outcome]) -> Shelf[Outcome]:
        """Items that are already in this process."""
        listed = Listed(enumerate(items))
        return Shelf(Site(), Plan(range(len(listed)), (listed,)))

    def __len__(self) -> int:
        return len(self._plan.positions)

    def __iter__(self) -> Iterator[Item]:
        """Work each item out where it lives, and bring it here."""
        return self._site.each(self._plan)

    def __getitem__(self, index: int) -> Item:
        (item,) = self.only([index])
        return item

    def __reduce__(self) -> Any:
        raise TypeError("A shelf cannot travel: a function given to one must not close over one.")

    @property
    def is_remote(self) -> bool:
        return self._site.is_remote

    @property
    def is_in_memory(self) -> bool:
        """Whether all that the items are made from is in this process's memory."""
        return all(holder.is_in_memory for holder in self._plan.holders)

    def map(self, function: Callable[..., Outcome], *others: Any) -> Shelf[Outcome]:
        """A shelf of `function(item, *other items)`, worked out anew on every visit.

        `others` are shelves that descend from the same fill, or sequences with an entry an item.
        """
        plans = [self._plan, *map(self._aligned, others)]
        holders = tuple(holder for plan in plans for holder in plan.holders)
        make = partial(_applied, function, [(plan.make, len(plan.holders)) for plan in plans])
        return Shelf(self._site, Plan(self._plan.positions, holders, make))

    def reduced(
        self,
        summarise: Callable[[Iterator[Item]], Outcome],
        merge: Callable[[Outcome, Outcome], Outcome],
        most_runs: int = _MOST_RUNS,
    ) -> Outcome:
        """One summary for each run of consecutive items, merged in order where the items are.

        The runs' bounds do not depend on the number of threads.
        """
        total: Outcome = self._site.reduced(self._plan, summarise, merge, most_runs)
        return total

    def keep(self) -> Shelf[Item]:
        """Work the items out now, and hold them. Arrays that are already held are shared."""
        return Shelf(self._site, Plan(self._plan.positions, (self._site.keep(self._plan),)))

    def drain(self) -> Shelf[Item]:
        """The items of a kept shelf for one last visit, which lets go of each as it passes."""
        first, *others = self._plan.holders
        return Shelf(self._site, replace(self._plan, holders=(first.drained(), *others)))

    def only(self, indices: Iterable[int]) -> Shelf[Item]:
        """These items, in rising order."""
        positions = [self._plan.positions[index] for index in indices]
        return Shelf(self._site, replace(self._plan, positions=positions))

    def with_threads(self, n_threads: int) -> Shelf[Item]:
        return Shelf(self._site.with_threads(n_threads), self._plan)

    def _aligned(self, other: Any) -> Plan:
        own = self._plan.positions
        if isinstance(other, Shelf) and other.is_remote == self.is_remote:
            theirs = other._plan.positions
            if theirs is own or set(theirs).issuperset(own):
                return other._plan
        return Plan(own, (Listed(zip(own, other, strict=True)),))


def _applied(function: Callable[..., Any], parts: Sequence[tuple[Any, int]], *values: Any) -> Any:
    remaining = iter(values)
    return function(*[make(*islice(remaining, count)) for make, count in parts])
