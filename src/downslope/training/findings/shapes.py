"""Faults in the shape of the number columns: curves that a line misses, and near-copies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import HUBER, MULTINOMIAL, QUANTILE
from downslope.objective.loss import Loss
from downslope.phrases import listed
from downslope.tables import Encoder, Kind
from downslope.training.data.design import fitted_block
from downslope.training.data.samples import Sample
from downslope.training.fitting.fit import Fit
from downslope.training.record import Finding

# A curve must explain this share of the residuals, and be this unlikely by chance (as a
# chi-squared of 2 degrees of freedom; 18.4 is a probability of 1 in 10,000).
CURVED_SHARE, CURVED_STATISTIC = 0.02, 18.4
LARGEST_INFLATION = 10.0


@dataclass(frozen=True)
class NumberSample:
    """Some training rows: their plain number features, and what the fit leaves unexplained.

    Attributes:
        names: The table's column for each column of `numbers`.
        slopes, curvatures: (scores, rows), of each row's weighted loss.
    """

    names: list[str]
    numbers: Floats
    slopes: Floats
    curvatures: Floats

    @classmethod
    def of(cls, sample: Sample, fit: Fit) -> NumberSample:
        design, features = fit.design, fit.design.encoder.features
        plain = plain_numbers(design.encoder)
        rows = sample.for_columns(len(plain))
        block = fitted_block(rows, design.outcome, design.encoder, design.class_weights)
        scores = fit.predictor.scores(block)
        derivatives = _derivatives(fit.result.loss, np.asarray(block.target), scores)
        slopes, curvatures = derivatives * (1.0 if block.weights is None else block.weights)
        values = np.empty((block.n_rows, 0)) if block.numbers is None else block.numbers[:, plain]
        names = [features[j].columns[0] for j in plain]
        return cls(names, values.astype(np.float64), slopes, curvatures)


def plain_numbers(encoder: Encoder) -> list[int]:
    """The features that are a number column, or its logarithm."""
    numbers = {column.name for column in encoder.columns if column.kind is Kind.NUMBER}
    return [
        j for j, f in enumerate(encoder.features) if f.kind == "number" and f.columns[0] in numbers
    ]


def _derivatives(loss: Loss, target: Floats, scores: Floats) -> Floats:
    """Slopes and curvatures, as (2, scores, rows)."""
    if loss.kind == MULTINOMIAL:
        shares = loss.mean(scores).T
        return np.stack([shares - (target == np.c_[: loss.n_scores]), shares * (1 - shares)])
    derivatives = loss.derivatives(target, scores)[1:, None]
    if loss.kind in (HUBER, QUANTILE):
        # A row's own curvature here is all or nothing; what is expected of each is the same.
        derivatives[1] = 1.0
    return derivatives


def find_curves(sample: NumberSample) -> Finding | None:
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
            for slopes, curvature in zip(sample.slopes, sample.curvatures, strict=True)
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


def find_collinear(sample: NumberSample, dependent: tuple[str, ...]) -> Finding | None:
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
