"""This tall-skinny QR never keeps Q: for Y = QR it keeps R, and QᵀA for a companion matrix A."""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import Array, namespace
from pipeline.terms.dense.algebra import blas


@dataclass(frozen=True)
class Factor:
    """A factor holds R and QᵀA in float64, with a row for each column of Y unless Y is short."""

    r: Array
    qta: Array


def householder(y: Array, a: Array) -> Factor:
    """Factor by Householder reflections, which are stable for any Y."""
    q, r = namespace(y).linalg.qr(y.astype("float64"))
    return Factor(r, (q.astype(a.dtype).T @ a).astype("float64"))


def cholesky(yty: Array, yta: Array, precision: np.dtype[np.floating]) -> Factor | None:
    """Factor from YᵀY and YᵀA, or give None if Y is too ill-conditioned for that.

    Q loses orthogonality as eps · cond(YᵀY), where eps belongs to the precision of the products.
    At most half of the digits may go.
    """
    xp = namespace(yty)
    eigenvalues = xp.linalg.eigvalsh(yty)
    if not float(eigenvalues[0]) > float(eigenvalues[-1]) * float(np.finfo(precision).eps) ** 0.5:
        return None
    lower = blas.cholesky(yty)
    return Factor(lower.T, xp.linalg.inv(lower) @ yta)


def merge(upper: Factor, lower: Factor) -> Factor:
    """Give the factor of two stacked blocks of rows."""
    xp = namespace(upper.r)
    return householder(xp.concatenate([upper.r, lower.r]), xp.concatenate([upper.qta, lower.qta]))
