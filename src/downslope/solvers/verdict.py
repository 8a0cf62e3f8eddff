"""The one place where a solver's status becomes an exception or a warning."""

from collections.abc import Sequence

from downslope.errors import ConvergenceWarning, DataWarning, DivergenceError
from downslope.solvers.result import Result, Status

_MOST_NAMES = 8


def concerns(result: Result, names: Sequence[str] | None = None) -> list[Warning]:
    """What the user should hear about a fit, as warnings for the caller to issue or show.

    Raises:
        DivergenceError: If the run diverged.
    """
    if result.status is Status.DIVERGED:
        raise DivergenceError(_divergence(result), result.history, result.stable_rate)
    found: list[Warning] = []
    if result.status in (Status.OUT_OF_EPOCHS, Status.STALLED):
        advice = (
            "Allow more epochs, or use solver 'auto'."
            if result.status is Status.OUT_OF_EPOCHS
            else "Rounding error limits it: add a penalty, or drop near-duplicate columns."
        )
        found.append(
            ConvergenceWarning(
                f"Training {result.status} after {result.n_iter:,} epochs, with the loss about "
                f"{100 * result.gap:.2g}% above its least value. {advice}"
            )
        )
    remarks = {
        "Constant columns, given a coefficient of 0: {}.": result.constant,
        "Dependent columns: {}. Many coefficients fit equally well; these are the smallest. "
        "Drop one of the columns or add a penalty.": result.dependent,
        "Separation: some targets are predicted perfectly from {}, so no finite optimum exists "
        "and those coefficients are merely large. Add a penalty.": result.separating,
    }
    found += [
        DataWarning(remark.format(_listed(columns, names)))
        for remark, columns in remarks.items()
        if columns
    ]
    return found


def _divergence(result: Result) -> str:
    advice = "Lower the learning rate"
    if result.stable_rate is not None:
        advice = f"The largest stable rate is {result.stable_rate:.3g}: go below it"
    return (
        f"Training diverged after {result.n_iter:,} epochs at learning rate "
        f"{result.history.step[-1]:g}. {advice}, or leave it at 'auto'."
    )


def _listed(columns: Sequence[int], names: Sequence[str] | None) -> str:
    shown = [f"x{j}" if names is None else repr(str(names[j])) for j in columns[:_MOST_NAMES]]
    rest = len(columns) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
