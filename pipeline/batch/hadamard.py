"""These compiled loops make the fast Walsh-Hadamard transform, and sketch a tile with it."""

import numpy as np
from numba import njit

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.simd import prefer_wide_vectors

# Rows transformed together. Each is a lane of the vector instructions.
_LANES = 32


@njit(cache=True, nogil=True)
def transform(columns: HostArray) -> None:
    """Multiply a C-contiguous n × m array by Sylvester's Hadamard matrix, in n·log₂(n)·m sums."""
    prefer_wide_vectors()
    flat, half = columns.reshape(-1), columns.shape[1]
    while half < len(flat):
        for start in range(0, len(flat), 2 * half):
            upper, lower = flat[start : start + half], flat[start + half : start + 2 * half]
            for i in range(half):
                upper[i], lower[i] = upper[i] + lower[i], upper[i] - lower[i]
        half *= 2


@njit(cache=True, nogil=True, fastmath={"contract"})
def sketch(
    tile: HostArray,
    places: HostArray,
    signs: HostArray,
    size: int,
    mixed: bool,
    picks: tuple[HostArray, HostArray, HostArray],
) -> HostArray:
    """Scatter each row's signed values to `places`, transform if `mixed`, and apply CSR `picks`."""
    prefer_wide_vectors()
    starts, sources, values = picks
    out = np.empty((len(tile), len(starts) - 1), tile.dtype)
    spread, total = np.empty((size, _LANES), tile.dtype), np.empty(_LANES, tile.dtype)
    for first in range(0, len(tile), _LANES):
        lanes = min(_LANES, len(tile) - first)
        spread[:] = 0
        for j in range(len(places)):
            for lane in range(lanes):
                spread[places[j], lane] = signs[j] * tile[first + lane, j]
        if mixed:
            transform(spread)
        for column in range(out.shape[1]):
            total[:] = 0
            for entry in range(starts[column], starts[column + 1]):
                value, source = values[entry], sources[entry]
                for lane in range(_LANES):
                    total[lane] += value * spread[source, lane]
            for lane in range(lanes):
                out[first + lane, column] = total[lane]
    return out
