"""Scores for each row."""

from __future__ import annotations

import numpy as np

from downslope.arrays import Floats
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span, cut
from downslope.rows.kernels.passes import write_scores
from downslope.rows.threads import count_threads, for_each


def predict_scores(
    block: Block, coef: Floats, intercept: Floats, n_jobs: int | None = None
) -> Floats:
    """The (rows, scores) array x·w + b + offset, for (scores, columns) coefficients.

    It is left where the block is.
    """
    if block.gpu is not None:
        from downslope.rows.cuda import predict

        return predict.predict_scores(block, coef, intercept)  # type: ignore[no-any-return]
    parameters = np.empty((len(coef), block.n_columns + 1))
    parameters[:, :-1], parameters[:, -1] = coef, intercept
    out = np.empty((block.n_rows, len(coef)))
    no_shift = np.zeros(block.n_numbers)

    def write(span: Span) -> None:
        write_scores(span, no_shift, parameters, np.empty(span.tile), out[span.start : span.stop])

    spans = cut(block)
    for_each(write, spans, count_threads(n_jobs) if len(spans) > 1 else 1)
    return out
