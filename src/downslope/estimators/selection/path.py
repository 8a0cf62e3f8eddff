"""An estimator's coefficients under a whole series of penalties."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.estimators.base import LinearModel
from downslope.estimators.design import learn_design
from downslope.estimators.selection.search import (
    read_count,
    read_eps,
    read_grid,
    warn_of_unfinished,
)
from downslope.solvers.paths.follow import solve_path
from downslope.solvers.paths.grid import strength_grid


class RegularisationPath(NamedTuple):
    """For each of the falling `alphas`, what the estimator's `coef_` and `intercept_` would be."""

    alphas: Floats
    coef: Floats
    intercept: Floats


def regularisation_path(
    estimator: LinearModel,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    alphas: Any = 100,
    eps: float | None = None,
) -> RegularisationPath:
    """Fit a copy of `estimator` at each alpha, starting each fit from the one before.

    Args:
        alphas: Values for its `alpha` (for `LogisticRegression`, 1/C), or how many to derive.
        eps: The last derived alpha as a share of the first.
    """
    is_ours = isinstance(estimator, LinearModel)
    name = next((n for n in ("alpha", "C") if is_ours and n in estimator.get_params()), None)
    if name is None:
        raise OptionError(
            "A path needs a Downslope estimator with an `alpha` or a `C`, such as ds.Lasso(), "
            f"not {estimator!r}."
        )
    eps = None if eps is None else read_eps(eps)
    model, count = clone(estimator).set_params(**{name: 1.0}), read_count(alphas, "alphas")
    descent = model._descent()
    layout, design = learn_design(X)
    problem = model._problem(design, y, sample_weight, offset)
    with design.naming_cells(layout):
        given = None if count else np.sort(read_grid(alphas, "alphas"))[::-1]
        grid = strength_grid(problem, count or 0, eps) if given is None else given
        path = solve_path(problem, grid, descent)
    warn_of_unfinished([path], stacklevel=3)
    stops = zip(design.to_user_order(path.coef), path.intercept, strict=True)
    shape = problem.rows.outlines[0].target_shape
    coef, intercept = zip(*(model._shaped(*s, shape) for s in stops), strict=True)
    return RegularisationPath(grid, np.array(coef), np.array(intercept))
