"""The fused pass: scores, loss and gradient of a span, reading its rows from memory once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.compiled import inner, kernel
from downslope.objective.formulas import MULTINOMIAL, derivatives, multinomial
from downslope.rows.products import add_tile, fetch_rows, score_tile
from downslope.rows.span import Span

# The planes of a scratch array, each (scores, rows of a tile).
SCORES, SLOPES, CURVATURES = range(3)
# The rows of an array of sums, each with one entry a score.
LOSS, SQUARED_SLOPE = range(2)
NO_CURVATURES = np.empty((0, 0))


def new_scratch(span: Span, n_scores: int) -> NDArray[np.float64]:
    return np.empty((3, n_scores, span.tile))


@inner
def weight_of(span: Any, row: int) -> float:
    return float(span.weights[row]) if len(span.weights) else 1.0


@inner
def judge_tile(span: Any, first: int, count: int, loss: Any, scratch: Any, sums: Any) -> None:
    """Turn a tile's scores into weighted slopes and curvatures, and add to `sums`.

    For multinomial loss the plane of curvatures gets the probabilities, unweighted.
    """
    scores, slopes, curvatures = scratch[SCORES], scratch[SLOPES], scratch[CURVATURES]
    # A row of weight 0 may overflow, and 0 × infinity is NaN: hence the tests of `weight`.
    if loss.kind == MULTINOMIAL:
        for i in range(count):
            weight = weight_of(span, first + i)
            value = multinomial(int(span.target[first + i, 0]), scores, slopes, curvatures, i)
            sums[LOSS, 0] += weight * value if weight else 0.0
            for k in range(loss.n_scores):
                slopes[k, i] *= weight
        return
    for k in range(loss.n_scores):
        total = squared_slopes = 0.0
        for i in range(count):
            weight = weight_of(span, first + i)
            value, slope, curvature = derivatives(loss, span.target[first + i, k], scores[k, i])
            if not weight:
                value = slope = curvature = 0.0
            total += weight * value
            squared_slopes += weight * slope * slope
            slopes[k, i], curvatures[k, i] = weight * slope, weight * curvature
        sums[LOSS, k] += total
        sums[SQUARED_SLOPE, k] += squared_slopes


@kernel
def add_gradient(
    span: Any,
    loss: Any,
    shift: Any,
    parameters: Any,
    scratch: Any,
    sums: Any,
    gradient: Any,
    curvatures: Any,
) -> None:
    """Add the span's weighted loss to `sums`, and its (scores, parameters) gradient.

    `curvatures`, unless empty, is (scores, rows of the span) and gets each row's curvature.
    """
    for first in range(span.start, span.stop, span.tile):
        count = min(span.tile, span.stop - first)
        for k in range(loss.n_scores):
            score_tile(span, first, count, shift, parameters[k], scratch[SCORES, k])
        fetch_rows(span.by_row, first + count, count)
        judge_tile(span, first, count, loss, scratch, sums)
        for k in range(loss.n_scores):
            add_tile(span, first, count, shift, scratch[SLOPES, k], gradient[k])
        for k in range(len(curvatures)):
            for i in range(count):
                curvatures[k, first - span.start + i] = scratch[CURVATURES, k, i]


@kernel
def write_scores(span: Any, shift: Any, parameters: Any, scratch: Any, out: Any) -> None:
    """Fill the (rows of the span, scores) array `out`."""
    for first in range(span.start, span.stop, span.tile):
        count = min(span.tile, span.stop - first)
        for k in range(len(parameters)):
            score_tile(span, first, count, shift, parameters[k], scratch)
            for i in range(count):
                out[first - span.start + i, k] = scratch[i]
