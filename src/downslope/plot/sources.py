"""What a plot needs, from either kind of model: an estimator, or one made by `train`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError, OptionError
from downslope.plot.canvas import literal, rows_note
from downslope.training.fitting.evaluation import evaluate
from downslope.training.model import Model
from downslope.training.options.whereabouts import table_options
from downslope.training.record import Run
from downslope.training.scoring.scores import Scores


@dataclass(frozen=True)
class Judged:
    """Predictions beside what happened. Arrays are as in `PredictedRows`.

    Attributes:
        n_rows: How many rows these stand for.
        part: What those rows are, such as "test".
        scores: Those of all the rows, if they are known.
    """

    actual: Floats
    predicted: Floats
    weights: Floats
    target: str
    classes: tuple[str, ...]
    n_rows: int
    part: str = ""
    scores: Scores | None = None

    def note(self, shown: int | None = None) -> str:
        return rows_note(shown or len(self.actual), self.n_rows, self.part)


def judged(model: Any, X: Any, y: Any, *, classes: bool | None) -> Judged:
    """`classes` says whether the plot needs a classifier, or a regression, or neither."""
    found = _of_model(model, X, y) if isinstance(model, Model) else _of_estimator(model, X, y)
    if classes and not found.classes:
        raise OptionError("This model predicts numbers: use plot.predicted or plot.residuals.")
    if classes is False and found.classes:
        raise OptionError("This model predicts classes: use plot.roc or plot.confusion.")
    return found


def run_of(model: Model) -> Run:
    if model.run is None:
        raise OptionError(
            "A model file keeps no history and no rows. Plot the model that ds.train returns."
        )
    return model.run


def fitted(model: Any) -> Any:
    """The estimator, once it is known to be one of ours and fitted."""
    if not hasattr(model, "_layout"):
        raise OptionError(
            f"This plot needs a fitted Downslope estimator or a model from ds.train, but this "
            f"{type(model).__name__} is neither."
        )
    return model


def require_data(*given: Any) -> None:
    if any(each is None for each in given):
        needed = "X and y" if len(given) > 1 else "X"
        raise OptionError(f"An estimator keeps no rows, so this plot needs {needed} too.")


def classes_of(model: Any) -> tuple[str, ...]:
    if isinstance(model, Model):
        return model.predictor.outcome.classes
    return tuple(map(str, getattr(model, "classes_", ())))


def target_of(model: Any, y: Any, most: int = 22) -> str:
    is_model = isinstance(model, Model)
    name = model.predictor.outcome.target.name if is_model else getattr(y, "name", None)
    return literal(name or "y", most)


def targets(model: Any, y: Any, n_rows: int) -> Floats:
    """An estimator's y as numbers; classes by their position."""
    from downslope.estimators.targets import read_numbers
    from downslope.rows.blocks.block import Block

    if not classes_of(model):
        if np.ndim(model.coef_) == 2 and len(model.coef_) > 1:
            raise DataError("A plot shows one target. Fit the column of y that you want to see.")
        return read_numbers(y, "y", n_rows, several=True).reshape(n_rows)
    block = model._with_more_targets(Block(np.empty((n_rows, 0))), y, trains=False)[0]
    return np.asarray(block.target)


def _of_model(model: Model, table: Any, y: Any) -> Judged:
    if y is not None:
        raise OptionError("A model from ds.train takes one table that holds the target, and no y.")
    if table is None:
        part = "training" if model.training.test is None else "test"
        sample, scores = run_of(model).sample, model.training.test or model.training.train
    else:
        found, sample = evaluate(model.predictor, table, *table_options({}))
        part, scores = "", found.scores
    arrays = sample.actual, sample.predicted, sample.weights
    return Judged(*arrays, target_of(model, y), classes_of(model), scores.n_rows, part, scores)


def _of_estimator(model: Any, X: Any, y: Any) -> Judged:
    fitted(model)
    require_data(X, y)
    predicted = model._fitted_loss.mean(model._scores(X))
    n_rows = len(predicted)
    arrays = targets(model, y, n_rows), predicted, np.ones(n_rows)
    return Judged(*arrays, target_of(model, y), classes_of(model), n_rows)
