"""Choosing a penalty and its strength, from the training rows alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from downslope.errors import DataError
from downslope.solvers import Result
from downslope.solvers.result import Status
from downslope.training.data.dataset import Dataset
from downslope.training.data.design import Design
from downslope.training.fitting.objective import Objective
from downslope.training.fitting.search import cross_validated
from downslope.training.options.fit import Options
from downslope.training.record import PenaltyChoice, PenaltyCurve
from downslope.training.splits.parts import Part

# With n rows and p coefficients, no penalty can take more than about p/n off the held-out loss.
ROWS_PER_COEFFICIENT = 100
FEWEST_ROWS_TO_SEARCH = 20
# A penalty clearly helps if it takes this share off the loss, and does so across the folds.
CLEAR_GAIN = 0.01
CLEAR_STANDARD_ERRORS = 2.0
_MANY_CLASSES = 20
_NEEDS = {
    Status.SEPARATED: "there is no finite optimum without one",
    Status.STALLED: "training finds no optimum without one",
}


@dataclass(frozen=True)
class Chosen:
    """A penalty, with what was found on the way to it.

    Attributes:
        unpenalised: The fit with no penalty, if one was needed to decide.
    """

    choice: PenaltyChoice
    curve: PenaltyCurve | None = None
    unpenalised: Result | None = None
    is_on_components: bool = False


def may_search(dataset: Dataset, train: Part, n_features: int) -> bool:
    """Whether `choose_penalty` may go back to the table, to learn the preprocessing of folds."""
    options = dataset.options
    if options.coefficients.kind == "auto" and options.coefficients.components is None:
        n_rows = dataset.outcome.informative_rows(train.by_kind)
        n_coefficients = n_features * max(1, dataset.outcome.loss.n_scores - 1)
        return not _descends_by_hand(options) and n_rows < ROWS_PER_COEFFICIENT * n_coefficients
    return options.coefficients.kind not in ("auto", "none") and options.coefficients.alpha is None


def choose_penalty(dataset: Dataset, design: Design, objective: Objective) -> Chosen:
    asked = dataset.options.coefficients
    if asked.kind == "none" or asked.alpha == 0:
        return Chosen(_none("as the options ask"))
    if asked.kind == "auto" and _descends_by_hand(dataset.options):
        return Chosen(_none("because the options say how to descend and ask for none"))
    if asked.kind == "auto":
        return _automatic(dataset, design, objective)
    choice = PenaltyChoice(
        asked.kind, float(asked.alpha or 0), asked.l1_share, "as the options ask"
    )
    if asked.alpha is not None:
        return Chosen(choice)
    curve = cross_validated(dataset, design.train, objective)
    if curve is None:
        raise DataError("There are too few rows to choose the penalty's strength. Give --alpha.")
    return Chosen(replace(choice, alpha=_best(curve), reason="chosen by cross-validation"), curve)


def _descends_by_hand(options: Options) -> bool:
    return options.descent.method != "auto"


def _automatic(dataset: Dataset, design: Design, objective: Objective) -> Chosen:
    n_rows, n_features = design.train.size, objective.rows.n_columns
    searches = may_search(dataset, design.train, n_features)

    def needed(why: str, curve: PenaltyCurve | None = None, plain: Result | None = None) -> Chosen:
        curve = curve or (cross_validated(dataset, design.train, objective) if searches else None)
        # Without a search: a standard normal prior on each standardised coefficient.
        alpha = 1 / max(objective.rows.total_weight, n_rows) if curve is None else _best(curve)
        how = "" if curve is None else "; cross-validation chose its strength"
        return Chosen(PenaltyChoice("ridge", alpha, 0.0, f"because {why}{how}"), curve, plain)

    if n_features + dataset.options.coefficients.intercept > n_rows:
        return needed("there are more coefficients than rows")
    curve = None
    # Among many classes some nearly always separate, which a fit with no penalty is slow to find.
    if searches and objective.loss.n_scores > _MANY_CLASSES:
        curve = cross_validated(dataset, design.train, objective)
        if curve and (choice := _if_it_helps(curve)).alpha:
            return Chosen(choice, curve)
    plain = objective.solve(0.0)
    if objective.loss.can_separate and plain.status in _NEEDS:
        return needed(_NEEDS[plain.status], curve, plain)
    if not searches:
        return Chosen(_none("because rows far outnumber coefficients"), None, plain)
    if n_rows >= FEWEST_ROWS_TO_SEARCH:
        curve = cross_validated(dataset, design.train, objective, or_none=True)
    if curve is None:
        return Chosen(_none("because there are too few rows to judge one"), None, plain)
    return Chosen(_if_it_helps(curve), curve, plain)


def _if_it_helps(curve: PenaltyCurve) -> PenaltyChoice:
    """The best strength, if any clearly beats the curve's last point: none, or next to none."""
    without = curve.losses[:, -1:]
    with np.errstate(divide="ignore", invalid="ignore"):
        overall = 1 - curve.losses.sum(axis=0) / without.sum()
        # As shares, so that a fold where no penalty is a disaster does not pass for noise.
        gains = np.nan_to_num((without - curve.losses) / np.maximum(without, curve.losses))
    doubt = CLEAR_STANDARD_ERRORS * gains.std(axis=0, ddof=1) / np.sqrt(len(gains))
    if not ((overall > CLEAR_GAIN) & (gains.mean(axis=0) > doubt)).any():
        return _none("because cross-validation shows no clear gain from one")
    reason = f"because in cross-validation it cut the loss by {overall.max():.0%}"
    reason += " or more" if curve.alphas[-1] else ""
    return PenaltyChoice("ridge", _best(curve), 0.0, reason)


def _none(reason: str) -> PenaltyChoice:
    return PenaltyChoice("none", 0.0, 0.0, reason)


def _best(curve: PenaltyCurve) -> float:
    return float(curve.alphas[curve.losses.mean(axis=0).argmin()])
