"""The kernels. Each block of threads takes tile after tile of a part's rows."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from downslope.rows.cuda.hardware import opaque
from downslope.rows.cuda.tiles import (
    add_tile,
    count_entries,
    entry_of,
    fetch_rows,
    judge_row,
    lane_sum,
    score_tile,
    whole_score,
)

# Each launch gives these their values; see `Plan`.
THREADS = WARP = N_SCORES = TILE = TEAM = 1
BY_COLUMN = False

# The sums that follow the columns' own in a gradient.
SLOPE, LOSS, SQUARED_SLOPE = range(3)


class Team(NamedTuple):
    """The threads that share out the columns of every `n_teams`-th row, and this one's place."""

    number: int
    member: int
    size: int
    n_teams: int


def _team() -> Team:
    """Neighbouring threads must read neighbouring cells."""
    thread: Any = np.int64(cuda.threadIdx.x)
    n_teams = THREADS // TEAM
    if BY_COLUMN:
        return Team(thread % n_teams, thread // n_teams, TEAM, n_teams)
    return Team(thread // TEAM, thread % TEAM, TEAM, n_teams)


def add_gradient(part: Any, loss: Any, shift: Any, parameters: Any, out: Any) -> None:
    """The fused pass. `out` is (copies, scores, columns + 3), and its copies add up to the sums."""
    tile = cuda.shared.array((N_SCORES, TILE), np.float64)
    values = cuda.local.array((N_SCORES, 1), np.float64)
    slopes = cuda.local.array((N_SCORES, 1), np.float64)
    curvatures = cuda.local.array((N_SCORES, 1), np.float64)
    sums = cuda.local.array((3, N_SCORES), np.float64)
    for k in range(N_SCORES):
        sums[SLOPE, k] = sums[LOSS, k] = sums[SQUARED_SLOPE, k] = 0.0
    for first in range(cuda.blockIdx.x * TILE, part.n_rows, cuda.gridDim.x * TILE):
        count = min(TILE, part.n_rows - first)
        score_tile(part, first, count, shift, parameters, tile)
        fetch_rows(part.numbers, first + cuda.gridDim.x * TILE, TILE)
        cuda.syncthreads()
        i: Any = np.int64(cuda.threadIdx.x)
        while opaque(i) < count:
            for k in range(N_SCORES):
                values[k, 0] = whole_score(part, first + i, parameters, k, tile[k, i])
            weight = judge_row(part, first + i, loss, values, slopes, curvatures)
            for k in range(N_SCORES):
                tile[k, i] = slope = weight * slopes[k, 0]
                sums[SLOPE, k] += slope
                # Many scores would run out of registers, and no solver needs their sums apart.
                sums[LOSS, k if N_SCORES <= 2 else 0] += weight * values[k, 0]
                sums[SQUARED_SLOPE, k if N_SCORES <= 2 else 0] += slope * slopes[k, 0]
            i += THREADS
        cuda.syncthreads()
        add_tile(part, first, count, shift, tile, _team(), out)
        cuda.syncthreads()
    own = out[cuda.blockIdx.x * (THREADS // TEAM) % len(out)]
    for k in range(N_SCORES):
        for kind in range(3):
            _add_in_turn(own, k, len(shift) + kind, sums[kind, k])


def _add_in_turn(out: Any, k: int, column: int, value: float) -> None:
    """Add every thread's value to one cell, in a fixed order."""
    total = lane_sum(value, WARP)
    for leader in range(0, THREADS, WARP):
        if cuda.threadIdx.x == leader:
            cuda.atomic.add(out, (k, column), total)
        cuda.syncthreads()


def write_scores(part: Any, shift: Any, parameters: Any, out: Any) -> None:
    """Fill the (scores, rows) array `out`."""
    tile = cuda.shared.array((N_SCORES, TILE), np.float64)
    for first in range(cuda.blockIdx.x * TILE, part.n_rows, cuda.gridDim.x * TILE):
        count = min(TILE, part.n_rows - first)
        score_tile(part, first, count, shift, parameters, tile)
        cuda.syncthreads()
        for i in range(cuda.threadIdx.x, count, THREADS):
            for k in range(N_SCORES):
                out[k, first + i] = whole_score(part, first + i, parameters, k, tile[k, i])
        cuda.syncthreads()


def judge_rows(part: Any, loss: Any, values: Any, slopes: Any, curvatures: Any) -> None:
    """Each is (scores, rows), and `values` starts out as the scores. Nothing is weighted yet."""
    for row in range(cuda.grid(1), part.n_rows, cuda.gridsize(1)):
        own = slice(row, row + 1)
        judge_row(part, row, loss, values[:, own], slopes[:, own], curvatures[:, own])


def add_products(part: Any, shift: Any, factors: Any, out: Any) -> None:
    """Xᵀ·v for (scores, rows) factors. `out` is (copies, scores, columns)."""
    for first in range(cuda.blockIdx.x * TILE, part.n_rows, cuda.gridDim.x * TILE):
        count = min(TILE, part.n_rows - first)
        add_tile(part, first, count, shift, factors[:, first:], _team(), out)


def write_out(part: Any, shift: Any, factors: Any, out: Any) -> None:
    """Row i of `out` gets factors[i]·(x − shift). Cells for codes and sparse columns must be 0."""
    member = cuda.threadIdx.x % TEAM
    for row in range(cuda.grid(1) // TEAM, part.n_rows, cuda.gridsize(1) // TEAM):
        _write_numbers(part.numbers, row, member, shift, factors[row], out[row])
        for entry in range(member, count_entries(part.codes, part.sparse, row), TEAM):
            column, value = entry_of(part.codes, part.sparse, part.edges, row, entry)
            if value:
                out[row, column] = value * factors[row]


def _write_numbers(
    numbers: Any, row: int, member: int, shift: Any, factor: float, out: Any
) -> None:
    if numbers is None:
        return
    for column in range(member, numbers.shape[1], TEAM):
        j = np.uint64(column)
        out[j] = (numbers[np.uint64(row), j] - shift[j]) * factor
