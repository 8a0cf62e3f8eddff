"""The least-squares gradient in double-double arithmetic, which carries about 32 digits.

At the optimum the gradient is a sum of large terms that cancel. In float64 its rounding error,
multiplied by the problem's condition, is all that stands between a solver and the last digit.
"""

from collections.abc import Iterable
from functools import singledispatch
from typing import Any

import numpy as np

from downslope.arrays import Floats
from downslope.compiled import exact_inner, exact_kernel
from downslope.rows.blocks.span import Span
from downslope.rows.kernels.expand import full_tiles
from downslope.rows.kernels.hardware import fused_multiply_add
from downslope.rows.sweeps.sweep import Sweeper


@singledispatch
def exact_gradient(rows: Sweeper, shift: Floats, raw_parameters: Floats) -> Floats:
    """The gradient of the mean squared error for columns less `shift`.

    `raw_parameters` are those of the columns as stored, because shifting them would round.
    """
    no_shift = np.zeros_like(shift)

    def visit(span: Span) -> Floats:
        sums = np.zeros((len(raw_parameters), 2, len(shift) + 1))
        for first, tile in full_tiles(span, no_shift, np.ones(span.stop - span.start)):
            rows_here = slice(first, first + len(tile))
            weights = span.row_weights()[first - span.start :][: len(tile)].copy()
            offsets = span.offsets[rows_here] if len(span.offsets) else np.zeros(len(tile))
            for k, parameters in enumerate(raw_parameters):
                residuals = np.array((-span.target[rows_here, k], offsets))
                columns = np.ascontiguousarray(tile.T)
                add_exact_gradient(columns, shift, parameters, weights, residuals, sums[k])
        return sums

    return 2.0 * rounded_sum(rows.each(visit)) / rows.total_weight


def rounded_sum(parts: Iterable[Floats]) -> Floats:
    """The sum of (targets, 2, columns + 1) pairs of high and low parts."""
    high = low = np.zeros(())
    for sums in parts:
        high, error = _two_sum.py_func(high, sums[:, 0])  # type: ignore[attr-defined]
        low = low + (error + sums[:, 1])
    return high + low


@exact_inner
def _two_sum(a: Any, b: Any) -> Any:
    """a + b rounded, and exactly what the rounding lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@exact_inner
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b as a new pair."""
    # A GPU's compiler would fuse a plain product into the sum that follows.
    product = fused_multiply_add(a, b, 0.0)
    total, error = _two_sum(high, product)
    return total, low + (error + fused_multiply_add(a, b, -product))


@exact_kernel
def add_exact_gradient(
    columns: Any, shift: Any, parameters: Any, weights: Any, residuals: Any, sums: Any
) -> None:
    """`residuals` and `sums` are pairs of rows: high parts, then low parts."""
    high, low = residuals[0], residuals[1]
    for i in range(len(high)):
        high[i], low[i] = _two_sum(high[i], low[i])
    for j in range(len(columns)):
        column, parameter = columns[j], parameters[j]
        for i in range(len(column)):
            high[i], low[i] = _add_product(high[i], low[i], column[i], parameter)
    for i in range(len(high)):
        residual, rest = _two_sum(high[i], low[i])
        high[i], low[i] = _add_product(0.0, rest * weights[i], residual, weights[i])
    for j in range(len(columns)):
        column, centre = columns[j], shift[j] if j < len(shift) else 0.0
        total, rest = sums[0, j], sums[1, j]
        for i in range(len(column)):
            value, lost = _two_sum(column[i], -centre)
            total, rest = _add_product(
                total, rest + (value * low[i] + lost * high[i]), value, high[i]
            )
        sums[0, j], sums[1, j] = total, rest
