"""An estimator's table of coefficients, and the intervals that follow from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.errors import DataError, OptionError
from downslope.estimators.design import Layout, match_design
from downslope.estimators.targets import read_numbers, read_weights
from downslope.objective.formulas import MULTINOMIAL, SQUARED
from downslope.objective.loss import Loss
from downslope.rows.sweeps.predict import predict_scores
from downslope.solvers.inference import Covariance, Withheld
from downslope.training.wording.estimates_table import INTERCEPT, describe_errors, estimates_rows
from downslope.training.wording.text import bullets, number, paragraphs, table

if TYPE_CHECKING:
    from downslope.estimators.base import LinearModel

_MOST_LINES = 200
_COLUMNS = ("coef", "standard_errors", "statistics", "p_values", "lower", "upper")


@dataclass(frozen=True)
class Fit:
    """All that a summary keeps: nothing here grows with the rows."""

    coef: Floats
    intercept: Floats
    found: Covariance | Withheld
    loss: Loss
    layout: Layout
    n_jobs: int | None

    def reordered(self, order: Indices | None) -> Fit:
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

    def __init__(self, model: LinearModel, fit: Fit, level: float) -> None:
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
        design.refuse_unusable_cell(fit.layout)
        scores = predict_scores(block, fit.coef, fit.intercept, fit.n_jobs)
        margins = fit.found.margins(block, self.level, new_target=new_target, n_jobs=fit.n_jobs)
        if block.codes is not None:
            # Nothing is known about a level that training never saw.
            margins[(block.codes < 0).any(axis=1)] = np.nan
        bounds = [fit.loss.mean(scores + side * margins) for side in (-1, 1)]
        lower, upper = (bound[:, 0] if len(fit.coef) == 1 else bound for bound in bounds)
        return lower, upper
