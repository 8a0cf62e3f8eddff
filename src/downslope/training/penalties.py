"""Choosing a penalty and its strength, from the training rows alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.errors import DataError
from downslope.objective.loss import Floats
from downslope.objective.penalty import Penalty, strength_per_mean
from downslope.solvers import Descent, Problem, Result, solve
from downslope.solvers.result import Status
from downslope.training.dataset import Dataset, Design
from downslope.training.options import Coefficients, Options
from downslope.training.record import PenaltyChoice, PenaltyCurve
from downslope.training.splits import Fold

N_FOLDS = 5
# With n rows and p coefficients, no penalty can take more than about p/n off the held-out loss.
ROWS_PER_COEFFICIENT = 100
FEWEST_ROWS_TO_SEARCH = 20
# A penalty clearly helps if it takes this share off the loss, and does so across the folds.
CLEAR_GAIN = 0.01
CLEAR_STANDARD_ERRORS = 2.0


class Objective:
    """The training rows of a design, to be fitted under any strength of the options' penalty."""

    def __init__(self, design: Design, coefficients: Coefficients) -> None:
        self.rows = design.rows(design.train)
        self.loss = design.outcome.loss
        self._coefficients = coefficients

    @cached_property
    def spreads(self) -> Floats:
        return np.sqrt(self.rows.moments()[1])

    def problem(self, alpha: float) -> Problem:
        penalty = Penalty.elastic_net(
            strength_per_mean(alpha, self.loss),
            self._coefficients.l1_share,
            np.ones(self.rows.n_columns),
            positive=self._coefficients.positive,
            spreads=self.spreads,
        )
        return Problem(self.rows, self.loss, penalty, fit_intercept=self._coefficients.intercept)


@dataclass(frozen=True)
class Chosen:
    """A penalty, with what was found on the way to it.

    Attributes:
        unpenalised: The fit with no penalty, if one was needed to decide.
    """

    choice: PenaltyChoice
    curve: PenaltyCurve | None = None
    unpenalised: Result | None = None


def may_search(dataset: Dataset, n_rows: int, n_features: int) -> bool:
    """Whether `choose_penalty` may go back to the table, to learn the preprocessing of folds."""
    options = dataset.options
    if options.coefficients.kind == "auto":
        n_coefficients = n_features * max(1, dataset.outcome.loss.n_scores - 1)
        return not _descends_by_hand(options) and n_rows < ROWS_PER_COEFFICIENT * n_coefficients
    return options.coefficients.kind != "none" and options.coefficients.alpha is None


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
    curve = _cross_validated(dataset, design, objective)
    if curve is None:
        raise DataError("There are too few rows to choose the penalty's strength. Give --alpha.")
    return Chosen(replace(choice, alpha=_best(curve), reason="chosen by cross-validation"), curve)


def _descends_by_hand(options: Options) -> bool:
    return options.descent.solver != "auto" or options.descent.learning_rate != "auto"


def _automatic(dataset: Dataset, design: Design, objective: Objective) -> Chosen:
    n_rows, n_features = int(np.count_nonzero(design.train)), objective.rows.n_columns
    searches = may_search(dataset, dataset.informative_rows(design.train), n_features)
    plain, need = None, "there are more coefficients than rows"
    if n_features + dataset.options.coefficients.intercept <= n_rows:
        plain = solve(objective.problem(0.0), Descent())
        need = "there is no finite optimum without one" if plain.status is Status.SEPARATED else ""
    if need:
        curve = _cross_validated(dataset, design, objective) if searches else None
        # Without a search: a standard normal prior on each standardised coefficient.
        alpha = 1 / max(objective.rows.total_weight, n_rows) if curve is None else _best(curve)
        how = "" if curve is None else "; cross-validation chose its strength"
        return Chosen(PenaltyChoice("ridge", alpha, 0.0, f"because {need}{how}"), curve, plain)
    if not searches:
        return Chosen(_none("because rows far outnumber coefficients"), None, plain)
    curve = None
    if n_rows >= FEWEST_ROWS_TO_SEARCH:
        curve = _cross_validated(dataset, design, objective, or_none=True)
    if curve is None:
        return Chosen(_none("because there are too few rows to judge one"), None, plain)
    return Chosen(_if_it_helps(curve), curve, plain)


def _if_it_helps(curve: PenaltyCurve) -> PenaltyChoice:
    """The best strength, if any clearly beats no penalty, which is the curve's last point."""
    without = curve.losses[:, -1:]
    with np.errstate(divide="ignore", invalid="ignore"):
        overall = 1 - curve.losses.sum(axis=0) / without.sum()
        # As shares, so that a fold where no penalty is a disaster does not pass for noise.
        gains = np.nan_to_num((without - curve.losses) / np.maximum(without, curve.losses))
    doubt = CLEAR_STANDARD_ERRORS * gains.std(axis=0, ddof=1) / np.sqrt(len(gains))
    if not ((overall > CLEAR_GAIN) & (gains.mean(axis=0) > doubt)).any():
        return _none("because cross-validation shows no clear gain from one")
    reason = f"because in cross-validation it cut the loss by {overall.max():.0%}"
    return PenaltyChoice("ridge", _best(curve), 0.0, reason)


def _none(reason: str) -> PenaltyChoice:
    return PenaltyChoice("none", 0.0, 0.0, reason)


def _best(curve: PenaltyCurve) -> float:
    return float(curve.alphas[curve.losses.mean(axis=0).argmin()])


def _cross_validated(
    dataset: Dataset, design: Design, objective: Objective, *, or_none: bool = False
) -> PenaltyCurve | None:
    folds = dataset.folds(design.train, N_FOLDS)
    if len(folds) < 2:
        return None
    alphas = _grid(objective, dataset.options.coefficients.l1_share)
    alphas = np.append(alphas, 0.0) if or_none else alphas
    return PenaltyCurve(alphas, np.array([_fold_losses(dataset, fold, alphas) for fold in folds]))


def _grid(objective: Objective, l1_share: float) -> Floats:
    return np.geomspace(1e2, 1e-5, 15)


def _fold_losses(dataset: Dataset, fold: Fold, alphas: Floats) -> Floats:
    design = dataset.design(dataset.learn(fold.train), fold.train)
    objective, held_out = Objective(design, dataset.options.coefficients), design.rows(fold.test)
    no_shift = np.zeros(held_out.n_columns)
    losses, result = [], None
    for alpha in alphas:
        result = solve(objective.problem(alpha), Descent(), start=result)
        parameters = np.column_stack([result.coef, result.intercept])
        losses.append(held_out.evaluate(result.loss, no_shift, parameters).losses.sum())
    # A held-out outlier may overflow under a weak penalty, which only has to count against it.
    return np.nan_to_num(losses, nan=1e300, posinf=1e300)
