"""How good predictions are, beside a baseline, with the spread of each score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices


@dataclass(frozen=True)
class Metric:
    """None stands for a value that is not defined, such as the AUC of a single class.

    Attributes:
        baseline: The score of predicting the training rows' mean, quantile or class shares.
        spread: For held-out rows a standard error; across folds a standard deviation.
    """

    name: str
    value: float | None
    baseline: float | None = None
    spread: float | None = None


@dataclass(frozen=True)
class Scores:
    """The metrics of a set of rows, the one that matters most first. `scores["r2"]` is a value.

    Attributes:
        confusion: The weight of rows by actual class, then predicted class.
    """

    n_rows: int
    metrics: tuple[Metric, ...]
    confusion: tuple[tuple[float, ...], ...] = ()

    def keys(self) -> list[str]:
        return [metric.name for metric in self.metrics]

    def __getitem__(self, name: str) -> float | None:
        return {metric.name: metric.value for metric in self.metrics}[name]

    def to_dict(self) -> dict[str, Any]:
        return {
            "metrics": dict(self),
            "spread": {metric.name: metric.spread for metric in self.metrics},
            "baseline": {metric.name: metric.baseline for metric in self.metrics},
            "confusion": [list(row) for row in self.confusion] or None,
        }


def across_folds(folds: Sequence[Scores]) -> Scores:
    """The mean of each metric over the folds where it is defined, and its standard deviation."""
    metrics = []
    for same in zip(*(fold.metrics for fold in folds), strict=True):
        values = [metric.value for metric in same if metric.value is not None]
        baselines = [metric.baseline for metric in same if metric.baseline is not None]
        value, baseline = (defined(np.mean(v)) if v else None for v in (values, baselines))
        spread = defined(np.std(values, ddof=1)) if len(values) > 1 else None
        metrics.append(Metric(same[0].name, value, baseline, spread))
    confusion = np.sum([fold.confusion for fold in folds], axis=0).tolist()
    return Scores(sum(fold.n_rows for fold in folds), tuple(metrics), tuple(map(tuple, confusion)))


def defined(value: float | np.floating) -> float | None:
    return float(value) if np.isfinite(value) else None


@dataclass(frozen=True)
class PredictedRows:
    """A bounded sample of predictions: of test rows if there are any, else of training rows.

    Attributes:
        rows: Positions in their table, from 0.
        actual: Targets; classes are numbered from 0.
        predicted: (rows, scores): values in the target's units, or probabilities. For two
            classes, that of the second.
    """

    rows: Indices
    actual: Floats
    predicted: Floats
    weights: Floats
