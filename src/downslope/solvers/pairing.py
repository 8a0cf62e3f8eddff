"""Solvers that cannot serve a loss, a cluster or a GPU, refused before any data is read."""

from downslope.errors import OptionError
from downslope.objective.formulas import SQUARED
from downslope.objective.loss import Loss
from downslope.solvers.options import Descent


def check_pairing(descent: Descent, loss: Loss, smooth_penalty: bool) -> None:
    """Refuse a solver that cannot minimise this objective. It needs no data."""
    if descent.solver == "normal" and descent.early_stopping:
        raise OptionError("Solver 'normal' has no epochs to stop early. Use solver 'batch'.")
    if descent.solver == "normal" and loss.kind != SQUARED:
        raise OptionError(
            f"Solver 'normal' is the closed form of least squares, and {loss.name} loss has none. "
            "Use solver 'auto'."
        )
    if descent.solver == "normal" and not smooth_penalty:
        raise OptionError(
            "Solver 'normal' is the closed form of least squares, and there is none with an L1 "
            "penalty or positive coefficients. Use solver 'auto'."
        )


def check_distributable(descent: Descent) -> None:
    if descent.method in ("sgd", "minibatch"):
        raise OptionError(
            f"Solver {descent.method!r} takes its steps one after another, so it cannot be shared "
            "among Dask workers. Use solver 'auto', which reaches the same optimum, or 'batch'."
        )


def check_for_gpu(descent: Descent) -> None:
    if descent.method == "sgd":
        raise OptionError(
            "Solver 'sgd' takes one row at a time, which leaves a GPU idle. Use solver 'minibatch' "
            "with a batch size in the thousands, solver 'auto', or device 'cpu'."
        )
