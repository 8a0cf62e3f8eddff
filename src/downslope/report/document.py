"""The report on a model, or on a run that diverged."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from downslope import plot
from downslope.errors import DivergenceError
from downslope.phrases import counted
from downslope.plot.canvas import axes, labelled, legend, log_scale
from downslope.plot.effects import draw_effect
from downslope.plot.palette import BLUE, RED
from downslope.report.answer import answer, swing
from downslope.report.command import reproduction
from downslope.report.figures import Picture, picture
from downslope.report.page import render
from downslope.training.files import check_destination, replacing
from downslope.training.model import Model, Shown
from downslope.training.options.fit import Options
from downslope.training.predicting.effects import Effect, Effects
from downslope.training.record import Run
from downslope.training.wording.summary import coefficient_table, equation, main_part, score_table

# These bound the page's size and the time to make it, whatever the table.
_MOST_RANKED, _MOST_CURVES, _DOTS_A_CURVE = 10, 4, 500
_MOST_COEFFICIENTS, MOST_COLUMNS, MOST_NOTES = 400, 500, 200


class Driver(NamedTuple):
    """A column that matters. `share` compares its strength with the strongest one's."""

    column: str
    share: float
    swing: str


def write_report(model: Shown, path: Path) -> None:
    if not isinstance(model, Model):
        from downslope.report.unlabelled import write_unlabelled

        write_unlabelled(model, path)
        return
    check_destination(path, model.run.inputs if model.run else ())
    predictor, training, run = model.predictor, model.training, model.run
    drivers, curves = _drivers(model, run) if run else ([], [])
    most = max(10, _MOST_COEFFICIENTS // len(predictor.coef))
    page = render(
        "report.html",
        answer=answer(model),
        outcome=predictor.outcome,
        training=training,
        epochs=counted(training.stop.epochs, "epoch"),
        drivers=drivers,
        equation=equation(predictor),
        effects=_effect_pictures(model, curves),
        coefficients=coefficient_table(predictor, most),
        n_coefficients=predictor.coef.size,
        course=_training_pictures(model, run) if run else [],
        scores=score_table(training.scores, main_part(training)),
        diagnostics=_diagnostic_pictures(model),
        columns=_treatments(model),
        most_columns=MOST_COLUMNS,
        most_notes=MOST_NOTES,
        command=run and reproduction(run.source, run.options),
    )
    with replacing(path) as file:
        file.write(page)


def write_divergence(
    error: DivergenceError, source: Sequence[str], options: Options, path: Path
) -> None:
    """`path` must have passed `check_destination`."""
    pictures = []
    if error.history is not None and len(error.history):
        pictures.append(picture("A sound run's loss falls. This one grew.", plot.loss, error))
        if error.stable_rate:
            caption = "Past the limit, each step lands farther from the optimum than it began."
            pictures.append(picture(caption, _rates, error.history.step[-1], error.stable_rate))
    page = render(
        "diverged.html",
        target=str(options.goal.target),
        message=str(error),
        pictures=pictures,
        is_scaled=options.descent.scale,
        command=reproduction(source, options),
    )
    with replacing(path) as file:
        file.write(page)


def _rates(used: float, stable: float, ax: Axes) -> None:
    low, high = min(used, stable) / 10, max(used, stable) * 10
    axes(ax).axvspan(low, stable, color=BLUE, alpha=0.2, label=f"stable: up to {stable:.3g}")
    ax.axvline(used, color=RED, linewidth=3, label=f"used: {used:g}")
    ax.set(xlim=(low, high), yticks=[])
    log_scale(ax, "x")
    legend(ax, loc="upper left")
    labelled(ax, "The rate and its limit", "learning rate (log scale)", "")


def _drivers(model: Model, run: Run) -> tuple[list[Driver], list[Effect]]:
    effects, drivers, curves = Effects(model.predictor, run.examples), [], []
    ranked = [(name, size) for name, size in effects.strengths().items() if size > 0]
    for name, strength in ranked[:_MOST_RANKED]:
        change = "many features: see the coefficients"
        if effects.has_curve(name):
            curves.append(effects.of(name))
            change = swing(curves[-1], model.predictor.outcome.classes)
        drivers.append(Driver(name, strength / ranked[0][1], change))
    return drivers, curves[:_MOST_CURVES]


def _effect_pictures(model: Model, curves: list[Effect]) -> list[Picture]:
    if curves and len(model.predictor.encoder.columns) == 1:
        return [picture(_effect_caption(curves[0], "training rows"), plot.fitted_line, model)]
    rows = "training rows, less what the other columns explain"
    pictures = [
        picture(_effect_caption(c, rows), draw_effect, c, model, None, most_dots=_DOTS_A_CURVE)
        for c in curves
    ]
    if len(pictures) < _MOST_CURVES and len(model.predictor.spreads) > max(1, len(pictures)):
        caption = "How far one standard deviation of each feature moves the score."
        pictures.append(picture(caption, plot.coefficients, model, most=10))
    return pictures


def _effect_caption(effect: Effect, rows: str) -> str:
    if effect.levels:
        return (
            "The prediction at each level" + ", with its 95% interval" * _is_bounded(effect) + "."
        )
    marks = (
        "Ticks along the bottom show where rows lie."
        if effect.adjusted is None
        else f"Dots are {rows}."
    )
    return marks + " The band is a 95% interval." * _is_bounded(effect)


def _is_bounded(effect: Effect) -> bool:
    return effect.bounds is not None


def _training_pictures(model: Model, run: Run) -> list[Picture]:
    history, wanted = run.result.history, []
    is_plane = model.predictor.coef.size + run.options.coefficients.intercept <= 2
    has_all_rows = run.examples.n_rows == model.training.rows.train
    if len(history) > 1:
        wanted.append(("The loss that each epoch started from, any penalty included.", plot.loss))
    if run.options.descent.is_textbook and is_plane and has_all_rows and history.coef is not None:
        wanted.append(("Where each epoch stood, over the loss.", plot.descent))
    if run.result.search is not None:
        wanted.append(("A short run at each rate; the lowest one won.", plot.rate_search))
    if run.penalty_curve is not None:
        wanted.append(("Cross-validated on the training rows alone.", plot.penalty_curve))
    if run.learning_curve:
        wanted.append(
            ("If the curves are still closing, more rows would help.", plot.learning_curve)
        )
    return [picture(caption, draw, model) for caption, draw in wanted]


def _diagnostic_pictures(model: Model) -> list[Picture]:
    outcome, run = model.predictor.outcome, model.run
    wanted: list[tuple[str, Any]] = []
    calibration = "Rows in groups by prediction, ± 2 standard errors. Sound ones meet the diagonal."
    if outcome.classes:
        wanted.append(("Rows on the diagonal were classified rightly.", plot.confusion))
        if run and len(np.unique(run.sample.actual)) > 1:
            wanted.append(("The nearer the top left, the better the ranking.", plot.roc))
            wanted.append((calibration, plot.calibration))
    elif run and len(run.sample.actual):
        is_rare = outcome.loss.has_log_link and np.mean(run.sample.actual == 0) > 0.5
        if not is_rare:
            wanted.append(("A perfect prediction lies on the diagonal.", plot.predicted))
            wanted.append(("A bend is a missed curve; a funnel, uneven errors.", plot.residuals))
        if outcome.loss.has_log_link:
            wanted.append((calibration, plot.calibration))
    return [picture(caption, draw, model) for caption, draw in wanted]


def _treatments(model: Model) -> list[tuple[str, str]]:
    outcome = model.predictor.outcome
    roles = {"target": outcome.target, "row weights": outcome.weights, "exposure": outcome.exposure}
    own = {column.name: f"the {role}" for role, column in roles.items() if column}
    return list((own | model.predictor.encoder.treatments | own).items())
