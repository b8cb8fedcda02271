"""Rank neurons by multiresponse sparse regression, from their Gram matrix alone.

With one target this is least-angle regression. With several, a neuron's correlation with the
residuals is their Euclidean norm.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray


def ranking(gram: HostArray, products: HostArray, eps: float) -> HostArray:
    """List columns in their order of entry, for centred HᵀH and Hᵀy with rounding errors `eps`.

    A column is left out if it is constant, or if those before it span it to within that error.
    """
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    free = norms > 100 * eps * norms.max()
    scale = 1 / np.where(free, norms, np.inf)
    # Correlations of unit columns: with the path's residual, and with that of least squares.
    current = products * scale[:, None]
    fitted = current.copy()
    # Row k: the k-th Gram-Schmidt direction times every column. These are a Cholesky factor.
    directions, unspanned = np.empty(gram.shape), free.astype(float)
    order: list[int] = []
    entering = int((current**2).sum(axis=1).argmax())
    while free.any():
        k = len(order)
        row = gram[entering] * scale * scale[entering] - directions[:k, entering] @ directions[:k]
        directions[k] = row = row / np.sqrt(unspanned[entering])
        fitted -= np.outer(row, fitted[entering] / row[entering])
        unspanned -= row**2
        order.append(entering)
        free &= unspanned > 100 * eps
        free[entering] = False
        reach = np.where(free, _reach(current, fitted, (current[entering] ** 2).sum()), np.inf)
        entering = int(reach.argmin())
        if not np.isfinite(reach[entering]):  # the fit is perfect
            break
        current = (current + reach[entering] * fitted) / (1 + reach[entering])
    return np.array(order, int)


def _reach(current: HostArray, fitted: HostArray, active: float) -> HostArray:
    """Find for each column the u ≥ 0 with ‖current + u · fitted‖² = active.

    A step of u / (1 + u) towards least squares makes it as correlated as the active columns.
    """
    square, mixed = (fitted**2).sum(axis=1), (current * fitted).sum(axis=1)
    gap = np.maximum(active - (current**2).sum(axis=1), 0)
    root = np.sqrt(mixed**2 + square * gap) - mixed
    reach: HostArray = np.divide(root, square, out=np.full(len(root), np.inf), where=square > 0)
    return reach
