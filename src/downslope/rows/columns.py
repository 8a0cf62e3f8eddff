"""Least squares seen column by column, which suits data with few rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from downslope.compiled import kernel
from downslope.objective.loss import Floats
from downslope.rows.many import net_targets, span_tops
from downslope.rows.products import add_tile
from downslope.rows.rows import Rows
from downslope.rows.second_moments import written_out
from downslope.rows.select import Indices, take_columns
from downslope.rows.span import Span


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
        weights = np.concatenate([span.row_weights() for span in rows.spans])
        self.kept = weights > 0
        self.ones = np.sqrt(weights[self.kept] / rows.total_weight)
        targets = np.concatenate([net_targets(s, slice(s.start, s.stop)) for s in rows.spans])
        self.targets = targets[self.kept].T * self.ones

    def take(self, columns: Indices) -> Floats:
        """(columns, kept rows), for columns in rising order. It uses the calling thread only."""
        narrow = Rows([take_columns(block, columns) for block in self._rows.blocks], 1)
        written = written_out(narrow, self._shift[columns])
        return (written if self.kept.all() else written[self.kept])[:, :-1].T

    def products(self, vectors: Floats) -> Floats:
        """(vectors, columns): each vector's dot product with every column, in one pass."""
        rows = self._rows
        factors = np.zeros((len(vectors), rows.n_rows))
        factors[:, self.kept] = vectors * self.ones * rows.total_weight
        top_of = span_tops(rows)

        def add(span: Span, total: Floats) -> None:
            _add_products(span, self._shift, factors, top_of(span), total)

        return rows.mean(add, (len(vectors), rows.n_columns + 1))[:, :-1]


@kernel
def _add_products(span: Any, shift: Any, factors: Any, top: int, total: Any) -> None:
    for first in range(span.start, span.stop, span.tile):
        count = min(span.tile, span.stop - first)
        for k in range(len(factors)):
            add_tile(span, first, count, shift, factors[k, top + first - span.start :], total[k])
