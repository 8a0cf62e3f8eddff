"""The two sides of a fold, given as positions among all rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import PER_ROW, copy_rows
from downslope.rows.rows import Rows


def weighted_to(rows: Rows, positions: Indices, n_jobs: int) -> Rows:
    """All the rows, uncopied, each weighted by how often `positions` names it."""
    return rows.derived(_weighted, _by_block(rows, positions)).with_threads(n_jobs)


def only(rows: Rows, positions: Indices, n_jobs: int) -> Rows:
    """Just these rows, for when they are few: a sweep costs as much for a row of weight 0."""
    pick = partial(_picked, n_threads=n_jobs if rows.is_in_memory else 1)
    return rows.derived(pick, _by_block(rows, positions)).with_threads(n_jobs)


def reweighted(rows: Rows, weights: Floats | None) -> Rows:
    """The same rows with these weights in place of their own."""
    tops = accumulate((outline.n_rows for outline in rows.outlines), initial=0)
    parts = [None if weights is None else weights[top:end] for top, end in pairwise(tops)]
    return rows.derived(lambda block, own: replace(block, weights=own), parts)


def _by_block(rows: Rows, positions: Indices) -> list[Indices]:
    tops = accumulate((outline.n_rows for outline in rows.outlines), initial=0)
    return [positions[(top <= positions) & (positions < end)] - top for top, end in pairwise(tops)]


def _weighted(block: Block, own: Indices) -> Block:
    counts = np.bincount(own, minlength=block.n_rows).astype(np.float64)
    return replace(block, weights=counts if block.weights is None else counts * block.weights)


def _picked(block: Block, own: Indices, n_threads: int) -> Block:
    is_run = len(own) and (np.diff(own) == 1).all()
    if is_run and (block.numbers is None or block.numbers.flags.c_contiguous):
        parts = {name: getattr(block, name) for name in PER_ROW}
        run = slice(own[0], own[-1] + 1)
        return replace(block, **{n: part[run] for n, part in parts.items() if part is not None})
    return copy_rows(block, own, n_threads, weighted=True)
