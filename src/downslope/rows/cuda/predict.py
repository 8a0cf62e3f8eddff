"""Scores for each row, worked out on the GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cupy
import numpy as np

from downslope.arrays import Floats
from downslope.rows.blocks.block import Block
from downslope.rows.cuda import products
from downslope.rows.cuda.arrays import block_on_gpu
from downslope.rows.cuda.part import Part
from downslope.rows.sweeps.scored import Measure, weighted_sum

if TYPE_CHECKING:
    from downslope.rows.cuda.rows import CudaRows


def predict_scores(block: Block, coef: Floats, intercept: Floats) -> Any:
    """The (rows, scores) array x·w + b + offset, left there."""
    parameters = np.empty((len(coef), block.n_columns + 1))
    parameters[:, :-1], parameters[:, -1] = coef, intercept
    part, no_shift = Part.of(block_on_gpu(block)), cupy.zeros(block.n_columns)
    return products.scores(part, no_shift, cupy.asarray(parameters)).T


def mean_of(rows: CudaRows, measure: Measure, shift: Floats, models: Floats) -> Floats:
    """A measure is NumPy's code, so the scores come back to the host for it, a piece at a time."""

    def visit(block: Block, shift: Any, parameters: Any) -> Floats:
        total = np.zeros(())
        for piece in Part.of(block).pieces(8 * len(parameters)):
            scores = products.scores(piece, shift, parameters).get().T
            target, weights = piece.target.get(), piece.row_weights().get()
            with np.errstate(over="ignore", invalid="ignore"):
                values = measure(target, scores.reshape(-1, *models.shape[:2]))
                total = total + weighted_sum(values, weights)
        return total

    return rows.mean_of_blocks(visit, shift, models.reshape(-1, models.shape[-1]))
