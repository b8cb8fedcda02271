"""These compiled loops make the fast Walsh-Hadamard transform, and sketch a tile with it."""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.compiling import jit
from pipeline.numerics.simd import prefer_wide_vectors

# Rows transformed together. Each is a lane of the vector instructions.
_LANES = 64


@jit(nogil=True)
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


@jit(nogil=True, fastmath={"contract"})
def sketch(
    flat: HostArray,
    rows: int,
    stride: int,
    scatter: tuple[HostArray, HostArray],
    size: int,
    mixed: bool,
    picks: tuple[HostArray, HostArray, HostArray],
) -> HostArray:
    """Scatter each row's signed values, transform if `mixed`, and apply CSR `picks`.

    Column j of the tile starts at flat[j · stride]. The result is transposed.
    """
    prefer_wide_vectors()
    (places, signs), (starts, sources, values) = scatter, picks
    out, spread = (
        np.zeros((len(starts) - 1, rows), flat.dtype),
        np.empty((size, _LANES), flat.dtype),
    )
    for first in range(0, rows, _LANES):
        # Numba vectorises a loop only if it cannot unroll it whole, and no index may be negative.
        lanes = np.uint64(min(_LANES, rows - first))
        if mixed:
            spread[:] = 0
        for j in range(len(places)):
            place, sign, start = places[j], signs[j], np.uint64(j * stride + first)
            for lane in range(lanes):
                spread[place, lane] = sign * flat[start + np.uint64(lane)]
        if mixed:
            transform(spread)
        for column in range(len(out)):
            total = out[column, first:]
            for entry in range(starts[column], starts[column + 1]):
                value, source = values[entry], sources[entry]
                for lane in range(lanes):
                    total[lane] += value * spread[source, lane]
    return out
