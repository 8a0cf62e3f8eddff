"""Rows whose blocks are on a GPU, or are streamed through it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NoReturn

import cupy
import numpy as np

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import Block
from downslope.rows.cuda import exact as gpu_exact
from downslope.rows.cuda import predict, products
from downslope.rows.cuda import second_moments as gpu_moments
from downslope.rows.cuda.arrays import block_on_gpu, to_host
from downslope.rows.cuda.kernels import LOSS, SQUARED_SLOPE
from downslope.rows.cuda.part import Part
from downslope.rows.cuda.transfer import Source, held, sources
from downslope.rows.rows import Evaluation, Rows
from downslope.rows.shelved import ShelvedRows
from downslope.rows.shelves import Shelf
from downslope.rows.sweeps import exact, scored, second_moments
from downslope.rows.sweeps.sweep import Outcome, Outline, added

if TYPE_CHECKING:
    from downslope.rows.cuda.scan import CudaScan
    from downslope.rows.kernels.loads import Slots

Entry = tuple[Source, Outline, bool]


class CudaRows(Rows):
    """Blocks whose arrays are CuPy's. `by_block` hands them to functions as they are.

    Functions of spans are the CPU's own, so each sum that solvers need is done anew here.
    """

    gpu: int
    is_in_memory = False
    speedup = 200.0
    _MOST_SAMPLED_WORK = 2**25

    def __init__(self, entries: Iterable[Entry], gpu: int, n_jobs: int | None = None) -> None:
        self.gpu = gpu
        with cupy.cuda.Device(gpu):
            self._sources, outlines, self._stays = zip(*entries, strict=True)
        self._describe(list(outlines), n_jobs)

    @classmethod
    def holding(cls, blocks: Iterable[Block], gpu: int, n_jobs: int | None = None) -> CudaRows:
        """Blocks that are on this GPU already, all or in part."""
        entries = ((held(own), Outline.of(own), True) for own in map(block_on_gpu, blocks))
        return cls(entries, gpu, n_jobs)

    @staticmethod
    def moved(rows: Rows, gpu: int) -> Rows:
        """The same rows as some that are on the host, in memory or spilled."""
        if rows.gpu is not None or not rows.n_rows:
            return rows
        if rows.is_remote:
            raise OptionError("Rows on a Dask cluster cannot use a GPU. Use device 'cpu'.")
        blocks = rows.shelf if isinstance(rows, ShelvedRows) else Shelf.of(rows.blocks)
        with cupy.cuda.Device(gpu):
            entries = list(sources(blocks))
        if all(stays for _, _, stays in entries):
            return CudaRows(entries, gpu, rows.n_threads)
        return StreamedRows(entries, gpu, rows)

    @property
    def product_work(self) -> float:
        """Every row is written out densely, and then multiplied."""
        return self.n_columns * (5 + self.n_columns / 32) * self.speedup / CudaRows.speedup

    def by_block(self, visit: Callable[..., Outcome], *others: Iterable[Any]) -> Iterator[Outcome]:
        """Arrays among the `others` go to the GPU, and an array that is returned comes back."""
        for source, *entries in zip(self._sources, *others, strict=False):
            with cupy.cuda.Device(self.gpu):
                found = to_host(_applied(visit, source, entries))
            yield found

    def mean_of_blocks(self, visit: Callable[..., Any], *arrays: Floats) -> Floats:
        """The sum of `visit(block, *arrays)`, over the total weight."""
        given = ([np.ascontiguousarray(array)] * len(self._sources) for array in arrays)
        total: Floats = reduce(added, self.by_block(visit, *given))
        return total / self.total_weight

    def derived(self, change: Callable[..., Block], *others: Iterable[Any]) -> Rows:
        def entries() -> Iterator[Entry]:
            for source, stays, *own in zip(self._sources, self._stays, *others, strict=False):
                changed = partial(_applied, change, source, own)
                block = changed()
                yield held(block) if stays else changed, Outline.of(block), stays

        return CudaRows(entries(), self.gpu, self.n_threads)

    def reweighed(self, weigh: Callable[..., Floats | None], *others: Iterable[Any]) -> Rows:
        def bare(block: Block) -> Block:
            target, weights = to_host(block.target), to_host(block.weights)
            return Block(np.empty((block.n_rows, 0)), target=target, weights=weights)

        found = list(map(weigh, self.by_block(bare), *others))
        return self.derived(lambda block, weights: replace(block, weights=weights), found)

    def _gathered(self, blocks: Iterable[Block]) -> Rows:
        return CudaRows.holding([b for b in blocks if b.n_rows], self.gpu, self.n_threads)

    def each(self, *_: Any, **__: Any) -> NoReturn:
        raise OptionError("This cannot be done on a GPU. Use device 'cpu', with data on the host.")

    def _total(self, *_: Any, **__: Any) -> NoReturn:
        self.each()

    def evaluate(self, loss: Loss, shift: Floats, parameters: Floats) -> Evaluation:
        def visit(block: Block, both: Any) -> Any:
            own = both[len(shift) :].reshape(parameters.shape)
            return products.gradient_sums(Part.of(block), loss, both[: len(shift)], own)

        # One copy to the card costs half what two do.
        sums = self.mean_of_blocks(visit, np.concatenate((shift, parameters.ravel())))
        rest, gradient = sums[:, len(shift) :], sums[:, : len(shift) + 1].copy()
        return Evaluation(rest[:, LOSS].copy(), rest[:, SQUARED_SLOPE].copy(), gradient)

    def _moves(self, shift: Floats, directions: Floats) -> Iterator[Floats]:
        def visit(block: Block) -> list[Floats]:
            given, found = (cupy.asarray(shift), cupy.asarray(directions, order="C")), []
            for piece in Part.of(replace(block, offsets=None)).pieces(2 * len(directions)):
                weights = piece.row_weights()
                moves = cupy.where(weights > 0, cupy.abs(products.scores(piece, *given)), 0.0)
                largest = cupy.stack([own.max() for own in moves])
                found.append(to_host(cupy.stack(((moves * moves) @ weights, largest))))
            return found

        return (piece for pieces in self.by_block(visit) for piece in pieces)

    def scan(self, slots: Slots, *, by_dense_row: bool) -> CudaScan:
        from downslope.rows.cuda.scan import CudaScan

        return CudaScan(self, slots)

    def visiting(self, order: Sequence[int]) -> Iterator[Block]:
        """These blocks. The caller makes their GPU the current one."""
        return (self._sources[number]() for number in order)


class StreamedRows(CudaRows):
    """Rows too many for the card. What needs no pass over X is asked of the host's rows."""

    speedup = 1.0

    def __init__(self, entries: Iterable[Entry], gpu: int, host: Rows) -> None:
        super().__init__(entries, gpu, host.n_threads)
        self._host, self.total_weight = host, host.total_weight

    def _spread(self, part: str, count: int) -> Floats:
        return self._host._spread(part, count)

    def mean_target(self, loss: Loss) -> Floats:
        return self._host.mean_target(loss)

    def mean_offset(self, loss: Loss) -> float:
        return self._host.mean_offset(loss)

    def sample(self, count: int, seed: int = 0) -> Rows:
        return CudaRows.moved(self._host.sample(count, seed), self.gpu)


def _applied(visit: Callable[..., Outcome], source: Source, entries: Sequence[Any]) -> Outcome:
    moved = (cupy.asarray(own) if isinstance(own, np.ndarray) else own for own in entries)
    return visit(source(), *moved)


second_moments.gram.register(CudaRows, gpu_moments.gram)
second_moments.diagonal.register(CudaRows, gpu_moments.diagonal)
second_moments.triangular_factor.register(CudaRows, gpu_moments.triangular_factor)
second_moments.written_out.register(CudaRows, gpu_moments.written_out)
scored.mean_of.register(CudaRows, predict.mean_of)
exact.exact_gradient.register(CudaRows, gpu_exact.exact_gradient)
