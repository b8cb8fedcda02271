"""Choose neurons by forward selection, from their Gram matrix alone."""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.dense.algebra.design import Design


def columns(centred: HostArray, design: Design, count: int) -> HostArray:
    """List the best `count` columns of H in rising order, from the centred Gram of [H | y]."""
    width = design.layer.width
    gram, products = centred[:width, :width], centred[:width, width:]
    # A penalty above the rounding error keeps columns that add only that from looking good.
    penalty = 10 * float(np.finfo(design.shift.dtype).eps) * max(gram.diagonal().max(), 1)
    return np.sort(forward(gram, products, count, penalty))


def forward(gram: HostArray, products: HostArray, count: int, penalty: float) -> HostArray:
    """List columns in the order that forward selection takes them, for centred HᵀH and Hᵀy.

    Each is the one that most lowers ‖y - Hβ‖² + penalty ‖β‖², with all of β refitted.
    """
    count = min(count, len(gram))
    # Row k: the k-th Gram-Schmidt direction times every column. These are a Cholesky factor.
    directions, order = np.empty((count, len(gram))), np.empty(count, int)
    unspanned, products = gram.diagonal() + penalty, products.copy()
    for k in range(count):
        gains = (products**2).sum(axis=1) / unspanned
        gains[order[:k]] = -1
        order[k] = entering = int(gains.argmax())
        length = np.sqrt(unspanned[entering])
        directions[k] = row = (gram[entering] - directions[:k, entering] @ directions[:k]) / length
        products -= np.outer(row, products[entering] / length)
        unspanned = np.maximum(unspanned - row**2, penalty)
    return order
