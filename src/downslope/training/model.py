"""The public face of training: `train`, `load` and `Model`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.arrays import Floats
from downslope.errors import DataWarning, OptionError
from downslope.solvers.watch import Epoch
from downslope.training.files import check_destination
from downslope.training.fitting.evaluation import evaluate
from downslope.training.model_file import fitted_parts, read_document, task_of, write_model
from downslope.training.options.fit import Options
from downslope.training.options.keywords import errors_worded, worded
from downslope.training.options.whereabouts import table_options
from downslope.training.pipeline import run_training
from downslope.training.predicting.outputs import Columns, Outputs
from downslope.training.predicting.predictions import Predictions
from downslope.training.predicting.predictor import Predictor
from downslope.training.record import Evaluation, Run, Training
from downslope.training.scoring.scores import Scores, defined
from downslope.training.wording.summary import describe_training


def train(
    data: Any,
    target: str | int,
    *,
    callback: Callable[[Epoch], object] | None = None,
    **options: Any,
) -> Model:
    """Train a model on a table: a path, a glob, a data frame or a dictionary of columns.

    `options` are those of `downslope fit`, with underscores for hyphens: `test_size=0`,
    `drop=["id"]`, `penalty="lasso"`, `scale=False`. A textbook solver calls
    `callback` after each epoch, and stops if it returns True.

    Raises:
        DataError: If the table cannot be used.
        OptionError: If an option is unknown or cannot work.
        DivergenceError: If a learning rate that was given is too large.
    """
    with errors_worded():
        predictor, training, run = run_training(
            data, Options.of({"target": target, **options}), callback
        )
    for concern in run.concerns:
        warnings.warn(concern, stacklevel=2)
    return Model(predictor, training, run)


def load(path: str | PathLike[str]) -> Any:
    """Read a model of any kind that its `save`, or a command's `--model`, wrote."""
    return read_document(Path(path), _model_in)


def _model_in(document: dict[str, Any]) -> Shown:
    if (task := task_of(document)) is None:
        return Model(*fitted_parts(document))
    from downslope.training.unlabelled import model_type

    return model_type(task).from_document(document)


class Shown:
    """What every kind of model does with its pages and its outputs."""

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page. An earlier file is replaced whole or not at all."""
        from downslope.report.document import write_report

        write_report(self, Path(path))

    def _repr_html_(self) -> str:
        from downslope.report.notebook import notebook_view

        return notebook_view(self)

    @staticmethod
    def _predicted(predictions: Outputs) -> Columns:
        with errors_worded():
            chunks = list(predictions)
        for note in predictions.notes():
            warnings.warn(worded(note), DataWarning, stacklevel=3)
        return {name: np.concatenate([c[name] for c in chunks]) for name in predictions.names}


class Model(Shown):
    """A trained model with all its preprocessing. Make one with `train` or `load`.

    Methods that take a table match its columns by name, and take the options that say how to read
    a file, such as `sheet` or `day_first`, and `memory` and `scheduler`.

    Attributes:
        predictor: The coefficients as arrays, the preprocessing and the outcome.
        training: Row counts, scores, the penalty, notes and findings.
        run: The options, the solver's history and a sample of predictions. None once loaded.
    """

    def __init__(self, predictor: Predictor, training: Training, run: Run | None = None) -> None:
        self.predictor, self.training, self.run = predictor, training, run

    def __repr__(self) -> str:
        return f"<downslope.Model: {self.predictor.outcome.description}>"

    @property
    def classes(self) -> NDArray[Any] | None:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.predictor.outcome.labels if self.predictor.outcome.classes else None

    @property
    def intercept(self) -> Any:
        """A number, or with three or more classes a dictionary by class."""
        return self._by_class(self.predictor.intercept.tolist())

    @property
    def coefficients(self) -> dict[str, Any]:
        """By feature name, in the file's units; with three or more classes, then by class."""
        names = self.predictor.encoder.names
        return dict(zip(names, map(self._by_class, self.predictor.coef.T.tolist()), strict=True))

    @property
    def converged(self) -> bool:
        return self.training.stop.converged

    @property
    def rows(self) -> dict[str, int]:
        """How many rows went to "train", "validation" and "test", and were "skipped"."""
        return asdict(self.training.rows)

    @property
    def metrics(self) -> dict[str, dict[str, float | None]]:
        """Scores by rows ("train", "test", "validation", "cv") and then by metric."""
        return {part: dict(scores) for part, scores in self.training.scores.items()}

    @property
    def notes(self) -> list[str]:
        """What was decided for the user, then anything to worry about."""
        return list(map(worded, self.training.messages))

    def predict(self, data: Any, **reading: Any) -> NDArray[Any]:
        """One prediction for each row, in order: a number, or the likeliest class."""
        return self._predicted(self.predictions(data, **reading))["prediction"]

    def predict_proba(self, data: Any, **reading: Any) -> Floats:
        """(rows, classes) probabilities."""
        if self.classes is None:
            raise OptionError("This model predicts numbers, not classes: use predict.")
        _, *probabilities = self._predicted(self.predictions(data, **reading)).values()
        return np.column_stack(probabilities)

    def predict_interval(self, data: Any, level: float = 0.95, **reading: Any) -> Floats:
        """(rows, 2) lower and upper ends.

        For least squares they bound a new row's target; for other losses, its mean or the second
        class's probability. Raises OptionError, with the reason, if the model has none.
        """
        columns = self._predicted(self.predictions(data, level, **reading))
        return np.column_stack([columns["lower"], columns["upper"]])

    def predictions(self, data: Any, interval: float | None = None, **reading: Any) -> Predictions:
        """The columns that `downslope predict` writes, to go through a chunk at a time."""
        with errors_worded():
            return Predictions(self.predictor, data, *table_options(reading), interval)

    def inference(self, level: float = 0.95) -> dict[str, Any] | None:
        """Each coefficient's "standard_error", "p_value", "lower" and "upper".

        The result has "intercept" and "coefficients", shaped like those attributes. It is None
        where they would not be valid, and `notes` says why.
        """
        if (estimates := self.predictor.estimates(level)) is None:
            return None
        keys = ("standard_error", "p_value", "lower", "upper")
        parts = (estimates.standard_errors, estimates.p_values, estimates.lower, estimates.upper)
        *features, intercept = (
            self._by_class([dict(zip(keys, map(defined, own), strict=True)) for own in by_score])
            for by_score in np.transpose(parts)
        )
        coefficients = dict(zip(self.predictor.encoder.names, features, strict=True))
        return {"level": level, "intercept": intercept, "coefficients": coefficients}

    def evaluate(self, data: Any, **reading: Any) -> Evaluation:
        """Score the model on a table that has the target. `.scores["r2"]` is one metric."""
        with errors_worded():
            found = evaluate(self.predictor, data, *table_options(reading))[0]
        return replace(found, notes=tuple(map(worded, found.notes)))

    def summary(self, most_features: int = 200) -> str:
        """What `downslope fit` prints. Past `most_features`, those with the largest effect."""
        return describe_training(self.predictor, self.training, self.run, most_features)

    def to_dict(self) -> dict[str, Any]:
        """What `downslope fit --json` prints."""
        outcome, training = self.predictor.outcome, self.training
        curve = self.run.learning_curve if self.run else ()
        search = self.run.result.search if self.run else None
        return {
            "target": outcome.target.name,
            "task": "classification" if outcome.classes else "regression",
            "loss": outcome.loss_name,
            "classes": list(outcome.classes) or None,
            "intercept": self.intercept,
            "coefficients": self.coefficients,
            "inference": self.inference(),
            "penalty": asdict(training.penalty),
            "converged": self.converged,
            "stopped": training.stop.reason,
            "epochs": training.stop.epochs,
            "rows": self.rows,
            **_scores_by_part({"train": None, "test": None} | training.scores),
            "learning_curve": [
                {"rows": p.train.n_rows, "train": dict(p.train), "held_out": dict(p.held_out)}
                for p in curve
            ],
            "rate_search": search and _search_as_dict(search),
            "findings": [asdict(f) | {"columns": list(f.columns)} for f in training.findings],
            "notes": training.messages,
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON. An earlier file is replaced whole or not at all."""
        check_destination(Path(path), self.run.inputs if self.run else ())
        write_model(Path(path), self.predictor, self.training)

    def _by_class(self, values: Sequence[Any]) -> Any:
        if len(values) == 1:
            return values[0]
        return dict(zip(self.predictor.outcome.classes, values, strict=True))


def _search_as_dict(search: Any) -> dict[str, Any]:
    trials = [
        {"rate": trial.rate, "verdict": str(trial.verdict), "loss": defined(trial.final_loss)}
        for trial in search.trials
    ]
    return {"best": search.best, "trials": trials}


def _scores_by_part(parts: dict[str, Scores | None]) -> dict[str, Any]:
    views = {part: scores and scores.to_dict() for part, scores in parts.items()}
    keys = ("metrics", "spread", "baseline", "confusion")
    return {key: {part: view and view[key] for part, view in views.items()} for key in keys}
