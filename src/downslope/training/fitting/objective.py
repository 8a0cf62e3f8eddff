"""What is minimised over the training rows, for any strength of the options' penalty."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from downslope.arrays import Floats
from downslope.objective.loss import Loss
from downslope.objective.penalty import Penalty, strength_per_mean
from downslope.rows import Rows
from downslope.rows.moving import rows_on
from downslope.solvers import Problem, Result, solve
from downslope.solvers.inference import Covariance, Withheld, estimate_covariance
from downslope.solvers.inference.groups import Groups
from downslope.solvers.watch import UNWATCHED, Watch
from downslope.training.options.fit import Options

# Past this, a covariance would slow the fit and outweigh the rest of the model file many times.
MOST_COEFFICIENTS_WITH_ERRORS = 300


class Objective:
    """`reported` marks the fit that the user gets, which alone needs standard errors."""

    def __init__(self, rows: Rows, loss: Loss, options: Options, *, reported: bool) -> None:
        self.rows, self.loss = rows, loss
        self._options, self._reported = options, reported

    def placed(self, rows: Rows) -> Rows:
        """The rows on the device that fits."""
        return rows_on(self._options.computing.device, rows)

    @cached_property
    def _placed_rows(self) -> Rows:
        return self.placed(self.rows)

    @cached_property
    def spreads(self) -> Floats:
        return np.sqrt(self._placed_rows.moments()[1])

    def problem(self, alpha: float) -> Problem:
        asked = self._options.coefficients
        penalty = Penalty.elastic_net(
            strength_per_mean(alpha, self.loss),
            asked.l1_share,
            np.ones(self.rows.n_columns),
            positive=asked.positive,
            spreads=self.spreads,
        )
        return Problem(self._placed_rows, self.loss, penalty, fit_intercept=asked.intercept)

    def solve(self, alpha: float, watch: Watch = UNWATCHED) -> Result:
        polish = not (alpha or self._declined())
        problem, descent = self.problem(alpha), self._options.descent
        if self._reported and (path := self._options.computing.checkpoint_path):
            from downslope.training.fitting.checkpoint import solve_resumably

            return solve_resumably(problem, descent, path, alpha, polish=polish, watch=watch)
        return solve(problem, descent, polish=polish, watch=watch)

    def covariance(
        self, alpha: float, result: Result, *, robust: bool | None, groups: Groups | None = None
    ) -> Covariance | Withheld:
        if alpha and self._reported:
            return Withheld("the penalty pulls the coefficients towards 0 (see --penalty none)")
        counts = False if self._options.goal.balance_classes else None
        problem = replace(self.problem(alpha), rows=self.rows)
        return self._declined() or estimate_covariance(
            problem, result, robust=robust, counts=counts, groups=groups
        )

    def _declined(self) -> Withheld | None:
        """Why no covariance is to be worked out, whether or not it would be valid."""
        asked = self._options.coefficients.standard_errors
        if asked == "none" or not self._reported:
            return Withheld("--standard-errors is none")
        if self._options.coefficients.components is not None:
            return Withheld("--components pulls the coefficients towards the leading components")
        size = self.loss.n_scores * self.rows.n_columns
        if asked == "auto" and size > MOST_COEFFICIENTS_WITH_ERRORS:
            return Withheld(
                f"past {MOST_COEFFICIENTS_WITH_ERRORS} coefficients it takes --standard-errors "
                "classical or robust"
            )
        return None
