"""Rows on the device that is to visit them."""

from __future__ import annotations

from typing import Any

from downslope.rows.blocks.block import Block
from downslope.rows.devices import check_device, on_host
from downslope.rows.rows import Rows


def rows_where_x_is(block: Block, n_jobs: int | None) -> Rows:
    """The block's rows, with their targets, weights and offsets moved to where X is."""
    if (gpu := block.gpu) is not None:
        from downslope.rows.cuda.rows import CudaRows

        return CudaRows.holding([block], gpu, n_jobs)
    per_row = map(on_host, (block.target, block.weights, block.offsets))
    return Rows([Block(block.numbers, block.codes, block.levels, block.sparse, *per_row)], n_jobs)


def rows_on(device: Any, rows: Rows) -> Rows:
    """The same rows, visited by this device."""
    if (gpu := check_device(device)) is None:
        return rows
    from downslope.rows.cuda.rows import CudaRows

    return CudaRows.moved(rows, gpu)
