"""A place: where a new shelf's items are made and kept."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from downslope.errors import OptionError
from downslope.rows.shelves.shelf import Shelf
from downslope.rows.shelves.site import Site

Item = TypeVar("Item")
Facts = TypeVar("Facts")


class Place:
    """This process, or the workers of a Dask client. Each holds up to `memory` bytes in memory."""

    def __init__(self, memory: int | None = None, client: Any = None) -> None:
        self._site = Site(memory)
        if client is not None:
            from downslope.rows.shelves.cluster import Cluster

            self._site = Cluster(memory, client=client)

    @property
    def is_remote(self) -> bool:
        return self._site.is_remote

    def fill(
        self,
        produce: Callable[[Any], Generator[Item, None, Facts]],
        sources: Iterable[Any],
        on_remote_end: Callable[[Facts], None] | None = None,
    ) -> tuple[Shelf[Item], list[Facts]]:
        """A shelf of all that `produce(source)` yields, and what it returns for each source.

        A source may be a delayed Dask object. `produce` then gets its value. A worker cannot
        show progress, so `on_remote_end` is told of each source that one finishes.
        """
        plan, facts = self._site.fill(produce, sources, on_remote_end)
        return Shelf(self._site, plan), facts

    def run(self, function: Callable[..., Facts], *arguments: Any) -> Facts:
        """Make one call where the items will live. Arguments may be delayed, as sources may."""
        found: Facts = self._site.run(function, *arguments)
        return found


@contextmanager
def open_place(memory: int | None = None, scheduler: Any = None) -> Iterator[Place]:
    """`scheduler` is a Dask client, which is left open, or the address to connect one to."""
    if scheduler is None:
        yield Place(memory)
        return
    try:
        from downslope.rows.shelves.cluster import connected
    except ImportError:
        raise OptionError(
            "--scheduler needs Dask. Install Downslope with its 'dask' extra."
        ) from None
    with connected(scheduler) as client:
        yield Place(memory, client)
