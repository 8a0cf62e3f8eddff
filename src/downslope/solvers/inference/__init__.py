"""How far a fit's coefficients and predictions could be from the truth."""

from downslope.solvers.inference.covariance import Covariance, Estimates, check_level
from downslope.solvers.inference.estimate import estimate_covariance
from downslope.solvers.inference.validity import Withheld

__all__ = ["Covariance", "Estimates", "Withheld", "check_level", "estimate_covariance"]
