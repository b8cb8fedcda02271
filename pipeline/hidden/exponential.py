"""Apply exp or the logistic function to a tile in place, and add an offset to each column.

For float32 these are compiled loops, which pass over the tile once and are several times as fast as
NumPy's steps.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.compiling import jit
from pipeline.numerics.simd import prefer_wide_vectors

_f = np.float32
# Results stay far above the denormal numbers, which would slow every later product.
_LEAST = _f(-40)
# An RBF neuron's exponent passes 0 only by rounding, which must not become an overflow.
_MOST = _f(1)
# Adding this leaves the nearest whole number in the low bits.
_ROUNDER = _f(1.5 * 2**23)
_LOG2_E = _f(1 / np.log(2))
_LN2_HIGH = _f(355 / 512)  # few bits, so that its product with a whole number is exact
_LN2_LOW = _f(np.log(2) - 355 / 512)


def exp(tile: HostArray, offset: HostArray) -> None:
    """Apply exp to a tile that has no value far above 0."""
    if tile.dtype == np.float32:
        _exp_rows(tile, offset)
    else:
        np.exp(tile, out=tile)
        tile += offset


def logistic(tile: HostArray, offset: HostArray) -> None:
    if tile.dtype == np.float32:
        _logistic_rows(tile, offset)
    else:  # as ½ + ½ tanh(z / 2), which is several times faster than SciPy's
        tile *= 0.5
        np.tanh(tile, out=tile)
        tile *= 0.5
        tile += offset + 0.5


def warm_up() -> None:
    for function in exp, logistic:
        function(np.zeros((2, 2), _f), np.zeros(2, _f))


@jit(nogil=True, fastmath={"contract"}, inline="always")
def _exp(x: np.float32, most: np.float32) -> np.float32:
    """exp(x) = 2ⁿ exp(r) with |r| ≤ ln(2) / 2, where Taylor's series to r⁶ is off by 2e-7."""
    x = x if x > _LEAST else _LEAST
    x = x if x < most else most
    shifted = _f(x * _LOG2_E + _ROUNDER)
    n = shifted - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    tail = _f(1 / 6) + r * (_f(1 / 24) + r * (_f(1 / 120) + r * _f(1 / 720)))
    power = np.int32((shifted.view(np.int32) + 127) << 23).view(np.float32)
    return _f((_f(1) + r * (_f(1) + r * (_f(1 / 2) + r * tail))) * power)


@jit(nogil=True, fastmath={"contract"})
def _exp_rows(tile: HostArray, offset: HostArray) -> None:
    prefer_wide_vectors()
    for i in range(tile.shape[0]):
        for j in range(tile.shape[1]):
            tile[i, j] = _exp(tile[i, j], _MOST) + offset[j]


@jit(nogil=True, fastmath={"contract"}, error_model="numpy")
def _logistic_rows(tile: HostArray, offset: HostArray) -> None:
    prefer_wide_vectors()
    for i in range(tile.shape[0]):
        for j in range(tile.shape[1]):
            tile[i, j] = _f(1) / (_f(1) + _exp(-tile[i, j], -_LEAST)) + offset[j]
