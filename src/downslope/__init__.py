"""Linear models by gradient descent: the true optimum, fast, with nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from downslope.errors import ConvergenceWarning, DataError, DataWarning, DivergenceError

__version__ = "0.1.0"
