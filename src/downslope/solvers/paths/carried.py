"""Ridge paths for losses that are not quadratic: one descent, whose penalty weakens as it goes.

A change of strength moves the objective, its gradient and its Hessian by amounts that are known
without a pass. So the point, the loss's Hessian and L-BFGS's corrections all carry over.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from downslope.arrays import Floats
from downslope.solvers.curvature.factored import Factoriser, Inverse, loss_hessian, single_factors
from downslope.solvers.paths.path import Stop, at_strength
from downslope.solvers.problem import Problem
from downslope.solvers.tuned.ladder import Form, Ladder
from downslope.solvers.tuned.line_search import search
from downslope.solvers.tuned.quasi_newton import QuasiNewton
from downslope.solvers.tuned.run import felt

# A Hessian may cost this many passes for each strength that it serves.
_WORTH = 5
_USUAL_PASSES, _MOST_TRIED, _MOST_PASSES = 2, 10, 50


def ridge_stops(problem: Problem, strengths: Floats, gap: float) -> Iterator[Stop]:
    """It never starts, or ends early, where the tuned solver's care is needed."""
    ladder, loss = Ladder(at_strength(problem, strengths[0]), single=True), problem.loss
    top = ladder.rungs[-1]
    has_one_optimum = problem.penalty.is_smooth and problem.penalty.l2.all()
    is_worth_it = top.form is Form.WHOLE and top.cost < _WORTH * len(strengths)
    if not (loss.suits_newton and has_one_optimum and is_worth_it and problem.rows.wildness == 1):
        return
    descent, columns = _Descent(problem, ladder), np.arange(problem.rows.n_columns)
    for strength in strengths:
        if (n_passes := descent.reach(strength, gap)) is None:
            return
        yield Stop(columns, descent.point.parameters, loss, max(1, n_passes))


class _Descent:
    def __init__(self, problem: Problem, ladder: Ladder) -> None:
        self._unit, self._single, self._cost = problem, ladder.single, ladder.rungs[-1].cost
        self._factorise, self._model = Factoriser(), QuasiNewton(np.copy)
        self._hessian: Floats | None = None
        self._formed_at, self._n_wasted = 0.0, 0
        self.point, self._strength = problem.intercept_only, 0.0

    def reach(self, strength: float, gap: float) -> int | None:
        """Move to this strength's optimum. Returns the passes taken, or None on giving up."""
        problem = at_strength(self._unit, strength)
        self._change_strength(strength)
        self._model.inverse = self._inverse(problem)
        n_tried = 0  # Steps at this strength with this Hessian.
        for n_passes in range(_MOST_PASSES):
            step, gain = self._model.propose(self.point)
            # On the way to separation, curvature fades as the penalty does, and no faster. And a
            # model that has needed many steps may overlook gains that are still to come.
            doubt = max(4.0, self._formed_at / strength) * max(1, n_tried)
            if 0 <= gain * doubt <= gap * self.point.value:
                return n_passes
            # The optimum sums to 0 over the classes, and old corrections drift from that.
            if (found := search(problem, self.point, felt(step))) is None:
                break
            self._model.learn(self.point, found[0])
            self.point, n_tried = found[0], n_tried + 1
            # A fresh Hessian is due once the old one has wasted as much as that would cost.
            self._n_wasted += n_tried > _USUAL_PASSES
            if self._n_wasted > self._cost or n_tried == _MOST_TRIED:
                self._hessian, n_tried = None, 0
                self._model = QuasiNewton(self._inverse(problem))
        return None

    def _change_strength(self, strength: float) -> None:
        added = (strength - self._strength) * np.append(self._unit.penalty.l2, 0.0)
        parameters, _, gradient, evaluation = self.point
        penalty = strength * self._unit.penalty.value(parameters[:, :-1])
        value, self._strength = float(evaluation.losses.sum()) + penalty, strength
        self.point = self.point._replace(value=value, gradient=gradient + added * parameters)
        self._model.memory.stiffen(np.broadcast_to(added, parameters.shape))

    def _inverse(self, problem: Problem) -> Inverse:
        if self._hessian is None:
            self._hessian = loss_hessian(problem, self.point.parameters, single=self._single)
            self._formed_at, self._n_wasted = self._strength, 0
        if not self._single:
            return self._factorise(problem, self.point.parameters, self._hessian[0])
        if factors := single_factors(problem, self._hessian):
            return factors[0]
        self._hessian, self._single = None, False
        return self._inverse(problem)
