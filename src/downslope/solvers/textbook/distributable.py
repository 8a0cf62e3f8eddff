"""Which textbook solvers can run on a cluster, which is known before any data is read."""

from downslope.errors import OptionError
from downslope.solvers.options import Descent


def check_distributable(descent: Descent) -> None:
    if descent.method in ("sgd", "minibatch"):
        raise OptionError(
            f"Solver {descent.method!r} takes its steps one after another, so it cannot be shared "
            "among Dask workers. Use solver 'auto', which reaches the same optimum, or 'batch'."
        )
