"""One fit, from preprocessing to coefficients, on any part of a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from downslope.errors import CellError, DataError
from downslope.objective.loss import Floats
from downslope.rows import predict_scores
from downslope.solvers import Result, concerns
from downslope.solvers.watch import Epoch, Watch
from downslope.tables import Encoder
from downslope.tables.labels import Mask
from downslope.training.dataset import Dataset, Design, Piece, class_shares
from downslope.training.log_target import Unlog, learn_unlog
from downslope.training.objective import Objective
from downslope.training.penalties import Chosen, choose_penalty, may_search
from downslope.training.predictor import Predictor
from downslope.training.scores import N_BATCHES, Scorer, Scores
from downslope.training.splits import Fold, Splitter

_ROWS_FOR_QUANTILE = 200_000


@dataclass(frozen=True)
class Fit:
    """A predictor with all that went into it. `concerns` are the solver's warnings."""

    predictor: Predictor
    design: Design
    objective: Objective
    penalty: Chosen
    result: Result
    concerns: list[Warning]

    def score(self, part: Mask, splitter: Splitter | None = None) -> Scores:
        return score(self.predictor, self.design.chosen(part), splitter)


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
    searches = may_search(dataset, dataset.informative_rows(train), len(encoder.features))
    design = dataset.design(encoder, train, last=reported and not searches)
    objective = Objective(design, options, reported=reported)
    is_watched = options.descent.is_textbook and validation.any()
    watch = Watch(design.rows(validation) if is_watched else None, callback)
    try:
        penalty = choose_penalty(dataset, design, objective)
        result = penalty.unpenalised
        if result is None or penalty.choice.alpha or callback:
            result = objective.solve(penalty.choice.alpha, watch)
    except CellError as error:
        raise DataError(
            f"The feature {encoder.names[int(error.column)]!r} reaches {error.value:g}, which is "
            "too large to square. Change its unit, or name it in --log."
        ) from None
    warnings = concerns(result, encoder.names)
    robust = options.coefficients.standard_errors == "robust"
    predictor = Predictor(
        dataset.outcome,
        encoder,
        result.coef,
        result.intercept,
        objective.spreads,
        _baseline(design),
        _unlog(design, result, forecasts=options.validation.time is not None),
        objective.covariance(penalty.choice.alpha, result, robust=robust),
    )
    return Fit(predictor, design, objective, penalty, result, warnings)


def score(
    predictor: Predictor, chosen: Iterable[tuple[Piece, Mask]], splitter: Splitter | None
) -> Scores:
    """Score the chosen rows of each piece. With a splitter to batch them, give spreads too."""
    scorer = Scorer(predictor.outcome.loss, predictor.baseline, N_BATCHES if splitter else 1)
    for piece, inside in chosen:
        rows, observed = np.flatnonzero(inside), piece.observed
        scorer.add(
            observed.target[rows],
            predictor.values(predictor.scores(piece.block)[rows]),
            observed.weights[rows],
            None if observed.offsets is None else observed.offsets[rows],
            splitter.batches(piece.rows.start + rows, N_BATCHES) if splitter else 0 * rows,
        )
    return scorer.scores()


def _baseline(design: Design) -> Floats:
    """The best that can be predicted with no features: class shares, a quantile, or the mean."""
    loss = design.outcome.loss
    if loss.classifies:
        shares = class_shares(design)
        return loss.score_of(shares[-loss.n_scores :])
    rows = [(piece.observed, inside) for piece, inside in design.chosen(design.train)]
    if loss.name == "quantile":
        step = 1 + int(np.count_nonzero(design.train)) // _ROWS_FOR_QUANTILE
        target = np.concatenate([seen.target[inside][::step] for seen, inside in rows])
        weights = np.concatenate([seen.weights[inside][::step] for seen, inside in rows])
        return np.quantile(target, [loss.shape], weights=weights, method="inverted_cdf")
    total = exposure = 0.0
    for seen, inside in rows:
        weights = seen.weights * inside
        total += float(weights @ seen.target)
        exposure += (weights if seen.offsets is None else weights * np.exp(seen.offsets)).sum()
    return np.array([total / exposure])


def _unlog(design: Design, result: Result, *, forecasts: bool) -> Unlog | None:
    outcome = design.outcome
    if outcome.log_shift is None:
        return None

    def scored() -> Iterator[tuple[Floats, Floats, Floats]]:
        for piece, inside in design.chosen(design.train):
            scores = predict_scores(piece.block, result.coef, result.intercept)[inside, 0]
            yield scores, piece.observed.target[inside], piece.observed.weights[inside]

    is_mean = outcome.loss_name != "quantile"
    return learn_unlog(scored, outcome.log_shift, is_mean=is_mean, forecasts=forecasts)
