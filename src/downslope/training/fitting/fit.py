"""One fit, from preprocessing to coefficients, on any part of a dataset."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Floats, Mask
from downslope.errors import CellError, DataError
from downslope.rows import predict_scores
from downslope.solvers import Result, concerns
from downslope.solvers.inference.groups import Groups
from downslope.solvers.watch import Epoch, Watch
from downslope.tables import Encoder
from downslope.training.data.dataset import Dataset
from downslope.training.data.design import Design, Piece
from downslope.training.data.outcome import Observed
from downslope.training.fitting.objective import Objective
from downslope.training.fitting.penalties import Chosen, choose_penalty, may_search
from downslope.training.predicting.log_target import Unlog, learn_unlog
from downslope.training.predicting.predictor import Predictor
from downslope.training.scoring.judging import Asked, Judged, judge
from downslope.training.splits.order import least_reaching
from downslope.training.splits.parts import Fold
from downslope.training.splits.splitters import GroupSplitter

FEWEST_GROUPS = 10


@dataclass(frozen=True)
class Fit:
    """A predictor with all that went into it. `concerns` are the solver's warnings."""

    predictor: Predictor
    design: Design
    objective: Objective
    penalty: Chosen
    result: Result
    concerns: list[Warning]
    has_errors_by_group: bool

    def judge(self, **asked: Asked) -> Mapping[str, Judged]:
        return judge(self.predictor, self.design.pieces, **asked)


def fit(
    dataset: Dataset,
    part: Fold,
    encoder: Encoder | None = None,
    *,
    reported: bool = False,
    callback: Callable[[Epoch], object] | None = None,
) -> Fit:
    """Learn everything from `part.train`, with `part.test` as the validation rows.

    The fit that is `reported` comes last: it may empty the table, and it gets standard errors.
    """
    options, (train, validation) = dataset.options, part
    encoder = encoder or dataset.learn(train)
    searches = may_search(dataset, train, len(encoder.features))
    design = dataset.design(encoder, train, last=reported and not searches)
    objective = Objective(design.rows(train), dataset.outcome.loss, options, reported=reported)
    is_watched = options.descent.is_textbook and validation
    watch = Watch(design.rows(validation) if is_watched else None, callback)
    try:
        if options.coefficients.components is None:
            penalty, result = _penalised(dataset, design, objective, watch)
        else:
            from downslope.training.fitting.components import fit_on_components

            penalty, result = fit_on_components(objective, encoder, options, watch, reported)
    except CellError as error:
        raise too_large(encoder, error) from None
    warnings = concerns(result, encoder.names)
    robust = {"robust": True, "classical": False}.get(options.coefficients.standard_errors)
    groups = _groups(dataset, design) if reported and robust is not False else None
    predictor = Predictor(
        dataset.outcome,
        encoder,
        result.coef,
        result.intercept,
        objective.spreads,
        _baseline(design),
        _unlog(design, result, forecasts=options.validation.time is not None),
        objective.covariance(penalty.choice.alpha, result, robust=robust, groups=groups),
    )
    return Fit(predictor, design, objective, penalty, result, warnings, groups is not None)


def _penalised(
    dataset: Dataset, design: Design, objective: Objective, watch: Watch
) -> tuple[Chosen, Result]:
    penalty = choose_penalty(dataset, design, objective)
    if penalty.unpenalised and not (penalty.choice.alpha or watch.callback):
        return penalty, penalty.unpenalised
    if watch.validation is not None:
        watch = watch._replace(validation=objective.placed(watch.validation))
    return penalty, objective.solve(penalty.choice.alpha, watch)


def too_large(encoder: Encoder, error: CellError) -> DataError:
    return DataError(
        f"The feature {encoder.names[int(error.column)]!r} reaches {error.value:g}, which is "
        "too large to square. Change its unit, or name it in --log."
    )


def _groups(dataset: Dataset, design: Design) -> Groups | None:
    """The training rows by group, if there are enough groups to judge standard errors by."""
    splitter = dataset.splitter
    if isinstance(splitter, GroupSplitter) and splitter.count_in(design.train) >= FEWEST_GROUPS:
        return design.grouped(design.train, splitter.n_groups)
    return None


def _baseline(design: Design) -> Floats:
    """The best that can be predicted with no features: class shares, a quantile, or the mean."""
    loss = design.outcome.loss
    if loss.classifies:
        return loss.score_of(design.class_shares[-loss.n_scores :])
    masks = design.train.masks
    total, exposure = np.sum(list(design.observed.map(_target_and_exposure, masks)), axis=0)
    if loss.name != "quantile":
        return np.array([total / exposure])
    rows = design.observed.map(lambda seen, inside: seen.of_rows(np.flatnonzero(inside)), masks)
    # Or rounding would make 7% of 100 rows more than 7.
    amount = loss.shape * exposure * (1 - 1e-13)
    return least_reaching(rows.map(lambda seen: (seen.target, seen.weights)), np.array([amount]))


def _target_and_exposure(seen: Observed, inside: Mask) -> tuple[float, float]:
    """Their weighted sums. With no exposure column, every row's is 1."""
    weights = seen.weights_in(inside)
    exposures = weights if seen.offsets is None else weights * np.exp(seen.offsets)
    return (weights * seen.target).sum(), exposures.sum()


def _unlog(design: Design, result: Result, *, forecasts: bool) -> Unlog | None:
    outcome, coef, intercept = design.outcome, result.coef, result.intercept
    if outcome.log_shift is None:
        return None

    def scored(piece: Piece, inside: Mask) -> tuple[Floats, Floats, Floats]:
        scores, seen = predict_scores(piece.block, coef, intercept)[inside, 0], piece.observed
        return scores, seen.target[inside], seen.weights_in(inside)[inside]

    rows = design.train.having_rows(design.pieces.map(scored, design.train.masks))
    is_mean = outcome.loss_name != "quantile"
    return learn_unlog(rows, outcome.log_shift, is_mean=is_mean, forecasts=forecasts)
