"""An estimator's targets, weights and classes, checked on the workers that hold them."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier

from downslope.arrays import Floats
from downslope.estimators.targets import read_labels, require_weight, with_weights
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows

if TYPE_CHECKING:
    from downslope.estimators.base import LinearModel


def labelled_rows(
    model: LinearModel, design: Any, y: Any, weights: Any, offset: Any, *, trains: bool
) -> tuple[Rows, Loss]:
    """`design` is `Partitioned`. Rows that do not `train` have only known classes."""
    checker: LinearModel = portable(model)
    classifies = is_classifier(model)

    def prepare(block: Block, y: Any, sample_weight: Any, offset: Any) -> tuple[Block, Any]:
        block = with_weights(block, sample_weight, offset, may_be_zero=True)
        if not (classifies and trains):
            return checker._with_more_targets(block, y, trains=False)
        labels, codes = read_labels(y, block.n_rows)
        totals = np.bincount(codes, block.weights, len(labels))
        return replace(block, target=codes.astype(np.float64)), (labels, totals)

    blocks, found = design.shelve(prepare, y=y, sample_weight=weights, offset=offset)
    if not (classifies and trains):
        return Rows.of(blocks, model.n_jobs), found[0]
    codes, factors, loss = _classes(model, found)
    is_weighted = model.class_weight is not None

    def recode(block: Block, codes: Floats, factors: Floats) -> Block:
        own = np.asarray(block.target, np.intp)
        if is_weighted:
            weights = factors[own] * (1.0 if block.weights is None else block.weights)
            block = replace(block, weights=weights)
        return replace(block, target=codes[own])

    return Rows.of(blocks.drain().map(recode, codes, factors), model.n_jobs), loss


def _classes(model: LinearModel, found: list[Any]) -> tuple[list[Floats], list[Floats], Loss]:
    """For each block's own labels, their classes and class weights.

    A table with a row for each label of each block has the same classes and shares as the whole.
    """
    labels, totals = zip(*found, strict=True)
    weights = np.concatenate(totals).astype(np.float64)
    require_weight(weights.any())
    summary = Block(np.empty((len(weights), 0)), weights=weights)
    summary, loss = model._with_target(summary, np.concatenate(labels))
    factors = np.asarray(summary.weights) / np.where(weights > 0, weights, 1.0)
    cuts = np.cumsum([len(own) for own in labels[:-1]], dtype=np.intp)
    return np.split(np.asarray(summary.target), cuts), np.split(factors, cuts), loss


def portable(model: Any) -> Any:
    """The model as it is now, without what a worker has no use for."""
    light = copy.copy(model)
    light.callback = light.history_ = light._result = light._stream = None
    return light
