"""Everything that a prediction depends on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from downslope.objective.loss import Floats
from downslope.rows import Block, predict_scores
from downslope.tables import Chunk, Encoder, Table
from downslope.tables.names import counted
from downslope.training.log_target import Unlog
from downslope.training.outcome import Outcome
from downslope.training.scores import likeliest

Columns = dict[str, NDArray[Any]]

# The exponential of a larger score would overflow.
_LARGEST_SCORE = 700.0


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted model without its history.

    Attributes:
        coef: (scores, features), in the file's units.
        intercept: (scores,).
        spreads: Each feature's standard deviation over the training rows.
        baseline: What a model with no features predicts, in the form that `values` gives.
        unlog: The way back from a log target.
    """

    outcome: Outcome
    encoder: Encoder
    coef: Floats
    intercept: Floats
    spreads: Floats
    baseline: Floats
    unlog: Unlog | None = None

    def scores(self, block: Block) -> Floats:
        return predict_scores(block, self.coef, self.intercept)

    def values(self, scores: Floats) -> Floats:
        """Scores as they are judged: unchanged for classes, else in the target's units."""
        if self.unlog is not None:
            return self.unlog(scores)
        return (
            np.exp(np.minimum(scores, _LARGEST_SCORE)) if self.outcome.loss.has_log_link else scores
        )


class Predictions:
    """Predicts a table chunk by chunk, one line a row, and counts what needed a fallback."""

    def __init__(self, predictor: Predictor, table: Table) -> None:
        self._predictor, self._table = predictor, table
        self._fallbacks: Counter[Any] = Counter()
        self._capped = self._unexposed = 0

    def __iter__(self) -> Iterator[Columns]:
        return map(self._columns, self._table.drain())

    @property
    def names(self) -> list[str]:
        return ["prediction", *(f"probability_{c}" for c in self._predictor.outcome.classes)]

    def notes(self) -> list[str]:
        """What the rows predicted so far needed."""
        notes = list(self._predictor.encoder.describe_fallbacks(self._fallbacks))
        if self._predictor.unlog is not None and self._capped:
            notes.append(self._predictor.unlog.describe(self._capped))
        if self._unexposed:
            notes.append(
                f"Predicted {counted(self._unexposed, 'row')} with no exposure for one unit."
            )
        return notes

    def _columns(self, chunk: Chunk) -> Columns:
        predictor, outcome = self._predictor, self._predictor.outcome
        self._fallbacks += predictor.encoder.fallbacks(chunk)
        scores = predictor.scores(self._block(chunk))
        if outcome.classes:
            # Negating the log odds, unlike subtracting from 1, keeps tiny probabilities exact.
            each = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
            columns = [outcome.labels[likeliest(scores)], *outcome.loss.mean(each).T]
        else:
            if predictor.unlog is not None:
                self._capped += int(np.count_nonzero(scores > predictor.unlog.ceiling))
            columns = [predictor.values(scores)[:, 0]]
        return dict(zip(self.names, columns, strict=True))

    def _block(self, chunk: Chunk) -> Block:
        block = self._predictor.encoder.encode(chunk)
        if (exposures := self._predictor.outcome.exposures(chunk)) is None:
            return block
        absent = np.isnan(exposures)
        self._unexposed += int(np.count_nonzero(absent))
        with np.errstate(divide="ignore"):
            return replace(block, offsets=np.log(np.where(absent, 1.0, exposures)))
