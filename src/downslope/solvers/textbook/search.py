"""The learning-rate search: short runs on a log scale, refined around the best."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from downslope.arrays import Floats

TRIAL_EPOCHS = {"batch": 50, "minibatch": 10, "sgd": 5}
# Powers of ten, counted from the rate that "auto" would take.
_FIRST_GRID = (-3.0, -2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0)
_REFINEMENTS = (0.25, 0.125)
_MOST_WIDENINGS = 6
# A run is good if it gains this share of what the best one gained.
_NEARLY_ALL = 0.99


class Verdict(StrEnum):
    TOO_SLOW = "too slow"
    GOOD = "good"
    OSCILLATING = "oscillating"
    DIVERGED = "diverged"


@dataclass(frozen=True)
class Trial:
    """One short run. `losses` holds the loss that each epoch started from, and then the last."""

    rate: float
    verdict: Verdict
    losses: Floats

    @property
    def final_loss(self) -> float:
        return float(self.losses[-1])


@dataclass(frozen=True)
class RateSearch:
    """The rate that ended lowest, and every trial in order of rate."""

    best: float
    trials: tuple[Trial, ...]

    def __str__(self) -> str:
        lines = [f"{'rate':>10}  {'final loss':>12}  verdict"]
        for trial in self.trials:
            mark = " (chosen)" if trial.rate == self.best else ""
            lines.append(f"{trial.rate:10.3g}  {trial.final_loss:12.6g}  {trial.verdict}{mark}")
        return "\n".join(lines)


def search_rates(run: Callable[[float], tuple[Floats, bool]], middle: float) -> RateSearch:
    """`run(rate)` gives a short run's losses, and whether it diverged."""
    runs: dict[float, tuple[Floats, bool]] = {}

    def rate_of(power: float) -> float:
        return float(f"{middle * 10**power:.3g}")

    def best_after(*powers: float) -> float:
        runs.update({power: run(rate_of(power)) for power in powers if power not in runs})
        return min(runs, key=lambda p: (runs[p][1], 0 if runs[p][1] else runs[p][0][-1], p))

    best = best_after(*_FIRST_GRID)
    for _ in range(_MOST_WIDENINGS):
        if best in (min(runs), max(runs)):
            best = best_after(best + math.copysign(1.0, best))
    for step in _REFINEMENTS:
        best = best_after(best - step, best + step)
    trials = (
        Trial(rate_of(power), _verdict(*runs[power], runs[best][0], power > best), runs[power][0])
        for power in sorted(runs)
    )
    return RateSearch(rate_of(best), tuple(trials))


def _verdict(losses: Floats, diverged: bool, best: Floats, is_faster: bool) -> Verdict:
    if diverged:
        return Verdict.DIVERGED
    allowance = (1 - _NEARLY_ALL) * abs(best[0] - best[-1])
    if losses is best:
        return Verdict.GOOD
    is_close = losses[-1] - best[-1] <= allowance
    if is_faster and (not is_close or np.diff(losses).max() > allowance):
        return Verdict.OSCILLATING
    return Verdict.GOOD if is_close else Verdict.TOO_SLOW
