"""Do ridge regression within a range V of few directions, on the rows of HV, at 2·N·M·k operations.

As V is orthonormal, the penalty on those k coefficients c is that on the layer's own, β = Vc.
"""

from dataclasses import dataclass, replace
from typing import Self

from pipeline.numerics.arrays import Array, namespace
from pipeline.terms.dense.algebra import blas
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.ridge import Spectrum


@dataclass(frozen=True)
class Projected(Exact):
    """This summarises blocks by the Gram matrix of [HV | y | 1]."""

    basis: Array  # width × k, V
    noise: float  # the least penalty, as a share of the largest eigenvalue

    @classmethod
    def onto(cls, design: Design, sketch: Spectrum) -> Self:
        """Take a sketch's right singular vectors.

        They make the Gram matrix nearly diagonal, so it rounds no worse than the sketch did.
        """
        return cls(design, sketch.basis, sketch.floor / max(float(sketch.eigenvalues[0]), 1.0))

    def summarise(self, rows: Rows) -> Array:
        xp, (width, rank), others = namespace(rows.x), self.basis.shape, rows.y.shape[1] + 1
        size = rank + others
        matrix = xp.zeros((width + others, size + blas.margin(size, rows.x)), rows.x.dtype)
        matrix[:width, :rank] = self.basis
        matrix[width:, rank:size] = xp.eye(others)
        return blas.gram((tile @ matrix for tile in self.design.tiles(rows)), size, rows.x)

    def finish(self, gram: Array) -> Spectrum:
        """Give the spectrum of HVVᵀ. Its mean is that of H only along V."""
        found = self.decomposed(gram, self.basis.shape[1])
        return replace(
            found,
            hidden_mean=self.basis @ found.hidden_mean,
            basis=self.basis @ found.basis,
            floor=self.noise * max(float(found.eigenvalues[0]), 1.0),
        )
