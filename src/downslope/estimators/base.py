"""What all estimators share: the options, the road from X and y to a solver, and scoring rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from downslope.errors import CellError, OptionError
from downslope.estimators.design import Design, Layout, learn_design, match_design
from downslope.estimators.summary import Summary, summarise
from downslope.estimators.targets import read_numbers, read_weights
from downslope.objective.loss import Floats, Loss
from downslope.objective.penalty import Penalty, checked_factors
from downslope.rows.block import Block
from downslope.rows.predict import predict_scores
from downslope.rows.rows import LARGEST_CELL, Rows
from downslope.solvers.dispatch import check_pairing, solve
from downslope.solvers.options import Descent
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result
from downslope.solvers.verdict import concerns

# Up to this many cells, NumPy's own product beats setting up a sweep.
_FEW_CELLS = 2**15
_DESCENT_OPTIONS = tuple(field.name for field in fields(Descent))


@dataclass(eq=False, repr=False, kw_only=True)
class LinearModel(BaseEstimator):  # type: ignore[misc]
    """A subclass names its loss and the strength of its penalty.

    Parameters:
        fit_intercept: Whether there is an intercept. It is never penalised.
        positive: Whether the coefficients must be 0 or more.
        penalty_factor: What the penalty is multiplied by, for each coefficient. 0 frees it.
        n_jobs: How many threads to use, BLAS included. None means every core.
        The others say how to descend: see `Descent`.

    Attributes:
        coef_, intercept_: The model, in the units of X and y.
        coef_names_: A name for each coefficient: its column, and its level if it has one.
        n_iter_, converged_, history_: How training went.
    """

    fit_intercept: bool = True
    positive: bool = False
    penalty_factor: Any = None
    n_jobs: int | None = None
    solver: str = Descent.solver
    learning_rate: Any = Descent.learning_rate
    schedule: str = Descent.schedule
    decay: float | None = Descent.decay
    optimizer: str = Descent.optimizer
    momentum: float = Descent.momentum
    smoothing: float | None = Descent.smoothing
    batch_size: int | None = Descent.batch_size
    max_iter: int | None = Descent.max_iter
    tol: float | None = Descent.tol
    scale: bool = Descent.scale
    shuffle: bool = Descent.shuffle
    init: Any = Descent.init
    early_stopping: bool = Descent.early_stopping
    patience: int = Descent.patience
    random_state: Any = Descent.random_state

    def _loss(self) -> Loss:
        """The loss for one target or two classes."""
        raise NotImplementedError

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        """The penalty's strength against the mean loss, and the share of it that is L1."""
        raise NotImplementedError

    def _with_target(self, block: Block, y: Any) -> tuple[Block, Loss]:
        """The block with its checked targets, and the loss that they call for."""
        raise NotImplementedError

    def _shaped(self, coef: Floats, intercept: Floats, block: Block) -> tuple[Floats, Any]:
        """`coef_` and `intercept_` in the shapes that scikit-learn gives them."""
        return coef, intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Find the optimum. `offset` is added to each row's score, before any link."""
        descent = self._descent()
        layout, design = learn_design(X)
        problem = self._problem(design, y, sample_weight, offset)
        with _naming_cells(layout, design):
            result = solve(problem, descent)
        self._keep(result, problem, layout, design)
        return self

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        robust: bool = False,
        level: float = 0.95,
        weights_are_counts: bool | None = None,
    ) -> Summary:
        """Standard errors, p-values and intervals, given the data that `fit` was given.

        Args:
            robust: Use the sandwich, which assumes nothing about the targets' variance.
            weights_are_counts: Whether a weight of k stands for k rows, or is only relative. By
                default weights are counts if all are whole numbers.
        """
        check_is_fitted(self)
        design = match_design(X, self._layout, type(self).__name__)
        if design.block.sparse is not None:
            design = learn_design(X)[1]  # Fitting stores some sparse columns densely.
        problem = self._problem(design, y, sample_weight, offset)
        with _naming_cells(self._layout, design):
            return summarise(self, design, problem, robust, level, weights_are_counts)

    def _descent(self) -> Descent:
        """The options, with everything checked that can be without data."""
        descent = Descent(**{name: getattr(self, name) for name in _DESCENT_OPTIONS})
        loss = self._loss()
        strength, l1_ratio = self._strength(loss, 1.0)
        check_pairing(descent, loss, not (self.positive or strength * l1_ratio))
        return descent

    def _problem(self, design: Design, y: Any, sample_weight: Any, offset: Any) -> Problem:
        n_rows = design.block.n_rows
        weights = read_weights(sample_weight, n_rows)
        offsets = None if offset is None else read_numbers(offset, "offset", n_rows)
        block, loss = self._with_target(replace(design.block, weights=weights, offsets=offsets), y)
        if offsets is not None and loss.classifies and loss.n_scores > 1:
            raise OptionError("An offset needs two classes: with more, it would cancel out.")
        rows = Rows([block], self.n_jobs)
        factors = design.to_block_order(checked_factors(self.penalty_factor, block.n_columns))
        strength, l1_ratio = self._strength(loss, rows.total_weight)
        penalty = Penalty.elastic_net(strength, l1_ratio, factors, positive=self.positive)
        return Problem(rows, loss, penalty, bool(self.fit_intercept))

    def _keep(self, result: Result, problem: Problem, layout: Layout, design: Design) -> None:
        """Raise if the run diverged; else set the fitted attributes, then warn of any concern."""
        is_plain = result.converged and not (result.constant or result.dependent)
        found = [] if is_plain else concerns(result, _block_names(layout, design))
        self._layout, self._fitted_loss = layout, result.loss
        self._fitted_weight = problem.rows.total_weight
        self.n_features_in_ = layout.n_features
        vars(self).pop("feature_names_in_", None)
        if layout.names is not None:
            self.feature_names_in_ = np.array(layout.names, dtype=object)
        coef = design.to_user_order(result.coef)
        self.coef_, self.intercept_ = self._shaped(coef, result.intercept, problem.rows.blocks[0])
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self.history_ = result.history
        if design.order is not None and result.history.coef is not None:
            self.history_ = replace(result.history, coef=design.to_user_order(result.history.coef))
        for warning in found:
            warnings.warn(warning, stacklevel=3)

    @property
    def coef_names_(self) -> list[str]:
        return self._layout.coefficient_names()

    def _scores(self, X: Any, offset: Any = None) -> Floats:
        """The (rows, scores) array x·w + b + offset."""
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call `fit` first.")
        coef = self.coef_ if self.coef_.ndim == 2 else self.coef_[None]
        is_small = type(X) is np.ndarray and 0 < X.size <= _FEW_CELLS and X.dtype.kind == "f"
        is_ready = is_small and X.shape[1:] == coef.shape[1:] and not self._layout.levels
        if is_ready and offset is None and np.isfinite(X).all():
            return X.dot(coef.T) + self.intercept_  # type: ignore[no-any-return]
        design = match_design(X, self._layout, type(self).__name__)
        block = design.block
        if offset is not None:
            block = replace(block, offsets=read_numbers(offset, "offset", block.n_rows))
        scores = predict_scores(block, design.to_block_order(coef), self.intercept_, self.n_jobs)
        if not np.isfinite(scores).all() and (cell := block.first_cell_beyond(LARGEST_CELL)):
            with _naming_cells(self._layout, design):
                raise CellError(*cell)
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _block_names(layout: Layout, design: Design) -> list[str]:
    names = layout.coefficient_names()
    return names if design.order is None else [names[j] for j in design.order]


@contextmanager
def _naming_cells(layout: Layout, design: Design) -> Iterator[None]:
    """Have a bad cell's column called what the user calls it."""
    try:
        yield
    except CellError as error:
        column = int(error.column if design.order is None else design.order[int(error.column)])
        name = column if layout.names is None else layout.coefficient_names()[column]
        raise CellError(error.row, name, error.value) from None
