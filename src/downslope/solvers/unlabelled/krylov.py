"""The leading eigenvectors of a symmetric matrix that is known only by its products.

This is block Lanczos with thick restarts. Each round multiplies the residuals that are still too
long, all in one pass over the rows, and then takes the best vectors in the span of all so far.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from downslope.arrays import Floats
from downslope.progress import report

_ROUNDING = 1e-14
_MOST_ROUNDS = 500
_SPARE, _BLOCKS_KEPT, _BLOCKS_HELD = 2, 4, 8


class Eigenpairs(NamedTuple):
    values: Floats  # Falling.
    vectors: Floats  # One a row.
    converged: bool = True


def leading_eigenpairs(
    times: Callable[[Floats], Floats], start: Floats, tolerance: float = 1e-11
) -> Eigenpairs:
    """As many pairs as `start` has rows. `times` maps rows of vectors to rows of products.

    A vector's error is about `tolerance` times its value, over the distance to the next value.
    """
    count, size = start.shape
    width = min(size, count + _SPARE)
    room = min(size, _BLOCKS_HELD * width)
    basis, images, small = np.empty((room, size)), np.empty((room, size)), np.zeros((room, room))
    new, held = start, 0
    for round_ in range(_MOST_ROUNDS):
        new = orthonormal(new, basis[:held])[: room - held]
        added, held = slice(held, held + len(new)), held + len(new)
        basis[added], images[added] = new, times(new)
        small[added, :held] = images[added] @ basis[:held].T
        values, turn = np.linalg.eigh(small[:held, :held])
        values, turn = values[::-1], turn.T[::-1].copy()
        vectors = turn[:count] @ basis[:held]
        residuals = turn[:count] @ images[:held] - values[:count, None] * vectors
        lengths = np.sqrt(np.vecdot(residuals, residuals))
        is_open = lengths > tolerance * values[:count] + _ROUNDING * abs(values[0])
        if not (is_open.any() and len(new)) or held == size:
            return Eigenpairs(values[:count], vectors)
        new = residuals[is_open]
        if held + len(new) > room and room < size:
            kept = turn[: _BLOCKS_KEPT * width]
            basis[: len(kept)], images[: len(kept)] = kept @ basis[:held], kept @ images[:held]
            held = len(kept)
            small[:held, :held] = np.diag(values[:held])
        report(round_ + 1, np.nan)
    return Eigenpairs(values[:count], vectors, converged=False)


def orthonormal(vectors: Floats, basis: Floats) -> Floats:
    """Unit vectors for what these add to the basis, at right angles to it and to each other."""
    vectors, _ = _among_themselves(vectors / np.sqrt(np.vecdot(vectors, vectors))[:, None])
    for _ in range(2):
        vectors, least = _among_themselves(vectors - (vectors @ basis.T) @ basis)
        # Where much was taken away, its rounding is a large part of what is left.
        if least > 0.5:
            break
    return vectors


def _among_themselves(vectors: Floats) -> tuple[Floats, float]:
    """Orthonormal vectors with the same span, and the least squared length that these had in it."""
    squares, turn = np.linalg.eigh(vectors @ vectors.T)
    is_new = squares > 1e-14
    return (turn[:, is_new] / np.sqrt(squares[is_new])).T @ vectors, squares.min(initial=1.0)
