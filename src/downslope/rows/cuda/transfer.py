"""Moving host blocks to the GPU: once if they fit, else whatever does not on every visit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import cupy
import numpy as np

from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import PER_ROW
from downslope.rows.cuda.sparse import Csr
from downslope.rows.shelves import Shelf
from downslope.rows.sweeps.sweep import Outline

Source = Callable[[], Block]

# The rest of the free memory is for scratch arrays, samples and working sets.
_SHARE_OF_FREE = 0.6
# Rows are copied in pieces of at most this size, and streamed in loads of at most a few.
_PIECE_BYTES, _PIECES_PER_LOAD, _FEWEST_LOADS = 2**27, 4, 8


class _Piece(NamedTuple):
    """Rows `start` to `stop` of a host block."""

    block: int
    start: int
    stop: int
    n_bytes: int


def room() -> int:
    """How many bytes of rows the current GPU may be given."""
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    if limit := pool.get_limit():
        free = min(free, limit - pool.used_bytes())
    return int(_SHARE_OF_FREE * free)


def sources(blocks: Shelf[Block]) -> Iterator[tuple[Source, Outline, bool]]:
    """For each of a few large blocks: what gives it, its outline, and whether it stays there."""
    budget = room()
    outlines, sizes = zip(*blocks.map(lambda b: (Outline.of(b), _size(b))), strict=True)
    most = min(_PIECE_BYTES, budget // (_FEWEST_LOADS * _PIECES_PER_LOAD))
    pieces = list(_cut(outlines, sizes, max(1, most)))
    ends = np.cumsum([piece.n_bytes for piece in pieces])
    load_bytes = max(1, most * _PIECES_PER_LOAD)
    kept = budget if ends[-1] <= budget else budget - 2 * load_bytes
    numbers = np.where(ends <= kept, -1, ends // load_bytes)
    for number, own in groupby(zip(numbers, pieces, strict=True), key=lambda pair: pair[0]):
        group = [piece for _, piece in own]
        load = partial(_joined, blocks, group)
        yield (held(load()) if number < 0 else load), _outline(outlines, group), bool(number < 0)


def _outline(outlines: Sequence[Outline], pieces: Sequence[_Piece]) -> Outline:
    """Its costs take each block's rows to be alike."""
    n_rows = work = n_entries = 0
    for number, start, stop, _ in pieces:
        own = outlines[number]
        n_rows += stop - start
        work += own.work * (stop - start) // own.n_rows
        n_entries += -(-own.n_sparse_entries * (stop - start) // own.n_rows)
    return outlines[0]._replace(n_rows=n_rows, work=work, n_sparse_entries=n_entries)


def held(block: Block) -> Source:
    return lambda: block


def _size(block: Block) -> int:
    arrays = [getattr(block, name) for name in PER_ROW if name != "sparse"]
    size = sum(array.nbytes for array in arrays if array is not None)
    if (matrix := block.sparse) is not None:
        # Joining sparse pieces takes room for a second copy.
        size += 2 * (matrix.data.nbytes + matrix.indices.nbytes + 8 * block.n_rows)
    return int(size)


def _cut(outlines: Sequence[Outline], sizes: Sequence[int], most: int) -> Iterator[_Piece]:
    for number, (outline, size) in enumerate(zip(outlines, sizes, strict=True)):
        count = min(outline.n_rows, 1 + size // most)
        for i in range(count):
            start, stop = outline.n_rows * i // count, outline.n_rows * (i + 1) // count
            yield _Piece(number, start, stop, size // count)


def _joined(blocks: Shelf[Block], pieces: Sequence[_Piece]) -> Block:
    """One block in C order, which kernels read fastest, whatever the pieces' order."""
    n_rows, top = sum(piece.stop - piece.start for piece in pieces), 0
    by_block = {number: list(own) for number, own in groupby(pieces, key=lambda p: p.block)}
    parts: dict[str, Any] = {}
    matrices = []
    for block, own in zip(blocks.only(by_block), by_block.values(), strict=True):
        for _, start, stop, _ in own:
            for name in PER_ROW:
                if (array := getattr(block, name)) is None:
                    continue
                if name == "sparse":
                    matrices.append(Csr.of(array[start:stop]))
                    continue
                if name not in parts:
                    # Only weights may be absent from some blocks alone.
                    make = cupy.ones if name == "weights" else cupy.empty
                    parts[name] = make((n_rows, *array.shape[1:]), array.dtype)
                elif not np.can_cast(array.dtype, parts[name].dtype):
                    parts[name] = parts[name].astype(array.dtype)
                parts[name][top : top + stop - start] = cupy.asarray(array[start:stop])
            top += stop - start
    return Block(levels=block.levels, sparse=Csr.stacked(matrices) if matrices else None, **parts)
