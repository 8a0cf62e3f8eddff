"""What all estimators share: the options, the road from X and y to a solver, and scoring rows."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from operator import attrgetter, is_
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from downslope.arrays import Floats
from downslope.checks import is_switch
from downslope.errors import CellError, DataError, OptionError
from downslope.estimators.conventions import Estimator, seed_from
from downslope.estimators.design import Design, Layout, learn_design, match_design
from downslope.estimators.devices import gpu_for, on_gpu
from downslope.estimators.distributed import labelled_rows
from downslope.estimators.inference import summarise
from downslope.estimators.scores import scores_of
from downslope.estimators.summary import Summary
from downslope.estimators.targets import require_weight, with_weights
from downslope.estimators.watching import (
    DEFAULT_SHARE,
    check_share,
    hold_out,
    in_block_order,
    in_user_order,
    warm_start,
)
from downslope.objective.loss import Loss
from downslope.objective.penalty import Penalty, check_l1_ratio, checked_factors
from downslope.progress import ProgressBar
from downslope.rows.blocks.block import Block
from downslope.rows.devices import using
from downslope.rows.moving import rows_where_x_is
from downslope.rows.rows import Rows
from downslope.solvers.dispatch import solve
from downslope.solvers.options import Descent
from downslope.solvers.pairing import check_pairing
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result
from downslope.solvers.verdict import concerns
from downslope.solvers.watch import Watch

if TYPE_CHECKING:
    from downslope.solvers.textbook.stream import Stream

Shape = tuple[int, ...]

_DESCENT_NAMES = tuple(option.name for option in fields(Descent))
_descent_options = attrgetter(*_DESCENT_NAMES)
_DEFAULT_DESCENT = Descent()
_DEFAULT_OPTIONS = _descent_options(_DEFAULT_DESCENT)
_FOR_ONE_FIT = ("warm_start", "early_stopping", "validation_fraction", "callback")


@dataclass(eq=False, repr=False, kw_only=True)
class LinearModel(Estimator):
    """A subclass names its loss and the strength of its penalty.

    Parameters:
        fit_intercept: Whether there is an intercept. It is never penalised.
        positive: Whether the coefficients must be 0 or more.
        penalty_factor: What the penalty is multiplied by, for each coefficient. 0 frees it.
        n_jobs: How many threads to use, BLAS included. None means every core.
        device: Where to fit: "cpu", "cuda", or one such as "cuda:1". None means where X is.
        warm_start: Whether `fit` goes on from where the last one ended.
        validation_fraction: The share of rows to hold out and watch (0.1 with `early_stopping`).
        callback: Called with an `Epoch` after each one. Returning True stops the fit.
        The others say how to descend: see `Descent`.

    Attributes:
        coef_, intercept_: The model, in the units of X and y.
        coef_names_: A name for each coefficient: its column, and its level if it has one.
        n_iter_, converged_, history_: How training went.
        rate_search_: The trials of `learning_rate="search"`, or None.
    """

    fit_intercept: bool = True
    positive: bool = False
    penalty_factor: Any = None
    n_jobs: int | None = None
    device: str | None = None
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
    warm_start: bool = False
    validation_fraction: float | None = None
    callback: Any = None

    # An estimator that chooses its own penalty runs many fits, and none can be watched or resumed.
    _is_one_fit = True
    _fitted_rows, _fitted_weight = 0, 0.0
    if TYPE_CHECKING:
        _result: Result | None = field(init=False)
        _stream: Stream | None = field(init=False)
        _checked_options: tuple[tuple[Any, ...], Descent] | None = field(init=False)
    else:
        _result = _stream = _checked_options = None

    def _loss(self) -> Loss:
        """The loss for one target or two classes."""
        raise NotImplementedError

    def _strength(self, loss: Loss, total_weight: float) -> tuple[float, float]:
        """The penalty's strength against the mean loss, and the share of it that is L1."""
        raise NotImplementedError

    def _with_target(self, block: Block, y: Any) -> tuple[Block, Loss]:
        """The block with its checked targets, and the loss that they call for."""
        raise NotImplementedError

    def _with_more_targets(self, block: Block, y: Any, *, trains: bool) -> tuple[Block, Loss]:
        """The same for rows other than a whole training set, whose classes are already known."""
        return self._with_target(block, y)

    def _shaped(self, coef: Floats, intercept: Floats, target_shape: Shape) -> tuple[Floats, Any]:
        """`coef_` and `intercept_` in the shapes that scikit-learn gives them."""
        return coef, intercept

    def _describe_rows(self, rows: Rows, result: Result) -> None:
        """Set any attribute that has an entry for each training row."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Find the optimum. `offset` is added to each row's score, before any link.

        `X_val` and `y_val` are rows to watch the validation loss on.
        """
        descent = self._descent()
        with using(gpu := gpu_for(self.device, X, descent)):
            layout, design = learn_design(X, may_use_gpu=True)
            problem, held_out = self._problem(design, y, sample_weight, offset, gpu), None
            if X_val is not None or y_val is not None:
                held_out = self._given_rows(X_val, y_val, layout, design, problem)
        if held_out is None and (self.early_stopping or self.validation_fraction):
            share = self.validation_fraction or DEFAULT_SHARE
            rows, held_out = hold_out(problem.rows, problem.loss, share, descent.random_state)
            problem = self._penalised(design, rows, problem.loss)
        watch = Watch(held_out, in_user_order(self.callback, design))
        if any(watch) and not descent.is_textbook:
            if descent.solver == "normal":
                raise OptionError("Solver 'normal' has no epochs to watch. Use solver 'batch'.")
            descent = replace(descent, solver="batch")
        start = warm_start(self, problem, design) if self.warm_start else None
        with design.naming_cells(layout), ProgressBar():
            result = solve(problem, in_block_order(descent, design, problem), start, watch=watch)
        self._keep(result, problem, layout, design)
        return self

    @available_if(lambda self: self._is_one_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from one more batch of a stream, in one pass of stochastic steps."""
        if self.device not in (None, "cpu"):
            raise OptionError("partial_fit cannot use a GPU. Use fit, or leave device as None.")
        from downslope.estimators.batches import learn_batch

        learn_batch(self, X, y, sample_weight, offset)
        return self

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        robust: bool | None = None,
        level: float = 0.95,
        weights_are_counts: bool | None = None,
    ) -> Summary:
        """Standard errors, p-values and intervals, given the data that `fit` was given.

        Args:
            robust: Use the sandwich, which assumes nothing about the targets' variance. By
                default it is used only for counts that vary more than Poisson loss assumes.
            weights_are_counts: Whether a weight of k stands for k rows, or is only relative. By
                default weights are counts if all are whole numbers.
        """
        check_is_fitted(self)
        return summarise(self, (X, y, sample_weight, offset), robust, level, weights_are_counts)

    def _descent(self) -> Descent:
        """The options, with everything checked that can be without data."""
        options = _descent_options(self)
        if all(map(is_, options, _DEFAULT_OPTIONS)):
            descent = _DEFAULT_DESCENT
        else:
            named = dict(zip(_DESCENT_NAMES, options, strict=True))
            if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
                named["random_state"] = seed_from(self.random_state)
            descent = Descent(**named)
        for name in ("fit_intercept", "positive", "warm_start"):
            if not is_switch(value := getattr(self, name)):
                raise OptionError(f"{name} must be True or False, not {value!r}.")
        check_share(self.validation_fraction)
        if not (self.callback is None or callable(self.callback)):
            raise OptionError(f"callback must be None or a function, not {self.callback!r}.")
        if not self._is_one_fit and self.device not in (None, "cpu"):
            raise OptionError(f"{type(self).__name__} cannot use a GPU. Leave device as None.")
        for name in () if self._is_one_fit else _FOR_ONE_FIT:
            if getattr(self, name):
                raise OptionError(f"{type(self).__name__} runs many fits, so it cannot use {name}.")
        loss = self._loss()
        strength, l1_ratio = self._strength(loss, 1.0)
        check_l1_ratio(l1_ratio)
        check_pairing(descent, loss, not (self.positive or strength * l1_ratio))
        return descent

    def _problem(
        self, design: Design, y: Any, sample_weight: Any, offset: Any, gpu: int | None = None
    ) -> Problem:
        rows, loss = self._rows(design, y, sample_weight, offset, trains=True)
        if rows.has_offsets and loss.classifies and loss.n_scores > 1:
            raise OptionError("An offset needs two classes: with more, it would cancel out.")
        return self._penalised(design, on_gpu(gpu, rows), loss)

    def _rows(
        self, design: Design, y: Any, sample_weight: Any, offset: Any, *, trains: bool
    ) -> tuple[Rows, Loss]:
        if design.is_partitioned:
            return labelled_rows(self, design, y, sample_weight, offset, trains=trains)
        block = with_weights(design.block, sample_weight, offset)
        if trains:
            block, loss = self._with_target(block, y)
        else:
            block, loss = self._with_more_targets(block, y, trains=False)
        return rows_where_x_is(block, self.n_jobs), loss

    def _penalised(self, design: Design, rows: Rows, loss: Loss) -> Problem:
        factors = design.to_block_order(checked_factors(self.penalty_factor, rows.n_columns))
        require_weight(rows.total_weight > 0)
        strength, l1_ratio = self._strength(loss, rows.total_weight)
        penalty = Penalty.elastic_net(strength, l1_ratio, factors, positive=self.positive)
        return Problem(rows, loss, penalty, bool(self.fit_intercept))

    def _given_rows(self, X: Any, y: Any, layout: Layout, design: Design, own: Problem) -> Rows:
        """`X_val` and `y_val`, stored as the training rows are."""
        if X is None or y is None:
            raise OptionError("Give both X_val and y_val, or neither.")
        if own.rows.has_offsets:
            raise OptionError("X_val has no offsets. Use validation_fraction instead.")
        given = design.stored_alike(match_design(X, layout, type(self).__name__, may_use_gpu=True))
        rows, loss = self._rows(given, y, None, None, trains=False)
        if (cell := rows.first_unusable_cell()) is not None:
            raise DataError(str(design.named(CellError(*cell), layout)).replace("X", "X_val", 1))
        if loss.n_scores != own.loss.n_scores:
            raise DataError(f"y_val has {loss.n_scores} columns, but y has {own.loss.n_scores}.")
        return on_gpu(own.rows.gpu, rows)

    def _keep(self, result: Result, problem: Problem, layout: Layout, design: Design) -> None:
        """Raise if the run diverged; else set the fitted attributes, then warn of any concern."""
        is_plain = result.converged and not (result.constant or result.dependent)
        found = [] if is_plain else concerns(result, design.column_names(layout))
        self._keep_layout(layout)
        self._fitted_loss, self._fitted_rows = result.loss, problem.rows.n_rows
        self._fitted_weight = problem.rows.total_weight
        # `coef_` is the user's to change, and a warm start must be able to tell.
        self._result = None if result.state is None else replace(result, coef=result.coef.copy())
        self._stream = None
        self.rate_search_ = result.search
        coef = design.to_user_order(result.coef)
        self.coef_, self.intercept_ = self._shaped(
            coef, result.intercept, problem.rows.outlines[0].target_shape
        )
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self.history_ = result.history
        self._describe_rows(problem.rows, result)
        if design.order is not None and result.history.coef is not None:
            self.history_ = replace(result.history, coef=design.to_user_order(result.history.coef))
        for warning in found:
            warnings.warn(warning, stacklevel=3)

    # These two serve a model whose `coef_` was set by hand. A fit sets them itself.

    @cached_property
    def _layout(self) -> Layout:  # type: ignore[override]
        return Layout(np.shape(self.coef_)[-1])

    @cached_property
    def _fitted_loss(self) -> Loss:
        n_scores = len(np.atleast_2d(self.coef_))
        if self._loss().classifies:
            return Loss.logistic(max(2, n_scores))
        return self._loss()._replace(n_scores=n_scores)

    @property
    def coef_names_(self) -> list[str]:
        return self._layout.coefficient_names()

    def _scores(self, X: Any, offset: Any = None) -> Floats:
        """The (rows, scores) array x·w + b + offset."""
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call `fit` first.")
        return scores_of(self, X, offset)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")
