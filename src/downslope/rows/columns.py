"""Least squares seen column by column, which suits data with few rows."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np

from downslope.objective.loss import Floats
from downslope.rows.block import Block
from downslope.rows.many import net_targets
from downslope.rows.rows import Rows
from downslope.rows.second_moments import written_out
from downslope.rows.select import Indices, take_columns
from downslope.rows.span import whole_span
from downslope.rows.threads import in_order

_CELLS_A_PIECE = 2**20
_FEWEST_COLUMNS = 32


class Columns:
    """Vectors over the rows that carry weight, each entry times the root of its row's share.

    The dot product of two is then a weighted mean.

    Attributes:
        kept: Which rows carry weight.
        ones: The intercept's column, which has length 1.
        targets: (targets, kept rows), less the offsets.
    """

    def __init__(self, rows: Rows, shift: Floats) -> None:
        self._rows, self._shift = rows, shift
        found = rows.by_block(_weights_and_targets)
        weights, targets = map(np.concatenate, zip(*found, strict=True))
        self.kept = weights > 0
        self.ones = np.sqrt(weights[self.kept] / rows.total_weight)
        self.targets = targets[self.kept].T * self.ones

    def take(self, columns: Indices) -> Floats:
        """(columns, kept rows), for columns in rising order. It uses the calling thread only."""
        narrow = Rows(list(self._rows.by_block(partial(take_columns, columns=columns))), 1)
        written = written_out(narrow, self._shift[columns])
        return (written if self.kept.all() else written[self.kept])[:, :-1].T

    def products(self, vectors: Floats) -> Floats:
        """(vectors, columns): each vector's dot product with every column, in one pass.

        The shift comes off afterwards, which costs a column far from 0 some digits.
        """
        rows = self._rows
        factors = np.zeros((len(vectors), rows.n_rows))
        factors[:, self.kept] = vectors * self.ones
        total = -np.outer(factors.sum(axis=1), self._shift)
        tops = np.cumsum([outline.n_rows for outline in rows.outlines[:-1]], dtype=np.intp)
        multiply = partial(_products, n_threads=rows.n_threads if rows.is_in_memory else 1)
        for part in rows.by_block(multiply, np.split(factors, tops, axis=1)):
            total += part
        return total


def _weights_and_targets(block: Block) -> tuple[Floats, Floats]:
    span = whole_span(block)
    return span.row_weights(), net_targets(span, slice(None))


def _products(block: Block, factors: Floats, n_threads: int) -> Floats:
    total = np.zeros((len(factors), block.n_columns))
    edges = np.cumsum((block.n_numbers, *block.levels))
    if (numbers := block.numbers) is not None:
        width = max(_FEWEST_COLUMNS, _CELLS_A_PIECE // max(1, block.n_rows))

        def add(left: int) -> None:
            piece = slice(left, min(left + width, block.n_numbers))
            total[:, piece] += factors @ numbers[:, piece].astype(np.float64, copy=False)

        for _ in in_order(add, range(0, block.n_numbers, width), n_threads):
            pass
    for j, (left, right) in enumerate(pairwise(edges)):
        # The first bin takes the code -1.
        bins = np.asarray(block.codes)[:, j] + 1
        total[:, left:right] += [np.bincount(bins, own, right - left + 1)[1:] for own in factors]
    if block.sparse is not None:
        total[:, edges[-1] :] += factors @ block.sparse
    return total
