"""How much each column moves a model's predictions, and which way."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from downslope.errors import OptionError
from downslope.objective.loss import Floats
from downslope.rows import Block, predict_scores
from downslope.solvers.inference import Covariance
from downslope.tables import Chunk, Kind
from downslope.tables.labels import Labels
from downslope.tables.meaning.dates import DAY
from downslope.tables.names import find_name
from downslope.training.predictor import Predictor

LEVEL = 0.95
MOST_LEVELS = 12
_STOPS = 100
_MOST_MEASURED = 60
_WEEK = 7 * DAY


@dataclass(frozen=True)
class Effect:
    """What is predicted as one column varies and the others stand still.

    Attributes:
        stops: The column's values, rising, or the positions of its `levels`.
        predicted: (stops, scores), in the target's units or as probabilities.
        bounds: (2, stops), a confidence interval, if there is one.
        seen: The column's value in some rows; NaN where it is missing or no shown level.
        adjusted: Those rows' targets, less what the other columns explain, where that is defined.
        n_levels: How many levels those rows have, shown or not.
    """

    column: str
    kind: Kind
    stops: Floats
    predicted: Floats
    seen: Floats
    adjusted: Floats | None = None
    bounds: Floats | None = None
    levels: tuple[str, ...] = ()
    n_levels: int = 0


@dataclass(frozen=True)
class Effects:
    """Measured on `examples`. A typical row has their medians and their commonest levels."""

    predictor: Predictor
    examples: Chunk

    def strengths(self) -> dict[str, float]:
        """The standard deviation of each leading column's part of the score, largest first."""
        coef, members = self.predictor.coef, defaultdict(list)
        for j, feature in enumerate(self.predictor.encoder.features):
            for name in feature.columns:
                members[name].append(j)
        # The sum of a column's features' own spreads bounds that of their sum.
        reach = np.abs(coef).max(axis=0) * self.predictor.spreads
        found = {}
        for name in sorted(members, key=lambda n: -reach[members[n]].sum())[:_MOST_MEASURED]:
            own = np.zeros_like(coef)
            own[:, members[name]] = coef[:, members[name]]
            part = predict_scores(self._block, own, np.zeros(len(coef)))
            found[name] = float(np.sqrt(part.var(axis=0).mean()))
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    def has_curve(self, name: str) -> bool:
        cells = self.examples.cells[name]
        if self._kinds[name] in (Kind.TEXT, Kind.SPARSE):
            return False
        return bool(cells.values if isinstance(cells, Labels) else np.isfinite(cells).any())

    def of(self, column: str, tail: float = 0.01) -> Effect:
        """`tail` is the share of a number column's values to leave off at each end."""
        name = find_name(str(column), self._kinds, "the model", by_position=False)
        if not self.has_curve(name):
            raise OptionError(f"{name!r} has no values to draw a curve over. Plot coefficients.")
        cells, kind = self.examples.cells[name], self._kinds[name]
        levels: tuple[str, ...] = ()
        if isinstance(cells, Labels):
            levels, seen = common_levels(cells)
            stops, varied = np.arange(len(levels), dtype=float), Labels.of(levels)
            block = self._varying(name, varied, len(stops))
        else:
            seen, stops = cells, stops_over(cells, tail, _WEEK if kind is Kind.DATE else 0.0)
            block = self._varying(name, stops, len(stops))
        scores, covariance, bounds = self.predictor.scores(block), self.predictor.covariance, None
        if isinstance(covariance, Covariance) and scores.shape[1] == 1:
            margins = covariance.margins(block, LEVEL, new_target=False)
            bounds = np.array([self._means(scores + side * margins)[:, 0] for side in (-1, 1)])
        n_levels = len(set(cells.keys)) if levels else 0
        predicted, adjusted = self._means(scores), self._adjusted(name)
        return Effect(name, kind, stops, predicted, seen, adjusted, bounds, levels, n_levels)

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.predictor.encoder.columns}

    @cached_property
    def _block(self) -> Block:
        return self.predictor.encoder.encode(self.examples)

    @cached_property
    def _typical(self) -> dict[str, Any]:
        """One row of each column."""
        return {n: _typical(self.examples.cells[n], kind) for n, kind in self._kinds.items()}

    def _varying(self, name: str, values: Any, n_rows: int) -> Block:
        first = np.zeros(n_rows, np.intp)
        cells = {
            other: Labels(row.codes[first], row.values) if isinstance(row, Labels) else row[first]
            for other, row in self._typical.items()
        }
        chunk = replace(self.examples, n_rows=n_rows, cells=cells | {name: values})
        return self.predictor.encoder.encode(chunk)

    def _means(self, scores: Floats) -> Floats:
        outcome = self.predictor.outcome
        return outcome.loss.mean(scores) if outcome.classes else self.predictor.values(scores)

    def _adjusted(self, name: str) -> Floats | None:
        predictor, outcome, examples = self.predictor, self.predictor.outcome, self.examples
        target = outcome.observe(examples).target
        if len(self._kinds) == 1 and outcome.exposure is None and len(predictor.coef) == 1:
            return target
        if outcome.classes or outcome.loss.has_log_link:
            return None
        alone = predictor.scores(self._varying(name, examples.cells[name], examples.n_rows))
        moved = outcome.as_fitted(target) + (alone - predictor.scores(self._block))[:, 0]
        return moved if outcome.log_shift is None else np.exp(moved) - outcome.log_shift


def stops_over(values: Floats, tail: float, stride: float = 0.0) -> Floats:
    """Even steps across the values; whole strides if there are many, so no cycle is aliased."""
    values = values[np.isfinite(values)]
    low = np.quantile(values, tail, method="lower")
    high = np.quantile(values, 1 - tail, method="higher")
    low, high = (low, high) if low < high else (values.min(), values.max())
    if stride and high - low > 20 * stride:
        return np.arange(low, high, stride * np.ceil((high - low) / stride / _STOPS), dtype=float)
    distinct = np.unique(values[(low <= values) & (values <= high)])
    is_few_wholes = len(distinct) > high - low and (distinct % 1 == 0).all()
    return distinct if is_few_wholes and high - low < _STOPS else np.linspace(low, high, _STOPS)


def common_levels(cells: Labels) -> tuple[tuple[str, ...], Floats]:
    """The commonest levels, and each row's position among them. Spellings of one count as one."""
    _, firsts, inverse = np.unique(cells.keys, return_index=True, return_inverse=True)
    kept = np.argsort(-np.bincount(inverse, cells.counts()), kind="stable")[:MOST_LEVELS]
    positions = np.full(len(firsts), np.nan)
    positions[kept] = np.arange(len(kept))
    return tuple(cells.values[i] for i in firsts[kept]), cells.spread(positions[inverse], np.nan)


def _typical(cells: Any, kind: Kind) -> Any:
    if kind is Kind.SPARSE:
        return cells[:1] * 0.0
    if isinstance(cells, Labels):
        is_blank = kind is Kind.TEXT or (cells.codes < 0).sum() > cells.counts().max(initial=0)
        return Labels.of([None if is_blank else common_levels(cells)[0][0]])
    known = cells[np.isfinite(cells)]
    return np.quantile(known, [0.5], method="lower") if len(known) else np.array([np.nan])
