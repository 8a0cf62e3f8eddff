"""Which columns join a working set: those whose gradient is largest beside their L1 penalty."""

from __future__ import annotations

import numpy as np

from downslope.arrays import Floats, Indices
from downslope.objective.penalty import Penalty

# A coefficient at 0 is optimal up to an urgency of 1, give or take rounding.
WANTED = 1 + 1e-9


def urgencies(gradients: Floats, penalty: Penalty) -> Floats:
    """How hard each coefficient is drawn away from 0, in multiples of what holds it there."""
    push = -gradients if penalty.positive else np.abs(gradients)
    with np.errstate(over="ignore"):
        return push / (penalty.l1 + 1e-200)


def most_urgent(urgency: Floats, count: int) -> Indices:
    """At most `count` columns, in rising order."""
    if count >= len(urgency):
        return np.arange(len(urgency))
    return np.sort(np.argpartition(-urgency, count)[:count])
