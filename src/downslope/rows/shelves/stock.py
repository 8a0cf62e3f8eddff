"""Items that this process holds: in memory while there is room, and then on disk."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from typing import Any

from downslope.rows.shelves.memory import ledger, usual_limit
from downslope.rows.shelves.spill import Contents, Spilled

# In memory, text and small objects take up about this many times their pickle.
_OBJECT_OVERHEAD = 5
# An item that adds no more than this is not worth a place on disk.
_TRIFLE = 2**12


class _Resident:
    """An item in memory, though some of its arrays may be views of spilled ones."""

    def __init__(self, item: Any, contents: Contents) -> None:
        self._item, self.extents = item, contents.extents

    def load(self) -> Any:
        return self._item


class Stock:
    """Items by position.

    Attributes:
        n_bytes: The memory that they added to the process.
    """

    def __init__(self, memory: int | None) -> None:
        self._limit = usual_limit() if memory is None else memory
        self._slots: dict[int, _Resident | Spilled] = {}
        self._drains = False
        self.n_bytes = 0

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, position: int) -> Any:
        return self._slots[position].load()

    def __reduce__(self) -> Any:
        """Dask moves what a worker holds when it retires the worker."""
        return _restocked, (self._limit, {position: self[position] for position in self._slots})

    @property
    def is_in_memory(self) -> bool:
        return not any(slot.extents for slot in self._slots.values())

    def add(self, position: int, item: Any) -> None:
        contents = Contents(item)
        slot, overhead = _Resident(item, contents), _OBJECT_OVERHEAD * contents.n_other_bytes
        size = overhead + sum(array.nbytes for array in contents.new_arrays)
        if ledger.admit(contents.new_arrays, slot, overhead, self._limit, force=size <= _TRIFLE):
            self._slots[position] = slot
            self.n_bytes += size
        else:
            self._slots[position] = Spilled(item, contents)

    def extend(self, items: Generator[Any, None, Any]) -> Any:
        """Add all that a generator yields, and give back what it returns."""
        with closing(items):
            while True:
                try:
                    self.add(len(self), next(items))
                except StopIteration as end:
                    return end.value

    def put_back(self, position: int) -> None:
        slot = self._slots.pop(position, None) if self._drains else self._slots.get(position)
        for extent in slot.extents if slot else ():
            extent.release()

    def drained(self) -> Stock:
        same = Stock.__new__(Stock)
        same.__dict__ = self.__dict__ | {"_drains": True}
        return same


def _restocked(limit: int, items: dict[int, Any]) -> Stock:
    stock = Stock(limit)
    for position, item in items.items():
        stock.add(position, item)
    return stock
