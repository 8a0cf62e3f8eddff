"""The loop at the heart of the tuned solver.

    step = −H⁻¹·gradient, with H the best curvature that has been worth learning so far

Each epoch is one pass over all rows. The loop stops on the decrease that the step predicts,
which estimates the distance to the optimum, and never because the loss has stopped moving.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from downslope.arrays import Floats
from downslope.objective.formulas import HUBER, QUANTILE, SQUARED
from downslope.solvers.curvature.factored import Factor
from downslope.solvers.problem import GAP_FLOOR, Point
from downslope.solvers.result import Status
from downslope.solvers.tuned.ladder import Form, Ladder, Rung
from downslope.solvers.tuned.line_search import NOISE, search
from downslope.solvers.tuned.proximal import ProximalNewton
from downslope.solvers.tuned.quasi_newton import OrthantWise, QuasiNewton
from downslope.solvers.tuned.run import FULL_PRECISION, Goal, Log, Run, felt, where

# Newton's method squares the gap near a finite optimum. If it still only shrinks the gap by a
# steady factor at this depth, the optimum is at infinity.
_SEPARATION_GAP = 1e-13
_STEADY = 0.1
_LOST_CURVATURE, _BLURRED_CURVATURE = 1e-15, 1e-13
# The logistic and log-link losses are close to quadratic while no score moves further than this.
_QUADRATIC_REACH = 0.1
_MOST_IDLE_EPOCHS, _MOST_BLIND_EPOCHS = 6, 300
_LEAST_CAUTION = 1e-4


@dataclass
class _Guide:
    """The curvature in use, and the record of the epochs since it was learned."""

    level: int
    rung: Rung
    model: QuasiNewton | ProximalNewton
    value_when_built: float
    caution: float
    gains: list[float] = field(default_factory=list)  # What was left to gain, before each epoch.

    @property
    def is_newton(self) -> bool:
        return self.rung.is_exact and not self.gains


def descend(ladder: Ladder, goal: Goal, log: Log, point: Point) -> Run:
    """Descend on `ladder.problem` from `point` until `goal` is met, adding the epochs to `log`."""
    return _Descender(ladder, goal, log).run(point)


class _Descender:
    def __init__(self, ladder: Ladder, goal: Goal, log: Log) -> None:
        self.ladder, self.problem, self.goal, self.log = ladder, ladder.problem, goal, log
        self.top = len(ladder.rungs) - 1
        self.can_be_exact = ladder.rungs[-1].is_exact
        # A quantile's curvature changes too fast for an old one to be of any use.
        self.always_newton = self.can_be_exact and self.problem.loss.kind == QUANTILE
        self.finest_gap = goal.gap
        if goal.polish:
            self.finest_gap = min(goal.gap, FULL_PRECISION if self.can_be_exact else 1e-13)
        self.values: list[float] = []
        # The share of an inlier's curvature that Huber's outliers get, after Levenberg's rule.
        self.caution = 0.0

    def run(self, point: Point) -> Run:
        guide = self._learn(0, point)
        last_gain = least_gain = math.inf
        least_value, idle, blind = point.value, 0, 0
        while True:
            if self.always_newton and not guide.is_newton:
                guide = self._learn(self.top, point)
            elif guide.caution != self.caution:
                guide = self._learn(guide.level, point, guide)
            if columns := self._separating_wholly(point):
                return self._separated(point, 0.0, columns)
            step, gain = self._propose(guide, point)
            if (level := self._better_level(guide, point, gain)) is not None:
                guide = self._learn(level, point, guide)
                step, gain = self._propose(guide, point)
            if self._lands_on_optimum(guide):
                self.log.add(self.problem, point, 1.0)
                return self._end(point, 0.0, Status.CONVERGED, point.parameters + step)
            gap = self._gap(point, gain)
            if gap <= self.goal.gap:
                run = self._finish(guide, point, step, gain, shrinking=gain <= _STEADY * last_gain)
                if run is not None:
                    return run
            if self.log.is_full:
                return self._end(point, gap, Status.OUT_OF_EPOCHS)
            blind += self._is_at_rounding(_BLURRED_CURVATURE)
            if blind > _MOST_BLIND_EPOCHS:
                return self._end(point, gap, Status.STALLED)
            found = search(self.problem, point, step) if idle < _MOST_IDLE_EPOCHS else None
            if found is None:
                if gap > self.goal.gap and (guide.gains or guide.level < self.top):
                    guide = self._learn(guide.level + 1, point)
                    continue
                at_rounding = gain <= self.problem.resolution(point.parameters)
                return self._end(point, 0.0 if at_rounding else gap, Status.STALLED)
            after, share = found
            if self.problem.loss.kind == HUBER:
                self.caution = _next_caution(self.caution, share)
            self.log.add(self.problem, point, share)
            self.values.append(point.value)
            guide.model.learn(point, after)
            guide.gains.append(max(gain, 1e-300))
            helped = least_value - after.value > NOISE * abs(least_value) or gain < 0.9 * least_gain
            idle, least_value = 0 if helped else idle + 1, min(least_value, after.value)
            point, last_gain, least_gain = after, gain, min(gain, least_gain)

    def _learn(self, level: int, point: Point, old: _Guide | None = None) -> _Guide:
        level = min(level, self.top)
        rungs, build = self.ladder.rungs, self.ladder.build
        while (model := build(rungs[level], point.parameters, self._damping(level, point))) is None:
            level += 1
        rung = rungs[level]
        # A rough inverse leans on its corrections, which stay true when it is replaced.
        if rung.is_rough and isinstance(model, QuasiNewton) and old is not None:
            model.memory = getattr(old.model, "memory", model.memory)
        return _Guide(level, rung, model, point.value, self.caution)

    def _damping(self, level: int, point: Point) -> float:
        """A rare column whose rows have almost no curvature would otherwise take wild steps."""
        loss = self.problem.loss
        if loss.kind == HUBER:
            return self.caution * 2.0 / loss.scale
        if not (self.ladder.rungs[level].is_rough and loss.can_separate and self.values):
            return 0.0
        # What the last epochs gained stands for what is left: a poor model cannot inflate it.
        return max(0.0, self.values[len(self.values) * 3 // 4] - point.value)

    def _propose(self, guide: _Guide, point: Point) -> tuple[Floats, float]:
        """The next step, and a cautious estimate of all that is left to gain."""
        step, predicted = guide.model.propose(point)
        rung, penalty = guide.rung, self.problem.penalty
        predicted *= 1.0 + guide.caution / _LEAST_CAUTION
        if not rung.is_rough:
            is_stale = rung.is_exact and bool(guide.gains)
            gain = abs(predicted) * (4.0 if is_stale else self.ladder.slack(rung))
            # If each epoch gains nearly as much as the last, many such gains are still to come.
            slowness = min(0.95, gain / guide.gains[-1]) if guide.gains else 0.0
            return step, gain / (1.0 - slowness)
        # A rough model cannot see shallow directions. What recent epochs gained shows them.
        window = max(2, len(self.values) // 4)
        recent = self.values[-window] - point.value if len(self.values) >= window else math.inf
        gain = max(30.0 * abs(predicted), recent) if predicted else 0.0
        if isinstance(guide.model, OrthantWise):
            gain = max(gain, guide.model.on_the_flat)
        if rung.form is Form.DIAGONAL and penalty.is_smooth and penalty.l2.all():
            assert self.ladder.diagonal is not None
            bound = self.ladder.diagonal.most_to_gain(point.gradient)
            gain = bound if guide.level < self.top else min(bound, gain)
        return step, gain

    def _lands_on_optimum(self, guide: _Guide) -> bool:
        """For least squares with L1 the model is the objective, so its step needs no check."""
        is_solved = isinstance(guide.model, ProximalNewton) and guide.model.is_solved
        is_exact = guide.rung.is_exact and self.problem.loss.kind == SQUARED
        return is_solved and is_exact and not self.goal.polish

    def _gap(self, point: Point, gain: float) -> float:
        return gain / max(point.value, self.goal.floor, 1e-300)

    def _better_level(self, guide: _Guide, point: Point, gain: float) -> int | None:
        """The rung worth learning now, if any."""
        spent = len(guide.gains)
        if not spent:
            return None
        gap = self._gap(point, gain)
        if gap <= self.finest_gap:
            return None
        rung, level = guide.rung, min(guide.level + 1, self.top)
        # A quadratic's curvature never goes stale.
        is_quadratic = self.problem.loss.kind == SQUARED
        can_refresh = rung.is_rough and spent >= rung.cost and not is_quadratic
        if can_refresh and point.value < 0.8 * guide.value_when_built:
            return guide.level
        if rung.is_exact and point.value < 0.1 * guide.value_when_built and spent > 1:
            return guide.level
        if rung.is_rough and spent < 4:
            return None
        recent = max(min(spent, 3), spent // 2 * is_quadratic)
        rate = (gain / guide.gains[-recent]) ** (1 / recent)
        to_go = math.inf
        if rate < 1:
            to_go = math.log(max(self.finest_gap, FULL_PRECISION) / gap) / math.log(rate + 1e-300)
        # The forecast is often too gloomy, so a dear rung waits until the passes have cost as much.
        cost = self.ladder.rungs[level].cost / self.ladder.epoch_cost(rung)
        paid = len(self.values) >= cost if rung.is_rough else spent >= cost / 5 - 1
        paid |= is_quadratic and spent >= cost / 5 and to_go > 2 * cost
        if to_go > cost + 2 and paid and (level > guide.level or rung.is_exact):
            return level
        is_due = can_refresh and spent >= len(self.values) / 2
        return guide.level if is_due and to_go > 2 * rung.cost + 5 else None

    def _finish(
        self, guide: _Guide, point: Point, step: Floats, gain: float, *, shrinking: bool
    ) -> Run | None:
        """The gap looks small enough. End the run, unless there is cause to go on."""
        gap = self._gap(point, gain)
        if self.goal.polish and gap > self.finest_gap:
            # One more Newton step squares the gap, and so needs no pass to check it.
            squares = guide.is_newton and self.problem.loss.gives_true_curvature
            if not squares or (shrinking and gap**2 > 0.01 * FULL_PRECISION):
                return None
        # Against a stale epoch's cautious gain, even a run to infinity seems to shrink.
        shrinking &= self.always_newton or not self.problem.penalty.free.any()
        if not (self.goal.polish and shrinking) and self._leaves_quadratic(guide, step):
            if self.can_be_exact:
                self.always_newton = True
                # A wild cell hides the other rows' gain by a factor of its size.
                depth = min(_SEPARATION_GAP, 1e-5 / self.problem.rows.wildness)
                is_deep = gain <= depth * self.goal.floor / GAP_FLOOR or self._is_at_rounding()
                if not (guide.is_newton and is_deep):
                    return None
            if not (shrinking and self.can_be_exact) and (columns := self._running_off(step)):
                return self._separated(point, gap, columns)
        elif guide.is_newton:
            self.log.add(self.problem, point, 1.0)
            return self._end(point, gap, Status.CONVERGED, point.parameters + step)
        return self._end(point, gap, Status.CONVERGED)

    def _is_at_rounding(self, limit: float = _LOST_CURVATURE) -> bool:
        """Whether the Hessian of several classes, which has no QR form, can show nothing deeper."""
        factor, problem = self.ladder.whole, self.problem
        is_lost = isinstance(factor, Factor) and factor.reciprocal_condition < limit
        return is_lost and problem.loss.n_scores > 1 and problem.rows.wildness == 1

    def _leaves_quadratic(self, guide: _Guide, step: Floats) -> bool:
        """Whether the step moves some row so far that its predicted gain cannot be believed.

        That happens on the way to an optimum at infinity, and when one wild cell supplies nearly
        all of a column's curvature, only to lose it a few steps on.
        """
        problem = self.problem
        if self.goal.rough or guide.rung.sampled or not problem.loss.can_separate:
            return False
        may_run_off = problem.penalty.free.any()
        if not (may_run_off or self.can_be_exact):
            return False
        _, reach = problem.rows.movement(problem.shift, felt(step))
        return reach.max() > _QUADRATIC_REACH and bool(may_run_off or problem.rows.wildness > 1)

    def _separating_wholly(self, point: Point) -> tuple[int, ...]:
        """The columns to blame if the loss has all but vanished, which no finite optimum allows."""
        has_vanished = self.problem.loss.classifies and point.value < 0.1 * self.goal.floor
        is_free = has_vanished and self.problem.penalty.value(point.parameters[:, :-1]) == 0
        return self._running_off(point.parameters) if is_free else ()

    def _separated(self, point: Point, gap: float, columns: tuple[int, ...]) -> Run:
        run = self._end(point, gap, Status.SEPARATED)
        return run._replace(status=Status.SEPARATED, separating=columns)

    def _running_off(self, step: Floats) -> tuple[int, ...]:
        """The unpenalised columns that carry the step."""
        if not self.problem.penalty.free.any():
            return ()
        sizes = np.abs(felt(step)[:, :-1]).max(axis=0) * np.sqrt(self.problem.rows.moments()[1])
        return where((sizes > 0.02 * sizes.max()) & self.problem.penalty.free)

    def _end(
        self, point: Point, gap: float, unless_met: Status, parameters: Floats | None = None
    ) -> Run:
        if not self.log.epochs:
            self.log.add(self.problem, point, 0.0)
        status = Status.CONVERGED if gap <= self.goal.gap else unless_met
        ladder, parameters = self.ladder, point.parameters if parameters is None else parameters
        if not self.goal.rough:
            parameters = ladder.shortest(parameters)
        return Run(parameters, point, status, gap, **ladder.findings())


def _next_caution(caution: float, share: float) -> float:
    """More after a step that was cut short, and less after a whole one."""
    if share < 0.1:
        return min(1.0, max(10 * caution, 0.1))
    return caution if share < 1 else caution / 5 * (caution > 5 * _LEAST_CAUTION)
