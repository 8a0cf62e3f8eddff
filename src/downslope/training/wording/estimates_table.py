"""The columns that standard errors add to a table of coefficients."""

from __future__ import annotations

import math
from collections.abc import Sequence

from downslope.objective.formulas import POISSON
from downslope.objective.loss import Loss
from downslope.solvers.inference import Covariance, Estimates, Withheld
from downslope.training.wording.text import number

INTERCEPT = -1
_OVERDISPERSED = 1.5
_WEIGHTS = {"counts": "counts of identical rows", "precisions": "relative, not as counts of rows"}


def estimates_rows(
    labels: Sequence[str], shown: Sequence[int], estimates: Estimates, level: float, score: int = 0
) -> list[list[str]]:
    """One row for each column in `shown`, under its label. One may be `INTERCEPT`."""
    share = f"{100 * level:g}%"
    rows = [["", "coefficient", "std. error", "p-value", f"{share} from", "to"]]
    for label, j in zip(labels, shown, strict=True):
        value, error, statistic, p_value, lower, upper = (
            float(part[score, j]) for part in estimates
        )
        # A narrow interval needs more digits for its ends to differ.
        digits = 2 + int(math.log10(abs(statistic))) if 1e3 < abs(statistic) < 1e9 else 4
        cells = [number(error, 4), _p_value(p_value), number(lower, digits), number(upper, digits)]
        rows.append([label, number(value), *(["n/a"] * 4 if math.isnan(error) else cells)])
    return rows


def describe_errors(found: Covariance | Withheld, loss: Loss, ask_for_robust: str) -> list[str]:
    """Sentences on which standard errors these are. `ask_for_robust` names the option."""
    if isinstance(found, Withheld):
        return [f"There are no standard errors, because {found.reason}."]
    kind = "robust (sandwich)" if found.robust else "classical"
    tests = "the normal distribution"
    if found.degrees_of_freedom is not None:
        tests = f"Student's t with {number(found.degrees_of_freedom)} degrees of freedom"
    sentences = [f"Standard errors are {kind}; p-values and intervals use {tests}."]
    if found.weights:
        sentences.append(f"Row weights are read as {_WEIGHTS[found.weights]}.")
    if loss.kind == POISSON and found.dispersion[0] > _OVERDISPERSED:
        times = number(found.dispersion[0], 3)
        result = (
            "which these errors allow for"
            if found.robust
            else f"so these errors are too small. Use {ask_for_robust}"
        )
        sentences.append(
            f"The counts vary {times} times as much as Poisson loss assumes, {result}."
        )
    return sentences


def _p_value(value: float) -> str:
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"
