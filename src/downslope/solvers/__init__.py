"""Ways to minimise an objective over rows. `solve` picks one; each returns a `Result`."""

from typing import TYPE_CHECKING

from downslope.lazy import lazy_names
from downslope.solvers.options import Descent

if TYPE_CHECKING:
    from downslope.solvers.dispatch import solve
    from downslope.solvers.pairing import check_pairing
    from downslope.solvers.problem import Problem
    from downslope.solvers.result import History, Result, Status
    from downslope.solvers.verdict import concerns
    from downslope.solvers.watch import Epoch, Watch

__all__ = [
    "Descent",
    "Epoch",
    "History",
    "Problem",
    "Result",
    "Status",
    "Watch",
    "check_pairing",
    "concerns",
    "solve",
]
__getattr__ = lazy_names(
    __name__,
    {
        "dispatch": ("solve",),
        "pairing": ("check_pairing",),
        "problem": ("Problem",),
        "result": ("History", "Result", "Status"),
        "verdict": ("concerns",),
        "watch": ("Epoch", "Watch"),
    },
)
