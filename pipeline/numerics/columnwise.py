"""Compiled loops for the statistics and the scaling of a block's columns, on a CPU.

A block is rows × columns of float64. NumPy would walk it once for each operation, and has no vector
form of asinh on most processors.
"""

import math

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.compiling import jit

_MANTISSA_BITS = 52
_HALF_ROOT_2 = int(np.float64(0.5**0.5).view(np.int64))
# Of log((1 + s) / (1 - s)) = 2s (1 + s²/3 + s⁴/5 + ...), highest first. |s| stays below 0.172.
_SERIES = tuple(2 / n for n in range(21, 0, -2))
_HUGE = 1e150  # beyond it, t² overflows


_loop = jit(nogil=True, error_model="numpy")


@_loop
def moments(x: HostArray) -> HostArray:
    """Give five rows: each column's mean, centred squares, low, high and count, without NaN."""
    columns = x.shape[1]
    mean, squares, present = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    low, high = np.full(columns, np.inf), np.full(columns, -np.inf)
    for i in range(len(x)):
        for j in range(columns):
            value = x[i, j]
            mean[j] += value if value == value else 0.0
            present[j] += 1.0 if value == value else 0.0
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
    for j in range(columns):
        mean[j] /= max(present[j], 1.0)
    for i in range(len(x)):
        for j in range(columns):
            centred = x[i, j] - mean[j]
            squares[j] += centred * centred if centred == centred else 0.0
    found = np.empty((5, columns))
    for j in range(columns):
        found[0, j], found[1, j], found[4, j] = mean[j], squares[j], present[j]
        found[2, j], found[3, j] = low[j], high[j]
    return found


@_loop
def standardised(x: HostArray, statistics: HostArray) -> HostArray:
    """Do as `moments.standardised` does."""
    z, low, high = np.empty(x.shape), statistics[0], statistics[1]
    mean, scale = statistics[2], statistics[3]
    reach = statistics[4] if len(statistics) > 4 else np.full(len(low), np.inf)
    for i in range(len(x)):
        for j in range(x.shape[1]):
            value = x[i, j]
            near = (value >= low[j] - reach[j]) & (value <= high[j] + reach[j])
            value = low[j] if value < low[j] else value
            value = high[j] if value > high[j] else value
            z[i, j] = ((value if near else mean[j]) - mean[j]) / scale[j]
    return z


@_loop
def bent(z: HostArray, bend: HostArray, gain: HostArray) -> HostArray:
    """Give gain · (asinh((z - centre) / width) - mean), where `bend` has those three rows."""
    result = np.empty(z.shape)
    for i in range(len(z)):
        for j in range(z.shape[1]):
            result[i, j] = (z[i, j] - bend[0, j]) / bend[1, j]
    flat = result.reshape(result.size)
    for i in range(len(flat)):
        # asinh |t| = log u, where u = |t| + √(t² + 1) = m · 2^e and m lies between √½ and √2.
        size = abs(flat[i])
        u = size + (math.sqrt(size * size + 1) if size < _HUGE else size)
        bits = np.float64(u).view(np.int64)
        e = np.int64(np.uint64(bits - _HALF_ROOT_2) >> np.uint64(_MANTISSA_BITS))
        m = np.int64(bits - (e << _MANTISSA_BITS)).view(np.float64)
        s, series = (m - 1) / (m + 1), 0.0
        for coefficient in _SERIES:
            series = series * (s * s) + coefficient
        logarithm = np.int32(e) * math.log(2) + s * series
        flat[i] = math.copysign(logarithm if u < np.inf else u, flat[i])
    for i in range(len(z)):
        for j in range(z.shape[1]):
            result[i, j] = (result[i, j] - bend[2, j]) * gain[j]
    return result


def warm_up() -> None:
    """Use each loop once, so that a fit's time is not that of the compiler."""
    x = np.ones((5, 1))
    bent(standardised(x, moments(x)), x, x[0])
