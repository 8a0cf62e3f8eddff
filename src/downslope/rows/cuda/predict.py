"""Scores for each row, left on the GPU."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from downslope.objective.loss import Floats
from downslope.rows.block import Block
from downslope.rows.cuda import products
from downslope.rows.cuda.arrays import block_on_gpu
from downslope.rows.cuda.part import Part


def predict_scores(block: Block, coef: Floats, intercept: Floats) -> Any:
    """The (rows, scores) array x·w + b + offset."""
    parameters = np.empty((len(coef), block.n_columns + 1))
    parameters[:, :-1], parameters[:, -1] = coef, intercept
    part, no_shift = Part.of(block_on_gpu(block)), cupy.zeros(block.n_columns)
    return products.scores(part, no_shift, cupy.asarray(parameters)).T
