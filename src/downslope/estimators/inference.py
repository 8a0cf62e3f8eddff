"""Standard errors for a fitted estimator, from the data that it was fitted on."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.estimators.design import learn_design, match_design
from downslope.estimators.summary import Fit, Summary
from downslope.rows.blocks.block import Block
from downslope.solvers.dispatch import solve
from downslope.solvers.inference import Withheld, check_level, estimate_covariance
from downslope.solvers.inference.validity import (
    UNFINISHED,
    WIDEST_GAP,
    against_problem,
    against_result,
    is_negligible,
)
from downslope.solvers.options import Descent
from downslope.solvers.paths.path import Stop
from downslope.solvers.problem import Problem

if TYPE_CHECKING:
    from downslope.estimators.base import LinearModel

_NO_DATA = Withheld("they need the training data: call summary(X, y)")
_NOT_ALL_AT_ONCE = Withheld("training held some rows out, or saw them in batches")


def summarise(
    model: LinearModel,
    data: tuple[Any, Any, Any, Any],
    robust: bool | None,
    level: float,
    counts: bool | None,
) -> Summary:
    """`data` is X, y, sample_weight and offset."""
    check_level(level)
    coef = np.atleast_2d(model.coef_).copy()
    intercept = np.array(model.intercept_, dtype=np.float64, ndmin=1)
    fit = Fit(coef, intercept, _NO_DATA, model._fitted_loss, model._layout, model.n_jobs)
    if all(part is None for part in data):
        return Summary(model, fit, level)
    design = match_design(data[0], fit.layout, type(model).__name__)
    if not design.is_partitioned and design.block.sparse is not None:
        design = learn_design(data[0])[1]  # Fitting stores some sparse columns densely.
    problem = model._problem(design, *data[1:])
    # Class weights are never counts of rows, even if they are whole numbers.
    counts = counts if getattr(model, "class_weight", None) is None else False
    with design.naming_cells(fit.layout):
        fit = _with_errors(model, problem, fit.reordered(design.order), robust, counts)
    as_given = None if design.order is None else np.argsort(design.order)
    return Summary(model, fit.reordered(as_given), level)


def _with_errors(
    model: LinearModel, problem: Problem, fit: Fit, robust: bool | None, counts: bool | None
) -> Fit:
    """The fit polished and with its covariance, or as it is and with the reason it has none."""
    saw_part = model.early_stopping or model.validation_fraction or model._stream is not None
    if withheld := against_problem(problem) or (_NOT_ALL_AT_ONCE if saw_part else None):
        return replace(fit, found=withheld)
    is_same_weight = np.isclose(problem.rows.total_weight, model._fitted_weight, 1e-9, 0)
    if problem.loss.n_scores != len(fit.coef) or not is_same_weight:
        raise _other_data()
    parameters = problem.from_user(fit.coef, fit.intercept)
    problem, parameters = _with_reference_levels(problem, parameters)
    start = Stop(np.arange(fit.coef.shape[1]), parameters, problem.loss).as_result(problem)
    optimum = solve(problem, Descent(), start if model.converged_ else None, polish=True)
    least = problem.at(problem.from_user(optimum.coef, optimum.intercept))
    if is_negligible(problem, least, problem.at(parameters).value - least.value):
        found = estimate_covariance(problem, optimum, robust=robust, counts=counts)
    elif model.converged_ and not model._descent().is_textbook and (model.tol or 0) <= WIDEST_GAP:
        raise _other_data()
    else:
        found = against_result(optimum) or UNFINISHED
    if isinstance(found, Withheld):
        return replace(fit, found=found)
    return replace(fit, coef=optimum.coef, intercept=optimum.intercept, found=found)


def _other_data() -> DataError:
    return DataError(
        "The model is not the optimum for this data. Pass `summary` the same X, y, sample_weight "
        "and offset as `fit`, or fit again if they or the parameters have changed."
    )


def _with_reference_levels(problem: Problem, parameters: Floats) -> tuple[Problem, Floats]:
    """The same model with each category's first level at 0, which makes the others unique."""
    rows = problem.rows
    if not rows.levels:
        return problem, parameters
    edges, is_present = np.cumsum((rows.n_numbers, *rows.levels)), rows.moments()[0] > 0
    # Without an intercept, the first category's levels take its place.
    carrier = slice(-1, None) if problem.fit_intercept else slice(edges[0], edges[1])
    firsts = np.full(len(rows.levels), -1, np.int32)
    for j in range(not problem.fit_intercept, len(rows.levels)):
        firsts[j] = is_present[edges[j] : edges[j + 1]].argmax()
        reference = parameters[:, [edges[j] + firsts[j]]]
        parameters[:, edges[j] : edges[j + 1]] -= reference
        parameters[:, carrier] += reference

    def recode(block: Block) -> Block:
        codes = np.asarray(block.codes)
        return replace(block, codes=np.where(codes == firsts, np.int32(-1), codes))

    return replace(problem, rows=rows.derived(recode)), parameters
