"""The top of a report, in words: what is predicted, how well, and by what."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.phrases import counted, listed
from downslope.tables import Kind
from downslope.tables.meaning.dates import date_text, time_text
from downslope.training.model import Model
from downslope.training.predicting.effects import Effect
from downslope.training.scoring.scores import Metric
from downslope.training.wording.summary import (
    leading_metric,
    main_part,
    metric_name,
    metric_value,
    with_spread,
)
from downslope.training.wording.text import number

_ROWS = {
    "test": "{} that training never saw",
    "cv": "{}, each left out of training in turn",
    "validation": "{} set aside for validation",
    "train": "the {} it was trained on",
}
_ON_CARDS = ("deviance_explained", "deviance", "pinball", "r2", "rmse", "mae")
_ON_CLASS_CARDS = ("auc", "accuracy", "log_loss", "f1")
_MEANINGS = {
    "r2": "share of variance explained",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "auc": "1 ranks perfectly",
    "accuracy": "share of rows right",
    "f1": "precision and recall in one",
    "deviance_explained": "1 is perfect",
}
_HIGHER_IS_BETTER = ("r2", "auc", "accuracy", "deviance_explained")


class Card(NamedTuple):
    name: str
    value: str
    spread: str
    baseline: str
    meaning: str


class Answer(NamedTuple):
    title: str
    description: str
    verdict: str
    cards: list[Card]
    baseline: str


def answer(model: Model) -> Answer:
    outcome, training = model.predictor.outcome, model.training
    part, columns = main_part(training), [c.name for c in model.predictor.encoder.columns]
    scores = training.scores[part]
    by_name = {metric.name: metric for metric in scores.metrics}
    wanted = _ON_CLASS_CARDS if outcome.classes else _ON_CARDS
    metrics = [by_name[name] for name in wanted if name in by_name][:3]
    inputs = columns[0] if len(columns) == 1 else counted(len(columns), "column")
    if [column.kind for column in model.predictor.encoder.columns] == [Kind.SPARSE]:
        inputs = counted(len(model.predictor.spreads), "feature")
    rows = _ROWS[part].format(counted(scores.n_rows, "row"))
    verdict = f"On {rows}, {_verdict(leading_metric(scores))}."
    if leaks := training.leaks:
        verdict += f" But {listed(leaks, 8)} give{'s' * (len(leaks) == 1)} the target away."
    elif part == "train":
        verdict += " No rows were held out, so that may flatter it."
    plain = "class shares" if outcome.classes else "mean rate" if outcome.exposure else "mean"
    plain = "quantile" if outcome.loss_name == "quantile" else plain
    return Answer(
        f"Predicting {outcome.target.name} from {inputs}",
        f"{outcome.description[0].upper()}{outcome.description[1:]}, trained on "
        f"{counted(training.rows.train, 'row')}.",
        verdict,
        [_card(metric) for metric in metrics],
        f"The baseline predicts the training rows' {plain} for every row.",
    )


def _verdict(metric: Metric) -> str:
    if metric.value is None or metric.baseline is None:
        return "the model's scores are not defined"
    gain = (metric.value - metric.baseline) * (1 if metric.name in _HIGHER_IS_BETTER else -1)
    how = "beats" if gain > 2 * (metric.spread or 0) + 1e-9 else "is not clearly better than"
    how = "does worse than" if gain < -2 * (metric.spread or 0) - 1e-9 else how
    value, baseline = (metric_value(metric.name, v) for v in (metric.value, metric.baseline))
    return f"the model {how} the baseline: {metric_name(metric)} {value} against {baseline}"


def _card(metric: Metric) -> Card:
    value, _, spread = with_spread(metric).partition(" ")
    baseline, name = metric_value(metric.name, metric.baseline), metric_name(metric)
    meaning = _MEANINGS.get(metric.name, "lower is better")
    return Card(name[0].upper() + name[1:], value, spread, baseline, meaning)


def swing(effect: Effect, classes: tuple[str, ...]) -> str:
    """The least and the most that is predicted over a column's common values."""
    stops, predicted = effect.stops, effect.predicted
    if not effect.levels:
        low, high = np.nanquantile(effect.seen, [0.05, 0.95])
        inside = (low <= stops) & (stops <= high)
        stops, predicted = (
            (stops[inside], predicted[inside]) if inside.sum() > 1 else (stops, predicted)
        )
    score = int(np.ptp(predicted, axis=0).argmax())
    values = predicted[:, score]
    if not np.ptp(values):
        return "no change"
    ends = [int(values.argmin()), int(values.argmax())]
    ends = ends if effect.levels else sorted(ends)
    amounts = [f"{100 * v:.1f}%" for v in values[ends]] if classes else _apart(values[ends])
    places = zip(amounts, _places(effect, stops[ends]), strict=True)
    of = f"P({classes[score]}): " if len(classes) > 2 else ""
    return of + " to ".join(f"{amount} ({place})" for amount, place in places)


def _places(effect: Effect, stops: Floats) -> list[str]:
    if effect.levels:
        return [effect.levels[int(stop)].replace("(missing)", "missing") for stop in stops]
    if effect.kind is Kind.DATE:
        return [f"on {date_text(stop)}" for stop in stops]
    if effect.kind is Kind.TIME:
        return [f"at {time_text(stop)}" for stop in stops]
    # Four digits may be a year, which takes no comma.
    return [f"at {text.replace(',', '') if stops.max() < 1e4 else text}" for text in _apart(stops)]


def _apart(pair: Floats) -> list[str]:
    """Two numbers, to as many digits as show their difference."""
    extra = np.log10(np.abs(pair).max() / np.ptp(pair))
    digits = int(np.clip(3 + np.floor(extra), 3, 15))
    return [number(float(f"{value:.{digits}g}"), max(digits, 6)) for value in pair]
