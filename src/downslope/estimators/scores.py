"""A fitted model's scores, x·w + b + offset, for whatever X is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import kernel
from downslope.estimators.design import is_dask, match_design, matched_frame
from downslope.estimators.frames import as_frame
from downslope.estimators.targets import read_numbers
from downslope.rows.devices import on_host
from downslope.rows.sweeps.predict import predict_scores
from downslope.rows.threads import count_threads, for_each

if TYPE_CHECKING:
    from downslope.estimators.base import LinearModel

# Up to this many cells, NumPy's or SciPy's own product beats setting up a sweep.
_FEW_CELLS = 2**15
# So many rows' scores stay in a core's cache.
_SLAB = 2**15


def scores_of(model: LinearModel, X: Any, offset: Any) -> Floats:
    """(rows, scores). X is searched for a cell that is no number only if one of them is none."""
    coef, layout, owner = np.atleast_2d(model.coef_), model._layout, type(model).__name__
    if offset is None and not layout.levels:
        scores = None
        if type(X) is np.ndarray:
            scores = _of_few_cells(X, coef, model.intercept_)
        elif hasattr(type(X), "columns") and hasattr(type(X), "__len__"):
            scores = _of_tall_frame(model, X, coef)
        if scores is not None:
            return scores
    design = match_design(X, layout, owner, may_use_gpu=True, may_repeat=True)
    block = design.block
    if offset is not None:
        offsets = read_numbers(offset, "offset", block.n_rows)
        block = replace(block, offsets=on_host(offsets) if block.gpu is None else offsets)
    elif not layout.levels and block.gpu is None:
        matrix = block.numbers if block.sparse is None else block.sparse
        if (scores := _of_few_cells(matrix, coef, model.intercept_)) is not None:
            return scores
    scores = predict_scores(block, design.to_block_order(coef), model.intercept_, model.n_jobs)
    if not np.isfinite(scores).all():
        design.refuse_unusable_cell(layout)
    return scores


def _of_few_cells(matrix: Any, coef: Floats, intercept: Any) -> Floats | None:
    cells = matrix if type(matrix) is np.ndarray else matrix.data
    is_ready = cells.dtype.kind == "f" and matrix.shape[1:] == coef.shape[1:]
    if not (is_ready and 0 < cells.size <= _FEW_CELLS and np.isfinite(cells).all()):
        return None
    return matrix.dot(coef.T) + intercept  # type: ignore[no-any-return]


def _of_tall_frame(model: LinearModel, X: Any, coef: Floats) -> Floats | None:
    """Column by column, which spares the frame a copy."""
    if is_dask(X) or len(X) < _SLAB or (frame := as_frame(X)) is None:
        return None
    columns = matched_frame(frame, model._layout, type(model).__name__).separate_columns()
    if columns is None:
        return None
    scores = in_slabs(partial(_sum_columns, coef, model.intercept_), model.n_jobs, *columns)
    return scores if np.isfinite(scores).all() else None


def in_slabs(function: Callable[..., Any], n_jobs: int | None, *arrays: Any) -> Any:
    """`function(*arrays)`, which treats each row apart, with long arrays shared among threads."""
    n_rows = len(arrays[0])
    if n_rows <= _SLAB or type(arrays[0]) is not np.ndarray:
        return function(*arrays)
    example = function(*[array[:2] for array in arrays])
    out = np.empty((n_rows, *example.shape[1:]), example.dtype)

    def fill(top: int) -> None:
        out[top : top + _SLAB] = function(*[array[top : top + _SLAB] for array in arrays])

    for_each(fill, range(0, n_rows, _SLAB), count_threads(n_jobs))
    return out


def highest(scores: Floats) -> Any:
    """`argmax` of each row, on which NumPy spends 20 ns however short it is."""
    if type(scores) is not np.ndarray:
        return scores.argmax(axis=1)
    places = np.empty(len(scores), np.intp)
    _write_highest(np.ascontiguousarray(scores, np.float64), places)
    return places


def _sum_columns(coef: Floats, intercept: Any, *columns: Any) -> Floats:
    scores = np.empty((len(coef), len(columns[0])))
    scores.T[:] = intercept
    for column, factors in zip(columns, np.array(coef.T, np.float64, order="C"), strict=True):
        numbers = np.ascontiguousarray(column, np.float64).view()
        numbers.setflags(write=False)  # Numba compiles apart for read-only arrays.
        _add_column(numbers, factors, scores)
    return scores.T


@kernel
def _add_column(column: Any, factors: Any, scores: Any) -> None:
    for k in range(len(factors)):
        own, factor = scores[k], factors[k]
        for i in range(len(column)):
            own[i] += column[i] * factor


@kernel
def _write_highest(scores: Any, places: Any) -> None:
    for i in range(len(scores)):
        place, top = 0, scores[i, 0]
        for k in range(1, scores.shape[1]):
            place += (k - place) * (scores[i, k] > top)
            top = max(top, scores[i, k])
        places[i] = place
