"""What each feature counts for in a distance between rows."""

from __future__ import annotations

import numpy as np

from downslope.arrays import Floats
from downslope.tables import Encoder


def scales_for(encoder: Encoder, variances: Floats) -> Floats:
    """What each feature is multiplied by."""
    groups: dict[object, list[int]] = {}
    for j, feature in enumerate(encoder.features):
        if feature.kind in ("number", "polynomial"):
            groups[j] = [j]
        elif feature.kind not in ("level", "missing"):
            groups.setdefault((feature.kind, feature.columns), []).append(j)
    scales = np.ones(len(variances))
    for group in groups.values():
        if 1e-300 < (total := variances[group].sum()) < np.inf:
            scales[group] = 1 / np.sqrt(total)
    return scales
