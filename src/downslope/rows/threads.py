"""The threads that sweeps run on, and the guard that keeps BLAS to one thread meanwhile.

All parallel work happens here, in pieces whose bounds depend on the data's shape alone. With
BLAS held to one thread, `n_jobs` is the whole truth and no result depends on it.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from downslope.errors import OptionError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_own = threading.local()


def count_threads(n_jobs: int | None) -> int:
    """-1 means every core that the process may use, -2 all but one, and None the default."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise OptionError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if n_jobs is None and (allowed := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        from multiprocessing import parent_process

        # joblib and Dask set this for their workers. Dask leaves it set in their parent too.
        if parent_process() is not None:
            cores = min(cores, int(allowed) or cores)
    return max(1, cores + 1 + (n_jobs or -1))


def power_of_two_below(count: int) -> int:
    """Such counts share out evenly among the usual numbers of cores."""
    return 1 << max(0, count.bit_length() - 1)


def in_order(
    work: Callable[[Item], Outcome], items: Sequence[Item], n_threads: int
) -> Iterator[Outcome]:
    """Yield `work(item)` for each item in turn, working only a little ahead to bound memory."""
    # A pool's thread that waited for the pool could wait for ever.
    if n_threads == 1 or len(items) == 1 or getattr(_own, "is_pooled", False):
        yield from map(work, items)
        return
    pool = _pool(n_threads)
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def for_each(
    work: Callable[[Item], Outcome], items: Sequence[Item], n_threads: int
) -> list[Outcome]:
    """`work(item)` for each item, where all the outcomes can be held at once.

    The caller works too, so quick work waits for no thread to wake.
    """
    if n_threads == 1 or len(items) < 2 or getattr(_own, "is_pooled", False):
        return list(map(work, items))
    waiting, outcomes = deque(enumerate(items)), {}

    def take_turns() -> None:
        try:
            while True:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                outcomes[place] = work(item)
        finally:
            # After an error or Ctrl-C, the other threads stop too.
            waiting.clear()

    helpers = [_pool(n_threads).submit(take_turns) for _ in range(min(n_threads, len(items)) - 1)]
    _own.is_pooled = True
    try:
        take_turns()
    finally:
        _own.is_pooled = False
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [outcomes[place] for place in range(len(items))]


@cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, "downslope", setattr, (_own, "is_pooled", True))


@cache
def _blas_libraries() -> list[Any]:
    # NumPy and SciPy each bring a BLAS, and only loaded ones can be found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas:
    """BLAS's thread limit is process-wide: the first in sets it, and the last out resets it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limits: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limits = [(blas, blas.get_num_threads()) for blas in _blas_libraries()]
                for blas, _ in self._limits:
                    blas.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders = max(0, self._holders - 1)
            if self._holders == 0:
                for blas, limit in self._limits:
                    blas.set_num_threads(limit)

    def after_fork(self) -> None:
        """The threads that held the guard, or its lock, do not exist in a child process."""
        self._lock = threading.Lock()
        if self._holders:
            self._holders = 1
            self.__exit__()


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.after_fork)
