"""Ways to minimise an objective over rows. `solve` picks one; each returns a `Result`."""

from typing import TYPE_CHECKING

from downslope.lazy import lazy_names
from downslope.solvers.options import Descent

if TYPE_CHECKING:
    from downslope.solvers.dispatch import check_pairing, solve
    from downslope.solvers.problem import Problem
    from downslope.solvers.result import History, Result, Status
    from downslope.solvers.verdict import concerns

__all__ = [
    "Descent",
    "History",
    "Problem",
    "Result",
    "Status",
    "check_pairing",
    "concerns",
    "solve",
]
__getattr__ = lazy_names(
    __name__,
    {
        "dispatch": ("check_pairing", "solve"),
        "problem": ("Problem",),
        "result": ("History", "Result", "Status"),
        "verdict": ("concerns",),
    },
)
