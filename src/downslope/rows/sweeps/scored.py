"""Sweeps that need each row's target and score together, which the fused pass does not keep."""

from __future__ import annotations

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import MULTINOMIAL
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.passes import write_scores
from downslope.rows.sweeps.many import product_tiles
from downslope.rows.sweeps.second_moments import Weighting
from downslope.rows.sweeps.sweep import Sweeper

# Takes (rows, targets) targets, (rows, scores) scores and row weights; gives (sets, rows).
OfRows = Callable[[Floats, Floats, Floats], Floats]
# Takes (rows, targets) targets and (rows, models, scores) scores; gives (rows, models, ...).
Measure = Callable[[Floats, Floats], Floats]


def by_formula(formula: OfRows, shift: Floats, parameters: Floats) -> Weighting:
    """Give each row what `formula` makes of it; a row of weight 0 gets 0, even if it overflows."""

    def weigh(span: Span) -> Floats:
        scores = np.empty((span.stop - span.start, len(parameters)))
        write_scores(span, shift, parameters, np.empty(span.tile), scores)
        weights = span.row_weights()
        with np.errstate(all="ignore"):
            found = formula(span.target[span.start : span.stop], scores, weights)
        return np.where(weights > 0, found, 0.0)

    return weigh


def sums(rows: Sweeper, weigh: Weighting) -> Floats:
    """Each set's sum over the rows."""
    return np.asarray(sum(rows.each(lambda span: weigh(span).sum(axis=1))))


def count_rows(rows: Sweeper) -> tuple[int, bool]:
    """How many rows carry weight, and whether every weight is a whole number."""

    def visit(block: Block) -> tuple[int, bool]:
        if (weights := block.weights) is None:
            return block.n_rows, True
        return int(np.count_nonzero(weights)), bool((weights == np.rint(weights)).all())

    counts, whole = zip(*rows.by_block(visit), strict=True)
    return sum(counts), all(whole)


@singledispatch
def mean_of(rows: Sweeper, measure: Measure, shift: Floats, models: Floats) -> Floats:
    """The weighted mean of `measure` for several (models, scores, columns + 1), in one pass."""
    vectors = np.ascontiguousarray(models.reshape(-1, models.shape[-1]).T)

    def visit(span: Span) -> Floats:
        total = np.zeros(())
        with np.errstate(over="ignore", invalid="ignore"):
            for here, scores in product_tiles(span, shift, vectors):
                if len(span.offsets):
                    scores += span.offsets[here, None]
                weights = span.weights[here] if len(span.weights) else np.ones(len(scores))
                by_model = scores.reshape(-1, *models.shape[:2])
                total = total + weighted_sum(measure(span.target[here], by_model), weights)
        return total

    return np.asarray(sum(rows.each(visit)) / rows.total_weight)


def weighted_sum(values: Floats, weights: Floats) -> Floats:
    """Over the first axis. A row of weight 0 adds nothing, even if its values have overflowed."""
    values[weights == 0] = 0
    return np.tensordot(weights, values, 1)


def row_losses(loss: Loss, target: Floats, scores: Floats) -> Floats:
    """(rows, models) losses of (rows, models, scores) scores."""
    if loss.kind == MULTINOMIAL:
        own = np.take_along_axis(scores, target[:, None].astype(np.intp), axis=2)
        return np.asarray(np.logaddexp.reduce(scores - own, axis=2))
    values = loss.values(np.broadcast_to(target[:, None], scores.shape), scores)
    return np.asarray(values.reshape(scores.shape).sum(axis=2))
