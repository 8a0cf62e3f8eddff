"""What the cross-validating estimators share. To their base class they look like alpha or C = 1."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping

from downslope.arrays import Floats, Indices
from downslope.checks import is_finite
from downslope.errors import ConvergenceWarning, DataError, OptionError
from downslope.estimators.base import LinearModel
from downslope.estimators.design import Design, Layout, computed, is_dask, learn_design
from downslope.estimators.frames import as_frame
from downslope.estimators.targets import read_weights
from downslope.objective.penalty import Penalty
from downslope.progress import ProgressBar
from downslope.rows.blocks.block import Block
from downslope.rows.blocks.select import joined
from downslope.solvers.options import Descent
from downslope.solvers.paths.folds import Split
from downslope.solvers.paths.path import Path
from downslope.solvers.problem import Problem
from downslope.solvers.result import Result


@dataclass
class Search:
    """One call of `fit`. `found` collects the attributes that are set if it succeeds."""

    model: Searching
    problem: Problem
    descent: Descent
    layout: Layout
    design: Design
    X: Any
    y: Any
    weights: Floats | None
    groups: Any
    found: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def per_row(self) -> Block:
        """Every row's target and weight, with no columns. Folds are dealt in this process."""

        def bare(block: Block) -> Block:
            return Block(np.empty((block.n_rows, 0)), target=block.target, weights=block.weights)

        return joined(self.problem.rows.by_block(bare))

    def splits(self) -> list[Split]:
        """The splitter's folds, less those that have no weight on one side."""
        block, classifies = self.per_row, is_classifier(self.model)
        target = np.asarray(block.target, dtype=np.intp if classifies else np.float64)
        try:
            splitter = check_cv(self.model.cv, target, classifier=classifies)
        except ValueError as error:
            raise OptionError(f"cv cannot be used. {error}") from None
        positions = np.arange(block.n_rows)
        try:
            pairs = splitter.split(positions if is_dask(self.X) else self.X, target, self.groups)
            splits = [Split(positions[train], positions[test]) for train, test in pairs]
        except (ValueError, IndexError) as error:
            raise DataError(f"cv cannot split these rows. {error}") from None
        weights = block.row_weights()
        splits = [split for split in splits if all(weights[side].any() for side in split)]
        if not splits:
            raise DataError("cv gave no fold with weighted rows both to train on and to score.")
        return splits

    def penalty(self, l1_ratio: float) -> Penalty:
        """The problem's penalty, shared out afresh between L1 and L2."""
        own = self.problem.penalty
        return Penalty.elastic_net(1.0, l1_ratio, own.l1 + own.l2, positive=own.positive)

    def scores_by(self, scoring: Any, path: Path, split: Split) -> Floats:
        """What a scikit-learn scorer makes of each stop on the held-out rows."""
        model = copy.copy(self.model)
        if is_dask(self.X):
            raise OptionError("A scorer cannot be given rows in Dask. Leave `scoring` as it is.")
        if self.problem.rows.has_offsets:
            raise OptionError("A scorer cannot be given the offset. Leave `scoring` as it is.")
        X, y = _rows_of(self.X, split.test), np.asarray(self.y)[split.test]
        weighted = {} if self.weights is None else {"sample_weight": self.weights[split.test]}
        scorer, scores = get_scorer(scoring), []
        # The stand-in's own `score` must be the plain one, whatever the scorer calls.
        model.scoring = None
        for index in range(len(path.n_iter)):
            result = path.stop(index).as_result(self.problem)
            model._keep(result, self.problem, self.layout, self.design)
            scores.append(scorer(model, X, y, **weighted))
        return np.array(scores, dtype=np.float64)


@dataclass(eq=False, repr=False, kw_only=True)
class Searching(LinearModel):
    """`cv` is a number of folds, a scikit-learn splitter, or (train, test) pairs of positions."""

    cv: Any = None

    _is_one_fit = False
    # Under metadata routing it is the splitter that asks for groups.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": UNUSED}

    def get_metadata_routing(self) -> Any:
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=to_split)

    def _search(self, search: Search) -> Result:
        """Choose the penalty, and fit all rows under it."""
        raise NotImplementedError

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Choose the penalty and fit all rows. `groups` goes to the splitter."""
        descent = self._descent()
        try:
            if (scoring := getattr(self, "scoring", None)) is not None:
                get_scorer(scoring)
        except ValueError as error:
            raise OptionError(str(error)) from None
        layout, design = learn_design(X)
        problem = self._problem(design, y, sample_weight, offset)
        sample_weight, groups = computed(sample_weight, groups)
        weights = read_weights(sample_weight, problem.rows.n_rows)
        search = Search(self, problem, descent, layout, design, X, y, weights, groups)
        with design.naming_cells(layout), ProgressBar():
            result = self._search(search)
        self._keep(result, problem, layout, design)
        self.__dict__.update(search.found)
        return self


def read_grid(values: Any, name: str, *, positive: bool = False, finite: bool = True) -> Floats:
    """One or more numbers, none negative."""
    try:
        grid = np.atleast_1d(np.array(values, dtype=np.float64))
    except (TypeError, ValueError):
        grid = np.empty(0)
    is_valid = (grid > 0 if positive else grid >= 0) & (np.isfinite(grid) | (not finite))
    if grid.ndim != 1 or not len(grid) or not is_valid.all():
        least = "above 0" if positive else "0 or more"
        raise OptionError(f"{name} must be one or more numbers, each {least}, not {values!r}.")
    return grid


def read_count(value: Any, name: str) -> int | None:
    """How long a grid is asked for, or None if the grid itself is given."""
    if not isinstance(value, Integral):
        return None
    if int(value) < 1:
        raise OptionError(f"{name} must be 1 or more, or a list of values, not {value!r}.")
    return int(value)


def read_eps(eps: Any) -> float:
    """The last alpha of a derived grid, as a share of the first."""
    if not (is_finite(eps) and 0 < eps <= 1):
        raise OptionError(f"eps must be above 0 and at most 1, not {eps!r}.")
    return float(eps)


def first_best(scores: Floats) -> tuple[int, ...]:
    """The place of the first highest score."""
    if not (scores > -np.inf).any():
        raise DataError(
            "No penalty has a finite held-out score. Use folds with more rows, or other scoring."
        )
    return tuple(map(int, np.unravel_index(np.nanargmax(scores), scores.shape)))


def warn_of_unfinished(paths: Iterable[Path], stacklevel: int = 4) -> None:
    converged = [each for path in paths for each in path.converged]
    if not all(converged):
        message = (
            f"{converged.count(False):,} of the {len(converged):,} fits along the path stopped "
            "short of the optimum. Allow more epochs, or leave out the weakest penalties."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


def _rows_of(X: Any, rows: Indices) -> Any:
    if (frame := as_frame(X)) is not None:
        return frame.rows(rows)
    return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[rows]
