"""Predictions for a new table, one line a row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.arrays import Floats, Mask
from downslope.errors import OptionError
from downslope.rows import Block
from downslope.solvers.inference import Covariance, Withheld, check_level
from downslope.tables import Chunk, Column, ReadOptions
from downslope.training.options.whereabouts import Placement
from downslope.training.predicting.outputs import Columns, Fallbacks, Outputs
from downslope.training.predicting.predictor import Predictor, bounded_exp, likeliest

_CAPPED = "", "capped"


class Predictions(Outputs):
    def __init__(
        self,
        predictor: Predictor,
        source: Any,
        reading: ReadOptions,
        placement: Placement,
        level: float | None = None,
    ) -> None:
        outcome, self._unlog = predictor.outcome, predictor.unlog
        covariance = None if level is None else _covariance(predictor, level)
        # Only weights that are precisions say how far a new row's target may stray.
        is_noise = covariance and covariance.weights == "precisions"
        weights = outcome.weights if is_noise and outcome.loss_name == "squared" else None
        needed = [*predictor.encoder.columns, *filter(None, [outcome.exposure, weights])]
        names = ["prediction", *(f"probability_{label}" for label in outcome.classes)]
        names += ["lower", "upper"] * (level is not None)
        compute = _Predicting(predictor, names, weights, covariance, level)
        super().__init__(source, reading, placement, needed, names, compute)

    def _described(self, fallbacks: Fallbacks) -> list[str]:
        n_capped = fallbacks.pop(_CAPPED, 0)
        capped = [self._unlog.describe(n_capped)] if self._unlog and n_capped else []
        return super()._described(fallbacks) + capped


@dataclass(frozen=True)
class _Predicting:
    """Turns a chunk into its columns. `weights` is the column that intervals need, if any."""

    predictor: Predictor
    names: list[str]
    weights: Column | None
    covariance: Covariance | None
    level: float | None

    def __call__(self, chunk: Chunk) -> tuple[Columns, Fallbacks]:
        predictor, outcome = self.predictor, self.predictor.outcome
        fallbacks = predictor.encoder.fallbacks(chunk)
        block = self._block(chunk, fallbacks)
        scores = predictor.scores(block)
        if outcome.classes:
            # Negating the log odds, unlike subtracting from 1, keeps tiny probabilities exact.
            each = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
            columns = [outcome.labels[likeliest(scores)], *outcome.loss.mean(each).T]
        else:
            if predictor.unlog is not None:
                fallbacks[_CAPPED] = int(np.count_nonzero(scores > predictor.unlog.ceiling))
            columns = [predictor.values(scores)[:, 0]]
        columns += self._interval(block, scores)
        return dict(zip(self.names, columns, strict=True)), fallbacks

    def _block(self, chunk: Chunk, fallbacks: Fallbacks) -> Block:
        block, outcome = self.predictor.encoder.encode(chunk), self.predictor.outcome

        def or_one(values: Floats, usable: Mask, name: str) -> Floats:
            fallbacks[name, "with no usable value, taken as 1"] += int((~usable).sum())
            return np.where(usable, values, 1.0)

        if self.weights is not None:
            weights = chunk.numbers(self.weights.name)
            block = replace(block, weights=or_one(weights, weights > 0, self.weights.name))
        if outcome.exposure is not None and (exposures := outcome.exposures(chunk)) is not None:
            exposures = or_one(exposures, exposures >= 0, outcome.exposure.name)
            with np.errstate(divide="ignore"):
                block = replace(block, offsets=np.log(exposures))
        return block

    def _interval(self, block: Block, scores: Floats) -> list[Floats]:
        """For least squares, of a new row's target. For other losses, of its mean."""
        if self.covariance is None or self.level is None:
            return []
        loss, unlog = self.predictor.outcome.loss, self.predictor.unlog
        margins = self.covariance.margins(block, self.level, new_target=loss.name == "squared")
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
