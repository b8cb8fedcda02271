"""Multiply by the 0/1 matrix H of rows × cells on a GPU, by `numerics/kernels/cells.cu`.

`grids` are the host arrays of a `grid.Cells`. The others are on the device, and `bins` is
inputs × rows.
"""

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, kept_on, namespace
from pipeline.numerics.kernels import Kernel

_THREADS, _OWN_COLUMNS = 256, 8
KERNELS = {
    name: Kernel(name, ["cuts", "cells"], _THREADS, {"OWN_COLUMNS": _OWN_COLUMNS})
    for name in ("cell_outputs", "cell_sums")
}
_PRECISION = np.dtype(np.float32)
_GRID_TYPES = np.uint32, np.int64, np.int64, np.uint16, np.int64


def cell_outputs(bins: Array, grids: tuple[HostArray, ...], beta: Array) -> Array:
    """Compute H β as rows × outputs."""
    xp, columns = namespace(bins), beta.shape[1]
    outputs = xp.empty((bins.shape[1], columns), _PRECISION)
    beta = xp.ascontiguousarray(beta, _PRECISION)
    _launch("cell_outputs", -(-columns // _OWN_COLUMNS), bins, grids, beta, outputs)
    return outputs


def cell_sums(bins: Array, grids: tuple[HostArray, ...], values: Array) -> Array:
    """Compute Hᵀ values as cells × columns, with the same bits in every run.

    Threads add in no fixed order, which would change how floats round. So they add integers, in
    units of 2⁻⁶² of a column's Σ|value|, and no sum can overflow.
    """
    xp, (*_, first_cell) = namespace(bins), grids
    unit = xp.maximum(abs(values).sum(axis=0, dtype="float64") / 2.0**62, np.finfo(float).tiny)
    sums = xp.zeros((int(first_cell[-1]), values.shape[1]), np.int64)
    _launch("cell_sums", 1, bins, grids, xp.ascontiguousarray(values / unit, np.int64), sums)
    return (sums * unit).astype(_PRECISION)


def of_bins(bins: Array) -> tuple[Array, int, int]:
    """Give the arguments from which a kernel makes its `Bins`."""
    return namespace(bins).ascontiguousarray(bins), bins.shape[1], int(bins.dtype == np.uint32)


def _launch(
    name: str, lanes: int, bins: Array, grids: tuple[HostArray, ...], table: Array, out: Array
) -> None:
    xp, rows, (_, _, shifts, _, _) = namespace(bins), bins.shape[1], grids
    typed = map(xp.ascontiguousarray, (kept_on(xp, array) for array in grids), _GRID_TYPES)
    KERNELS[name].launch(
        _PRECISION,
        (-(-rows // _THREADS), lanes),
        *(*of_bins(bins), rows, *typed, len(shifts)),
        *(table.shape[1], table, out),
    )
