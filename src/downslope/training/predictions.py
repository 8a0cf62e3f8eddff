"""Predictions for a new table, one line a row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.errors import OptionError
from downslope.objective.loss import Floats
from downslope.rows import Block
from downslope.solvers.inference import Covariance, Withheld, check_level
from downslope.tables import Chunk, ReadOptions, read_table
from downslope.training.predictor import Predictor, bounded_exp
from downslope.training.scores import likeliest

Columns = dict[str, NDArray[Any]]


class Predictions:
    """Gives the named columns of each chunk in turn, once, and counts what needed a fallback."""

    def __init__(
        self, predictor: Predictor, source: Any, reading: ReadOptions, level: float | None = None
    ) -> None:
        outcome = predictor.outcome
        self._predictor, self._level = predictor, level
        self._covariance = None if level is None else _covariance(predictor, level)
        # Only weights that are precisions say how far a new row's target may stray.
        is_noise = self._covariance and self._covariance.weights == "precisions"
        self._weights = outcome.weights if is_noise and outcome.loss_name == "squared" else None
        needed = [*predictor.encoder.columns, *filter(None, [outcome.exposure, self._weights])]
        self._table = read_table(source, reading, needed)
        self._fallbacks: Counter[tuple[str, str]] = Counter()
        self._capped = 0
        self.names = ["prediction", *(f"probability_{label}" for label in outcome.classes)]
        self.names += ["lower", "upper"] * (level is not None)

    def __iter__(self) -> Iterator[Columns]:
        return map(self._columns, self._table.drain())

    def notes(self) -> list[str]:
        """What the rows predicted so far needed."""
        # A line of the file that gets no prediction must not go unmentioned.
        notes = [note for note in self._table.notes if note.startswith("Skipped")]
        notes += self._predictor.encoder.describe_fallbacks(+self._fallbacks)
        if self._predictor.unlog is not None and self._capped:
            notes.append(self._predictor.unlog.describe(self._capped))
        return notes

    def _columns(self, chunk: Chunk) -> Columns:
        predictor, outcome = self._predictor, self._predictor.outcome
        self._fallbacks += predictor.encoder.fallbacks(chunk)
        block = self._block(chunk)
        scores = predictor.scores(block)
        if outcome.classes:
            # Negating the log odds, unlike subtracting from 1, keeps tiny probabilities exact.
            each = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
            columns = [outcome.labels[likeliest(scores)], *outcome.loss.mean(each).T]
        else:
            if predictor.unlog is not None:
                self._capped += int(np.count_nonzero(scores > predictor.unlog.ceiling))
            columns = [predictor.values(scores)[:, 0]]
        return dict(zip(self.names, [*columns, *self._interval(block, scores)], strict=True))

    def _block(self, chunk: Chunk) -> Block:
        block, outcome = self._predictor.encoder.encode(chunk), self._predictor.outcome
        if self._weights is not None:
            weights = chunk.numbers(self._weights.name)
            block = replace(block, weights=self._or_one(weights, weights > 0, self._weights.name))
        if outcome.exposure is not None and (exposures := outcome.exposures(chunk)) is not None:
            exposures = self._or_one(exposures, exposures >= 0, outcome.exposure.name)
            with np.errstate(divide="ignore"):
                block = replace(block, offsets=np.log(exposures))
        return block

    def _or_one(self, values: Floats, usable: NDArray[np.bool_], name: str) -> Floats:
        self._fallbacks[name, "with no usable value, taken as 1"] += int((~usable).sum())
        return np.where(usable, values, 1.0)

    def _interval(self, block: Block, scores: Floats) -> list[Floats]:
        """For least squares, of a new row's target. For other losses, of its mean."""
        if self._covariance is None or self._level is None:
            return []
        loss, unlog = self._predictor.outcome.loss, self._predictor.unlog
        margins = self._covariance.margins(block, self._level, new_target=loss.name == "squared")
        if unlog is not None:
            scores = np.minimum(scores, unlog.ceiling)
        ends = scores + margins * [-1, 1]
        if unlog is not None:
            return list(np.maximum(bounded_exp(ends) - unlog.shift, 0.0).T)
        return list((bounded_exp(ends) if loss.has_log_link else loss.mean(ends)).T)


def _covariance(predictor: Predictor, level: float) -> Covariance:
    check_level(level)
    if len(predictor.coef) > 1:
        raise OptionError("There are no intervals for a model of three or more classes.")
    if isinstance(predictor.covariance, Withheld):
        raise OptionError(f"This model has no intervals, because {predictor.covariance.reason}.")
    return predictor.covariance
