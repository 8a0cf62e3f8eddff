"""Standard errors for a fitted estimator, from the data that it was fitted on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.errors import CellError, DataError, OptionError
from downslope.estimators.design import Layout, learn_design, match_design
from downslope.estimators.targets import read_numbers, read_weights
from downslope.objective.formulas import MULTINOMIAL, SQUARED
from downslope.objective.loss import Floats, Loss
from downslope.rows.block import Block
from downslope.rows.predict import predict_scores
from downslope.rows.rows import LARGEST_CELL
from downslope.rows.select import Indices
from downslope.solvers.dispatch import solve
from downslope.solvers.inference import Covariance, Withheld, check_level, estimate_covariance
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
from downslope.training.estimates_table import INTERCEPT, describe_errors, estimates_rows
from downslope.training.text import bullets, number, paragraphs, table

if TYPE_CHECKING:
    from downslope.estimators.base import LinearModel

_MOST_LINES = 200
_NO_DATA = Withheld("they need the training data: call summary(X, y)")
_NOT_ALL_AT_ONCE = Withheld("training held some rows out, or saw them in batches")
_COLUMNS = ("coef", "standard_errors", "statistics", "p_values", "lower", "upper")


@dataclass(frozen=True)
class _Fit:
    """All that a summary keeps: nothing here grows with the rows."""

    coef: Floats
    intercept: Floats
    found: Covariance | Withheld
    loss: Loss
    layout: Layout
    n_jobs: int | None

    def reordered(self, order: Indices | None) -> _Fit:
        if order is None:
            return self
        found = self.found if isinstance(self.found, Withheld) else self.found.reordered(order)
        return replace(self, coef=self.coef[:, order], found=found)


class Summary:
    """A table of coefficients: print it, or read its columns as arrays.

    Arrays follow `names`, with a first axis if there are several targets or more than two classes.
    All but `coef` are None where they are withheld, and NaN for what was not estimated.

    Attributes:
        names: "(intercept)" if there is one, and then the coefficients.
        coef, standard_errors, statistics, p_values: The statistic is t or z, against 0.
        lower, upper: The confidence intervals, at `level`.
        degrees_of_freedom: Of Student's t; None where the normal distribution applies.
        withheld: Why there are no standard errors, or None if there are.
    """

    standard_errors: Floats | None = None
    statistics: Floats | None = None
    p_values: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    degrees_of_freedom: float | None = None
    withheld: str | None = None

    def __init__(self, model: LinearModel, fit: _Fit, level: float) -> None:
        self._fit, self.level, self._owner = fit, level, type(model).__name__
        self._classes = [str(label) for label in getattr(model, "classes_", ())]
        self._shown = [INTERCEPT] * bool(model.fit_intercept) + list(range(fit.coef.shape[1]))
        self.names = ["(intercept)"] * bool(model.fit_intercept) + model.coef_names_
        self.coef = self._arranged(np.column_stack((fit.coef, fit.intercept)))
        if isinstance(fit.found, Withheld):
            self.withheld = fit.found.reason
            return
        self.degrees_of_freedom = fit.found.degrees_of_freedom
        self._estimates = fit.found.estimates(fit.coef, fit.intercept, level)
        vars(self).update(zip(_COLUMNS, map(self._arranged, self._estimates), strict=True))

    @property
    def covariance(self) -> Floats | None:
        """The coefficients' covariance matrix."""
        found = self._fit.found
        if isinstance(found, Withheld):
            return None
        return self._arranged(found.matrix()[:, self._shown])

    def to_dict(self) -> dict[str, list[Any]]:
        """The table's columns, which `pandas.DataFrame` or `polars.DataFrame` takes as they are."""
        labels = self._score_labels()
        columns: dict[str, list[Any]] = {"name": self.names * len(labels)}
        if len(labels) > 1:
            columns["of"] = [label for label in labels for _ in self.names]
        present = (name for name in _COLUMNS if getattr(self, name) is not None)
        return columns | {name: getattr(self, name).ravel().tolist() for name in present}

    def confidence_interval(self, X: Any, offset: Any = None) -> tuple[Floats, Floats]:
        """Bounds for each row's mean target, or for its probability of the second class."""
        if self._fit.loss.kind == MULTINOMIAL:
            raise OptionError("Intervals for probabilities need two classes.")
        return self._interval(X, offset, None, new_target=False)

    def prediction_interval(
        self, X: Any, offset: Any = None, sample_weight: Any = None
    ) -> tuple[Floats, Floats]:
        """Bounds for each row's own target, if errors are normal. For least squares only.

        Where the fit's weights were precisions, `sample_weight` gives those of the new rows.
        """
        if self._fit.loss.kind != SQUARED:
            raise OptionError(
                f"Prediction intervals are for least squares, not {self._fit.loss.name} loss. "
                "`confidence_interval` bounds the mean."
            )
        found = self._fit.found
        if (
            isinstance(found, Covariance)
            and found.weights == "precisions"
            and sample_weight is None
        ):
            raise OptionError(
                "The fit's weights say how precise each row is, so pass the new rows' "
                "sample_weight too."
            )
        return self._interval(X, offset, sample_weight, new_target=True)

    def __repr__(self) -> str:
        fit, labels = self._fit, self._score_labels()
        notes = describe_errors(fit.found, fit.loss, "robust=True")
        if fit.layout.levels and not self.withheld:
            notes.append("A category's levels are measured against the one with no standard error.")
        if fit.loss.kind == MULTINOMIAL:
            notes.append("Each coefficient is measured against its mean over the classes.")
        if len(self.names) > _MOST_LINES:
            notes.append(
                f"These are the first {_MOST_LINES} of {len(self.names):,}: see to_dict()."
            )
        titles = [f"{self._owner}: coefficients{label and ' for '}{label}" for label in labels]
        tables = ([title, *self._table(k)] for k, title in enumerate(titles))
        return paragraphs(*tables, bullets("Notes", notes))

    def _table(self, score: int) -> list[str]:
        names = self.names[:_MOST_LINES]
        if not self.withheld:
            shown = self._shown[:_MOST_LINES]
            return table(estimates_rows(names, shown, self._estimates, self.level, score))
        values = map(number, np.atleast_2d(self.coef)[score])
        return table([["", "coefficient"], *map(list, zip(names, values, strict=False))])

    def _score_labels(self) -> list[str]:
        n_scores = len(self._fit.coef)
        if len(self._classes) == 2:
            return [f"the log odds of {self._classes[1]}"]
        return self._classes or [f"target {k}" if n_scores > 1 else "" for k in range(n_scores)]

    def _arranged(self, by_score: Floats) -> Floats:
        return by_score[0][..., self._shown] if len(by_score) == 1 else by_score[..., self._shown]

    def _interval(
        self, X: Any, offset: Any, sample_weight: Any, *, new_target: bool
    ) -> tuple[Floats, Floats]:
        design = match_design(X, self._fit.layout, self._owner)
        fit = self._fit.reordered(design.order)
        if isinstance(fit.found, Withheld):
            raise DataError(f"There are no intervals, because {fit.found.reason}.")
        block, n_rows = design.block, design.block.n_rows
        offsets = None if offset is None else read_numbers(offset, "offset", n_rows)
        block = replace(block, offsets=offsets, weights=read_weights(sample_weight, n_rows))
        if cell := block.first_cell_beyond(LARGEST_CELL):
            raise design.named(CellError(*cell), fit.layout)
        scores = predict_scores(block, fit.coef, fit.intercept, fit.n_jobs)
        margins = fit.found.margins(block, self.level, new_target=new_target, n_jobs=fit.n_jobs)
        if block.codes is not None:
            # Nothing is known about a level that training never saw.
            margins[(block.codes < 0).any(axis=1)] = np.nan
        bounds = [fit.loss.mean(scores + side * margins) for side in (-1, 1)]
        lower, upper = (bound[:, 0] if len(fit.coef) == 1 else bound for bound in bounds)
        return lower, upper


def summarise(
    model: LinearModel,
    data: tuple[Any, Any, Any, Any],
    robust: bool,
    level: float,
    counts: bool | None,
) -> Summary:
    """`data` is X, y, sample_weight and offset."""
    check_level(level)
    coef = np.atleast_2d(model.coef_).copy()
    intercept = np.array(model.intercept_, dtype=np.float64, ndmin=1)
    fit = _Fit(coef, intercept, _NO_DATA, model._fitted_loss, model._layout, model.n_jobs)
    if all(part is None for part in data):
        return Summary(model, fit, level)
    design = match_design(data[0], fit.layout, type(model).__name__)
    if not design.is_partitioned and design.block.sparse is not None:
        design = learn_design(data[0])[1]  # Fitting stores some sparse columns densely.
    problem = model._problem(design, *data[1:])
    # Class weights are never counts of rows, even if they are whole numbers.
    counts = counts if getattr(model, "class_weight", None) is None else False
    try:
        fit = _with_errors(model, problem, fit.reordered(design.order), robust, counts)
    except CellError as error:
        raise design.named(error, fit.layout) from None
    as_given = None if design.order is None else np.argsort(design.order)
    return Summary(model, fit.reordered(as_given), level)


def _with_errors(
    model: LinearModel, problem: Problem, fit: _Fit, robust: bool, counts: bool | None
) -> _Fit:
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
