"""What may be wrong with a fit, in plain words, each with the option that would help."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from downslope.errors import ConvergenceWarning
from downslope.objective.loss import Floats
from downslope.rows.select import take_rows
from downslope.tables import Kind
from downslope.tables.names import listed
from downslope.training.dataset import Dataset, class_shares
from downslope.training.fitting import Fit
from downslope.training.record import Finding
from downslope.training.scores import Metric, Scores
from downslope.training.splits import Splitter

_MOST_ROWS, _MOST_CELLS = 5_000, 500_000
_FEWEST_ROWS = 30
# Held-out rows must lose this share of the baseline's loss, and this many standard errors.
OVERFITTING_GAP, OVERFITTING_ERRORS = 0.1, 4
# A curve must explain this share of the residuals, and be this unlikely by chance (as a
# chi-squared of 2 degrees of freedom; 18.4 is a probability of 1 in 10,000).
CURVED_SHARE, CURVED_STATISTIC = 0.02, 18.4
LARGEST_INFLATION = 10.0
# A class is rare below this part of an even share: 10% of the rows, for two classes.
RARE_CLASS = 0.2


@dataclass(frozen=True)
class _Sample:
    """Some training rows: their plain number features, and what the fit leaves unexplained.

    Attributes:
        names: The table's column for each column of `numbers`.
        residuals: (rows, scores), in units of their expected spread where that varies.
        influence: The root of each row's weight in the fit's curvature.
    """

    names: list[str]
    numbers: Floats
    residuals: Floats
    influence: Floats


def diagnose(
    dataset: Dataset,
    fit: Fit,
    leak: Finding | None,
    train: Scores,
    test: Scores | None,
    cv: Scores | None,
) -> tuple[Finding, ...]:
    n_folds = 1 if test else dataset.options.validation.cv or 1
    found = [leak, *_from_solver(fit), _overfitting(fit, train, test or cv, n_folds)]
    if dataset.informative_rows(fit.design.train) >= _FEWEST_ROWS:
        sample = _sample(fit)
        # What an exact fit leaves is rounding, which has patterns of its own.
        if leak is None and fit.result.converged and not _is_exact(train):
            found.append(_curvature(sample))
        if not fit.penalty.choice.alpha:
            found.append(_collinearity(sample, _columns(fit, fit.result.dependent)))
    if dataset.outcome.classes and fit.design.class_weights is None:
        found.append(_imbalance(dataset.outcome.classes, class_shares(fit.design)))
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


def _overfitting(fit: Fit, train: Scores, held_out: Scores | None, n_folds: int) -> Finding | None:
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
    if gap < OVERFITTING_ERRORS * by_chance:
        return None
    advice = "" if fit.penalty.choice.alpha else "--penalty ridge, "
    advice = "a larger --alpha, " if fit.penalty.choice.alpha and not fit.penalty.curve else advice
    return Finding(
        "overfitting",
        f"Overfitting: the loss is {inside.value:.3g} on the training rows but {outside.value:.3g} "
        f"on held-out rows. Try {advice}fewer features (--drop) or more rows.",
    )


def _sample(fit: Fit) -> _Sample:
    design, outcome, encoder = fit.design, fit.predictor.outcome, fit.predictor.encoder
    is_number = {column.name for column in encoder.columns if column.kind is Kind.NUMBER}
    plain = [
        j
        for j, f in enumerate(encoder.features)
        if f.kind == "number" and f.columns[0] in is_number
    ]
    size = min(_MOST_ROWS, max(10 * _FEWEST_ROWS, _MOST_CELLS // max(1, len(plain))))
    mask = Splitter(seed=0).thinned(design.train, size / np.count_nonzero(design.train))
    picked = [np.flatnonzero(mask[piece.rows]) for piece in design.pieces]
    block = take_rows([piece.block for piece in design.pieces], picked)
    seen = [(piece.observed, rows) for piece, rows in zip(design.pieces, picked, strict=True)]
    target = np.concatenate([observed.target[rows] for observed, rows in seen])[:, None]
    weights = np.concatenate([observed.weights[rows] for observed, rows in seen])[:, None]
    if design.class_weights is not None:
        weights = weights * design.class_weights[target.astype(np.intp)]
    loss = outcome.loss
    mean = loss.mean(
        np.clip(fit.predictor.scores(block), -100, 100)
        if loss.classifies or loss.has_log_link
        else fit.predictor.scores(block)
    )
    if loss.classifies:
        target = target == np.arange(max(2, loss.n_scores))[-loss.n_scores :]
        errors, curvature = target - mean, mean * (1 - mean)
    elif loss.has_log_link:
        errors, curvature = (target - mean) * mean ** (1 - loss.shape), mean ** (2 - loss.shape)
    else:
        errors, curvature = outcome.as_fitted(target) - mean, np.ones_like(mean)
        if loss.name == "quantile":
            errors = loss.shape - (errors < 0)
        elif loss.name == "Huber":
            limit = loss.shape * fit.result.loss.scale
            errors = np.clip(errors, -limit, limit)
    numbers = np.empty((len(target), 0)) if block.numbers is None else block.numbers[:, plain]
    names = [encoder.features[j].columns[0] for j in plain]
    return _Sample(names, numbers.astype(np.float64), weights * errors, weights * curvature)


def _curvature(sample: _Sample) -> Finding | None:
    """Test, for each number column, whether adding its square and cube would help."""
    curved = {}
    for name, values in zip(sample.names, sample.numbers.T, strict=True):
        # A few far rows would decide the test, and they are a finding of their own.
        low, high = np.quantile(values, [0.01, 0.99])
        if len(np.unique(values[(low <= values) & (values <= high)])) < 3:
            continue
        x = (np.clip(values, low, high) - low) / (high - low) - 0.5
        tests = [
            _score_test(x, slopes, curvature)
            for slopes, curvature in zip(sample.residuals.T, sample.influence.T, strict=True)
        ]
        needed = CURVED_STATISTIC + 2 * np.log(len(sample.names) * len(tests))
        shares = [share for share, statistic in tests if statistic > needed]
        if shares and max(shares) > CURVED_SHARE:
            curved[name] = max(shares)
    if not curved:
        return None
    names = sorted(curved, key=lambda name: -curved[name])
    return Finding(
        "underfitting",
        f"Underfitting: the residuals curve with {listed(names, 4)}, so a straight line misses "
        "part of the effect. Try --splines or --degree 2.",
        tuple(names),
    )


def _score_test(x: Floats, slopes: Floats, curvature: Floats) -> tuple[float, float]:
    """The share of the residuals that x² and x³ explain beyond a line, and a robust chi-squared."""
    line, bends = np.column_stack([x**0, x]), np.column_stack([x * x, x * x * x])
    bends = bends - line @ _solved(line, curvature, line.T @ (bends * curvature[:, None]))
    pull = bends.T @ slopes
    total = float(slopes @ slopes) * len(x) / max(float(curvature.sum()), 1e-300)
    share = pull @ _solved(bends, curvature, pull) / total if total else 0.0
    return float(share), float(pull @ _solved(bends, slopes**2, pull))


def _solved(columns: Floats, weights: Floats, right: Floats) -> Floats:
    return np.asarray(np.linalg.lstsq(columns.T @ (columns * weights[:, None]), right)[0])


def _collinearity(sample: _Sample, dependent: tuple[str, ...]) -> Finding | None:
    """Columns whose coefficients' variance the other number columns inflate many times over."""
    varies = np.ptp(sample.numbers, axis=0) > 0
    kept = [j for j, name in enumerate(sample.names) if varies[j] and name not in dependent]
    if len(kept) < 2 or len(sample.numbers) < 3 * len(kept):
        return None
    numbers = sample.numbers[:, kept]
    correlations = np.corrcoef((numbers - numbers[0]) / np.ptp(numbers, axis=0), rowvar=False)
    inflation = np.linalg.inv(correlations + 1e-12 * np.eye(len(kept))).diagonal()
    names = [
        sample.names[kept[j]] for j in np.argsort(-inflation) if inflation[j] > LARGEST_INFLATION
    ]
    if not names:
        return None
    return Finding(
        "collinear",
        f"Collinear columns: {listed(names)} can be told almost exactly from the others, so their "
        "separate coefficients are unsteady, though predictions are not. --drop some, or try "
        "--penalty ridge.",
        tuple(names),
    )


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
