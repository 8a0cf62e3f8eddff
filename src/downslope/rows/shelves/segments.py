"""The spill files. They have no name, so the system removes them however the process ends."""

from __future__ import annotations

import mmap
import os
import tempfile
import threading
import weakref
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SMALLEST = 2**28
# Segments grow with the total, so that a terabyte needs only a hundred or so open files.
_GROWTH = 16
_ALIGNMENT = 64
# Touching a page may map its neighbours too, up to a huge page.
_NEIGHBOURHOOD = 2**21


class Mapping(mmap.mmap):
    """A spill file as it is read. A segment is an array of its bytes."""

    file: IO[bytes]
    used: int


def is_segment(array: NDArray[Any]) -> bool:
    return isinstance(array.base, Mapping)


class Extent(NamedTuple):
    """Bytes `start` to `stop` of a segment."""

    segment: NDArray[np.uint8]
    start: int
    stop: int

    def release(self) -> None:
        """Stop these pages counting as the process's memory. A later read brings them back."""
        if hasattr(mmap, "MADV_DONTNEED"):
            start = self.start - self.start % _NEIGHBOURHOOD
            stop = self.stop + -self.stop % _NEIGHBOURHOOD
            mapping: Any = self.segment.base
            mapping.madvise(mmap.MADV_DONTNEED, start, stop - start)


class _Writer:
    """Appends to the newest segment. A segment is closed when the last view of it is gone."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._open: list[weakref.ref[NDArray[np.uint8]]] = []

    def write(self, content: Any) -> Extent:
        size = len(content)
        try:
            with self._lock:
                segment = self._with_room(size)
                mapping: Any = segment.base
                start = mapping.used
                mapping.used += size + -size % _ALIGNMENT
                # Writing through the mapping would turn a full disk into a crash.
                mapping.file.seek(start)
                rest = memoryview(content)
                while rest:
                    rest = rest[mapping.file.write(rest) :]
        except OSError as error:
            message = (
                f"{error.strerror}. Rows that do not fit in --memory are kept in this folder: "
                "make room, or set TMPDIR to another"
            )
            raise OSError(error.errno, message, tempfile.gettempdir()) from None
        return Extent(segment, start, start + size)

    def _with_room(self, size: int) -> NDArray[np.uint8]:
        alive: list[Any] = [segment for ref in self._open if (segment := ref()) is not None]
        if not alive or alive[-1].base.used + size >= len(alive[-1]):
            alive.append(_new_segment(max(_SMALLEST, size + 1, sum(map(len, alive)) // _GROWTH)))
        self._open = list(map(weakref.ref, alive))
        return np.asarray(alive[-1])


def _new_segment(size: int) -> NDArray[np.uint8]:
    file = tempfile.TemporaryFile(buffering=0, prefix="downslope-")  # noqa: SIM115
    try:
        file.truncate(size)
        mapping = Mapping(file.fileno(), size, access=mmap.ACCESS_READ)
    except OSError:
        file.close()
        raise
    mapping.file, mapping.used = file, 0
    weakref.finalize(mapping, file.close)
    return np.ndarray(size, np.uint8, mapping)


_writer = _Writer()
write = _writer.write

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_writer.reset)
