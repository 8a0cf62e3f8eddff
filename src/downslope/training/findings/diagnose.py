"""All the findings of a fit."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from downslope.arrays import Floats
from downslope.errors import ConvergenceWarning
from downslope.phrases import listed
from downslope.tables import Encoder
from downslope.training.data.dataset import Dataset
from downslope.training.data.samples import Sample
from downslope.training.findings.influence import find_influential
from downslope.training.findings.leaks import MOST_TERMS, find_leak, leak_finding, suspects
from downslope.training.findings.shapes import (
    NumberSample,
    find_collinear,
    find_curves,
    plain_numbers,
)
from downslope.training.fitting.fit import Fit
from downslope.training.record import Finding, Training
from downslope.training.scoring.scores import Metric, Scores
from downslope.training.splits.parts import Part

_FEWEST_ROWS = 30
# Held-out rows must lose this share of the baseline's loss, and this many standard errors.
OVERFITTING_GAP, OVERFITTING_ERRORS = 0.1, 4
# A class is rare below this part of an even share: 10% of the rows, for two classes.
RARE_CLASS = 0.2


def sample_to_diagnose(dataset: Dataset, encoder: Encoder, train: Part) -> Sample:
    """One sample of the training rows that is large enough for every finding."""
    names = [column.name for column in (*encoder.columns, *dataset.outcome.columns)]
    n_columns = len(plain_numbers(encoder)) or len(suspects(encoder))
    return Sample.of(dataset.table, names, train, n_columns)


def diagnose(fit: Fit, training: Training, sample: Sample) -> tuple[Finding, ...]:
    train, outcome = training.train, fit.design.outcome
    leak = find_leak(sample, outcome, fit.design.encoder) or _deciding_sum(fit, train)
    found = [leak, *_from_solver(fit), _overfitting(fit, training)]
    if not _is_exact(train):
        found.append(find_influential(fit))
    if outcome.informative_rows(fit.design.train.by_kind) >= _FEWEST_ROWS:
        numbers = NumberSample.of(sample, fit)
        # What an exact fit leaves is rounding, which has patterns of its own.
        if leak is None and fit.result.converged and not _is_exact(train):
            found.append(find_curves(numbers))
        if not (fit.penalty.choice.alpha or fit.penalty.is_on_components):
            found.append(find_collinear(numbers, _columns(fit, fit.result.dependent)))
    if outcome.classes and not fit.design.balances_classes:
        found.append(_imbalance(outcome.classes, fit.design.class_shares))
    return tuple(finding for finding in found if finding)


def _columns(fit: Fit, features: Iterable[int]) -> tuple[str, ...]:
    """The table's columns that these features are built from."""
    built = fit.predictor.encoder.features
    return tuple(dict.fromkeys(name for j in features for name in built[j].columns))


def _from_solver(fit: Fit) -> list[Finding]:
    result, plain = fit.result, fit.penalty.unpenalised
    # `concerns` speaks of these in this order, after any word on convergence.
    kinds = {"constant": result.constant, "collinear": result.dependent}
    kinds |= {"separation": result.separating}
    about = iter([(kind, _columns(fit, features)) for kind, features in kinds.items() if features])
    found = []
    for concern in fit.concerns:
        kind, columns = (
            ("unfinished", ()) if isinstance(concern, ConvergenceWarning) else next(about)
        )
        found.append(Finding(kind, str(concern), columns))
    if plain is not None and plain.separating and not result.separating:
        columns = _columns(fit, plain.separating)
        message = (
            f"Separation: some targets are predicted perfectly from {listed(columns)}. Only the "
            "penalty keeps those coefficients finite; --alpha sets its strength."
        )
        found.append(Finding("separation", message, columns))
    return found


def _loss(scores: Scores) -> Metric:
    """The metric that is closest to what training minimises."""
    names = ("pinball", "deviance", "log_loss", "mse")
    return next(metric for metric in scores.metrics if metric.name in names)


def _is_exact(train: Scores) -> bool:
    return (_loss(train).value or 0) <= 1e-9 * (_loss(train).baseline or 0)


def _overfitting(fit: Fit, training: Training) -> Finding | None:
    train, held_out = training.train, training.test or training.cv
    n_folds = 1 if training.test else training.n_folds
    if held_out is None:
        return None
    inside, outside = _loss(train), _loss(held_out)
    if inside.value is None or not (inside.baseline and outside.value and outside.spread):
        return None
    gap = outside.value - inside.value
    # Fitting p coefficients to n rows accounts for about 2p/n of the loss. More is chance.
    by_fitting = 2 * np.count_nonzero(fit.result.coef) / train.n_rows * outside.value
    by_chance = inside.value * outside.spread / np.sqrt(n_folds) / outside.value
    if min(gap, by_fitting) < OVERFITTING_GAP * inside.baseline:
        return None
    # The standard error of very few rows is itself a guess.
    if gap < OVERFITTING_ERRORS * (1 + 8 / held_out.n_rows) * by_chance:
        return None
    advice = "" if fit.penalty.choice.alpha else "--penalty ridge, "
    advice = "a larger --alpha, " if fit.penalty.choice.alpha and not fit.penalty.curve else advice
    return Finding(
        "overfitting",
        f"Overfitting: the loss is {inside.value:.3g} on the training rows but {outside.value:.3g} "
        f"on held-out rows. Try {advice}fewer features (--drop) or more rows.",
    )


def _deciding_sum(fit: Fit, train: Scores) -> Finding | None:
    """The few columns that settle every row's class between them, if the fit found such."""
    plain, encoder = fit.penalty.unpenalised or fit.result, fit.predictor.encoder
    if not (plain.separating and train.confusion):
        return None
    confusion = np.array(train.confusion)
    if confusion.sum() - confusion.trace() > 0.02 * (confusion.sum() - confusion.sum(1).max()):
        return None
    effects = np.abs(fit.result.coef).max(axis=0) * fit.predictor.spreads
    columns = _columns(fit, np.flatnonzero(effects > 0.1 * effects.max()).tolist())
    # With few rows for each coefficient, classes come apart by chance.
    if train.n_rows < 10 * len(effects) or len(columns) == len(encoder.columns):
        return None
    # Classes that it takes most of the columns to tell apart are simply distinct, like species.
    if len(columns) > min(MOST_TERMS, max(3, len(encoder.columns) // 2)):
        return None
    return leak_finding(list(columns), together=True)


def _imbalance(classes: tuple[str, ...], shares: Floats) -> Finding | None:
    rarest = int(shares.argmin())
    if shares[rarest] * len(shares) >= RARE_CLASS:
        return None
    return Finding(
        "imbalance",
        f"Class imbalance: only {100 * shares[rarest]:.2g}% of the training rows are "
        f"{classes[rarest]!r}, so accuracy says little: look at recall. --balance-classes makes "
        "the model predict rare classes more often.",
    )
