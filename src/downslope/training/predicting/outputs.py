"""Columns with a line for each row of a table, worked out where the rows are."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from numpy.typing import NDArray

from downslope.tables import Chunk, Column, Encoder, ReadOptions, read_table
from downslope.training.data.placing import opened
from downslope.training.options.whereabouts import Placement

Columns = dict[str, NDArray[Any]]
# How many rows could not be used as they stood, by column and reason.
Fallbacks = Counter[tuple[str, str]]


class Outputs:
    """Gives the named columns of each chunk in turn, once, and counts what needed a fallback.

    The table is read at once, so that a bad one is refused before anything is written. It is let
    go when the last chunk has been given, or with this object. `compute` must be pure.
    """

    def __init__(
        self,
        source: Any,
        reading: ReadOptions,
        placement: Placement,
        needed: Iterable[Column],
        names: list[str],
        compute: Callable[[Chunk], tuple[Columns, Fallbacks]],
    ) -> None:
        self.names = names
        self.fallbacks: Fallbacks = Counter()
        with ExitStack() as stack:
            place = stack.enter_context(opened(placement, source))
            table = read_table(source, reading, needed, place=place)
            self._place = stack.pop_all()
        weakref.finalize(self, self._place.close)
        self._pending = [table.chunks.drain().map(compute)]
        # A line of the file that gets no output must not go unmentioned.
        self._skips = [note for note in table.notes if note.startswith("Skipped")]

    def __iter__(self) -> Iterator[Columns]:
        with self._place:
            for columns, fallbacks in self._pending.pop() if self._pending else ():
                self.fallbacks.update(fallbacks)
                yield columns

    def notes(self) -> list[str]:
        """What the rows given so far needed."""
        return [*self._skips, *self._described(+self.fallbacks)]

    def _described(self, fallbacks: Fallbacks) -> list[str]:
        return Encoder.describe_fallbacks(fallbacks)
