"""How much each column moves a model's predictions, and which way."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.rows import Block, Rows, predict_scores
from downslope.solvers.inference import Covariance
from downslope.tables import Chunk, Kind
from downslope.tables.labels import Labels
from downslope.tables.meaning.dates import DAY
from downslope.tables.names import find_name
from downslope.training.predicting.predictor import Predictor

LEVEL = 0.95
MOST_LEVELS = 12
_STOPS = 100
_FEWEST_OF_A_LEVEL = 5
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
    """Measured on `examples`. The other columns stand at their average effect on the score.

    Only where they interact with the one that varies do they need values: a median, or the
    commonest level.
    """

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
        # A rare class's score may swing widely and move no prediction.
        found, shares = {}, np.ones(1)
        if len(coef) > 1:
            shares = self.predictor.outcome.loss.mean(self.predictor.baseline[None])[0]
        for name in sorted(members, key=lambda n: -reach[members[n]].sum())[:_MOST_MEASURED]:
            own = np.zeros_like(coef)
            own[:, members[name]] = coef[:, members[name]]
            part = predict_scores(self._block, own, np.zeros(len(coef)))
            if len(coef) > 1:
                part -= (part @ shares)[:, None]
            found[name] = float(np.sqrt(part.var(axis=0) @ shares))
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
            common, seen, n_levels = common_levels(cells)
            levels = tuple("(missing)" if level is None else level for level in common)
            stops = np.arange(len(levels), dtype=float)
            block = self._varying(name, Labels.of(common), len(stops))
        else:
            stops = stops_over(cells, tail, _WEEK if kind is Kind.DATE else 0.0)
            seen, n_levels, block = cells, 0, self._varying(name, stops, len(stops))
        alone = self._varying(name, cells, self.examples.n_rows)
        to_average = self._feature_means - Rows([alone]).moments()[0]
        lift = self.predictor.coef @ to_average
        scores = self.predictor.scores(block) + lift
        adjusted = self._adjusted(self.predictor.scores(alone) + lift)
        bounds, predicted = self._bounds(block, scores, to_average), self._means(scores)
        return Effect(name, kind, stops, predicted, seen, adjusted, bounds, levels, n_levels)

    @cached_property
    def _feature_means(self) -> Floats:
        return Rows([self._block]).moments()[0]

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

    def _bounds(self, block: Block, scores: Floats, moved_by: Floats) -> Floats | None:
        covariance = self.predictor.covariance
        if not isinstance(covariance, Covariance) or scores.shape[1] > 1:
            return None
        # Moving every row alike is a change of intercept, whose part of the root is the last.
        root = covariance.root.copy()
        root[:, -1] += moved_by @ root[:, :-1]
        margins = replace(covariance, root=root).margins(block, LEVEL, new_target=False)
        return np.array([self._means(scores + side * margins)[:, 0] for side in (-1, 1)])

    def _adjusted(self, alone: Floats) -> Floats | None:
        """`alone` holds the examples' scores with the other columns standing still."""
        predictor, outcome = self.predictor, self.predictor.outcome
        target = outcome.observe(self.examples).target
        if len(self._kinds) == 1 and outcome.exposure is None and len(predictor.coef) == 1:
            return target
        if outcome.classes or outcome.loss.has_log_link:
            return None
        moved = outcome.as_fitted(target) + (alone - predictor.scores(self._block))[:, 0]
        return moved if outcome.log_shift is None else np.exp(moved) - outcome.log_shift


def stops_over(values: Floats, tail: float, stride: float = 0.0) -> Floats:
    """Round steps across the values; whole strides if there are many, so no cycle is aliased."""
    values = values[np.isfinite(values)]
    low = np.quantile(values, tail, method="lower")
    high = np.quantile(values, 1 - tail, method="higher")
    low, high = (low, high) if low < high else (values.min(), values.max())
    if stride and high - low > 20 * stride:
        return np.arange(low, high, stride * np.ceil((high - low) / stride / _STOPS), dtype=float)
    step = 10 ** np.floor(np.log10((high - low) / _STOPS)) if low < high else 1.0
    step *= 5 if high - low > 3 * _STOPS * step else 1
    # A column of codes or counts has nothing between its values, but a few rows do not say so.
    if len(values) > 2 * (high - low) and (values % 1 == 0).all():
        step = max(step, 1.0)
    inner = step * (np.ceil(low / step) + np.arange(int((high - low) / step) + 1))
    return np.unique(np.append(inner[(low < inner) & (inner < high)], [low, high]))


def common_levels(cells: Labels) -> tuple[list[str | None], Floats, int]:
    """The commonest levels, each row's position among them, and how many there are in all.

    Spellings of one level count as one, and None stands for a missing cell.
    """
    _, firsts, inverse = np.unique(cells.keys, return_index=True, return_inverse=True)
    levels, codes = [*(cells.values[i] for i in firsts), None], cells.spread(inverse, len(firsts))
    counts = np.bincount(codes, minlength=len(levels))
    least = max(1, min(_FEWEST_OF_A_LEVEL, np.sort(counts)[-2:][0], len(codes) // 100))
    kept = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, int((counts >= least).sum()))]
    positions = np.full(len(levels), np.nan)
    positions[kept] = np.arange(len(kept))
    return [levels[k] for k in kept], positions[codes], int(np.count_nonzero(counts))


def _typical(cells: Any, kind: Kind) -> Any:
    if kind is Kind.SPARSE:
        return cells[:1] * 0.0
    if isinstance(cells, Labels):
        return Labels.of([None] if kind is Kind.TEXT else common_levels(cells)[0][:1])
    known = cells[np.isfinite(cells)]
    return np.quantile(known, [0.5], method="lower") if len(known) else np.array([np.nan])
