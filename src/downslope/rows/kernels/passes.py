"""The fused pass: scores, loss and gradient of a span, reading its rows from memory once."""

from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import inner, kernel, spliced
from downslope.objective.formulas import (
    LOGISTIC,
    MULTINOMIAL,
    POISSON,
    SQUARED,
    derivatives,
    logistic,
    multinomial,
    poisson,
    squared,
)
from downslope.objective.loss import Loss
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.expand import number_tiles
from downslope.rows.kernels.products import add_tile, fetch_rows, score_tile

# The planes of a scratch array, each (scores, rows of a tile).
SCORES, SLOPES, CURVATURES = range(3)
# The rows of an array of sums, each with one entry a score.
LOSS, SQUARED_SLOPE = range(2)
NO_GRADIENT = NO_CURVATURES = np.empty((0, 0))
_MANY_SCORES, _MOST_NUMBERS = 6, 1000
_CACHED_CELLS = 2**16


def add_pass(
    span: Span,
    loss: Loss,
    shift: Floats,
    parameters: Floats,
    sums: Floats,
    gradient: Floats = NO_GRADIENT,
    curvatures: Floats = NO_CURVATURES,
) -> None:
    """`add_gradient`, or for many scores on dense rows the same by BLAS."""
    if loss.n_scores < _MANY_SCORES or span.n_numbers > _MOST_NUMBERS or not span.is_dense:
        scratch = new_scratch(span, loss.n_scores)
        add_gradient(span, loss, shift, parameters, scratch, sums, gradient, curvatures)
        return
    height = max(64, _CACHED_CELLS // (span.n_numbers + loss.n_scores))
    for first, tile in number_tiles(span, shift, np.ones(span.stop - span.start), height):
        scratch = np.empty((3, loss.n_scores, len(tile)))
        np.matmul(parameters, tile.T, out=scratch[SCORES])
        if len(span.offsets):
            scratch[SCORES] += span.offsets[first : first + len(tile)]
        _judge(span, first, loss, scratch, sums)
        if len(gradient):
            gradient += scratch[SLOPES] @ tile
        if len(curvatures):
            curvatures[:, first - span.start :][:, : len(tile)] = scratch[CURVATURES]


def new_scratch(span: Span, n_scores: int) -> Floats:
    return np.empty((3, n_scores, span.tile))


@inner
def weight_of(span: Any, row: Any) -> float:
    return float(span.weights[row]) if len(span.weights) else 1.0


@spliced
def judge_tile(span: Any, first: int, count: int, loss: Any, scratch: Any, sums: Any) -> None:
    """Turn a tile's scores into weighted slopes and curvatures, and add to `sums`.

    The scores are overwritten. For multinomial loss the curvatures are probabilities, unweighted.
    """
    if loss.kind == MULTINOMIAL:
        _judge_classes(span, first, count, scratch, sums)
        return
    for k in range(loss.n_scores):
        scores, slopes, curvatures = scratch[SCORES, k], scratch[SLOPES, k], scratch[CURVATURES, k]
        for i in range(count):
            slopes[i] = span.target[np.uint64(first + i), k]
        if loss.kind == SQUARED:
            _each_squared(loss, scores, slopes, curvatures, count)
        elif loss.kind == LOGISTIC:
            _each_logistic(loss, scores, slopes, curvatures, count)
        elif loss.kind == POISSON:
            _each_poisson(loss, scores, slopes, curvatures, count)
        else:
            _each_other(loss, scores, slopes, curvatures, count)
        total = squared_slopes = 0.0
        for i in range(count):
            weight, value, slope = weight_of(span, np.uint64(first + i)), scores[i], slopes[i]
            curvature = curvatures[i]
            # A row of weight 0 may overflow, and 0 × infinity is NaN.
            if not weight:
                value = slope = curvature = 0.0
            total += weight * value
            squared_slopes += weight * slope * slope
            slopes[i], curvatures[i] = weight * slope, weight * curvature
        sums[LOSS, k] += total
        sums[SQUARED_SLOPE, k] += squared_slopes


def _loop_of(formula: Any) -> Any:
    @inner
    def each(loss: Any, scores: Any, targets: Any, curvatures: Any, count: int) -> None:
        """Replace the scores with values, and the targets with slopes."""
        for i in range(count):
            scores[i], targets[i], curvatures[i] = formula(loss, targets[i], scores[i])

    return each


# The commonest losses get a loop of their own, which has no branch and so vectorises.
_each_squared, _each_logistic, _each_poisson, _each_other = map(
    _loop_of, (squared, logistic, poisson, derivatives)
)


@spliced
def _judge_classes(span: Any, first: int, count: int, scratch: Any, sums: Any) -> None:
    values, slopes = scratch[SCORES, 0], scratch[SLOPES]
    multinomial(span.target[first:, 0], scratch[SCORES], slopes, scratch[CURVATURES], count)
    total = 0.0
    for i in range(count):
        total += weight_of(span, np.uint64(first + i)) * values[i]
    sums[LOSS, 0] += total
    for k in range(len(slopes) if len(span.weights) else 0):
        for i in range(count):
            slopes[k, i] *= span.weights[np.uint64(first + i)]


@kernel
def _judge(span: Any, first: int, loss: Any, scratch: Any, sums: Any) -> None:
    judge_tile(span, first, scratch.shape[2], loss, scratch, sums)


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

    `curvatures` is (scores, rows of the span) and gets each row's. It or `gradient` may be empty.
    """
    for first in range(span.start, span.stop, span.tile):
        count = min(span.tile, span.stop - first)
        for k in range(loss.n_scores):
            score_tile(span, first, count, shift, parameters[k], scratch[SCORES, k])
        fetch_rows(span.by_row, first + count, count)
        judge_tile(span, first, count, loss, scratch, sums)
        for k in range(len(gradient)):
            add_tile(span, first, count, shift, scratch[SLOPES, k], gradient[k])
        for k in range(len(curvatures)):
            for i in range(count):
                curvatures[k, first - span.start + i] = scratch[CURVATURES, k, i]


@kernel
def there_and_back(
    span: Any, shift: Any, parameters: Any, factors: Any, scratch: Any, scores: Any, out: Any
) -> None:
    """Add each set of parameters' scores to the (sets, rows of the block) array `scores`.

    Then add Σ factor·score·(x − shift, 1) to `out`. Either half is left out if it has no sets.
    """
    for first in range(span.start, span.stop, span.tile):
        count = min(span.tile, span.stop - first)
        for k in range(len(parameters)):
            score_tile(span, first, count, shift, parameters[k], scratch)
            for i in range(count):
                scores[k, first + i] += scratch[i]
        for k in range(len(out)):
            for i in range(count):
                scratch[i] = factors[first + i] * scores[k, first + i]
            add_tile(span, first, count, shift, scratch, out[k])


@kernel
def write_scores(span: Any, shift: Any, parameters: Any, scratch: Any, out: Any) -> None:
    """Fill the (rows of the span, scores) array `out`."""
    for first in range(span.start, span.stop, span.tile):
        count = min(span.tile, span.stop - first)
        for k in range(len(parameters)):
            score_tile(span, first, count, shift, parameters[k], scratch)
            for i in range(count):
                out[first - span.start + i, k] = scratch[i]
