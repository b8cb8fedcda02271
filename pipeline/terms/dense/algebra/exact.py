"""The exact Tikhonov solver summarises a block by its Gram matrix AᵀA, at N·M² operations.

As A is [H | y | 1], that one matrix also holds Hᵀy, yᵀy, the column sums and the row count.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.terms.dense.algebra import blas
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.ridge import Spectrum


@dataclass(frozen=True)
class Exact:
    """This summarises blocks by their Gram matrix, and decomposes the sum of those."""

    design: Design

    def summarise(self, rows: Rows) -> Array:
        size = self.design.layer.width + rows.y.shape[1] + 1
        tiles = self.design.tiles(rows, zeros=blas.margin(size, rows.x))
        return blas.gram(tiles, size, rows.x)

    @staticmethod
    def merge(left: Array, right: Array) -> Array:
        return left + right

    def only(self, gram: Array, columns: HostArray) -> tuple["Exact", Array]:
        """Give the solver and summary that a pass with just these columns of H would have."""
        kept = namespace(gram).asarray(np.r_[columns, self.design.layer.width : len(gram)])
        return Exact(self.design.only(columns)), gram[kept[:, None], kept]

    @staticmethod
    def centred(gram: Array) -> Array:
        """Give the Gram matrix of [H | y] about its means."""
        return gram[:-1, :-1] - namespace(gram).outer(gram[-1, :-1], gram[-1, :-1] / gram[-1, -1])

    def finish(self, gram: Array) -> Spectrum:
        return self.decomposed(gram, self.design.layer.width)

    def decomposed(self, gram: Array, width: int) -> Spectrum:
        """Decompose a Gram matrix whose first `width` columns are the regressors."""
        xp, rows, centred = namespace(gram), float(gram[-1, -1]), self.centred(gram)
        mean = gram[-1, :-1] / rows
        eigenvalues, basis = xp.linalg.eigh(centred[:width, :width])
        eigenvalues, basis = eigenvalues[::-1], xp.ascontiguousarray(basis[:, ::-1])
        # Rounding errors of random sign in the entries move an eigenvalue by about this much.
        # A negative eigenvalue is rounding error laid bare, and may show that it was more.
        scale = max(float(eigenvalues[0]), 1.0)
        expected = float(np.finfo(self.design.shift.dtype).eps) * scale / width**0.5
        noise = max(expected, -float(eigenvalues[-1]), 1e-15 * scale)
        return Spectrum(
            rows=rows,
            hidden_mean=mean[:width],
            target_mean=mean[width:],
            target_squares=centred.diagonal()[width:].copy(),
            basis=basis,
            eigenvalues=xp.maximum(eigenvalues, 0),
            correlation=basis.T @ centred[:width, width:],
            dual=None,
            floor=10 * noise,
        )
