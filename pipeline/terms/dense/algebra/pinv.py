"""The plain ELM is β = H⁺y. A block's summary is the R of its QR, at 2·N·M² float64 operations.

No Gram matrix is formed, so singular values down to the rounding error of H itself are kept.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.ridge import Spectrum


@dataclass(frozen=True)
class PseudoInverse:
    """This summarises [1 | H | y] by its R, whose rows after the first are of centred data."""

    design: Design

    def summarise(self, rows: Rows) -> Array:
        xp = namespace(rows.x)
        r = xp.zeros((0, 1 + self.design.layer.width + rows.y.shape[1]))
        for tile in self.design.tiles(rows):
            r = self.merge(r, xp.roll(tile, 1, axis=1))
        return r

    @staticmethod
    def merge(upper: Array, lower: Array) -> Array:
        xp = namespace(upper)
        return xp.linalg.qr(xp.concatenate([upper, lower]), mode="r")

    def only(self, r: Array, columns: HostArray) -> tuple["PseudoInverse", Array]:
        """Give the solver and summary that a pass with just these columns of H would have."""
        xp = namespace(r)
        kept = xp.asarray(np.r_[0, 1 + columns, 1 + self.design.layer.width : r.shape[1]])
        return PseudoInverse(self.design.only(columns)), xp.linalg.qr(r[:, kept], mode="r")

    def finish(self, r: Array) -> Spectrum:
        xp, width = namespace(r), self.design.layer.width
        rows, mean = float(r[0, 0]) ** 2, r[0, 1:] / r[0, 0]
        hidden, targets = r[1:, 1 : 1 + width], r[1:, 1 + width :]
        left, singular, right = xp.linalg.svd(hidden, full_matrices=False)
        # LAPACK's usual cut-off, unless the tiles themselves were rounded more coarsely.
        cut = max(
            10 * np.finfo(self.design.shift.dtype).eps, np.finfo(float).eps * max(rows, width)
        )
        return Spectrum(
            rows=rows,
            hidden_mean=mean[:width],
            target_mean=mean[width:],
            target_squares=(targets**2).sum(axis=0),
            basis=right.T,
            eigenvalues=singular**2,
            correlation=(left * singular).T @ targets,
            dual=None,
            floor=float(cut) ** 2 * max(float(singular[0]) ** 2, 1.0),
        )
