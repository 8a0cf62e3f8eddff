"""A category with many levels, taken out of a Hessian before that is factorised.

No row has two of its levels, so their block is diagonal, and scaling makes it the identity:

    [ I   B ] [u]   [g]
    [ Bᵀ  A ] [v] = [h]    becomes    (A − BᵀB)·v = h − Bᵀg,   u = g − B·v
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats, Indices


class Absorbed(NamedTuple):
    """Its methods take vectors as rows."""

    levels: slice
    rest: Indices
    coupling: Floats  # B

    @classmethod
    def of(cls, hessian: Floats, scale: Floats, levels: range) -> Absorbed:
        own, rest = slice(levels.start, levels.stop), np.delete(np.arange(len(scale)), levels)
        return cls(own, rest, hessian[rest, own].T * scale[rest] * scale[own, None])

    def reduced(self, right: Floats) -> Floats:
        return np.asarray(right[:, self.rest] - right[:, self.levels] @ self.coupling)

    def completed(self, solved: Floats, right: Floats | float = 0.0) -> Floats:
        """The whole solution, from the reduced system's."""
        whole = np.zeros((len(solved), len(self.rest) + len(self.coupling))) + right
        whole[:, self.levels] -= solved @ self.coupling.T
        whole[:, self.rest] = solved
        return whole


def scaled_matrix(
    hessian: Floats, scale: Floats, diagonal: Floats, levels: range
) -> tuple[Floats, Absorbed | None]:
    """S·H·S with this diagonal, which must be 1 for the `levels`. They are then absorbed."""
    absorbed = Absorbed.of(hessian, scale, levels) if levels else None
    if absorbed is not None:
        rest = absorbed.rest
        hessian, scale, diagonal = hessian[np.ix_(rest, rest)], scale[rest], diagonal[rest]
    matrix = hessian * scale
    matrix *= scale[:, None]
    matrix.flat[:: len(matrix) + 1] = diagonal
    if absorbed is not None:
        matrix -= absorbed.coupling.T @ absorbed.coupling
    return matrix, absorbed
