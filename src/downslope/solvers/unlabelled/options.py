"""How to search for clusters. This module loads no numerics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from downslope.checks import is_finite, is_share, is_whole, require_choice, require_whole
from downslope.errors import OptionError

SOLVERS = ("auto", "batch", "minibatch")
# The share of the rows that a distance from the bulk trusts to be clean.
SUPPORT = 0.75


@dataclass(frozen=True, kw_only=True)
class Search:
    """The options of k-means.

    Attributes:
        solver: One of auto, batch and minibatch. Auto does most of its work on samples.
        n_init: How many k-means++ starts to try. If not given, up to 4 for auto and otherwise 1.
        max_iter: The most epochs to run.
        tol: Stop when the next step would take less than this share off the loss.
        batch_size: Rows in each step of minibatch.
        seed: Decides the starts and anything else that is random.
    """

    solver: str = "auto"
    n_init: int | None = None
    max_iter: int = 300
    tol: float = 1e-4
    batch_size: int = 1024
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, SOLVERS)
        require_whole("n_init", 1 if self.n_init is None else self.n_init)
        require_whole("max_iter", self.max_iter)
        require_whole("batch_size", self.batch_size)
        require_whole("seed", self.seed, least=0)
        if not (is_finite(self.tol) and 0 <= float(self.tol) < 1):
            raise OptionError(f"tol is a share from 0 to under 1, not {self.tol!r}.")


def read_support(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (is_finite(value) and 0.5 <= float(value) <= 1):
        raise OptionError(f"{name} is a share from 0.5 to 1, not {value!r}.")
    return float(value)


def count_or_share(name: str, value: Any) -> int | float:
    if not (is_whole(value) or is_share(value)):
        raise OptionError(
            f"{name} is a whole number of at least 1, or a share of the variance between 0 and 1, "
            f"not {value!r}."
        )
    return int(value) if is_whole(value) else float(value)


def read_contamination(name: str, value: Any) -> float | None:
    """The share of rows to call anomalies, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    if not is_share(value, most=0.5):
        raise OptionError(f"{name} is auto, or a share above 0 and up to 0.5, not {value!r}.")
    return float(value)
