"""Items on disk. Their arrays come back as views of the file, so a visit reads only what it uses.

An item is pickled with each array replaced by its place in an *anchor*: a segment of a spill file,
or an array that some shelf already holds in memory. So nothing that is held is written again.
"""

from __future__ import annotations

import io
import pickle
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from downslope.rows.shelves.arrays import address_of, as_bytes, root_of
from downslope.rows.shelves.memory import ledger
from downslope.rows.shelves.segments import Extent, is_segment, write

# A view of a larger allocation, such as a user's own array, is taken by itself.
_LARGEST_ROOT = 2**27
# Extents this close are released as one.
_NEAR = 2**21

_anchors: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Drawers(dict[str, Any]):
    """A dictionary whose values, once it is spilled, come back from disk one at a time."""


class Contents(pickle.Pickler):
    """What an item is made of.

    Attributes:
        new_arrays: The allocations that no shelf holds yet.
        extents: What it has on disk already.
        n_other_bytes: The size of everything else, as a pickle.
    """

    def __init__(self, item: Any) -> None:
        tally = _Tally()
        super().__init__(tally, pickle.HIGHEST_PROTOCOL)
        self._new: dict[int, NDArray[Any]] = {}
        self._extents: list[Extent] = []
        self.dump(item)
        self.new_arrays, self.extents = list(self._new.values()), _merged(self._extents)
        self.n_other_bytes = tally.n_bytes

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, _SpilledDrawers):
            self._extents += thing.extents
        elif not _is_plain_array(thing):
            return NotImplemented
        elif is_segment(root := _allocation(thing)):
            low, high = (end - address_of(root) for end in byte_bounds(thing))
            self._extents.append(Extent(root, low, high))
        elif not ledger.holds(root):
            self._new[id(root)] = root
        return tuple, ()


class Spilled:
    """An item that has been written to disk."""

    def __init__(self, item: Any, contents: Contents) -> None:
        writer = _Writer()
        self._pickle = write(writer.pickled(item))
        self._anchors = writer.anchors
        self.extents = _merged([*contents.extents, *writer.extents, self._pickle])

    def load(self) -> Any:
        segment, start, stop = self._pickle
        return pickle.loads(segment[start:stop].data)


class _SpilledDrawers(Mapping[str, Any]):
    def __init__(self, drawers: Drawers, writer: _Writer) -> None:
        pickles = [_Writer(writer).pickled(value) for value in drawers.values()]
        self._places = _places(tuple(drawers))
        self._segment, start, _ = written = write(b"".join(pickles))
        self._bounds = np.cumsum([start, *map(len, pickles)])
        writer.extents.append(written)
        self._anchors = dict(writer.anchors)
        self.extents = _merged([*Contents(drawers).extents, *writer.extents])

    def __getitem__(self, key: str) -> Any:
        start, stop = self._bounds[self._places[key] :][:2]
        return pickle.loads(self._segment[start:stop].data)

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __reduce__(self) -> Any:
        return Drawers, (dict(self),)


@lru_cache(maxsize=8)
def _places(keys: tuple[str, ...]) -> dict[str, int]:
    """The chunks of a table share one index."""
    return {key: place for place, key in enumerate(keys)}


class _Writer(pickle.Pickler):
    """Writes an item's new arrays to disk, and pickles the rest."""

    def __init__(self, within: _Writer | None = None) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream, pickle.HIGHEST_PROTOCOL)
        self.anchors: dict[int, Any] = within.anchors if within else {}
        self.extents: list[Extent] = within.extents if within else []
        self._written: dict[int, tuple[NDArray[Any], Extent]] = within._written if within else {}

    def pickled(self, item: Any) -> bytes:
        self.dump(item)
        return self._stream.getvalue()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Drawers):
            thing = _SpilledDrawers(thing, self)
        if isinstance(thing, _SpilledDrawers):
            return _anchor, (self._anchored(thing),)
        if not _is_plain_array(thing):
            return NotImplemented
        thing = thing if _allocation(thing).flags.forc else np.ascontiguousarray(thing)
        root = anchor = _allocation(thing)
        offset = address_of(thing) - address_of(root)
        if id(root) in self._written or not (is_segment(root) or ledger.holds(root)):
            anchor, start, _ = self._write(root)
            offset += start
        return _view, (self._anchored(anchor), thing.shape, thing.dtype.str, offset, thing.strides)

    def _write(self, root: NDArray[Any]) -> Extent:
        if id(root) not in self._written:
            self._written[id(root)] = root, write(as_bytes(root))
            self.extents.append(self._written[id(root)][1])
        return self._written[id(root)][1]

    def _anchored(self, anchor: Any) -> int:
        self.anchors[id(anchor)] = _anchors[id(anchor)] = anchor
        return id(anchor)


def _anchor(key: int) -> Any:
    return _anchors[key]


def _view(key: int, shape: Any, dtype: str, offset: int, strides: Any) -> NDArray[Any]:
    anchor = _anchors[key]
    memory = anchor if is_segment(anchor) else as_bytes(anchor)
    return np.ndarray(shape, dtype, memory, offset, strides)


def _is_plain_array(thing: Any) -> bool:
    return type(thing) is np.ndarray and thing.dtype.kind in "biuf" and thing.size > 0


def _allocation(array: NDArray[Any]) -> NDArray[Any]:
    root = root_of(array)
    is_whole = root.flags.forc and (root.nbytes <= _LARGEST_ROOT or ledger.holds(root))
    return root if is_whole or is_segment(root) else array


def _merged(extents: Iterable[Extent]) -> list[Extent]:
    merged: list[Extent] = []
    for extent in sorted(extents, key=lambda each: (id(each.segment), each.start)):
        last = merged[-1] if merged else None
        if last and last.segment is extent.segment and extent.start <= last.stop + _NEAR:
            merged[-1] = last._replace(stop=max(last.stop, extent.stop))
        else:
            merged.append(extent)
    return merged


class _Tally:
    """A file that only counts what is written to it."""

    n_bytes = 0

    def write(self, content: Any) -> None:
        self.n_bytes += memoryview(content).nbytes
