"""exp and log as plain arithmetic, correct to about one unit in the last place.

A loop that calls the C library's versions cannot be vectorised, and on narrow data those calls
would cost more than reading the rows.
"""

import math
from typing import Any

import numpy as np

from downslope.compiled import inner_in_order

# log 2 in two parts. The first ends in zeros, so that a multiple of it is exact.
_LOG_2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LOG_2_LOW = 1.9082149292705877e-10
_MANTISSA_BITS, _BIAS = 52, 1023
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SMALLEST_NORMAL = 2.0**-1022

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))


@inner_in_order
def _horner(coefficients: Any, x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inner_in_order
def _from_bits(bits: Any) -> Any:
    return np.int64(bits).view(np.float64)


@inner_in_order
def exp(x: float) -> float:
    """2ᵏ·eʳ, with r so small that its Taylor series ends quickly."""
    inside = 710.0 if x > 710.0 else x if x > -746.0 else -746.0
    k = np.floor(inside * (1 / math.log(2)) + 0.5)
    series = _horner(_EXP_SERIES, inside - k * _LOG_2_HIGH - k * _LOG_2_LOW)
    # 2ᵏ itself may be out of range when the result is not, so it is applied in halves.
    half = np.int64(np.int32(k)) >> 1
    series *= _from_bits((half + _BIAS) << _MANTISSA_BITS)
    series *= _from_bits((np.int64(np.int32(k)) - half + _BIAS) << _MANTISSA_BITS)
    return series if x == x else x


@inner_in_order
def log(x: float) -> float:
    """For finite x above 0: k·log 2 + 2·atanh((m − 1)/(m + 1)), where x = 2ᵏ·m and m is near 1."""
    is_tiny = x < _SMALLEST_NORMAL
    bits = np.float64(x * 2.0**64 if is_tiny else x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    m = _from_bits(bits - (exponent << _MANTISSA_BITS))
    k = float(np.int32(exponent)) - (64.0 if is_tiny else 0.0)
    s = (m - 1.0) / (m + 1.0)
    tail = s * s * s * _horner(_ATANH_SERIES, s * s) + k * _LOG_2_LOW
    return float(k * _LOG_2_HIGH + (2.0 * s + tail))


@inner_in_order
def log1p(x: float) -> float:
    """log(1 + x), putting back what the sum rounded away."""
    total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total
