"""Adding up the scores of a model and of its baseline, with the spread of each.

Every metric is a function of a few sums over rows, so chunks can be added in any number, anywhere.
The sums are kept for each of `N_BATCHES` batches of rows; leaving out one batch at a time gives a
standard error for any metric (the grouped jackknife).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.loss import Loss
from downslope.training.predicting.predictor import likeliest
from downslope.training.scoring.ranking import Ranking
from downslope.training.scoring.scores import Metric, Scores, defined

N_BATCHES = 20


class _RegressionSums:
    """Takes predictions in the target's units."""

    def __init__(self, loss: Loss, baseline: Floats, n_batches: int) -> None:
        self._loss, self._baseline = loss, baseline
        # The weight, the target and its square; then three of the model's, three of the baseline's.
        self._sums = np.zeros((9, n_batches))

    def add(
        self,
        target: Floats,
        predicted: Floats,
        weights: Floats | None,
        offsets: Floats | None,
        batches: Indices | None,
    ) -> None:
        plain = np.broadcast_to(self._baseline, predicted.shape)
        if offsets is not None:
            plain = plain * np.exp(offsets)[:, None]
        # Measuring from the baseline keeps the variance exact for targets far from 0.
        shifted = target - self._baseline[0]
        terms = [np.ones(len(target)), shifted, shifted**2]
        terms += [*self._misses(target, predicted), *self._misses(target, plain)]
        for sums, term in zip(self._sums, terms, strict=True):
            if len(term):
                sums += _by_batch(term, weights, batches, len(sums))

    def _misses(self, target: Floats, predicted: Floats) -> tuple[Floats, Floats, Floats]:
        errors, losses = np.abs(target - predicted[:, 0]), np.empty(0)
        if self._loss.has_log_link or self._loss.name == "quantile":
            losses = self._loss.values(target, self._loss.score_of(predicted))
        return errors**2, errors, losses

    def merge(self, other: _RegressionSums) -> None:
        self._sums = self._sums + other._sums

    def metrics(self, subsets: Floats, *, plain: bool) -> dict[str, Floats]:
        sums = self._sums @ subsets.T
        means = sums / sums[0]
        mse, mae, loss = means[6:] if plain else means[3:6]
        variance = means[2] - means[1] ** 2
        r2 = np.where(variance > 1e-12 * means[2], 1 - mse / variance, np.nan)
        found = {"r2": r2, "rmse": np.sqrt(mse), "mae": mae, "mse": mse}
        if self._loss.has_log_link:
            return {"deviance": 2 * loss} | found
        return {"pinball": loss} | found if self._loss.name == "quantile" else found


class _ClassSums:
    """Takes scores: the log odds of the second of two classes, or one score a class."""

    def __init__(self, baseline: Floats, n_batches: int, n_rows: int) -> None:
        n_classes = max(2, len(baseline))
        self._baseline = baseline
        self._log_loss = np.zeros(n_batches)
        # By batch and by actual class the misses and the hits, then by chosen class all rows.
        self._tallies = np.zeros((3, n_batches, n_classes))
        self._ranking = Ranking(n_batches, n_rows) if n_classes == 2 else None
        self.confusion = np.zeros((n_classes, n_classes))

    def add(
        self,
        target: Floats,
        scores: Floats,
        weights: Floats | None,
        offsets: Floats | None,
        batches: Indices | None,
    ) -> None:
        actual, chosen = target.astype(np.intp), likeliest(scores)
        _, n_batches, n_classes = self._tallies.shape
        self._log_loss += _by_batch(log_losses(actual, scores), weights, batches, n_batches)
        lines = actual if batches is None else batches * n_classes + actual
        if self._ranking:
            self._ranking.add(scores[:, 0] - self._baseline[0], lines, weights)
        if n_batches * n_classes**2 <= len(actual):
            tables = _tally((n_batches, n_classes, n_classes), lines * n_classes + chosen, weights)
            hits = tables.diagonal(axis1=1, axis2=2)
            self._tallies += tables.sum(axis=2) - hits, hits, tables.sum(axis=1)
            self.confusion += tables.sum(axis=0)
            return
        shape, is_hit = (n_batches, n_classes), actual == chosen
        self._tallies[:2] += _tally((2, *shape), is_hit * n_batches * n_classes + lines, weights)
        self._tallies[2] += _tally(shape, lines - actual + chosen, weights)
        self.confusion += _tally(self.confusion.shape, actual * n_classes + chosen, weights)

    def merge(self, other: _ClassSums) -> None:
        self._log_loss = self._log_loss + other._log_loss
        self._tallies = self._tallies + other._tallies
        self.confusion = self.confusion + other.confusion
        if self._ranking and other._ranking:
            self._ranking.merge(other._ranking)

    def metrics(self, subsets: Floats, *, plain: bool) -> dict[str, Floats]:
        misses, hits, chosen = subsets @ self._tallies
        actual, log_loss = misses + hits, subsets @ self._log_loss
        total, found = actual.sum(axis=1), {}
        if plain:
            # The baseline says the same of every row, so the classes' weights settle its scores.
            classes = np.arange(actual.shape[1])
            scores = np.tile(self._baseline, (len(classes), 1))
            is_chosen = likeliest(scores) == classes
            hits, chosen = actual * is_chosen, total[:, None] * is_chosen
            log_loss = actual @ log_losses(classes, scores)
        if self._ranking:
            found["auc"] = (
                np.where(actual.all(axis=1), 0.5, np.nan) if plain else self._ranking.areas(subsets)
            )
        # Two classes are judged by the second; more, by the mean over those that occur.
        judged = np.array([[False, True]]) if self._ranking else actual + chosen > 0

        def rate(whole: Floats) -> Floats:
            return np.asarray((np.nan_to_num(hits / whole) * judged).sum(1) / judged.sum(1))

        return found | {
            "accuracy": hits.sum(axis=1) / total,
            "log_loss": log_loss / total,
            "precision": rate(chosen),
            "recall": rate(actual),
            "f1": rate((actual + chosen) / 2),
        }


class Scorer:
    """The sums of some of a part's `n_rows` rows. Scorers of its other rows merge with it."""

    def __init__(
        self, loss: Loss, baseline: Floats, n_rows: int, n_batches: int = N_BATCHES
    ) -> None:
        """`baseline` is what the baseline predicts for a row with no offset."""
        self._rows = np.zeros(n_batches, np.intp)
        self._sums: Any = (
            _ClassSums(baseline, n_batches, n_rows)
            if loss.classifies
            else _RegressionSums(loss, baseline, n_batches)
        )

    def add(
        self,
        target: Floats,
        predicted: Floats,
        weights: Floats | None,
        offsets: Floats | None,
        batches: Indices | None,
    ) -> None:
        """`predicted` is (rows, scores): scores for classes, else values in the target's units.

        With no `weights` all are 1, and with no `batches` there is only one.
        """
        # A wild prediction makes its score undefined, which is reported as such.
        with np.errstate(all="ignore"):
            self._sums.add(target, predicted, weights, offsets, batches)
        self._rows += (
            len(target) if batches is None else np.bincount(batches, minlength=len(self._rows))
        )

    def merge(self, other: Scorer) -> None:
        with np.errstate(all="ignore"):
            self._sums.merge(other._sums)
        self._rows = self._rows + other._rows

    def scores(self) -> Scores:
        n_batches = len(self._rows)
        subsets = np.vstack([np.ones(n_batches), 1 - np.eye(n_batches)[self._rows > 0]])
        with np.errstate(all="ignore"):
            model, plain = (self._sums.metrics(subsets, plain=plain) for plain in (False, True))
            for name in {"deviance", "log_loss"} & model.keys():
                explained = {"deviance_explained": 1 - model[name] / plain[name]}
                model = explained | model if name == "deviance" else model | explained
                plain["deviance_explained"] = np.zeros(1)
            metrics = tuple(
                Metric(name, defined(values[0]), defined(plain[name][0]), _jackknife(values[1:]))
                for name, values in model.items()
            )
        confusion = self._sums.confusion.tolist() if isinstance(self._sums, _ClassSums) else []
        return Scores(int(self._rows.sum()), metrics, tuple(map(tuple, confusion)))


def log_losses(actual: Indices, scores: Floats) -> Floats:
    """Minus the log probability of each row's class, with no clipping of tiny probabilities."""
    # Written out, because NumPy's logaddexp is not vectorised.
    if scores.shape[1] == 1:
        against = (1 - 2 * actual) * scores[:, 0]
        return np.asarray(np.maximum(against, 0.0) + np.log1p(np.exp(-np.abs(against))))
    rows, best = np.arange(len(actual)), scores.argmax(axis=1)
    odds = np.exp(scores - scores[rows, best, None])
    odds[rows, best] = 0.0
    return np.asarray(scores[rows, best] - scores[rows, actual] + np.log1p(odds.sum(axis=1)))


def _by_batch(
    terms: Floats, weights: Floats | None, batches: Indices | None, n_batches: int
) -> Any:
    terms = terms if weights is None else terms * weights
    return terms.sum() if batches is None else np.bincount(batches, terms, n_batches)


def _tally(shape: tuple[int, ...], cells: Indices, weights: Floats | None) -> Any:
    return np.bincount(cells, weights, int(np.prod(shape))).reshape(shape)


def _jackknife(left_one_out: Floats) -> float | None:
    n_batches = len(left_one_out)
    return defined(np.sqrt(np.var(left_one_out) * (n_batches - 1))) if n_batches > 1 else None
