"""X·w and Xᵀ·v on a tile of rows, for each way of storing them. Only kernels call these.

Numbers are shifted as they are read, so a column of timestamps loses no digits and X is never
copied. Codes and sparse columns are left as they are: solvers centre them through the intercept.
A vector of parameters holds the coefficients and then the intercept.
"""

from typing import Any

import numpy as np

from downslope.compiled import inner, spliced
from downslope.rows.kernels.hardware import prefetch

_CACHE_LINE = 64


@spliced
def score_tile(span: Any, first: int, count: int, shift: Any, parameters: Any, out: Any) -> None:
    """out[i] = (x − shift)·w + b + offset, for the `count` rows from `first`."""
    intercept = parameters[len(parameters) - 1]
    for i in range(count):
        out[i] = intercept + span.offsets[first + i] if len(span.offsets) else intercept
    _score_by_row(span.by_row, first, count, shift, parameters, out)
    _score_by_column(span.by_column, first, count, shift, parameters, out)
    _score_codes(span.codes, span.edges, first, count, parameters, out)
    _score_sparse(span.sparse, span.edges, first, count, parameters, out)


@spliced
def add_tile(span: Any, first: int, count: int, shift: Any, slopes: Any, out: Any) -> None:
    """out += Σ slopes[i]·(x − shift, 1), over the `count` rows from `first`."""
    total = 0.0
    for i in range(count):
        total += slopes[i]
    out[len(out) - 1] += total
    _add_by_row(span.by_row, first, count, shift, slopes, out)
    _add_by_column(span.by_column, first, count, shift, slopes, out)
    _add_codes(span.codes, span.edges, first, count, slopes, out)
    _add_sparse(span.sparse, span.edges, first, count, slopes, out)


@inner
def scattered_entries(span: Any, row: int, columns: Any, values: Any) -> int:
    """List a row's codes and sparse entries as columns and values; return how many there are."""
    count = _list_codes(span.codes, span.edges, row, columns, values)
    return _list_sparse(span.sparse, span.edges, row, columns, values, count)


# Dense loops take four rows at once, which shares the loads of everything else. Past
# the end they repeat the last one.


@inner
def _score_by_row(numbers: Any, first: int, count: int, shift: Any, coef: Any, out: Any) -> None:
    if numbers is None:
        return
    last = count - 1
    for i in range(0, count, 4):
        a, b = numbers[first + i], numbers[first + min(i + 1, last)]
        c, d = numbers[first + min(i + 2, last)], numbers[first + min(i + 3, last)]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for j in range(len(a)):
            sum_a += (a[j] - shift[j]) * coef[j]
            sum_b += (b[j] - shift[j]) * coef[j]
            sum_c += (c[j] - shift[j]) * coef[j]
            sum_d += (d[j] - shift[j]) * coef[j]
        out[i] += sum_a
        if i + 1 <= last:
            out[i + 1] += sum_b
        if i + 2 <= last:
            out[i + 2] += sum_c
        if i + 3 <= last:
            out[i + 3] += sum_d


@inner
def _add_by_row(numbers: Any, first: int, count: int, shift: Any, slopes: Any, out: Any) -> None:
    if numbers is None:
        return
    last = count - 1
    for i in range(0, count, 4):
        a, b = numbers[first + i], numbers[first + min(i + 1, last)]
        c, d = numbers[first + min(i + 2, last)], numbers[first + min(i + 3, last)]
        slope_a = slopes[i]
        slope_b = slopes[i + 1] if i + 1 <= last else 0.0
        slope_c = slopes[i + 2] if i + 2 <= last else 0.0
        slope_d = slopes[i + 3] if i + 3 <= last else 0.0
        for j in range(len(a)):
            out[j] += (
                slope_a * (a[j] - shift[j])
                + slope_b * (b[j] - shift[j])
                + slope_c * (c[j] - shift[j])
                + slope_d * (d[j] - shift[j])
            )


@inner
def fetch_rows(numbers: Any, first: int, count: int) -> None:
    """Start loading rows of `span.by_row` that will be read soon."""
    if numbers is None:
        return
    start = first * numbers.strides[0]
    for offset in range(0, min(count * numbers.shape[1] * numbers.itemsize, 2**14), _CACHE_LINE):
        prefetch(numbers, start + offset)


@inner
def _score_by_column(numbers: Any, first: int, count: int, shift: Any, coef: Any, out: Any) -> None:
    if numbers is None:
        return
    base = np.uint64(first)
    for j in range(len(numbers)):
        column, centre, factor = numbers[j], shift[j], coef[j]
        for i in range(count):
            out[i] += (column[base + np.uint64(i)] - centre) * factor


@inner
def _add_by_column(numbers: Any, first: int, count: int, shift: Any, slopes: Any, out: Any) -> None:
    if numbers is None:
        return
    base = np.uint64(first)
    for j in range(len(numbers)):
        column, centre, total = numbers[j], shift[j], 0.0
        for i in range(count):
            total += (column[base + np.uint64(i)] - centre) * slopes[i]
        out[j] += total


@inner
def _score_codes(codes: Any, edges: Any, first: int, count: int, coef: Any, out: Any) -> None:
    if codes is None:
        return
    for j in range(codes.shape[1]):
        edge = edges[j]
        for i in range(count):
            code = codes[np.uint64(first + i), j]
            out[i] += coef[np.uint64(edge + max(code, 0))] * (code >= 0)


@inner
def _add_codes(codes: Any, edges: Any, first: int, count: int, slopes: Any, out: Any) -> None:
    if codes is None:
        return
    for i in range(count):
        row, slope = codes[first + i], slopes[i]
        for j in range(len(row)):
            out[np.uint64(edges[j] + max(row[j], 0))] += slope * (row[j] >= 0)


@inner
def _list_codes(codes: Any, edges: Any, row: int, columns: Any, values: Any) -> int:
    if codes is None:
        return 0
    count = 0
    for j in range(codes.shape[1]):
        columns[count], values[count] = edges[j] + codes[row, j], 1.0
        count += codes[row, j] >= 0
    return count


@inner
def _score_sparse(sparse: Any, edges: Any, first: int, count: int, coef: Any, out: Any) -> None:
    if sparse is None:
        return
    values, columns, starts = sparse
    edge = np.uint64(edges[len(edges) - 1])
    for i in range(count):
        total = 0.0
        for entry in range(np.uint64(starts[first + i]), np.uint64(starts[first + i + 1])):
            total += values[entry] * coef[edge + columns[entry]]
        out[i] += total


@inner
def _add_sparse(sparse: Any, edges: Any, first: int, count: int, slopes: Any, out: Any) -> None:
    if sparse is None:
        return
    values, columns, starts = sparse
    edge = np.uint64(edges[len(edges) - 1])
    for i in range(count):
        slope = slopes[i]
        for entry in range(np.uint64(starts[first + i]), np.uint64(starts[first + i + 1])):
            out[edge + columns[entry]] += slope * values[entry]


@inner
def _list_sparse(sparse: Any, edges: Any, row: int, columns: Any, values: Any, count: int) -> int:
    if sparse is None:
        return count
    stored, indices, starts = sparse
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        columns[count] = edges[len(edges) - 1] + np.int64(indices[entry])
        values[count] = stored[entry]
        count += 1
    return count
