"""The rows one after another, for stochastic steps."""

# Pickles of an estimator that has had `partial_fit` name the class by this path.
from downslope.rows.kernels.loads import Slots

__all__ = ["Slots"]
