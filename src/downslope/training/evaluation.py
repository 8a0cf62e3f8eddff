"""Scores on rows that a fit did not see: another table, folds, and growing training sets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from downslope.errors import DataError
from downslope.tables import ReadOptions, Table, read_table, remarks_on
from downslope.tables.labels import Mask
from downslope.tables.names import counted
from downslope.training.dataset import Dataset, Piece, require_rows
from downslope.training.fitting import fit, score
from downslope.training.predictor import Predictor
from downslope.training.record import CurvePoint, Evaluation, PredictedRows
from downslope.training.scores import Scores
from downslope.training.splits import Fold, Splitter, uniform

# Enough to draw a ROC curve or calibration by where events are rare.
SAMPLED_PREDICTIONS = 20_000
_CURVE_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
_FEWEST_CURVE_ROWS = 5


class LabelledTable:
    """Another table, target included, read and encoded as a predictor's own was."""

    def __init__(self, predictor: Predictor, source: Any, reading: ReadOptions) -> None:
        outcome, encoder = predictor.outcome, predictor.encoder
        needed = [*encoder.columns, *filter(None, [outcome.target, outcome.exposure])]
        table = read_table(source, reading, needed, optional=filter(None, [outcome.weights]))
        self._predictor = predictor
        self.pieces: list[Piece] = []
        self._skipped, fallbacks = Counter[str](), Counter[Any]()
        for chunk in table.drain():
            self.pieces.append(Piece.of(chunk, outcome, encoder))
            self._skipped += self.pieces[-1].observed.skipped
            fallbacks += encoder.fallbacks(chunk)
        require_rows(table, self._skipped)
        self._notes = reading_notes(table, [outcome.target.name], self._skipped)
        self._notes += encoder.describe_fallbacks(fallbacks)
        if outcome.weights and outcome.weights.name not in table.columns:
            self._notes.append(f"There is no column {outcome.weights.name!r}: rows count equally.")

    def chosen(self) -> Iterator[tuple[Piece, Mask]]:
        return ((piece, piece.observed.weights > 0) for piece in self.pieces)

    def evaluation(self) -> Evaluation:
        scores = score(self._predictor, self.chosen(), Splitter(seed=0))
        return Evaluation(scores, self._skipped.total(), tuple(self._notes))


def reading_notes(table: Table, names: Iterable[str], skipped: Counter[str]) -> list[str]:
    """What was decided about a file, about these columns of it, and about rows to skip."""
    remarks = remarks_on([table.columns[name] for name in names])
    skips = [f"Skipped {counted(count, 'row')} with {why}." for why, count in skipped.items()]
    return [*table.notes, *remarks, *skips]


def cross_validate(dataset: Dataset, pool: Mask, n_folds: int) -> tuple[Scores, ...]:
    """Score each fold by a fit of the others that learns everything anew, the penalty too."""
    if n_folds > (n_rows := np.count_nonzero(pool)):
        raise DataError(f"--cv {n_folds} asks for more folds than the {n_rows:,} training rows.")
    folds = dataset.folds(pool, n_folds)
    if len(folds) < 2:
        raise DataError(
            "The training rows have too few groups, times or rows of some class to cross-validate."
        )
    return tuple(fit(dataset, dataset.set_aside(fold.train)).score(fold.test) for fold in folds)


def learning_curve(dataset: Dataset, split: Fold) -> tuple[CurvePoint, ...]:
    """Fits on growing shares of the training rows, all scored on the same held-out rows."""
    if not split.test.any():
        split = dataset.splitter.hold_out(split.train, 0.2)
    points, size = [], _FEWEST_CURVE_ROWS - 1
    for share in _CURVE_SHARES:
        pool = dataset.splitter.thinned(split.train, share)
        if np.count_nonzero(pool) > size and split.test.any() and not dataset.lacks(pool):
            fitted, size = fit(dataset, dataset.set_aside(pool)), int(np.count_nonzero(pool))
            held_out = fitted.score(split.test, dataset.splitter)
            points.append(CurvePoint(fitted.score(fitted.design.train), held_out))
    return tuple(points)


def sample_predictions(
    predictor: Predictor, chosen: Iterable[tuple[Piece, Mask]], n_rows: int
) -> PredictedRows:
    """About SAMPLED_PREDICTIONS of the `n_rows` chosen rows; fewer where classes are many."""
    parts, most = [], SAMPLED_PREDICTIONS // min(10, 1 + len(predictor.coef) // 20)
    for piece, inside in chosen:
        rows = np.flatnonzero(inside)
        rows = rows[uniform(piece.rows.start + rows) * n_rows < most]
        values = predictor.values(predictor.scores(piece.block)[rows])
        if predictor.outcome.classes:
            values = predictor.outcome.loss.mean(values)
        observed = piece.observed
        parts.append(
            (piece.rows.start + rows, observed.target[rows], values, observed.weights[rows])
        )
    return PredictedRows(*map(np.concatenate, zip(*parts, strict=True)))
