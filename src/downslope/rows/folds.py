"""The two sides of a fold, given as positions among all rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from downslope.rows.block import Block
from downslope.rows.rows import Rows
from downslope.rows.select import Indices, take_rows

_PER_ROW = ("numbers", "codes", "sparse", "target", "weights", "offsets")


def weighted_to(rows: Rows, positions: Indices, n_jobs: int) -> Rows:
    """All the rows, uncopied, each weighted by how often `positions` names it."""
    blocks = []
    for block, own in _by_block(rows, positions):
        counts = np.bincount(own, minlength=block.n_rows).astype(np.float64)
        weights = counts if block.weights is None else counts * block.weights
        blocks.append(replace(block, weights=weights))
    return Rows(blocks, n_jobs)


def only(rows: Rows, positions: Indices, n_jobs: int) -> Rows:
    """Just these rows, for when they are few: a sweep costs as much for a row of weight 0."""
    return Rows([_picked(block, own, n_jobs) for block, own in _by_block(rows, positions)], n_jobs)


def _by_block(rows: Rows, positions: Indices) -> Iterator[tuple[Block, Indices]]:
    top = 0
    for block in rows.blocks:
        yield block, positions[(top <= positions) & (positions < top + block.n_rows)] - top
        top += block.n_rows


def _picked(block: Block, own: Indices, n_threads: int) -> Block:
    is_run = len(own) and (np.diff(own) == 1).all()
    if is_run and (block.numbers is None or block.numbers.flags.c_contiguous):
        parts = {name: getattr(block, name) for name in _PER_ROW}
        run = slice(own[0], own[-1] + 1)
        return replace(block, **{n: part[run] for n, part in parts.items() if part is not None})
    weights = None if block.weights is None else block.weights[own]
    return replace(take_rows([block], [own], n_threads), weights=weights)
