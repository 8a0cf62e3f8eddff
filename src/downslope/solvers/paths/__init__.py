"""Regularisation paths: the optima of one problem under a falling series of penalties.

Throughout, a problem's own penalty is the one at strength 1, and a strength multiplies it.
"""

from downslope.solvers.paths.follow import solve_path
from downslope.solvers.paths.grid import strength_grid
from downslope.solvers.paths.path import Path, at_strength

__all__ = ["Path", "at_strength", "solve_path", "strength_grid"]
