"""Shelves on Dask workers. Each source's items are one shard, which stays where it was made.

A shard is the result of a task, so the scheduler makes it again if its worker is lost. Within a
task, the items are handled as in any one process: on threads, and spilled past the memory limit.
"""

from __future__ import annotations

import copy
import pickle
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, groupby
from typing import Any, ClassVar
from uuid import uuid4

import cloudpickle
from distributed import Client, KilledWorker, as_completed, get_worker, wait

from downslope import __version__
from downslope.errors import OptionError
from downslope.rows.shelves.memory import usual_limit
from downslope.rows.shelves.site import Holder, Listed, Plan, Site, is_delayed
from downslope.rows.shelves.stock import Stock
from downslope.rows.threads import serial_blas

_CONNECT_SECONDS, _FIRST_WORKER_SECONDS = 10, 60
# Dask starts its own spilling at 60% of a worker's limit.
_WORKER_SHARE = 0.4
_SHARDS_PER_GATHER, _FAN_IN = 64, 16
# Task names. Only the tasks that read may be moved to an idle worker.
_READ, _VISIT = "downslope_read", "downslope_visit"


@contextmanager
def connected(scheduler: Any) -> Iterator[Client]:
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise OptionError(f"--scheduler {scheduler!r} cannot be reached: {error}") from None
    with client:
        yield client


class _Shard:
    """What a worker holds of a shelf: its items, numbered from 0."""

    def __init__(self, stock: Any, facts: Any = None) -> None:
        self.stock, self.facts = stock, facts

    def __sizeof__(self) -> int:
        return int(self.stock.n_bytes)


@dataclass(frozen=True)
class _Shards:
    """The client's handle on a shelf's shards.

    Attributes:
        tops: The position at which each shard's items start.
    """

    futures: dict[int, Any]
    tops: Sequence[int]
    drains: bool = False
    is_in_memory: ClassVar[bool] = False

    def __getitem__(self, position: int) -> Any:
        raise TypeError("Items on a cluster cannot be combined with a shelf in this process.")

    def put_back(self, position: int) -> None:
        """`position` is a shard's."""
        if self.drains:
            self.futures.pop(position, None)

    def drained(self) -> _Shards:
        return _Shards(self.futures, self.tops, True)


@dataclass(frozen=True)
class Cluster(Site):
    client: Any = field(default=None, kw_only=True)
    is_remote: ClassVar[bool] = True

    def each(self, plan: Plan) -> Iterator[Any]:
        return self._gathered(plan, lambda site, own: list(site.each(own)))

    def reduced(self, plan: Plan, summarise: Any, merge: Any, most: int) -> Any:
        by_shard = self._submit(plan, lambda site, own: site.reduced(own, summarise, merge, most))
        shards, futures, recipe = list(by_shard), list(by_shard.values()), cloudpickle.dumps(merge)
        del by_shard
        # Merging in a tree keeps what reaches the client from growing with the cluster.
        while len(futures) > _FAN_IN:
            groups = [futures[i : i + _FAN_IN] for i in range(0, len(futures), _FAN_IN)]
            futures = self._map(_VISIT, _merged, [(recipe, group) for group in groups])
        with _naming_losses():
            found: list[Any] = self.client.gather(futures)
        for shard in shards:
            plan.put_back(shard)
        return reduce(merge, found)

    def keep(self, plan: Plan) -> Holder:
        futures = self._submit(plan, lambda site, own: _Shard(site.keep(own)))
        with _naming_losses(), self.client.as_current():
            wait(list(futures.values()))
            self.client.gather([f for f in futures.values() if f.status != "finished"][:1])
        for shard in futures:
            plan.put_back(shard)
        return _Shards(futures, _tops(plan))

    def fill(
        self, produce: Callable[..., Any], sources: Iterable[Any], on_remote_end: Any
    ) -> tuple[Plan, list[Any]]:
        self._check_workers()
        recipe = cloudpickle.dumps((produce, self.memory))
        futures = self._map(_READ, _fill, [(recipe, source) for source in self._inputs(sources)])
        described = self._map(_VISIT, _describe, [(future,) for future in futures])
        with _naming_losses():
            if on_remote_end is not None:
                for future in as_completed(described, loop=self.client.loop):
                    on_remote_end(future.result()[1])
            found = self.client.gather(described)
        tops = list(accumulate((count for count, _ in found), initial=0))
        shards = _Shards(dict(enumerate(futures)), tops)
        return Plan(range(tops[-1]), (shards,)), [facts for _, facts in found]

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._check_workers()
        (future,) = self._map(
            _READ, _call, [(cloudpickle.dumps(function), *self._inputs(arguments))]
        )
        with _naming_losses():
            return future.result()

    def _inputs(self, sources: Iterable[Any]) -> list[Any]:
        """Futures for delayed objects. Others are sealed, or Dask would look for tasks in them."""
        sources = list(sources)
        delayed = [source for source in sources if is_delayed(source)]
        futures = iter(self.client.compute(delayed) if delayed else ())
        return [next(futures) if is_delayed(s) else _Sealed(s) for s in sources]

    def _gathered(self, plan: Plan, work: Callable[[Site, Plan], list[Any]]) -> Iterator[Any]:
        futures = self._submit(plan, work)
        shards, step = list(futures), _SHARDS_PER_GATHER
        for batch in (shards[first : first + step] for first in range(0, len(shards), step)):
            with _naming_losses():
                found = self.client.gather([futures.pop(shard) for shard in batch])
            for shard, results in zip(batch, found, strict=True):
                plan.put_back(shard)
                yield from results

    def _submit(self, plan: Plan, work: Callable[[Site, Plan], Any]) -> dict[int, Any]:
        """One task for each shard that has any of the plan's items."""
        recipe, tops = cloudpickle.dumps((work, plan.make, self.memory)), _tops(plan)
        tasks = {}
        for shard, run in groupby(plan.positions, lambda p: bisect_right(tops, p) - 1):
            positions, top = list(run), tops[shard]
            inputs = [
                holder.futures[shard]
                if isinstance(holder, _Shards)
                else _Sealed(Listed((p - top, holder[p]) for p in positions))
                for holder in plan.holders
            ]
            tasks[shard] = (recipe, _Sealed([p - top for p in positions]), *inputs)
        return dict(zip(tasks, self._map(_VISIT, _visit, list(tasks.values())), strict=True))

    def _map(self, name: str, function: Any, calls: list[tuple[Any, ...]]) -> list[Any]:
        token = uuid4().hex
        keys = [(f"{name}-{token}", i) for i in range(len(calls))]
        return list(self.client.map(function, *zip(*calls, strict=True), key=keys)) if calls else []

    def _check_workers(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise OptionError(
                "The Dask scheduler has no workers. Start some with `dask worker ADDRESS`."
            ) from None
        visit = _VISIT

        # These two travel as code, since Downslope may not be installed where they go.
        def pin_visits() -> None:
            # Stealing a visit would drag its shard along, at far more cost than Dask can tell.
            # No public setting serves: a loose restriction to a worker does not stop a thief, and
            # a strict one strands the task if that worker dies. Without this, only speed is lost.
            with suppress(ImportError):
                from distributed.stealing import fast_tasks

                fast_tasks.add(visit)

        def version() -> Any:
            from importlib import import_module, util

            return util.find_spec("downslope") and import_module("downslope").__version__

        self.client.run_on_scheduler(pin_visits)
        for address, found in self.client.run(version, on_error="ignore").items():
            if found != __version__:
                has = f"Downslope {found}" if found else "no Downslope"
                raise OptionError(f"The worker at {address} has {has}, but needs {__version__}.")


class _Sealed:
    def __init__(self, value: Any) -> None:
        self.value = value


def _tops(plan: Plan) -> Sequence[int]:
    return next(holder.tops for holder in plan.holders if isinstance(holder, _Shards))


@contextmanager
def _naming_losses() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise ConnectionError(
            "Several Dask workers died on the same file or partition, probably for lack of "
            "memory. Lower --memory, or use smaller partitions."
        ) from None
    except CancelledError as error:
        raise ConnectionError(f"The Dask cluster dropped the work. {error}") from None


def _opened(argument: Any) -> Any:
    if isinstance(argument, _Shard):
        return argument.stock
    return argument.value if isinstance(argument, _Sealed) else argument


def _own_site(memory: int | None) -> Site:
    worker = get_worker()
    if memory is None and (limit := worker.memory_manager.memory_limit):
        memory = min(usual_limit(), int(_WORKER_SHARE * limit))
    return Site(memory, worker.state.nthreads)


def _fill(recipe: bytes, source: Any) -> _Shard:
    produce, memory = pickle.loads(recipe)
    stock = Stock(_own_site(memory).memory)
    return _Shard(stock, stock.extend(produce(_opened(source))))


def _describe(shard: _Shard) -> tuple[int, Any]:
    return len(shard.stock), shard.facts


def _call(function: bytes, *arguments: Any) -> Any:
    return pickle.loads(function)(*map(_opened, arguments))


def _merged(recipe: bytes, summaries: list[Any]) -> Any:
    # A merge may write to its first argument, and Dask may need that again if a worker is lost.
    return reduce(pickle.loads(recipe), summaries[1:], copy.deepcopy(summaries[0]))


def _visit(recipe: bytes, positions: _Sealed, *inputs: Any) -> Any:
    work, make, memory = pickle.loads(recipe)
    with serial_blas:
        return work(_own_site(memory), Plan(positions.value, tuple(map(_opened, inputs)), make))
