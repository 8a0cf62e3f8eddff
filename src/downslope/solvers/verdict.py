"""The one place where a solver's status becomes an exception or a warning."""

from collections.abc import Sequence

from downslope.errors import ConvergenceWarning, DataWarning, DivergenceError
from downslope.objective.formulas import SQUARED
from downslope.phrases import counted
from downslope.solvers.result import History, Result, Status

_MOST_NAMES = 8


def concerns(result: Result, names: Sequence[str] | None = None) -> list[Warning]:
    """What the user should hear about a fit, as warnings for the caller to issue or show.

    Raises:
        DivergenceError: If the run diverged.
    """
    if result.status is Status.DIVERGED:
        is_batch = result.state is not None and result.state.descent.method == "batch"
        is_exact = is_batch and result.loss.kind == SQUARED
        raise divergence(result.history, result.stable_rate, is_exact=is_exact)
    found: list[Warning] = []
    if result.status in (Status.OUT_OF_EPOCHS, Status.STALLED):
        found.append(
            ConvergenceWarning(
                f"Training {result.status} after {counted(result.n_iter, 'epoch')}, with the "
                f"loss {_excess(result)}. {_advice(result)}"
            )
        )
    which = "these are the smallest" if result.state is None else "these are one choice"
    remarks = {
        "Constant columns, given a coefficient of 0: {}.": result.constant,
        f"Dependent columns: {{}}. Many coefficients fit equally well; {which}. "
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


def _excess(result: Result) -> str:
    if result.gap > 0.995 and result.state is not None:
        # The least loss may be 0, and then no ratio says anything.
        loss = result.state.last_loss
        least = f"{loss / (1 + result.gap):.3g}" + (" or less" if result.gap > 1e3 else "")
        return f"at {loss:.3g}, far above its least value of {least}"
    return f"about {100 * result.gap:.2g}% above its least value"


def _advice(result: Result) -> str:
    descent = None if result.state is None else result.state.descent
    if descent is not None and not descent.scale:
        return "Turn scaling on, allow more epochs, or use solver 'auto'."
    if result.status is Status.STALLED:
        return "Rounding error limits it: add a penalty, or drop near-duplicate columns."
    if descent is not None and descent.method != "batch" and descent.learning_rate != "auto":
        return (
            "At a set rate, stochastic steps hover around the optimum: leave the rate at 'auto', "
            "let it fall on a schedule, or raise tol."
        )
    return "Allow more epochs, or use solver 'auto'."


def divergence(history: History, stable_rate: float | None, *, is_exact: bool) -> DivergenceError:
    advice = "Lower the learning rate"
    if stable_rate is not None:
        about = "" if is_exact else "about "
        advice = f"The largest stable rate is {about}{stable_rate:.3g}: go below it"
    return DivergenceError(
        f"Training diverged after {counted(len(history), 'epoch')} at learning rate "
        f"{history.step[-1]:g}. {advice}, or leave it at 'auto'.",
        history,
        stable_rate,
    )


def _listed(columns: Sequence[int], names: Sequence[str] | None) -> str:
    shown = [f"x{j}" if names is None else repr(str(names[j])) for j in columns[:_MOST_NAMES]]
    rest = len(columns) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
