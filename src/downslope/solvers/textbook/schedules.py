"""How the rate η falls with the epoch t, counted from 0, for a decay k:

constant       η
inverse-time   η / (1 + k·t)
exponential    η · exp(−k·t)
cosine         η · (1 + cos(π·k·t)) / 2, which reaches 0 after 1/k epochs and starts again
"""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real

import numpy as np

from downslope.arrays import Floats
from downslope.errors import OptionError
from downslope.solvers.options import Descent

_DEFAULT_DECAYS = {"inverse-time": 0.1, "exponential": 0.01}


def scheduled(descent: Descent, first: int, count: int, run_length: int) -> Floats:
    """The rates of `count` epochs from `first`. An automatic rate counts as 1."""
    rate, schedule, decay = descent.learning_rate, descent.schedule, descent.decay
    if callable(rate):
        rates = np.array([_asked(rate, epoch) for epoch in range(first, first + count)])
    else:
        rates = np.full(count, 1.0 if isinstance(rate, str) else float(rate))
    if schedule == "constant":
        return rates
    if decay is None:
        decay = _DEFAULT_DECAYS.get(schedule, 1 / run_length)
    time = decay * np.arange(first, first + count)
    if schedule == "inverse-time":
        return np.asarray(rates / (1 + time))
    if schedule == "exponential":
        return np.asarray(rates * np.exp(-time))
    return np.asarray(rates * (1 + np.cos(np.pi * (time % 1))) / 2)


def rate_at(descent: Descent, epoch: int, run_length: int) -> float:
    rate = descent.learning_rate
    if callable(rate) or descent.schedule != "constant":
        return float(scheduled(descent, epoch, 1, run_length)[0])
    return 1.0 if isinstance(rate, str) else float(rate)


def _asked(function: Callable[[int], float], epoch: int) -> float:
    rate = function(epoch)
    if not (isinstance(rate, Real) and 0 <= rate < math.inf):
        raise OptionError(
            f"learning_rate must return a finite number, 0 or more, but gave {rate!r} "
            f"for epoch {epoch}."
        )
    return float(rate)
