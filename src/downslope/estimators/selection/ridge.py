"""Ridge regression at the strength that predicts left-out rows best."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from downslope.arrays import Floats
from downslope.errors import DataError, OptionError
from downslope.estimators.regressors import LeastSquares
from downslope.estimators.selection.search import (
    Search,
    Searching,
    first_best,
    read_grid,
    warn_of_unfinished,
)
from downslope.objective.loss import Loss
from downslope.objective.penalty import strength_per_sum
from downslope.solvers.dispatch import wants_polish
from downslope.solvers.paths.folds import Fold, Folds
from downslope.solvers.paths.grid import strength_grid
from downslope.solvers.paths.leave_one_out import leave_one_out
from downslope.solvers.paths.path import Path, at_strength
from downslope.solvers.paths.refit import refit
from downslope.solvers.result import Result

_DERIVED_ALPHAS = 50


@dataclass(eq=False, repr=False)
class _Alphas:
    alphas: Any = (0.1, 1.0, 10.0)


@dataclass(eq=False, repr=False, kw_only=True)
class RidgeCV(_Alphas, Searching, LeastSquares):
    """`Ridge`, with `alpha` chosen by exact leave-one-out, or by the folds of `cv`.

    Parameters:
        alphas: The values to try. None derives 50 from the data.
        scoring: A scikit-learn scorer or its name. None is the squared error for leave-one-out,
            and R² for folds.
        store_cv_results: Leave-one-out only: keep `cv_results_`, each row's weighted squared error
            under each alpha, or with `scoring` its prediction.
        alpha_per_target: Leave-one-out only: choose for each column of y apart.

    Attributes:
        alpha_, best_score_: The one chosen, and its score.
        alphas_: Those tried.
    """

    scoring: Any = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_per_sum(1.0, total_weight), 0.0

    def _search(self, search: Search) -> Result:
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise OptionError("store_cv_results and alpha_per_target need cv=None.")
        if self.cv is None and self.positive:
            raise OptionError("Leave-one-out has no exact form with positive=True. Pass cv=5.")
        if self.alphas is None:
            alphas = strength_grid(search.problem, _DERIVED_ALPHAS)
        else:
            alphas = read_grid(self.alphas, "alphas", positive=self.cv is None)
        search.found["alphas_"] = alphas
        result = (self._one_by_one if self.cv is None else self._by_folds)(search, alphas)
        self.__dict__.pop("cv_results_", None)
        return result

    def _by_folds(self, search: Search, alphas: Floats) -> Result:
        problem, order = search.problem, np.argsort(-alphas, kind="stable")
        folds = Folds(problem, search.splits())

        def follow(fold: Fold) -> tuple[Path, Floats]:
            path = fold.path(problem.penalty, alphas[order] / fold.share, search.descent)
            return path, fold.squared_errors(path)

        paths, errors = zip(*folds.each(follow), strict=True)
        warn_of_unfinished(paths)
        by_fold = [
            _r2(own, search, split.test)
            if self.scoring is None
            else search.scores_by(self.scoring, path, split)
            for path, own, split in zip(paths, errors, folds.splits, strict=True)
        ]
        places = np.argsort(order)
        scores = np.mean(by_fold, axis=0)[places]
        (best,) = first_best(scores)
        search.found |= {"alpha_": float(alphas[best]), "best_score_": float(scores[best])}
        near = paths[0].stop(places[best])
        return refit(at_strength(problem, alphas[best]), search.descent, near, folds.whole)

    def _one_by_one(self, search: Search, alphas: Floats) -> Result:
        problem, block = search.problem, search.per_row
        if (block.n_rows if search.weights is None else np.count_nonzero(search.weights)) < 2:
            raise DataError("Leave-one-out needs two rows or more, and there is 1 sample.")
        keep = self.store_cv_results or self.scoring is not None
        polish = wants_polish(problem, search.descent)
        left_out = leave_one_out(problem, alphas, keep=keep, polish=polish)
        is_apart = self.alpha_per_target and problem.loss.n_scores > 1
        if self.scoring is None:
            scores = -left_out.squared_errors / block.n_rows
            scores = scores if is_apart else scores.mean(axis=1, keepdims=True)
        if keep:
            by_row = self._by_row(search, left_out.residuals)
            if self.scoring is not None:
                scores = self._scored(search, by_row, is_apart)
            if self.store_cv_results:
                search.found["cv_results_"] = by_row
        best = [first_best(own)[0] for own in scores.T]
        chosen, top = alphas[best], scores[best, np.arange(len(best))]
        if is_apart:
            search.found |= {"alpha_": chosen, "best_score_": top}
            return _each_target(search, chosen)
        search.found |= {"alpha_": float(chosen[0]), "best_score_": float(top[0])}
        if not search.descent.is_textbook and (result := left_out.optimum(best[0])):
            return result
        return refit(at_strength(problem, chosen[0]), search.descent, None, left_out.quadratic)

    def _by_row(self, search: Search, residuals: Floats) -> Floats:
        """(*y's shape, alphas): what `cv_results_` holds."""
        target = np.asarray(search.per_row.target)
        residuals = np.moveaxis(residuals, 1, -1).reshape(*target.shape, -1)
        if self.scoring is not None:
            return np.asarray(target[..., None] - residuals)
        return np.asarray((residuals.T**2 * (1.0 if search.weights is None else search.weights)).T)

    def _scored(self, search: Search, predictions: Floats, is_apart: bool) -> Floats:
        """(alphas, 1 or targets)."""
        target, scorer = np.asarray(search.per_row.target), get_scorer(self.scoring)
        weighted = {} if search.weights is None else {"sample_weight": search.weights}
        parts = [np.s_[:, k] for k in range(target.shape[1])] if is_apart else [np.s_[:]]
        return np.array(
            [
                [scorer(_Echo(), own[part], target[part], **weighted) for part in parts]
                for own in np.moveaxis(predictions, -1, 0)
            ]
        )


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer judge predictions that are already made."""

    def predict(self, X: Floats) -> Floats:
        return X


def _r2(errors: Floats, search: Search, test: Any) -> Floats:
    """From (alphas, targets) mean squared errors. Targets that do not vary rank alphas alike."""
    target = np.asarray(search.per_row.target)[test].reshape(len(test), -1)
    weights = None if search.weights is None else search.weights[test]
    variances = np.average((target - np.average(target, 0, weights)) ** 2, 0, weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(variances > 0, errors / variances, errors > 0)
    return np.asarray(1 - shares.mean(axis=1) if len(test) > 1 else np.full(len(errors), np.nan))


def _each_target(search: Search, alphas: Floats) -> Result:
    """All targets are fitted under each alpha that was chosen, since they share its factor."""
    coef, intercept = np.empty(search.problem.shape)[:, :-1], np.empty(len(alphas))
    for alpha in np.unique(alphas):
        result = refit(at_strength(search.problem, alpha), search.descent, None, None)
        own = alphas == alpha
        coef[own], intercept[own] = result.coef[own], result.intercept[own]
    return replace(result, coef=coef.copy(), intercept=intercept)
