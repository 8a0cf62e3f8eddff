"""The held-out loss of each strength of a penalty, by cross-validation from strong to weak."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from downslope.arrays import Floats
from downslope.solvers.paths import Path, strength_grid
from downslope.solvers.paths.follow import path_stops
from downslope.training.data.dataset import Dataset
from downslope.training.fitting.objective import Objective
from downslope.training.record import PenaltyCurve
from downslope.training.splits.parts import Fold, Part

N_FOLDS = 5
_RIDGE_STRENGTHS, _L1_STRENGTHS = 20, 30
_LARGE, _STAGES, _PAST_THE_BEST = 500, 5, 1.05
# A fold's rows are copied out, so that its passes skip the others, unless they have more numbers.
_MOST_COPIED = 2**23


def cross_validated(
    dataset: Dataset, train: Part, objective: Objective, *, or_none: bool = False
) -> PenaltyCurve | None:
    """None if there are too few rows for two folds. `or_none` ends the strengths with 0."""
    folds, rows = dataset.folds(train, N_FOLDS), objective.rows
    if len(folds) < 2:
        return None
    count = _L1_STRENGTHS if dataset.options.coefficients.l1_share else _RIDGE_STRENGTHS
    alphas = strength_grid(objective.problem(1.0), count)
    alphas = np.append(alphas, 0.0) if or_none else alphas
    # In a large problem the weakest penalties cost far the most, and seldom win.
    is_large = min(rows.n_rows, rows.n_columns * objective.loss.n_scores) > _LARGE
    stages = np.array_split(alphas, _STAGES if is_large else 1)
    copies = rows.n_rows * rows.n_numbers <= _MOST_COPIED
    descents = [_fold_losses(dataset, fold, stages, copies) for fold in folds]
    losses = np.empty((len(folds), 0))
    for _ in stages:
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            losses = np.hstack([losses, [next(descent) for descent in descents]])
        if (losses[:, -1] > _PAST_THE_BEST * losses.min(axis=1)).all():
            break
    return PenaltyCurve(alphas[: losses.shape[1]], losses)


def _fold_losses(
    dataset: Dataset, fold: Fold, stages: list[Floats], copies: bool
) -> Iterator[Floats]:
    """Each stage's losses, from preprocessing that is learned without the held-out rows."""
    design = dataset.design(dataset.learn(fold.train), fold.train)
    train, test = (design.rows(side, copied=copies) for side in fold)
    objective = Objective(train, design.outcome.loss, dataset.options, reported=False)
    problem, test = objective.problem(1.0), objective.placed(test)
    stops = path_stops(problem, np.concatenate(stages), is_fold=True)
    del design
    for stage in stages:
        losses = Path.through(islice(stops, len(stage)), problem).losses(test)
        if stage is stages[-1]:
            # So that a search of one stage holds one fold at a time.
            del train, test, objective, problem, stops
        # A held-out outlier may overflow under a weak penalty, which only has to count against it.
        yield np.minimum(losses, 1e300)
