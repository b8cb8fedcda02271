"""Multiply by the 0/1 matrix H of rows × cells on a GPU, by `numerics/kernels/cells.cu`."""

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, kept_on, namespace
from pipeline.numerics.kernels import Kernel

_THREADS, _OWN_COLUMNS = 256, 8
KERNEL = Kernel("cell_outputs", ["cuts", "cells"], _THREADS, {"OWN_COLUMNS": _OWN_COLUMNS})
_GRID_TYPES = np.uint32, np.int64, np.int64, np.uint16, np.int64


def of_bins(bins: Array) -> tuple[Array, int, int]:
    """Give the arguments from which a kernel makes its `Bins`, for bins of inputs × rows."""
    return namespace(bins).ascontiguousarray(bins), bins.shape[1], int(bins.dtype == np.uint32)


def cell_outputs(bins: Array, grids: tuple[HostArray, ...], beta: Array) -> Array:
    """Compute H β as rows × outputs. `grids` are the host arrays of a `grid.Cells`."""
    xp, rows, columns, (_, _, shifts, _, _) = namespace(bins), bins.shape[1], beta.shape[1], grids
    outputs = xp.empty((rows, columns), np.float32)
    KERNEL.launch(
        np.float32,
        (-(-rows // _THREADS), -(-columns // _OWN_COLUMNS)),
        *(*of_bins(bins), rows),
        *map(xp.ascontiguousarray, (kept_on(xp, array) for array in grids), _GRID_TYPES),
        *(len(shifts), columns, xp.ascontiguousarray(beta, np.float32), outputs),
    )
    return outputs
