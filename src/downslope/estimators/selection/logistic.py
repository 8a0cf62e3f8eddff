"""Logistic regression at the penalty with the best held-out score."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics

from downslope.arrays import Floats
from downslope.errors import DataError, DataWarning
from downslope.estimators.logistic import Classifier
from downslope.estimators.selection.search import (
    Search,
    Searching,
    first_best,
    read_count,
    read_grid,
    warn_of_unfinished,
)
from downslope.objective.loss import Loss
from downslope.objective.penalty import strength_from_inverse
from downslope.rows.folds import reweighted
from downslope.rows.rows import Rows
from downslope.solvers.paths.folds import Fold, Folds, Split
from downslope.solvers.paths.path import Path, Stop, at_strength
from downslope.solvers.paths.refit import refit
from downslope.solvers.result import Result


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegressionCV(Searching, Classifier):
    """`LogisticRegression`, with `C` and `l1_ratio` chosen on five stratified folds, or by `cv`.

    Parameters:
        Cs: The values to try, or how many between 1e-4 and 1e4.
        l1_ratios: The values to try.
        scoring: A scikit-learn scorer or its name, which `score` then uses too. None is accuracy.
        refit: Fit all rows under the best penalty. Otherwise, average each fold's best model.

    Attributes:
        C_, l1_ratio_: Those chosen, from `Cs_` and `l1_ratios_`.
        scores_, n_iter_: (folds, l1_ratios, Cs).
        coefs_paths_: (folds, l1_ratios, Cs, *coef_.shape), with the intercept as a last column.
    """

    Cs: Any = 10
    l1_ratios: Any = (0.0,)
    scoring: Any = None
    refit: bool = True

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, unless `scoring` names another score."""
        if self.scoring is None:
            return float(super().score(X, y, sample_weight))
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(metrics.get_scorer(self.scoring)(self, X, y, **weighted))

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        most_l1 = read_grid(self.l1_ratios, "l1_ratios").max()
        return strength_from_inverse(1.0, total_weight), float(most_l1)

    def _search(self, search: Search) -> Result:
        count, l1_ratios = read_count(self.Cs, "Cs"), read_grid(self.l1_ratios, "l1_ratios")
        given = None if count else read_grid(self.Cs, "Cs", positive=True, finite=False)
        Cs = np.logspace(-4, 4, count or 0) if given is None else given
        paths, scores = self._try_all(search, Cs, l1_ratios)
        search.found |= {
            "Cs_": Cs,
            "l1_ratios_": l1_ratios,
            "scores_": scores,
            "n_iter_": np.array([[path.n_iter for path in own] for own in paths]),
            "coefs_paths_": np.array([[_as_given(search, p) for p in own] for own in paths]),
        }
        # Transposed, so that a tie goes to the first C before the first ratio.
        if self.refit:
            places = [first_best(scores.sum(axis=0).T)] * len(paths)
        else:
            places = [first_best(own.T) for own in scores]
        best = [own[r].all_parameters[c] for own, (c, r) in zip(paths, places, strict=True)]
        problem, (c, r) = search.problem, np.transpose(places[:1] if self.refit else places)
        mean = Stop(np.arange(problem.rows.n_columns), np.mean(best, axis=0), problem.loss)
        C, l1_ratio = float(Cs[c].mean()), float(l1_ratios[r].mean())
        search.found |= {"C_": C, "l1_ratio_": l1_ratio}
        if not self.refit:
            return mean.as_result(problem)
        chosen = at_strength(problem.with_penalty(search.penalty(l1_ratio)), 1 / C)
        # Without a penalty a fold's coefficients may be huge, and no place to start from.
        return refit(chosen, search.descent, mean if np.isfinite(C) else None, None)

    def _try_all(
        self, search: Search, Cs: Floats, l1_ratios: Floats
    ) -> tuple[list[list[Path]], Floats]:
        """For each fold and ratio, a path and its scores, both in the order of `Cs`."""
        problem, order = search.problem, np.argsort(Cs, kind="stable")
        splits = search.splits()
        self._check_classes(search, splits)
        # Class weights shape the fit, and not the score.
        scored = reweighted(problem.rows, search.weights)
        is_own = self.scoring in (None, "accuracy", "neg_log_loss")

        def follow(fold: Fold) -> tuple[list[Path], list[Floats]]:
            strengths = 1 / (Cs[order] * fold.share)
            paths = [fold.path(search.penalty(r), strengths, search.descent) for r in l1_ratios]
            paths = [path.reordered(np.argsort(order)) for path in paths]
            return paths, [self._own_scores(path, fold.held_out) for path in paths if is_own]

        found = Folds(problem, splits, scored).each(follow)
        paths = [own for own, _ in found]
        warn_of_unfinished(path for own in paths for path in own)
        if is_own:
            return paths, np.array([scores for _, scores in found])
        pairs, scoring = zip(paths, splits, strict=True), self.scoring
        if scoring in ("f1", "jaccard", "precision", "recall"):
            # By name, these would take the label 1 to be the positive class, and not the second.
            metric = getattr(metrics, f"{scoring}_score")
            scoring = metrics.make_scorer(metric, pos_label=self._new_classes[-1])
        scores = [[search.scores_by(scoring, p, split) for p in own] for own, split in pairs]
        return paths, np.array(scores)

    def _own_scores(self, path: Path, rows: Rows) -> Floats:
        return -path.losses(rows) if self.scoring == "neg_log_loss" else path.means(rows, _is_right)

    def _check_classes(self, search: Search, splits: list[Split]) -> None:
        block, classes = search.per_row, self._new_classes
        codes = np.asarray(block.target, dtype=np.intp)
        weights = block.row_weights()
        totals = np.array([np.bincount(codes[t], weights[t], len(classes)) for t, _ in splits])
        lacking = classes[(totals == 0).any(axis=0) & (np.bincount(codes, weights) > 0)].tolist()
        if not lacking:
            return
        message = f"A fold has no row of class {', '.join(map(repr, lacking))} to train on"
        advice = "Add rows of it, merge it with another class, or pass other folds as `cv`."
        if np.count_nonzero(totals, axis=1).min() < 2:
            raise DataError(f"{message}, which leaves it only one class. {advice}")
        warnings.warn(f"{message}, so its scores are rough. {advice}", DataWarning, stacklevel=5)


def _is_right(target: Floats, scores: Floats) -> Floats:
    predicted = scores[:, :, 0] > 0 if scores.shape[2] == 1 else scores.argmax(axis=2)
    return np.asarray(predicted == target, dtype=np.float64)


def _as_given(search: Search, path: Path) -> Floats:
    coef = search.design.to_user_order(path.coef)
    has_intercept = search.problem.fit_intercept
    return np.concatenate((coef, path.intercept[..., None]), axis=2) if has_intercept else coef
