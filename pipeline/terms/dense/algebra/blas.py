"""NumPy and CuPy spell these calls of BLAS and LAPACK differently."""

from collections.abc import Iterable

import numpy as np
import scipy

from pipeline.numerics.arrays import Array, namespace, on_gpu

# cuBLAS reads a matrix most quickly if each of its rows starts at a multiple of 128 bytes.
_ALIGNED_COLUMNS = 32


def margin(size: int, like: Array) -> int:
    """Count the columns of zeros that `gram` wants after the `size` columns of a tile."""
    return -size % _ALIGNED_COLUMNS if on_gpu(like) else 0


def padded(matrix: Array, rows: int) -> Array:
    """On a GPU, add rows of zeros, so that `tile[:, : len(matrix)] @ matrix` takes a whole tile.

    CuPy would copy a part of a tile before each product. NumPy multiplies it where it lies.
    """
    if not on_gpu(matrix):
        return matrix
    xp = namespace(matrix)
    return xp.concatenate([matrix, xp.zeros((rows, matrix.shape[1]), matrix.dtype)])


def gram(tiles: Iterable[Array], size: int, like: Array) -> Array:
    """Sum AᵀA in float64, over tiles of A and its `margin`. Each product is one triangle."""
    xp, wide = namespace(like), size + margin(size, like)
    total, product = xp.zeros((wide, wide)), xp.zeros((wide, wide), like.dtype)
    if not on_gpu(like):
        for tile in tiles:
            total += xp.matmul(tile.T, tile, out=product)  # NumPy sees that this is a syrk
        return total
    from cupy.cublas import syrk

    for tile in tiles:
        total += syrk("T", tile, out=product)
    total = total[:size, :size]
    return xp.triu(total) + xp.triu(total, 1).T


def cholesky(matrix: Array) -> Array:
    """Give the lower factor, or raise LinAlgError. Left alone, CuPy would ignore a failure."""
    if not on_gpu(matrix):
        return np.linalg.cholesky(matrix)
    import cupyx

    with cupyx.errstate(linalg="raise"):
        return namespace(matrix).linalg.cholesky(matrix)


def solve_lower(lower: Array, right: Array) -> Array:
    if not on_gpu(lower):
        return scipy.linalg.solve_triangular(lower, right, lower=True, check_finite=False)
    from cupyx.scipy.linalg import solve_triangular

    return solve_triangular(lower, right, lower=True)
