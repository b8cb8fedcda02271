"""NumPy and CuPy spell these calls of BLAS and LAPACK differently."""

from collections.abc import Iterable

import numpy as np
import scipy

from pipeline.numerics.arrays import Array, namespace, on_gpu


def gram(tiles: Iterable[Array], size: int, like: Array) -> Array:
    """Sum AᵀA over the tiles, in float64. Each product is made as one triangle."""
    xp = namespace(like)
    total, product = xp.zeros((size, size)), xp.zeros((size, size), like.dtype)
    if not on_gpu(like):
        for tile in tiles:
            total += xp.matmul(tile.T, tile, out=product)  # NumPy sees that this is a syrk
        return total
    from cupy.cublas import syrk

    for tile in tiles:
        total += syrk("T", tile, out=product)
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
