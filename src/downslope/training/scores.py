"""How good predictions are, beside a baseline, with the spread of each score.

Every metric is a function of a few sums over rows, so chunks can be added in any number. The
sums are kept for each of `N_BATCHES` batches of rows; leaving out one batch at a time gives a
standard error for any metric (the grouped jackknife).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.objective.loss import Floats, Loss
from downslope.training.ranking import Ranking
from downslope.training.splits import Positions

N_BATCHES = 20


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


class _RegressionSums:
    """Takes predictions in the target's units."""

    def __init__(self, loss: Loss, centre: float, n_batches: int) -> None:
        self._loss, self._centre = loss, centre
        self._sums = np.zeros((6, n_batches))

    def add(self, target: Floats, predicted: Floats, weights: Floats, batches: Positions) -> None:
        # Measuring from the baseline keeps the variance exact for targets far from 0.
        shifted, errors = target - self._centre, np.abs(target - predicted[:, 0])
        terms: list[Floats | float] = [1.0, shifted, shifted**2, errors**2, errors]
        if self._loss.has_log_link or self._loss.name == "quantile":
            terms.append(self._loss.values(target, self._loss.score_of(predicted)))
        for sums, term in zip(self._sums, terms, strict=False):
            sums += np.bincount(batches, weights * term, len(sums))

    def metrics(self, subsets: Floats) -> dict[str, Floats]:
        sums = self._sums @ subsets.T
        mean, square, mse, mae, loss = sums[1:] / sums[0]
        variance = square - mean**2
        r2 = np.where(variance > 1e-12 * square, 1 - mse / variance, np.nan)
        found = {"r2": r2, "rmse": np.sqrt(mse), "mae": mae, "mse": mse}
        if self._loss.has_log_link:
            return {"deviance": 2 * loss} | found
        return {"pinball": loss} | found if self._loss.name == "quantile" else found


class _ClassSums:
    """Takes scores: the log odds of the second of two classes, or one score a class."""

    def __init__(self, loss: Loss, centre: float, n_batches: int) -> None:
        n_classes = max(2, loss.n_scores)
        self._centre = centre
        self._log_loss = np.zeros(n_batches)
        self._actual, self._chosen, self._hits = np.zeros((3, n_batches, n_classes))
        self._ranking = Ranking(n_batches) if n_classes == 2 else None
        self.confusion = np.zeros((n_classes, n_classes))

    def add(self, target: Floats, scores: Floats, weights: Floats, batches: Positions) -> None:
        actual, chosen = target.astype(np.intp), likeliest(scores)
        losses = log_losses(actual, scores)
        self._log_loss += np.bincount(batches, weights * losses, len(self._log_loss))
        _add_at(self._actual, batches, actual, weights)
        _add_at(self._chosen, batches, chosen, weights)
        _add_at(self._hits, batches, actual, weights * (actual == chosen))
        _add_at(self.confusion, actual, chosen, weights)
        if self._ranking:
            self._ranking.add(scores[:, 0] - self._centre, actual, weights, batches)

    def metrics(self, subsets: Floats) -> dict[str, Floats]:
        actual, chosen, hits = (subsets @ s for s in (self._actual, self._chosen, self._hits))
        total = actual.sum(axis=1)
        # Two classes are judged by the second; more, by the mean over those that occur.
        judged = np.array([[False, True]]) if self._ranking else actual + chosen > 0

        def rate(whole: Floats) -> Floats:
            return np.asarray((np.nan_to_num(hits / whole) * judged).sum(1) / judged.sum(1))

        found = {"auc": self._ranking.areas(subsets)} if self._ranking else {}
        return found | {
            "accuracy": hits.sum(axis=1) / total,
            "log_loss": subsets @ self._log_loss / total,
            "precision": rate(chosen),
            "recall": rate(actual),
            "f1": rate((actual + chosen) / 2),
        }


class Scorer:
    """Adds up the scores of a model and of its baseline, chunk by chunk."""

    def __init__(self, loss: Loss, baseline: Floats, n_batches: int = N_BATCHES) -> None:
        """`baseline` is what the baseline predicts for a row with no offset."""
        kind = _ClassSums if loss.classifies else _RegressionSums
        self._model, self._plain = (kind(loss, baseline[0], n_batches) for _ in range(2))
        self._baseline = baseline
        self._rows = np.zeros(n_batches, np.intp)

    def add(
        self,
        target: Floats,
        predicted: Floats,
        weights: Floats,
        offsets: Floats | None,
        batches: Positions,
    ) -> None:
        """`predicted` is (rows, scores): scores for classes, else values in the target's units."""
        plain = np.broadcast_to(self._baseline, predicted.shape)
        if offsets is not None:
            plain = plain * np.exp(offsets)[:, None]
        # A wild prediction makes its score undefined, which is reported as such.
        with np.errstate(all="ignore"):
            self._model.add(target, predicted, weights, batches)
            self._plain.add(target, plain, weights, batches)
        self._rows += np.bincount(batches, minlength=len(self._rows))

    def scores(self) -> Scores:
        n_batches = len(self._rows)
        subsets = np.vstack([np.ones(n_batches), 1 - np.eye(n_batches)[self._rows > 0]])
        with np.errstate(all="ignore"):
            model, plain = self._model.metrics(subsets), self._plain.metrics(subsets)
            for name in {"deviance", "log_loss"} & model.keys():
                explained = {"deviance_explained": 1 - model[name] / plain[name]}
                model = explained | model if name == "deviance" else model | explained
                plain["deviance_explained"] = np.zeros(1)
            metrics = tuple(
                Metric(name, defined(values[0]), defined(plain[name][0]), _jackknife(values[1:]))
                for name, values in model.items()
            )
        confusion = self._model.confusion.tolist() if isinstance(self._model, _ClassSums) else []
        return Scores(int(self._rows.sum()), metrics, tuple(map(tuple, confusion)))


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


def likeliest(scores: Floats) -> Positions:
    """The class that each row's scores favour."""
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


def log_losses(actual: Positions, scores: Floats) -> Floats:
    """Minus the log probability of each row's class, with no clipping of tiny probabilities."""
    if scores.shape[1] == 1:
        return np.asarray(np.logaddexp(0.0, (1 - 2 * actual) * scores[:, 0]))
    return np.asarray(np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(actual)), actual])


def defined(value: float | np.floating) -> float | None:
    return float(value) if np.isfinite(value) else None


def _add_at(table: Floats, rows: Positions, columns: Positions, weights: Floats) -> None:
    table += np.bincount(rows * table.shape[1] + columns, weights, table.size).reshape(table.shape)


def _jackknife(left_one_out: Floats) -> float | None:
    n_batches = len(left_one_out)
    return defined(np.sqrt(np.var(left_one_out) * (n_batches - 1))) if n_batches > 1 else None
