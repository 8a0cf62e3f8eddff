"""A model and its scores as plain text, the same in Python and on the command line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from downslope.phrases import counted, listed
from downslope.solvers import Result
from downslope.training.predicting.predictor import Predictor
from downslope.training.record import CurvePoint, Evaluation, Run, Training
from downslope.training.scoring.scores import Metric, Scores, defined
from downslope.training.wording.estimates_table import INTERCEPT, estimates_rows
from downslope.training.wording.text import bullets, number, paragraphs, table, table_with_prose

_LEVEL = 0.95
_MOST_EQUATION_TERMS = 3
_MOST_CLASSES_SHOWN = 10
_METRIC_NAMES = {"r2": "R²", "f1": "F1", "pinball": "pinball loss"}
_METRIC_NAMES |= {name: name.upper() for name in ("rmse", "mae", "mse", "auc")}
_SHARES = ("r2", "auc", "accuracy", "precision", "recall", "f1", "deviance_explained")
PARTS = {"test": "Test", "cv": "Cross-validated", "validation": "Validation", "train": "Training"}


class Listing(NamedTuple):
    """Tables under one title, each by its heading. A table's first row names its columns."""

    title: str
    tables: dict[str, list[list[str]]]
    ends_in_prose: bool = False

    def lines(self) -> list[str]:
        lines, laid_out = [self.title], table_with_prose if self.ends_in_prose else table
        for heading, rows in self.tables.items():
            lines += [f"  {heading}:"] * (len(self.tables) > 1) + laid_out(rows)
        return lines


def main_part(training: Training) -> str:
    """The rows whose scores say most about unseen ones."""
    return next(name for name in PARTS if name in training.scores)


def leading_metric(scores: Scores) -> Metric:
    return next((m for m in scores.metrics if m.value is not None), scores.metrics[0])


def describe_training(
    predictor: Predictor, training: Training, run: Run | None, most_features: int
) -> str:
    rows, stop = training.rows, training.stop
    part = main_part(training)
    task = predictor.outcome.description
    validation = f"{rows.validation:,} validation, " if rows.validation else ""
    return paragraphs(
        [
            task[0].upper() + task[1:],
            _score_line(PARTS[part], training.scores[part], training.leaks),
            f"Rows: {rows.train:,} train, {validation}{rows.test:,} test, {rows.skipped:,} skipped",
            f"Training {stop.reason} ({counted(stop.epochs, 'epoch')}).",
        ],
        equation(predictor),
        coefficient_table(predictor, most_features).lines(),
        score_table(training.scores, part).lines(),
        _confusion(training.scores[part], predictor.outcome.classes, part),
        _learning_curve(run.learning_curve if run else ()),
        _rate_search(run.result if run else None),
        bullets("Warnings", [finding.message for finding in training.findings]),
        bullets("Notes", training.notes),
    )


def describe_evaluation(predictor: Predictor, training: Training, found: Evaluation) -> str:
    return paragraphs(
        [
            _score_line("", found.scores, training.leaks),
            f"Rows: {found.scores.n_rows:,} scored, {found.skipped:,} skipped",
        ],
        score_table({"score": found.scores}, "score").lines(),
        _confusion(found.scores, predictor.outcome.classes, "scored"),
        bullets("Notes", found.notes),
    )


def _score_line(part: str, scores: Scores, leaks: Sequence[str]) -> str:
    metric = leading_metric(scores)
    line = f"{part} {metric_name(metric)} {with_spread(metric)}".strip()
    line += f" (baseline {metric_value(metric.name, metric.baseline)})"
    if leaks:
        line += f", but {listed(leaks, 8)} give{'s' * (len(leaks) == 1)} the target away"
    return line


def metric_name(metric: Metric) -> str:
    return _METRIC_NAMES.get(metric.name, metric.name.replace("_", " "))


def metric_value(name: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:z.3f}" if name in _SHARES and abs(value) < 1e3 else number(value, 4)


def with_spread(metric: Metric) -> str:
    if metric.value is None or metric.spread is None:
        return metric_value(metric.name, metric.value)
    if metric.name in _SHARES:
        spread = metric_value(metric.name, metric.spread)
    else:
        spread = number(float(f"{metric.spread:.2g}"))
    return f"{metric_value(metric.name, metric.value)} ± {spread}"


def linear_side(predictor: Predictor) -> str:
    """What the sum of the terms equals."""
    outcome, name = predictor.outcome, predictor.outcome.target.name
    if outcome.classes:
        return f"log odds of {name} = {outcome.classes[-1]}"
    if outcome.exposure:
        return f"log({name} / {outcome.exposure.name})"
    if outcome.log_shift is not None or outcome.loss.has_log_link:
        return f"log({name} + 1)" if outcome.log_shift else f"log({name})"
    return name


def equation(predictor: Predictor) -> list[str]:
    names = predictor.encoder.names
    if predictor.outcome.classes or len(names) > _MOST_EQUATION_TERMS:
        return []
    values, factors = [*predictor.coef[0], predictor.intercept[0]], [f" * {n}" for n in names]
    terms = (
        f"{'-' if value < 0 else '+'} {number(abs(value))}{factor}"
        for value, factor in zip(values, [*factors, ""], strict=True)
    )
    return [f"  {linear_side(predictor)} = {' '.join(terms).removeprefix('+ ')}"]


def coefficient_table(predictor: Predictor, most: int) -> Listing:
    names, coef = predictor.encoder.names, predictor.coef
    shown, which = list(range(len(names))), ""
    if len(names) > most:
        effects = np.abs(coef).max(axis=0) * predictor.spreads
        shown = np.argsort(-effects, kind="stable")[:most].tolist()
        which = f": the {most} of {len(names):,} with the largest effect"
    labels, shown = ["(intercept)", *(names[j] for j in shown)], [INTERCEPT, *shown]
    classes = predictor.outcome.classes[:_MOST_CLASSES_SHOWN] if len(coef) > 1 else ()
    if len(coef) > _MOST_CLASSES_SHOWN:
        which += f" (the first {_MOST_CLASSES_SHOWN} classes)"
    title = f"Coefficients for {'each class' if classes else linear_side(predictor)}{which}"
    if (estimates := predictor.estimates(_LEVEL)) is None:
        values = np.column_stack([coef, predictor.intercept])[:_MOST_CLASSES_SHOWN, shown].T
        body = [[label, *map(number, row)] for label, row in zip(labels, values, strict=True)]
        return Listing(title, {"": [["", *(classes or ["coefficient"])], *body]})
    headings = enumerate(classes or [""])
    return Listing(
        title, {name: estimates_rows(labels, shown, estimates, _LEVEL, k) for k, name in headings}
    )


def score_table(parts: Mapping[str, Scores], main: str) -> Listing:
    body = [
        [
            metric_name(metric),
            *(with_spread(scores.metrics[i]) for scores in parts.values()),
            metric_value(metric.name, metric.baseline),
        ]
        for i, metric in enumerate(parts[main].metrics)
    ]
    meanings = ["a standard error"] * bool(parts.keys() - {"train", "cv"})
    meanings += ["for cv, the folds' standard deviation"] * ("cv" in parts)
    title = f"Scores (± is {'; '.join(meanings)})" if meanings else "Scores"
    return Listing(title, {"": [["", *parts, "baseline"], *body]})


def _confusion(scores: Scores, classes: Sequence[str], part: str) -> list[str]:
    if not 0 < len(classes) <= _MOST_CLASSES_SHOWN:
        return []
    body = [[c, *map(number, row)] for c, row in zip(classes, scores.confusion, strict=True)]
    title = f"Confusion matrix ({part} rows; actual down, predicted across)"
    return [title, *table([["", *classes], *body])]


def _learning_curve(curve: Sequence[CurvePoint]) -> list[str]:
    if not curve:
        return []
    body = [
        [f"{p.train.n_rows:,} rows", *(with_spread(s.metrics[0]) for s in (p.train, p.held_out))]
        for p in curve
    ]
    title = f"Learning curve ({metric_name(curve[0].train.metrics[0])})"
    return [title, *table([["", "train", "held out"], *body])]


def _rate_search(result: Result | None) -> list[str]:
    if result is None or result.search is None:
        return []
    body = [
        [number(trial.rate, 3), metric_value("loss", defined(trial.final_loss)), str(trial.verdict)]
        for trial in result.search.trials
    ]
    title = f"Learning-rate search (chose {number(result.search.best, 3)})"
    return [title, *table([["rate", "loss", "verdict"], *body])]
