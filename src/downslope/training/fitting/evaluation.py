"""Scores on rows that a fit did not see: another table, folds, and growing training sets."""

from __future__ import annotations

from collections import Counter
from typing import Any

from downslope.errors import DataError
from downslope.rows.shelves import Place
from downslope.rows.threads import serial_blas
from downslope.tables import ReadOptions, read_table
from downslope.training.data.dataset import Dataset, Labelled
from downslope.training.data.design import Piece
from downslope.training.data.placing import opened
from downslope.training.fitting.fit import fit
from downslope.training.options.whereabouts import Placement
from downslope.training.predicting.predictor import Predictor
from downslope.training.record import CurvePoint, Evaluation
from downslope.training.scoring.judging import Asked, judge
from downslope.training.scoring.scores import PredictedRows, Scores
from downslope.training.splits.parts import Fold, Part

_CURVE_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
_FEWEST_CURVE_ROWS = 5


def evaluate(
    predictor: Predictor, source: Any, reading: ReadOptions, placement: Placement
) -> tuple[Evaluation, PredictedRows]:
    """The scores on another table that has the target, and a sample of the predictions."""
    with opened(placement, source) as place, serial_blas:
        return evaluate_in(place, predictor, source, reading)


def evaluate_in(
    place: Place, predictor: Predictor, source: Any, reading: ReadOptions
) -> tuple[Evaluation, PredictedRows]:
    outcome, encoder = predictor.outcome, predictor.encoder
    needed = [*encoder.columns, *filter(None, [outcome.target, outcome.exposure])]
    table = read_table(source, reading, needed, filter(None, [outcome.weights]), place=place)
    labelled = Labelled.of(table, outcome)
    notes = labelled.notes([outcome.target.name])
    notes += encoder.describe_fallbacks(sum(table.chunks.map(encoder.fallbacks), Counter[Any]()))
    if outcome.weights and outcome.weights.name not in table.columns:
        notes.append(f"There is no column {outcome.weights.name!r}: rows count equally.")
    pieces = table.chunks.map(Piece.encoding(encoder), labelled.observed)
    found = judge(predictor, pieces, all=Asked(labelled.usable, spreads=True, sample=True))["all"]
    return Evaluation(found.scores, labelled.skipped.total(), tuple(notes)), found.sample


def cross_validate(dataset: Dataset, pool: Part, n_folds: int) -> tuple[Scores, ...]:
    """Score each fold by a fit of the others that learns everything anew, the penalty too."""
    if n_folds > pool.size:
        raise DataError(f"--cv {n_folds} asks for more folds than the {pool.size:,} training rows.")
    folds = dataset.folds(pool, n_folds)
    if len(folds) < 2:
        raise DataError(
            "The training rows have too few groups, times or rows of some class to cross-validate."
        )
    return tuple(
        fit(dataset, dataset.set_aside(train)).judge(test=Asked(test))["test"].scores
        for train, test in folds
    )


def learning_curve(dataset: Dataset, split: Fold) -> tuple[CurvePoint, ...]:
    """Fits on growing shares of the training rows, all scored on the same held-out rows."""
    if not split.test:
        split = dataset.splitter.hold_out(split.train, 0.2)
    points, size = [], _FEWEST_CURVE_ROWS - 1
    for share in _CURVE_SHARES:
        pool = dataset.splitter.thinned(split.train, share)
        if pool.size > size and split.test and not dataset.lacks(pool):
            part, size = dataset.set_aside(pool), pool.size
            asked = {"train": Asked(part.train), "held_out": Asked(split.test, spreads=True)}
            found = fit(dataset, part).judge(**asked)
            points.append(CurvePoint(found["train"].scores, found["held_out"].scores))
    return tuple(points)
