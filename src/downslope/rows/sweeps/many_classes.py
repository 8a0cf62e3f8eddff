"""The multinomial Hessian for many classes and few columns, as one wide product.

Summed pair by pair of classes, it would be thousands of products too small to run well.
"""

from __future__ import annotations

import numpy as np

from downslope.arrays import Floats
from downslope.objective.loss import Loss
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.expand import full_tiles
from downslope.rows.sweeps.sweep import Sweeper

_FEWEST_CLASSES = 12
_ROWS_A_PRODUCT = 1024


def has_many_classes(rows: Sweeper, loss: Loss) -> bool:
    is_many = loss.classifies and loss.n_scores >= max(_FEWEST_CLASSES, rows.n_columns)
    return is_many and rows.gpu is None


def class_hessian(rows: Sweeper, loss: Loss, shift: Floats, parameters: Floats) -> Floats:
    """(classes, columns + 1, classes, columns + 1), where block (k, l) is −Σ p_k·p_l·x·xᵀ."""

    def add(span: Span, total: Floats) -> None:
        roots = np.sqrt(span.row_weights())
        for first, tile in full_tiles(span, shift, np.ones(len(roots))):
            for top in range(0, len(tile), _ROWS_A_PRODUCT):
                part = tile[top : top + _ROWS_A_PRODUCT]
                shares = loss.mean(part @ parameters.T)
                shares *= roots[first - span.start + top :][: len(part), None]
                spread = (part.T[:, None] * shares.T).reshape(parameters.size, -1)
                total -= spread @ spread.T

    total = rows.mean(add, (parameters.size,) * 2, parameters.size)
    hessian = total.reshape(parameters.shape[::-1] * 2).transpose(1, 0, 3, 2).copy()
    # Each row of blocks sums to 0. Adding up the others keeps the digits that 1 − p would lose.
    own = np.arange(loss.n_scores)
    hessian[own, :, own] = 0.0
    hessian[own, :, own] = -hessian.sum(axis=2)
    return hessian
