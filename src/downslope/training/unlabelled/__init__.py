"""From a table with no target to a model: its components, its clusters or its anomalies.

Names load on first use, so that importing `options` does not load NumPy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from downslope.errors import DataError
from downslope.lazy import lazy_names

if TYPE_CHECKING:
    from downslope.training.unlabelled.base import UnlabelledModel
    from downslope.training.unlabelled.clustering import Clustering, cluster
    from downslope.training.unlabelled.detection import Detection, anomalies
    from downslope.training.unlabelled.reduction import Reduction, reduce

__all__ = ["Clustering", "Detection", "Reduction", "anomalies", "cluster", "reduce"]
__getattr__ = lazy_names(
    __name__,
    {
        "clustering": ("Clustering", "cluster"),
        "detection": ("Detection", "anomalies"),
        "reduction": ("Reduction", "reduce"),
    },
)
_MODELS = {"reduce": "Reduction", "cluster": "Clustering", "anomalies": "Detection"}


def model_type(command: str) -> type[UnlabelledModel]:
    if command not in _MODELS:
        raise DataError(f"It holds a model for {command!r:.40}. Upgrade Downslope to read it.")
    return __getattr__(_MODELS[command])  # type: ignore[no-any-return]
