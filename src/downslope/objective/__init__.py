"""What is minimised:

    weighted mean of loss(y, x·w + b + offset)  +  Σ_j (l1_j·|w_j| + l2_j·w_j²/2)

A loss sees targets and scores, never X. The intercept b is never penalised.
"""

from downslope.objective.loss import Loss
from downslope.objective.penalty import Penalty

__all__ = ["Loss", "Penalty"]
