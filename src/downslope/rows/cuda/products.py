"""Products and losses of a part's rows. Everything that goes in or comes out is on the GPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from downslope.objective.formulas import MULTINOMIAL
from downslope.objective.loss import Loss
from downslope.rows.blocks.block import Block
from downslope.rows.cuda import kernels
from downslope.rows.cuda.arrays import block_on_gpu
from downslope.rows.cuda.compiler import launch
from downslope.rows.cuda.part import Part
from downslope.rows.cuda.plan import MOST_SCORES, count_blocks, plan

# Copies of the sums spare threads from queueing for one, but must stay in the cache.
_MOST_COPIED_CELLS = 2**22
_SCORES_PER_GROUP = MOST_SCORES // 2
_ROWS_PER_SUM = 256


def gradient_sums(part: Part, loss: Loss, shift: Any, parameters: Any) -> Any:
    """(scores, columns + 3): the weighted gradient, then the sums that `kernels` names."""
    # The fused pass pools the losses of more than two scores, which only classes allow.
    if loss.n_scores > (MOST_SCORES if loss.kind == MULTINOMIAL else 2):
        pieces = part.pieces(4 * loss.n_scores)
        return sum(_in_two_reads(piece, loss, shift, parameters) for piece in pieces)
    chosen = plan(part, loss.n_scores, KIND=loss.kind)
    return _summed(kernels.add_gradient, chosen, len(shift) + 3, part, loss, shift, parameters)


def _in_two_reads(part: Part, loss: Loss, shift: Any, parameters: Any) -> Any:
    values, slopes, _ = judged(part, loss, scores(part, shift, parameters))
    weights = part.row_weights()
    factors = slopes * weights
    rest = row_sums(factors), values @ weights, row_sums(factors * slopes)
    return cupy.column_stack((weighted_sums(part, shift, factors), *rest))


def scores(part: Part, shift: Any, parameters: Any) -> Any:
    """(scores, rows): (x − shift)·w + b + offset."""
    out = cupy.empty((len(parameters), part.n_rows))
    for group in _groups(len(parameters)):
        chosen = plan(part, group.stop - group.start)
        n_blocks = count_blocks(chosen, -(-part.n_rows // chosen["TILE"]))
        launch(kernels.write_scores, chosen, n_blocks, part, shift, parameters[group], out[group])
    return out


def judged(part: Part, loss: Loss, found: Any) -> tuple[Any, Any, Any]:
    """The values, slopes and curvatures of (scores, rows) scores, which are overwritten."""
    slopes, curvatures = cupy.empty_like(found), cupy.empty_like(found)
    bare = part._replace(numbers=None, codes=None, sparse=None)
    chosen = plan(bare, KIND=loss.kind)
    n_blocks = count_blocks(chosen, -(-part.n_rows // chosen["THREADS"]))
    launch(kernels.judge_rows, chosen, n_blocks, bare, loss, found, slopes, curvatures)
    return found, slopes, curvatures


def weighted_sums(part: Part, shift: Any, factors: Any, *, squares: bool = False) -> Any:
    """(sets, columns): Σ factor·(x − shift), or its square, for (sets, rows) factors."""
    out, factors = cupy.empty((len(factors), len(shift))), cupy.ascontiguousarray(factors)
    for group in _groups(len(factors)):
        chosen = plan(part, group.stop - group.start, SQUARES=squares)
        chosen["TILE"] = max(chosen["TILE"], _ROWS_PER_SUM)
        out[group] = _summed(kernels.add_products, chosen, len(shift), part, shift, factors[group])
    return out


def row_sums(array: Any) -> Any:
    """CuPy's own sum gives each of a few long rows to a single block of threads."""
    return array @ cupy.ones(array.shape[1])


def class_totals(classes: Any, weights: Any, n_classes: int) -> Any:
    """`bincount`, which in CuPy has all threads queue for the same few sums."""
    block = Block(codes=classes.astype(np.int32)[:, None], levels=(n_classes,), weights=weights)
    part = Part.of(block_on_gpu(block))
    return weighted_sums(part, cupy.zeros(n_classes), part.row_weights()[None])[0]


def written(part: Part, shift: Any, factors: Any) -> Any:
    """(rows, columns): each row's factor·(x − shift), written out densely."""
    is_dense = part.codes is None and part.sparse is None
    out = (cupy.empty if is_dense else cupy.zeros)((part.n_rows, len(shift)))
    chosen = plan(part, REGISTERS=32)
    n_blocks = count_blocks(chosen, -(-part.n_rows * chosen["TEAM"] // chosen["THREADS"]))
    launch(kernels.write_out, chosen, n_blocks, part, shift, cupy.ascontiguousarray(factors), out)
    return out


def _summed(kernel: Any, chosen: dict[str, Any], width: int, part: Part, *arguments: Any) -> Any:
    n_blocks = count_blocks(chosen, -(-part.n_rows // chosen["TILE"]))
    shape, n_teams = (chosen["N_SCORES"], width), chosen["THREADS"] // chosen["TEAM"]
    most = max(1, _MOST_COPIED_CELLS // max(1, shape[0] * width))
    if part.codes is None and part.sparse is None and most * 4 >= n_blocks * n_teams:
        most *= 4  # With a copy for each team, every run gives the same bits.
    copies = cupy.zeros((min(most, n_blocks * n_teams), *shape))
    launch(kernel, chosen, n_blocks, part, *arguments, copies)
    return (cupy.ones(len(copies)) @ copies.reshape(len(copies), shape[0] * width)).reshape(shape)


def _groups(count: int) -> Iterator[slice]:
    """The last may overlap the one before, so that all have one size and need one kernel."""
    size = count if count <= MOST_SCORES else _SCORES_PER_GROUP
    for start in range(0, count, size):
        yield slice(min(start, count - size), min(start + size, count))
