"""The lasso and the elastic net, at the strength with the least held-out squared error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.estimators.regressors import Regressor
from downslope.estimators.selection.search import (
    Search,
    Searching,
    first_best,
    read_count,
    read_eps,
    read_grid,
    warn_of_unfinished,
)
from downslope.objective.loss import Loss
from downslope.objective.penalty import strength_per_mean
from downslope.solvers.paths.folds import Fold, Folds
from downslope.solvers.paths.grid import strength_grid
from downslope.solvers.paths.path import Path, at_strength
from downslope.solvers.paths.refit import refit
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result


@dataclass(eq=False, repr=False, kw_only=True)
class LassoCV(Searching, Regressor):
    """`Lasso`, with `alpha` chosen by cross-validation (five folds unless `cv` says otherwise).

    Parameters:
        alphas: The values to try, or how many. A count gives a grid that falls from the least
            alpha that keeps every coefficient at 0, to `eps` times that.

    Attributes:
        alpha_: The one chosen.
        alphas_: Those tried, falling.
        mse_path_: (alphas, folds) held-out mean squared errors.
    """

    alphas: Any = 100
    eps: float = 1e-3

    def _loss(self) -> Loss:
        return Loss.squared()

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        return strength_per_mean(1.0, loss), float(self._l1_ratios().max())

    def _l1_ratios(self) -> Floats:
        return np.ones(1)

    def _grid(self, problem: Problem) -> Floats:
        if (count := read_count(self.alphas, "alphas")) is None:
            return np.sort(read_grid(self.alphas, "alphas"))[::-1]
        eps = read_eps(self.eps)
        return strength_grid(problem, count, eps if problem.penalty.l1.any() else None)

    def _search(self, search: Search) -> Result:
        l1_ratios = self._l1_ratios()
        problems = [search.problem.with_penalty(search.penalty(ratio)) for ratio in l1_ratios]
        grids = np.array([self._grid(problem) for problem in problems])
        folds = Folds(search.problem, search.splits())

        def try_all(fold: Fold) -> tuple[list[Path], list[Floats]]:
            pairs = zip(problems, grids, strict=True)
            paths = [fold.path(own.penalty, grid, search.descent) for own, grid in pairs]
            return paths, [fold.squared_errors(path)[:, 0] for path in paths]

        paths, by_fold = zip(*folds.each(try_all), strict=True)
        warn_of_unfinished(path for own in paths for path in own)
        errors = np.moveaxis(np.array(by_fold), 0, -1)
        ratio, place = first_best(-errors.mean(axis=2))
        is_shared = len(grids) == 1 or read_count(self.alphas, "alphas") is None
        search.found |= {
            "alpha_": float(grids[ratio, place]),
            "alphas_": grids[0] if is_shared else grids,
            "mse_path_": errors.squeeze(),
        }
        if isinstance(self, ElasticNetCV):
            search.found["l1_ratio_"] = float(l1_ratios[ratio])
        chosen = at_strength(problems[ratio], grids[ratio, place])
        return refit(chosen, search.descent, paths[0][ratio].stop(place), folds.whole)


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetCV(LassoCV):
    """`ElasticNet`, tuned as `LassoCV` is. `l1_ratio` may be a list, of which `l1_ratio_` is best.

    With several, `mse_path_` and a derived `alphas_` gain a first axis, with one entry for each.
    """

    l1_ratio: Any = 0.5

    def _l1_ratios(self) -> Floats:
        return read_grid(self.l1_ratio, "l1_ratio")
