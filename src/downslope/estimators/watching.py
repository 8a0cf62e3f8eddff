"""What an estimator hands to a solver: validation rows, a callback and a start."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Floats
from downslope.checks import is_share
from downslope.errors import DataError, OptionError
from downslope.estimators.design import Design
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import Block
from downslope.rows.rows import Rows
from downslope.rows.sweeps.scored import count_rows
from downslope.solvers.options import Descent
from downslope.solvers.problem import Problem
from downslope.solvers.result import History, Result, Status

if TYPE_CHECKING:
    from downslope.estimators.base import LinearModel

DEFAULT_SHARE = 0.1


def check_share(share: Any) -> None:
    if share is not None and not is_share(share):
        raise OptionError(f"validation_fraction must lie between 0 and 1, not {share!r}.")


def hold_out(rows: Rows, loss: Loss, share: float, seed: int) -> tuple[Rows, Rows]:
    """The training rows and the validation rows.

    The split is made of weights, not copies. Each class of each block is split apart, and keeps
    a row.
    """

    def side(block: Block, number: int, held: bool) -> Floats:
        weights = block.row_weights()
        order = np.random.default_rng(seed + number).permutation(np.flatnonzero(weights))
        groups = [order]
        if loss.classifies:
            labels = np.asarray(block.target)[order]
            groups = [order[labels == label] for label in np.unique(labels)]
        is_held = np.zeros(block.n_rows, dtype=bool)
        for group in groups:
            is_held[group[: min(len(group) - 1, round(share * len(group)))]] = True
        return np.asarray(weights * (is_held == held))

    numbers = range(len(rows.outlines))
    training, validation = (rows.reweighed(partial(side, held=h), numbers) for h in (False, True))
    if not validation.total_weight:
        raise DataError(
            f"A validation_fraction of {share:g} holds out none of the {count_rows(rows)[0]:,} "
            "rows. Raise it, or pass X_val and y_val."
        )
    return training, validation


def in_block_order(descent: Descent, design: Design, problem: Problem) -> Descent:
    """The options, with a start that was given in the order of `coef_` rearranged."""
    if design.order is None or isinstance(descent.init, str):
        return descent
    from downslope.solvers.textbook.start import given_start

    start = given_start(descent, problem.shape, problem.fit_intercept)
    start[:, :-1] = design.to_block_order(start[:, :-1])
    return replace(descent, init=(start if problem.fit_intercept else start[:, :-1]).tolist())


def in_user_order(callback: Any, design: Design) -> Any:
    """The callback, told the coefficients in the order of `coef_`."""
    if callback is None or design.order is None:
        return callback
    return lambda epoch: callback(epoch._replace(coef=design.to_user_order(epoch.coef)))


def warm_start(model: LinearModel, problem: Problem, design: Design) -> Result | None:
    """The last fit, with its state unless `coef_` has been changed since."""
    if not hasattr(model, "coef_"):
        return None
    coef, intercept = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    if coef.shape != (shape := (problem.loss.n_scores, problem.rows.n_columns)):
        raise DataError(
            f"warm_start needs data shaped like the last fit's, whose coef_ has shape "
            f"{coef.shape}, but this calls for {shape}."
        )
    coef, last = design.to_block_order(coef), model._result
    if last and np.array_equal(last.coef, coef) and np.array_equal(last.intercept, intercept):
        return last
    loss = model._fitted_loss
    return Result(coef, intercept, loss, Status.STOPPED, np.nan, History.empty())
