"""The exact least-squares gradient: the CPU's double-double loop, on a few rows a thread."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cupy
from numba import cuda

from downslope.arrays import Floats
from downslope.rows.blocks.block import Block
from downslope.rows.cuda import products
from downslope.rows.cuda.compiler import launch
from downslope.rows.cuda.part import Part
from downslope.rows.cuda.plan import plan
from downslope.rows.sweeps.exact import add_exact_gradient, rounded_sum

if TYPE_CHECKING:
    from downslope.rows.cuda.rows import CudaRows

_FEWEST_ROWS, _MOST_RUNS = 16, 2048


def exact_gradient(rows: CudaRows, shift: Floats, raw_parameters: Floats) -> Floats:
    def visit(block: Block) -> list[Floats]:
        pieces = Part.of(block).pieces(2 * len(shift) + 6)
        return [cupy.asnumpy(_sums(piece, shift, raw_parameters)) for piece in pieces]

    runs = (run for pieces in rows.by_block(visit) for piece in pieces for run in piece)
    return 2.0 * rounded_sum(runs) / rows.total_weight


def _sums(part: Part, shift: Floats, raw_parameters: Floats) -> Any:
    """(runs of rows, targets, 2, columns + 1)."""
    ones, height = cupy.ones(part.n_rows), max(_FEWEST_ROWS, -(-part.n_rows // _MOST_RUNS))
    tile = cupy.column_stack((products.written(part, cupy.zeros(len(shift)), ones), ones))
    offsets = part.offsets if len(part.offsets) else cupy.zeros(part.n_rows)
    sums = cupy.zeros((len(raw_parameters), -(-part.n_rows // height), 2, len(shift) + 1))
    chosen = {name: plan(part)[name] for name in ("THREADS", "REGISTERS")}
    for k, parameters in enumerate(raw_parameters):
        residuals = cupy.stack((-part.target[:, k], offsets))
        given = cupy.asarray(shift), cupy.asarray(parameters), part.row_weights(), residuals
        n_blocks = -(-sums.shape[1] // chosen["THREADS"])
        launch(_add_runs, chosen, n_blocks, tile.T, *given, height, sums[k])
    return sums.swapaxes(0, 1)


def _add_runs(
    columns: Any, shift: Any, parameters: Any, weights: Any, residuals: Any, height: int, sums: Any
) -> None:
    run = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if run < len(sums):
        own = slice(run * height, (run + 1) * height)
        add_exact_gradient(
            columns[:, own], shift, parameters, weights[own], residuals[:, own], sums[run]
        )
