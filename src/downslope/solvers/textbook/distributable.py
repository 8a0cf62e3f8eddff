"""Which textbook solvers can run on a cluster or a GPU, which is known before any data is read."""

from downslope.errors import OptionError
from downslope.solvers.options import Descent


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
