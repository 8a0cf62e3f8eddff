"""What a block of threads does with a tile of rows: X·w, each row's loss, and Xᵀ·v.

A tile is small enough to be still in the cache for the second product, so a pass reads the card's
memory once. Everything is summed in float64, and numbers are shifted as they are read.

Indices are made unsigned where it matters, because Numba checks signed ones for being negative.
"""

from typing import Any

import numpy as np
from numba import cuda

from downslope.objective.formulas import MULTINOMIAL, derivatives, multinomial
from downslope.objective.loss import Loss
from downslope.rows.cuda.hardware import opaque, prefetch
from downslope.rows.kernels.passes import weight_of

# Each launch gives these their values; see `Plan`.
THREADS = WARP = N_SCORES = LANES = ROWS = STRIDES = COLUMNS = FETCH = DEPTH = KIND = 1
SQUARES = False


def lane_sum(value: float, lanes: int) -> float:
    """The sum over each group of neighbouring threads. Every thread of the block must call it."""
    while lanes > 1:
        lanes >>= 1
        value += cuda.shfl_xor_sync(0xFFFFFFFF, value, lanes)
    return value


def count_entries(codes: Any, sparse: Any, row: int) -> int:
    """How many codes and sparse entries a row has."""
    count: Any = 0
    if codes is not None:
        count += codes.shape[1]
    if sparse is not None:
        count += np.int64(sparse[2][row + 1]) - np.int64(sparse[2][row])
    return int(count)


def entry_of(codes: Any, sparse: Any, edges: Any, row: int, entry: int) -> tuple[int, float]:
    """The column and value of one of them. A code that stands for no column has the value 0."""
    if codes is not None:
        if entry < codes.shape[1]:
            code = codes[np.uint64(row), np.uint64(entry)]
            return (edges[entry] + code, 1.0) if code >= 0 else (0, 0.0)
        entry -= codes.shape[1]
    if sparse is not None:
        values, columns, starts = sparse
        place = np.uint64(np.int64(starts[np.uint64(row)]) + entry)
        return edges[len(edges) - 1] + np.int64(columns[place]), np.float64(values[place])
    return 0, 0.0


def score_tile(part: Any, first: int, count: int, shift: Any, coef: Any, out: Any) -> None:
    """out[k, i] = (x − shift)·w + b + offset. LANES threads share a row, and each has ROWS rows."""
    lane, group = cuda.threadIdx.x % LANES, cuda.threadIdx.x // LANES
    rows = cuda.local.array(ROWS, np.uint64)
    sums = cuda.local.array((ROWS, N_SCORES), np.float64)
    for r in range(ROWS):
        rows[r] = first + min(group + r * (THREADS // LANES), count - 1)
        for k in range(N_SCORES):
            sums[r, k] = 0.0
    _score_numbers(part.numbers, rows, lane, shift, coef, sums)
    for r in range(ROWS):
        row: Any = np.int64(rows[r])
        for entry in range(lane, count_entries(part.codes, part.sparse, row), LANES):
            column, value = entry_of(part.codes, part.sparse, part.edges, row, entry)
            for k in range(N_SCORES if value else 0):
                sums[r, k] += value * coef[k, np.uint64(column)]
    for r in range(ROWS):
        for k in range(N_SCORES):
            total = lane_sum(sums[r, k], LANES)
            if lane == 0:
                out[k, group + r * (THREADS // LANES)] = total


def _score_numbers(numbers: Any, rows: Any, lane: int, shift: Any, coef: Any, sums: Any) -> None:
    if numbers is None:
        return
    left = opaque(lane)
    # Memory runs at full speed only if many loads are under way before the first is used.
    while opaque(left) + (STRIDES - 1) * LANES < numbers.shape[1]:
        for stride in range(STRIDES):
            _score_column(numbers, rows, np.uint64(left + stride * LANES), shift, coef, sums)
        left += STRIDES * LANES
    while opaque(left) < numbers.shape[1]:
        _score_column(numbers, rows, np.uint64(left), shift, coef, sums)
        left += LANES


def _score_column(numbers: Any, rows: Any, j: Any, shift: Any, coef: Any, sums: Any) -> None:
    for r in range(ROWS):
        cell = numbers[rows[r], j] - shift[j]
        for k in range(N_SCORES):
            sums[r, k] += cell * coef[k, j]


def fetch_rows(numbers: Any, first: int, count: int) -> None:
    """Start loading rows that lie one after another, so that memory is never idle."""
    if numbers is None:
        return
    offset = first * numbers.strides[0] + cuda.threadIdx.x * FETCH
    while FETCH and opaque(offset) < min(first + count, len(numbers)) * numbers.strides[0]:
        prefetch(numbers, offset)
        offset += THREADS * FETCH


def whole_score(part: Any, row: int, coef: Any, k: int, product: float) -> float:
    score = product + coef[k, coef.shape[1] - 1]
    return float(score + part.offsets[row] if len(part.offsets) else score)


def judge_row(part: Any, row: int, loss: Any, scores: Any, slopes: Any, curvatures: Any) -> float:
    """Turn (scores, 1) scores into values, slopes and curvatures, and return the row's weight.

    For multinomial loss the curvatures are probabilities.
    """
    if KIND == MULTINOMIAL:
        multinomial(part.target[row:, 0], scores, slopes, curvatures, 1)
        for k in range(1, len(scores)):
            scores[k, 0] = 0.0
    else:
        # Naming the loss leaves the others' code out.
        known = Loss(KIND, loss.n_scores, loss.shape, loss.scale)
        for k in range(len(scores)):
            found = derivatives(known, part.target[row, k], scores[k, 0])
            scores[k, 0], slopes[k, 0], curvatures[k, 0] = found
    weight = weight_of(part, row)
    # A row of weight 0 may overflow, and 0 × infinity is NaN.
    if not weight:
        for k in range(len(scores)):
            scores[k, 0] = slopes[k, 0] = curvatures[k, 0] = 0.0
    return weight


def add_tile(
    part: Any, first: int, count: int, shift: Any, slopes: Any, team: Any, out: Any
) -> None:
    """Add Σ slopes[k, i]·(x − shift), or with SQUARES (x − shift)², to one of the copies in `out`.

    A thread takes some of the columns for some of the rows. If no two teams share a copy, the order
    of the sums is fixed, and so is every bit of the result.
    """
    own = out[(cuda.blockIdx.x * team.n_teams + team.number) % len(out)]
    _add_numbers(part.numbers, first, count, shift, slopes, team, own)
    lane, group = cuda.threadIdx.x % LANES, cuda.threadIdx.x // LANES
    for i in range(group, count, THREADS // LANES):
        for entry in range(lane, count_entries(part.codes, part.sparse, first + i), LANES):
            column, value = entry_of(part.codes, part.sparse, part.edges, first + i, entry)
            value *= value if SQUARES else 1.0
            for k in range(N_SCORES if value else 0):
                cuda.atomic.add(own, (k, np.uint64(column)), slopes[k, i] * value)


def _add_numbers(
    numbers: Any, first: int, count: int, shift: Any, slopes: Any, team: Any, out: Any
) -> None:
    if numbers is None:
        return
    width = numbers.shape[1]
    columns = cuda.local.array(COLUMNS, np.uint64)
    centres = cuda.local.array(COLUMNS, np.float64)
    sums = cuda.local.array((COLUMNS, N_SCORES), np.float64)
    left = opaque(team.member)
    while opaque(left) < width:
        for c in range(COLUMNS):
            columns[c] = min(left + c * team.size, width - 1)
            centres[c] = shift[columns[c]]
            for k in range(N_SCORES):
                sums[c, k] = 0.0
        i = team.number
        while opaque(i) + (DEPTH - 1) * team.n_teams < count:
            for _ in range(DEPTH):
                _add_row(numbers[np.uint64(first + i)], i, columns, centres, slopes, sums)
                i += team.n_teams
        while opaque(i) < count:
            _add_row(numbers[np.uint64(first + i)], i, columns, centres, slopes, sums)
            i += team.n_teams
        for c in range(COLUMNS):
            if left + c * team.size < width:
                for k in range(N_SCORES):
                    cuda.atomic.add(out, (k, columns[c]), sums[c, k])
        left += team.size * COLUMNS


def _add_row(row: Any, i: int, columns: Any, centres: Any, slopes: Any, sums: Any) -> None:
    for c in range(COLUMNS):
        cell = row[columns[c]] - centres[c]
        cell *= cell if SQUARES else 1.0
        for k in range(N_SCORES):
            sums[c, k] += slopes[k, np.uint64(i)] * cell
