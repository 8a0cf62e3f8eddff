"""Faults in the shape of the number columns: curves that a line misses, and near-copies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import Floats, Indices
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
_CELLS_AT_ONCE = 2**14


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
    curved: dict[str, float] = {}
    step = max(1, _CELLS_AT_ONCE // len(sample.numbers))
    needed = CURVED_STATISTIC + 2 * np.log(max(1, len(sample.names)) * len(sample.slopes))
    for first in range(0, len(sample.names), step):
        kept, x = _within_their_range(sample.numbers[:, first : first + step].T.copy())
        line, bends = np.stack([x**0, x], axis=1), np.stack([x * x, x * x * x], axis=1)
        tests = map(partial(_score_test, line, bends), sample.slopes, sample.curvatures)
        shares = np.max([np.where(chi > needed, share, 0.0) for share, chi in tests], axis=0)
        found = zip((first + kept).tolist(), shares.tolist(), strict=True)
        curved |= {sample.names[j]: share for j, share in found if share > CURVED_SHARE}
    if not curved:
        return None
    names = sorted(curved, key=lambda name: -curved[name])
    return Finding(
        "underfitting",
        f"Underfitting: the residuals curve with {listed(names, 4)}, so a straight line misses "
        "part of the effect. Try --splines or --degree 2.",
        tuple(names),
    )


def _within_their_range(columns: Floats) -> tuple[Indices, Floats]:
    """Which columns have three values to bend through, and those on a scale from −½ to ½."""
    ordered = np.sort(columns)
    # A few far rows would decide the test, and they are a finding of their own.
    low, high = np.quantile(ordered, [0.01, 0.99], axis=1, keepdims=True)
    steps = (low <= ordered[:, :-1]) & (ordered[:, :-1] < ordered[:, 1:]) & (ordered[:, 1:] <= high)
    kept = np.flatnonzero(steps.sum(axis=1) >= 2)
    return kept, (np.clip(columns, low, high) - low)[kept] / (high - low)[kept] - 0.5


def _score_test(
    line: Floats, bends: Floats, slopes: Floats, curvature: Floats
) -> tuple[Floats, Floats]:
    """The share of the residuals that x² and x³ explain beyond a line, and a robust chi-squared.

    `line` and `bends` are (columns, 2, rows), and there is an answer for each column.
    """
    bends = bends - (bends * curvature) @ line.mT @ _inverse_products(line, curvature) @ line
    pull = bends @ slopes
    explained, statistic = (
        np.einsum("ci,cij,cj->c", pull, _inverse_products(bends, weights), pull)
        for weights in (curvature, slopes**2)
    )
    total = float(slopes @ slopes) * len(slopes) / max(float(curvature.sum()), 1e-300)
    return explained / (total or np.inf), statistic


def _inverse_products(terms: Floats, weights: Floats) -> Floats:
    return np.asarray(np.linalg.pinv((terms * weights) @ terms.mT, hermitian=True))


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
        "separate coefficients are unsteady, though predictions are not. Name some in --drop, "
        "or try --penalty ridge.",
        tuple(names),
    )
