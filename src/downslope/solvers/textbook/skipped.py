"""Catching up on the steps that a sparse column's parameter sat out.

A step whose rows have no entry in column j still moves θ_j, by the penalty and by any steady
gradient c:  θ ← shrink((1 − η·l2)·θ − η·c,  η·l1).  Any number of such steps has a closed form, so
they can wait until the column is next seen. A step then costs only its rows' entries.
"""

import math

from downslope.compiled import inner
from downslope.solvers.textbook.rules import shrink


@inner
def after_skipping(
    position: float, count: int, rate: float, steady: float, l2: float, l1: float, lowest: float
) -> float:
    """Where `count` plain steps lead."""
    decay = rate * l2
    if l1 == 0.0 and lowest < 0.0:
        return position - _decayed_count(count, decay) * (decay * position + rate * steady)
    while count > 0:
        if position != 0.0 and decay < 1.0:
            # On one side of 0 the L1 penalty is just one more steady gradient.
            first_move = decay * position + rate * (steady + math.copysign(l1, position))
            end = position - _decayed_count(count, decay) * first_move
            if not end * position <= 0.0:
                return end
            to_zero = position / first_move
            if decay:
                to_zero = math.log1p(-decay * to_zero) / math.log1p(-decay)
            on_this_side = int(to_zero) if 0.0 <= to_zero < count else count - 1
            position -= _decayed_count(on_this_side, decay) * first_move
            count -= on_this_side
        moved = shrink(position - decay * position - rate * steady, rate * l1, lowest)
        if moved == position or not math.isfinite(moved):
            return moved
        position, count = moved, count - 1
    return position


@inner
def _decayed_count(count: int, decay: float) -> float:
    """1 + (1 − decay) + (1 − decay)² + …, to `count` terms."""
    if decay == 0.0 or count <= 1:
        return float(count)
    if count * decay < 0.01:
        # The usual case. Six terms of the binomial series are exact to rounding, and quicker.
        series = 1.0
        for term in range(6, 1, -1):
            series = 1.0 - series * decay * (count + 1 - term) * (1.0 / term)
        return count * series
    if decay < 1.0:
        return -math.expm1(count * math.log1p(-decay)) / decay
    return (1.0 - math.pow(1.0 - decay, count)) / decay
