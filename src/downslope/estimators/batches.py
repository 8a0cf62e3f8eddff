"""`partial_fit`: the road from one batch of X and y to the stream that an estimator keeps."""

from __future__ import annotations

from dataclasses import fields
from functools import cache
from operator import attrgetter, is_
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import sparse

from downslope.errors import CellError, DataError, OptionError
from downslope.estimators.design import Design, Layout, learn_design, match_design
from downslope.estimators.targets import with_weights
from downslope.estimators.watching import in_block_order
from downslope.objective.loss import Loss
from downslope.objective.penalty import Penalty, checked_factors
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows
from downslope.solvers.options import Descent
from downslope.solvers.problem import Problem
from downslope.solvers.textbook.stream import Earlier, Stream

if TYPE_CHECKING:
    from downslope.estimators.base import LinearModel

# What describes a whole fit, and so no longer the model.
_OF_A_WHOLE_FIT = ("history_", "rate_search_", "outliers_", "_result")


def learn_batch(model: LinearModel, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
    """One pass over the batch. If it raises, the model is as it was."""
    descent, is_fitted = _descent(model), hasattr(model, "coef_")
    layout = model._layout if is_fitted else learn_design(X)[0]
    design = match_design(X, layout, type(model).__name__)
    block = with_weights(design.block, sample_weight, offset, may_be_zero=True)
    block, loss = model._with_more_targets(block, y, trains=True)
    weight = block.n_rows if block.weights is None else float(block.weights.sum())
    if not weight:
        return
    stream = model._stream
    try:
        stream = stream or _begin(model, descent, design, block, loss)
        if loss.n_scores != stream.loss.n_scores:
            raise DataError(f"y has {loss.n_scores} columns, but had {stream.loss.n_scores}.")
        if block.n_numbers >= len(stream.slots.blank):
            # The stream began sparse, and keeps no room for dense rows.
            rest = block.target, block.weights, block.offsets
            block = Block(None, None, (), sparse.csr_array(block.numbers), *rest)
        strength, l1_ratio = model._strength(loss, stream.weight + weight)
        l1, l2 = strength * l1_ratio, strength * (1.0 - l1_ratio)
        coef, intercept = stream.learn(block, weight, descent, l1, l2)
    except CellError as error:
        raise design.named(error, layout) from None
    if model._stream is None:
        _adopt(model, stream, layout)
    shape = np.asarray(block.target).shape[1:]
    model.coef_, model.intercept_ = model._shaped(design.to_user_order(coef), intercept, shape)
    model._fitted_loss, model.n_iter_ = stream.fitted_loss, stream.n_batches


def _descent(model: LinearModel) -> Descent:
    """Checking the options costs more than learning from a row, so it is done when one changes."""
    options = _option_getter(cast(Any, type(model)))(model)
    checked = model._checked_options
    if checked is None or not all(map(is_, options, checked[0])):
        descent = model._descent()
        if descent.solver == "normal" or descent.learning_rate == "search":
            raise OptionError(
                "partial_fit sees each row once, so it cannot use solver 'normal' or search for a "
                "learning rate. Leave both at 'auto'."
            )
        Penalty.elastic_net(*model._strength(model._loss(), 1.0), np.ones(1))
        model._checked_options = checked = options, descent
    return checked[1]


@cache
def _option_getter(estimator: Any) -> Any:
    return attrgetter(*(field.name for field in fields(estimator)))


def _begin(
    model: LinearModel, descent: Descent, design: Design, block: Block, loss: Loss
) -> Stream:
    factors = design.to_block_order(checked_factors(model.penalty_factor, block.n_columns))
    penalty = Penalty(factors, factors, bool(model.positive))
    problem = Problem(Rows([block], 1), loss, penalty, bool(model.fit_intercept))
    earlier = None
    if hasattr(model, "coef_"):
        coef = design.to_block_order(np.atleast_2d(model.coef_))
        if len(coef) != loss.n_scores:
            raise DataError(f"y has {loss.n_scores} columns, but had {len(coef)}.")
        parameters = np.column_stack((coef, np.atleast_1d(model.intercept_)))
        seen = model._fitted_rows, model._fitted_weight
        earlier = Earlier(parameters, model._fitted_loss.scale, *seen)
    return Stream.begin(problem, in_block_order(descent, design, problem), earlier)


def _adopt(model: LinearModel, stream: Stream, layout: Layout) -> None:
    for name in _OF_A_WHOLE_FIT:
        model.__dict__.pop(name, None)
    model._keep_layout(layout)
    model._stream, model.converged_, model._fitted_weight = stream, False, np.nan
