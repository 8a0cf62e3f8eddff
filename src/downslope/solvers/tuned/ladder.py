"""Which curvature to learn next. Better ones save passes, but cost passes to learn.

The rungs run from cheap to exact. A descent starts on the lowest and climbs when the passes that
it still expects to need would cost more than the next rung does.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats, Mask
from downslope.objective.formulas import MULTINOMIAL, QUANTILE, SQUARED
from downslope.rows.kernels.outer_products import NARROW
from downslope.rows.sweeps.many_classes import has_many_classes
from downslope.solvers.curvature.factored import (
    MOST_PARAMETERS,
    Factor,
    Factoriser,
    Inverse,
    loss_hessian,
    single_factors,
)
from downslope.solvers.curvature.wide import Diagonal, RowSpace
from downslope.solvers.problem import Problem
from downslope.solvers.tuned.proximal import ProximalNewton
from downslope.solvers.tuned.quasi_newton import OrthantWise, QuasiNewton
from downslope.solvers.tuned.run import felt, where

# Work is counted in dense cells read by a pass. These are rough, and decide only speed.
_CALL_WORK = 1e5
_WORTH_A_SAMPLE = 4e6
_SAMPLE_SHARE = 16
_SAMPLED_ROWS_PER_COLUMN = 60
# A Hessian that costs more passes than this is worth avoiding, even for least squares.
_CHEAP_HESSIAN = 5.5


class Form(Enum):
    DIAGONAL = auto()
    PER_CLASS = auto()  # Multinomial: each class's own block of the Hessian.
    ROW_SPACE = auto()
    WHOLE = auto()


class Rung(NamedTuple):
    form: Form
    sampled: bool
    cost: float  # In passes.

    @property
    def is_exact(self) -> bool:
        return not self.sampled and self.form in (Form.WHOLE, Form.ROW_SPACE)

    @property
    def is_rough(self) -> bool:
        """Whether it ignores how some parameters interact."""
        return self.form in (Form.DIAGONAL, Form.PER_CLASS)


@dataclass
class Ladder:
    """The rungs for one problem, and what climbing them has shown about its columns."""

    problem: Problem
    even: bool = False  # See `Diagonal`.
    may_sample: bool = True
    rough: bool = False  # Whether a low precision will do.
    single: bool = False  # Whether to try Hessians in float32 first.

    def __post_init__(self) -> None:
        rows = self.problem.rows
        self.factorise = Factoriser()
        self.constant: Mask = np.zeros(rows.n_columns, dtype=bool)
        self.row_space: RowSpace | None = None
        self.diagonal: Diagonal | None = None
        self.known: Floats | None = None  # A least-squares Hessian that the caller already has.
        self.whole: Factor | ProximalNewton | None = None
        share = min(rows.n_rows // _SAMPLE_SHARE, rows.most_sampled)
        wanted = max(share, _SAMPLED_ROWS_PER_COLUMN * rows.n_columns)
        # A quantile's curvature lies in a few rows, which a sample would miss.
        work = rows.work * (self.problem.loss.n_scores if self.problem.loss.classifies else 1)
        useful = self.may_sample and work > _WORTH_A_SAMPLE and self.problem.loss.kind != QUANTILE
        self.sample_size = wanted if useful and 4 * wanted <= rows.n_rows else 0
        # Narrow products have no float32 kernel, and a quantile's are too ill-conditioned.
        self.single &= NARROW <= rows.n_numbers < rows.n_rows and self.problem.loss.kind != QUANTILE
        self.rungs = self._plan()

    @cached_property
    def sample(self) -> Ladder:
        """The ladder of the same problem on a sample of its rows."""
        rows = self.problem.rows.sample(self.sample_size)
        return Ladder(replace(self.problem, rows=rows), may_sample=False, single=True)

    @property
    def is_cheap_quadratic(self) -> bool:
        """Whether this is least squares, and best solved at once from its exact Hessian."""
        top = self.rungs[-1]
        is_cheap = top.cost < _CHEAP_HESSIAN or self.rungs == [top]
        return self.problem.loss.kind == SQUARED and top.is_exact and is_cheap

    def slack(self, rung: Rung) -> float:
        """How many times a sample can overstate the curvature: as often as it counts each row."""
        return self.problem.rows.n_rows / self.sample_size if rung.sampled else 1.0

    def epoch_cost(self, rung: Rung) -> float:
        """In passes. A proximal step factorises the Hessian anew."""
        problem = self.problem
        if problem.penalty.is_smooth or rung.form is not Form.WHOLE:
            return 1.0
        return 1.0 + _factoring_work(math.prod(problem.shape)) / self._pass_work

    def build(
        self, rung: Rung, parameters: Floats, damping: float = 0.0
    ) -> QuasiNewton | ProximalNewton | None:
        """The rung's source of steps at these parameters; None if the sample proves too poor.

        `damping` is added to every row's curvature.
        """
        if not rung.sampled:
            return self._model(rung.form, parameters, damping)
        # A column that is constant or dependent in a sample may not be so in all rows.
        if self.sample.constant.any() or self.sample.dependent.any():
            return None
        model = self.sample._model(rung.form, parameters, damping)
        return None if self.sample.constant.any() or self.sample.dependent.any() else model

    def _model(
        self, form: Form, parameters: Floats, damping: float
    ) -> QuasiNewton | ProximalNewton:
        problem = self.problem
        if form is Form.DIAGONAL:
            if problem.loss.kind != SQUARED or self.diagonal is None:
                self.diagonal = Diagonal(problem, parameters, even=self.even, damping=damping)
            self.constant = self.diagonal.constant
            if not problem.penalty.is_smooth:
                return OrthantWise(problem, self.diagonal)
            # With exact steps on a quadratic, one pair is all that conjugate gradients need.
            memory = 1 if problem.loss.kind == SQUARED else 10
            return QuasiNewton(_balanced(problem, self.diagonal), rescale=True, memory=memory)
        if form is Form.ROW_SPACE:
            self.row_space = RowSpace(problem, parameters)
            self.constant = self.row_space.constant
            return QuasiNewton(self.row_space)
        # The curvature of least squares is the same everywhere.
        if problem.loss.kind != SQUARED or self.whole is None:
            hessians = partial(
                loss_hessian, problem, parameters, coupled=form is Form.WHOLE, damping=damping
            )
            if not problem.penalty.is_smooth:
                known = hessians() if self.known is None else self.known
                self.whole = ProximalNewton(problem, known[0])
                self.constant = self.whole.constant
                return self.whole
            factors = self._factors(hessians, parameters)
            if form is Form.PER_CLASS:
                return QuasiNewton(_balanced(problem, _each_class(factors)), rescale=True)
            self.whole = factors[0]
        whole = self.whole
        return QuasiNewton(_balanced(problem, whole)) if isinstance(whole, Factor) else whole

    def _factors(self, hessians: Callable[..., Floats], parameters: Floats) -> list[Factor]:
        if self.single and (factors := single_factors(self.problem, hessians(single=True))):
            return factors
        self.single = False
        known = hessians() if self.known is None else self.known
        factors = [self.factorise(self.problem, parameters, hessian) for hessian in known]
        if self.factorise.dependence is not None:
            self.constant = self.factorise.dependence.constant
        return factors

    @property
    def dependent(self) -> Mask:
        if self.factorise.dependence is not None:
            return self.factorise.dependence.dependent
        rows, penalty = self.problem.rows, self.problem.penalty
        if rows.n_columns < rows.n_rows:
            return np.zeros(rows.n_columns, dtype=bool)
        free = penalty.free & ~self.constant
        return free & (np.count_nonzero(free) + self.problem.fit_intercept > rows.n_rows)

    def findings(self) -> dict[str, tuple[int, ...]]:
        constant = named_constants(self.problem, self.constant)
        return {"constant": constant, "dependent": where(self.dependent)}

    def shortest(self, parameters: Floats) -> Floats:
        """Among the parameters that fit as well, those whose coefficients have the least norm."""
        if self.factorise.dependence is not None:
            return self.factorise.dependence.shortest(parameters)
        if isinstance(self.whole, ProximalNewton):
            return self.whole.shortest(parameters)
        return parameters if self.row_space is None else self.row_space.shortest(parameters)

    def _plan(self) -> list[Rung]:
        problem = self.problem
        rows, penalty = problem.rows, problem.penalty
        n_classes = problem.loss.n_scores if problem.loss.kind == MULTINOMIAL else 1
        width = rows.n_columns + 1
        forms = []
        if n_classes > 1 and penalty.is_smooth and n_classes * width**2 <= 2 * MOST_PARAMETERS**2:
            forms.append(Form.PER_CLASS)
        if n_classes == 1 and penalty.is_smooth and _suits_row_space(problem):
            forms.append(Form.ROW_SPACE)
        elif n_classes * width <= MOST_PARAMETERS:
            forms.append(Form.WHOLE)
        kinds = [(form, True) for form in forms] if self.sample_size else []
        kinds += [(form, False) for form in forms]
        rungs = [Rung(form, sampled, self._cost(form, sampled)) for form, sampled in kinds]
        if (
            rungs
            and rungs[-1].is_exact
            and rungs[-1].cost < (1.5 if self.sample_size else 3 + min(n_classes, 5))
        ):
            return rungs[-1:]
        if len(rungs) > 1 and rungs[1].form is Form.WHOLE and rungs[1].cost < 1:
            rungs = rungs[1:]
        # Without a penalty, only the whole Hessian can tell whether columns are dependent.
        patience = 30 if penalty.is_smooth else 10 if rows.is_sparse or self.rough else math.inf
        if not rungs or (rungs[0].cost > patience and not penalty.free.any()):
            rungs.insert(0, Rung(Form.DIAGONAL, False, 2.5))
        return rungs

    @property
    def _pass_work(self) -> float:
        n_scores, width = self.problem.shape
        work = self.problem.rows.work / self.problem.rows.speedup
        return work * max(1.0, n_scores / 2) + _CALL_WORK + 50 * n_scores * width

    def _cost(self, form: Form, sampled: bool) -> float:
        rows, loss = self.problem.rows, self.problem.loss
        n_classes = loss.n_scores if loss.kind == MULTINOMIAL else 1
        width, one_pass = rows.n_columns + 1, self._pass_work
        if form is Form.ROW_SPACE:
            return (rows.n_rows * width * (20 + rows.n_rows / 5) + 3 * rows.n_rows**3) / one_pass
        whole = form is Form.WHOLE
        n_sets = max(1, n_classes * (n_classes - 1) // 2) if whole else n_classes
        size, n_factors = (n_classes * width, 1) if whole else (width, n_classes)
        per_row = rows.product_work / rows.speedup
        if whole and has_many_classes(rows, loss):
            n_sets, per_row = 1, size * (10 + size / 30)
        share = self.sample_size / rows.n_rows if sampled else 1.0
        forming = share * (one_pass + n_sets * rows.n_rows * per_row) + _CALL_WORK * (
            1 + n_sets / 10
        )
        absorbs = size == width and self.problem.penalty.is_smooth
        factoring = _factoring_work(size, len(rows.large_category) if absorbs else 0)
        return (forming + n_factors * factoring) / one_pass


def named_constants(problem: Problem, constant: Mask) -> tuple[int, ...]:
    """Those worth naming. Empty sparse columns under a penalty are commonplace."""
    if not constant.any():
        return ()
    problem.rows.refuse_tiny_column()
    is_number = np.arange(len(constant)) < problem.rows.n_numbers
    return where(constant & (is_number | problem.penalty.free))


def _factoring_work(size: int, n_absorbed: int = 0) -> float:
    rest = size - n_absorbed
    return (size + 2 * n_absorbed) * rest**2 / 40 + size * (25 * rest + 5 * size)


def _suits_row_space(problem: Problem) -> bool:
    """Writing the rows out must not take much more memory than they do already."""
    rows = problem.rows
    is_wide = rows.n_columns > max(2 * rows.n_rows, 100) or (
        rows.n_columns >= MOST_PARAMETERS > rows.n_rows
    )
    fits = rows.n_rows * rows.n_columns <= max(2 * rows.work, MOST_PARAMETERS**2)
    return is_wide and fits and rows.n_rows < MOST_PARAMETERS


def _each_class(factors: list[Factor]) -> Inverse:
    return lambda gradient: np.array([f(row) for f, row in zip(factors, gradient, strict=True)])


def _balanced(problem: Problem, inverse: Inverse) -> Inverse:
    """Multinomial steps must sum to 0 over the classes, as the optimum of least norm does."""
    if problem.loss.kind != MULTINOMIAL:
        return inverse
    return lambda gradient: felt(inverse(gradient))
