"""A model and its scores as plain text, the same in Python and on the command line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from downslope.solvers import Result
from downslope.tables.names import counted, listed
from downslope.training.estimates_table import INTERCEPT, estimates_table
from downslope.training.predictor import Predictor
from downslope.training.record import CurvePoint, Evaluation, Run, Training
from downslope.training.scores import Metric, Scores, defined
from downslope.training.text import bullets, number, paragraphs, table

_LEVEL = 0.95
_MOST_EQUATION_TERMS = 3
_MOST_CLASSES_SHOWN = 10
_METRIC_NAMES = {"r2": "R²", "f1": "F1", "pinball": "pinball loss"}
_METRIC_NAMES |= {name: name.upper() for name in ("rmse", "mae", "mse", "auc")}
_SHARES = ("r2", "auc", "accuracy", "precision", "recall", "f1", "deviance_explained")
_PARTS = {"test": "Test", "cv": "Cross-validated", "validation": "Validation", "train": "Training"}


def describe_training(
    predictor: Predictor, training: Training, run: Run | None, most_features: int
) -> str:
    rows, stop = training.rows, training.stop
    part = next(name for name in _PARTS if name in training.scores)
    task = predictor.outcome.description
    validation = f"{rows.validation:,} validation, " if rows.validation else ""
    return paragraphs(
        [
            task[0].upper() + task[1:],
            _score_line(_PARTS[part], training.scores[part], training.leaks),
            f"Rows: {rows.train:,} train, {validation}{rows.test:,} test, {rows.skipped:,} skipped",
            f"Training {stop.reason} ({counted(stop.epochs, 'epoch')}).",
        ],
        _equation(predictor),
        _coefficient_table(predictor, most_features),
        _score_table(training.scores, part),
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
        _score_table({"score": found.scores}, "score"),
        _confusion(found.scores, predictor.outcome.classes, "scored"),
        bullets("Notes", found.notes),
    )


def _score_line(part: str, scores: Scores, leaks: Sequence[str]) -> str:
    metric = next((m for m in scores.metrics if m.value is not None), scores.metrics[0])
    line = f"{part} {_name(metric)} {_with_spread(metric)}".strip()
    line += f" (baseline {_value(metric.name, metric.baseline)})"
    if leaks:
        line += f", but {listed(leaks, 8)} give{'s' * (len(leaks) == 1)} the target away"
    return line


def _name(metric: Metric) -> str:
    return _METRIC_NAMES.get(metric.name, metric.name.replace("_", " "))


def _value(name: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:z.3f}" if name in _SHARES and abs(value) < 1e3 else number(value, 4)


def _with_spread(metric: Metric) -> str:
    if metric.value is None or metric.spread is None:
        return _value(metric.name, metric.value)
    if metric.name in _SHARES:
        spread = _value(metric.name, metric.spread)
    else:
        spread = number(float(f"{metric.spread:.2g}"))
    return f"{_value(metric.name, metric.value)} ± {spread}"


def _predicted(predictor: Predictor) -> str:
    """What the sum of the terms equals."""
    outcome, name = predictor.outcome, predictor.outcome.target.name
    if outcome.classes:
        return f"log odds of {name} = {outcome.classes[-1]}"
    if outcome.exposure:
        return f"log({name} / {outcome.exposure.name})"
    if outcome.log_shift is not None or outcome.loss.has_log_link:
        return f"log({name} + 1)" if outcome.log_shift else f"log({name})"
    return name


def _equation(predictor: Predictor) -> list[str]:
    names = predictor.encoder.names
    if predictor.outcome.classes or len(names) > _MOST_EQUATION_TERMS:
        return []
    values, factors = [*predictor.coef[0], predictor.intercept[0]], [f" * {n}" for n in names]
    terms = (
        f"{'-' if value < 0 else '+'} {number(abs(value))}{factor}"
        for value, factor in zip(values, [*factors, ""], strict=True)
    )
    return [f"  {_predicted(predictor)} = {' '.join(terms).removeprefix('+ ')}"]


def _coefficient_table(predictor: Predictor, most: int) -> list[str]:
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
    lines = [f"Coefficients for {'each class' if classes else _predicted(predictor)}{which}"]
    if (estimates := predictor.estimates(_LEVEL)) is None:
        values = np.column_stack([coef, predictor.intercept])[:_MOST_CLASSES_SHOWN, shown].T
        body = [[label, *map(number, row)] for label, row in zip(labels, values, strict=True)]
        return [*lines, *table([["", *(classes or ["coefficient"])], *body])]
    for score, heading in enumerate([[f"  {label}:"] for label in classes] or [[]]):
        lines += [*heading, *estimates_table(labels, shown, estimates, _LEVEL, score)]
    return lines


def _score_table(parts: Mapping[str, Scores], main: str) -> list[str]:
    body = [
        [
            _name(metric),
            *(_with_spread(scores.metrics[i]) for scores in parts.values()),
            _value(metric.name, metric.baseline),
        ]
        for i, metric in enumerate(parts[main].metrics)
    ]
    meanings = ["a standard error"] * bool(parts.keys() - {"train", "cv"})
    meanings += ["for cv, the folds' standard deviation"] * ("cv" in parts)
    title = f"Scores (± is {'; '.join(meanings)})" if meanings else "Scores"
    return [title, *table([["", *parts, "baseline"], *body])]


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
        [f"{p.train.n_rows:,} rows", *(_with_spread(s.metrics[0]) for s in (p.train, p.held_out))]
        for p in curve
    ]
    title = f"Learning curve ({_name(curve[0].train.metrics[0])})"
    return [title, *table([["", "train", "held out"], *body])]


def _rate_search(result: Result | None) -> list[str]:
    if result is None or result.search is None:
        return []
    body = [
        [number(trial.rate, 3), _value("loss", defined(trial.final_loss)), str(trial.verdict)]
        for trial in result.search.trials
    ]
    title = f"Learning-rate search (chose {number(result.search.best, 3)})"
    return [title, *table([["rate", "loss", "verdict"], *body])]
