"""Paths on the folds of a cross-validation. A fold trains on all rows, some with weight 0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.penalty import Penalty
from downslope.rows.folds import only, weighted_to
from downslope.rows.rows import Rows
from downslope.rows.threads import in_order, serial_blas
from downslope.solvers.options import Descent
from downslope.solvers.paths.follow import solve_path
from downslope.solvers.paths.path import Path
from downslope.solvers.paths.quadratic import Quadratic, suits_gram
from downslope.solvers.problem import Problem

Outcome = TypeVar("Outcome")

# With less work a pass than this, threads would only queue for the interpreter.
_WORTH_THREADS = 2**16
_MOST_GRAM_CELLS = 2**26


class Split(NamedTuple):
    train: Indices
    test: Indices


@dataclass
class Fold:
    """One split, ready to be fitted."""

    folds: Folds
    index: int
    n_threads: int

    @property
    def split(self) -> Split:
        return self.folds.splits[self.index]

    @cached_property
    def problem(self) -> Problem:
        whole = self.folds.problem
        return replace(whole, rows=weighted_to(whole.rows, self.split.train, self.n_threads))

    @property
    def share(self) -> float:
        """Of all the weight, how much it trains on."""
        return self.problem.rows.total_weight / self.folds.problem.rows.total_weight

    @cached_property
    def held_out(self) -> Rows:
        return only(self.folds.scored, self.split.test, self.n_threads)

    def path(self, penalty: Penalty, strengths: Floats, descent: Descent) -> Path:
        known = None if descent.is_textbook else self._quadratic
        problem = self.problem.with_penalty(penalty)
        return solve_path(problem, strengths, descent, known=known, is_fold=True)

    def squared_errors(self, path: Path) -> Floats:
        """(strengths, targets) mean squared errors on the held-out rows."""
        if self.folds.parts is not None:
            return self.folds.parts[self.index].losses(path.all_parameters)
        return path.means(self.held_out, lambda target, scores: (scores - target[:, None]) ** 2)

    @cached_property
    def _quadratic(self) -> Quadratic | None:
        if (parts := self.folds.parts) is not None:
            return Quadratic.pooled(parts[: self.index] + parts[self.index + 1 :])
        return Quadratic.of(self.problem) if suits_gram(self.problem) else None


class Folds:
    """Every split must leave some weight on both sides.

    Attributes:
        scored: The same rows with the weights that held-out scores are to use.
        parts: The loss on each fold's held-out rows, if it is quadratic and each fold trains on
            just the other parts. All the Gram matrices then cost as much as one.
    """

    def __init__(self, problem: Problem, splits: Sequence[Split], scored: Rows | None = None):
        self.problem, self.splits, self.scored = problem, splits, scored or problem.rows
        self.parts: list[Quadratic] | None = None
        rows = problem.rows
        # The whole problem names a bad cell by its true row.
        _ = problem.intercept_only
        # Pooling takes each fold a sum over all the others.
        are_few = len(splits) ** 2 <= rows.n_rows
        fit = len(splits) * rows.n_columns**2 <= max(_MOST_GRAM_CELLS, rows.work)
        if suits_gram(problem) and are_few and fit and _is_partition(splits, rows.n_rows):
            with serial_blas:
                parts = (only(rows, split.test, rows.n_threads) for split in splits)
                self.parts = [Quadratic.of(problem, part) for part in parts]

    @property
    def whole(self) -> Quadratic | None:
        return None if self.parts is None else Quadratic.pooled(self.parts)

    def each(self, work: Callable[[Fold], Outcome]) -> list[Outcome]:
        """Folds run side by side, unless they are too few to keep the threads busy."""
        rows, count = self.problem.rows, len(self.splits)
        is_enough = self.parts is not None or 2 * count > rows.n_threads
        side_by_side = count > 1 and is_enough and rows.work > _WORTH_THREADS
        outer, inner = (rows.n_threads, 1) if side_by_side else (1, rows.n_threads)
        with serial_blas:
            return list(in_order(lambda i: work(Fold(self, i, inner)), range(count), outer))


def _is_partition(splits: Sequence[Split], n_rows: int) -> bool:
    def covers(*positions: Indices) -> bool:
        return bool((np.bincount(np.concatenate(positions), minlength=n_rows) == 1).all())

    return covers(*(split.test for split in splits)) and all(covers(*split) for split in splits)
