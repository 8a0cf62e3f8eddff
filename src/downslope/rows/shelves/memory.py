"""How much memory shelves may take, and how much they hold."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

SAFE_SHARE = 0.5
# Where the system does not say how much there is.
_ASSUMED_BYTES = 4 * 2**30
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


@cache
def usual_limit() -> int:
    """A safe share of the machine's memory, or of a container's or a job's if that is less."""
    return int(SAFE_SHARE * min(_system_limits(), default=_ASSUMED_BYTES))


def _system_limits() -> Iterator[int]:
    if not hasattr(os, "sysconf"):
        return
    import resource

    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (data := resource.getrlimit(resource.RLIMIT_DATA)[0]) != resource.RLIM_INFINITY:
        yield data
    with suppress(OSError):
        yield from group_limits(Path("/proc/self/cgroup").read_text(), _CONTROL_GROUPS)


def group_limits(memberships: str, root: Path) -> Iterator[int]:
    """The limits on a process's control groups and their ancestors, in version 1 or 2."""
    for line in memberships.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        names = ["memory.limit_in_bytes"] if controllers else ["memory.max", "memory.high"]
        own = Path(group.lstrip("/"))
        for path in (root / controllers / f / name for f in (own, *own.parents) for name in names):
            with suppress(OSError, ValueError):  # "max" is no limit.
                yield int(path.read_text())


class Ledger:
    """The memory held by all of the process's shelves. An array counts once, while it lives."""

    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}
        self.n_bytes = 0
        self.new_lock()

    def new_lock(self) -> None:
        # The collector may run `_forget` in the middle of `admit`.
        self._lock = threading.RLock()

    def holds(self, array: NDArray[Any]) -> bool:
        return id(array) in self._sizes

    def admit(
        self, arrays: Sequence[NDArray[Any]], owner: object, extra: int, limit: int, *, force: bool
    ) -> bool:
        """Count the arrays, and `extra` bytes that live as long as `owner`, if all of it fits."""
        with self._lock:
            entries = [(owner, extra), *((a, a.nbytes) for a in arrays if not self.holds(a))]
            if not force and self.n_bytes + sum(size for _, size in entries) > limit:
                return False
            for thing, size in entries:
                self._sizes[id(thing)] = size
                self.n_bytes += size
                weakref.finalize(thing, self._forget, id(thing)).atexit = False
        return True

    def _forget(self, key: int) -> None:
        with self._lock:
            self.n_bytes -= self._sizes.pop(key)


ledger = Ledger()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ledger.new_lock)
