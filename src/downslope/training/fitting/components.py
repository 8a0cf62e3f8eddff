"""Regression on principal components, with the answer in the features' own units."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from downslope.arrays import Floats
from downslope.errors import DataError
from downslope.phrases import counted
from downslope.rows import Block, Rows
from downslope.rows.sweeps.axes import coordinates
from downslope.solvers import Result
from downslope.solvers.result import Status
from downslope.solvers.unlabelled.components import principal_components
from downslope.solvers.unlabelled.options import count_or_share
from downslope.solvers.watch import Watch
from downslope.tables import Encoder
from downslope.training.data.scales import scales_for
from downslope.training.fitting.objective import Objective
from downslope.training.fitting.penalties import Chosen
from downslope.training.options.fit import Options
from downslope.training.record import PenaltyChoice
from downslope.training.wording.text import percent

# A component with less than this share of the first one's variance is only rounding.
_ROUNDING = 1e-20


class Projection:
    """The components that `reduce` would find, as (features − means)·directions."""

    def __init__(self, rows: Rows, encoder: Encoder, wanted: int | float) -> None:
        if not rows.n_columns:
            raise DataError("--components needs features, and there are none.")
        self.means, variances = rows.moments()
        # Each category's reference level gets an indicator, just before its other levels.
        firsts = np.cumsum((rows.n_numbers, *rows.levels))[:-1]
        scales = np.insert(scales_for(encoder, variances), firsts, 1.0)
        every_level = rows.derived(_with_references) if rows.levels else rows
        wanted = min(count_or_share("--components", wanted), rows.n_rows, rows.n_columns)
        found = principal_components(every_level, wanted, scales)
        count = max(1, np.count_nonzero(found.variances > _ROUNDING * found.variances[0]))
        self.share = float(found.shares[:count].sum())
        directions, references = found.directions[:count] * scales, firsts + np.arange(len(firsts))
        # That indicator is 1 less the others, so its part goes to them with the opposite sign.
        for reference, n_levels in zip(references, rows.levels, strict=True):
            directions[:, reference + 1 :][:, :n_levels] -= directions[:, reference, None]
        self.directions = np.delete(directions, references, axis=1)

    def of(self, rows: Rows) -> Rows:
        means, directions = self.means, self.directions

        def project(block: Block) -> Block:
            numbers = coordinates(block, means, directions)
            return replace(block, numbers=numbers, codes=None, levels=(), sparse=None)

        return rows.derived(project)

    def undone(self, result: Result) -> Result:
        history = result.history
        if history.coef is not None and history.intercept is not None:
            coef, intercept = self._in_features(history.coef, history.intercept)
            history = replace(history, coef=coef, intercept=intercept)
        coef, intercept = self._in_features(result.coef, result.intercept)
        found = replace(result, coef=coef, intercept=intercept, history=history)
        # These name components, and not features.
        return replace(found, constant=(), dependent=(), separating=())

    def _in_features(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        coef = coef @ self.directions
        return coef, intercept - coef @ self.means


def _with_references(block: Block) -> Block:
    return replace(
        block, codes=np.asarray(block.codes) + 1, levels=tuple(n + 1 for n in block.levels)
    )


def fit_on_components(
    whole: Objective, encoder: Encoder, options: Options, watch: Watch, reported: bool
) -> tuple[Chosen, Result]:
    """`watch.validation` is on the host. Keeping few components does the work of a penalty."""
    projection = Projection(whole.rows, encoder, options.coefficients.components or 1)
    objective = Objective(projection.of(whole.rows), whole.loss, options, reported=reported)
    if watch.validation is not None:
        watch = watch._replace(validation=objective.placed(projection.of(watch.validation)))
    kept = counted(len(projection.directions), "principal component")
    reason = f"on {kept} with {percent(projection.share)} of the features' variance"
    choice, result = PenaltyChoice("none", 0.0, 0.0, reason), objective.solve(0.0, watch)
    if result.status is Status.SEPARATED and options.coefficients.kind == "auto":
        alpha = 1 / max(whole.rows.total_weight, whole.rows.n_rows)
        reason = f"because there is no finite optimum without one, {reason}"
        choice, result = PenaltyChoice("ridge", alpha, 0.0, reason), objective.solve(alpha, watch)
    return Chosen(choice, is_on_components=True), projection.undone(result)
