"""Make Halko's randomised SVD of H in one pass, at 4·N·M·k operations or, by a sparse Ω, half.

It needs the QR factor of Y = [1 | HΩ], with Qᵀ applied to A = [H | y | 1]. The column of ones comes
first, so the other columns of Q span the sketch of the exactly centred H, and their rows of QᵀH are
Halko's B. Blocks only sum YᵀY and YᵀA, and one Cholesky factorisation at the end gives the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, column_sums, namespace
from pipeline.terms.dense.algebra import blas, tsqr
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.ridge import Spectrum
from pipeline.terms.dense.algebra.sketches import StructuredOmega


@dataclass(frozen=True)
class SketchSums:
    """These are YᵀY, YᵀA and the targets' squares, summed over some rows."""

    yty: Array
    yta: Array
    target_squares: Array


@dataclass(frozen=True)
class FactoredSketch:
    """This holds the QR factor of the sketch Y, with QᵀA and the targets' squares."""

    factor: tsqr.Factor
    target_squares: Array


@dataclass(frozen=True)
class Compressive:
    """This summarises blocks by a random sketch of H, and makes an SVD from their sums."""

    design: Design
    omega: Array  # width × (rank + oversampling), after mixing
    # The same Ω as a fast transform and the mixing that follows it, where that is quicker.
    fast: tuple[StructuredOmega, HostArray] | None = None

    @classmethod
    def conditioned_on(cls, design: Design, drawn: Array, pilot: Array) -> "Compressive":
        """Mix the columns of Ω, dense or structured, to make the pilot's sketch orthonormal.

        The mixing is triangular, so the first columns of HΩ keep their range, and the result is
        that of Ω itself. But Y is now well conditioned as a rule, which allows the cheap
        Cholesky QR.
        """
        xp = namespace(pilot)
        omega = xp.asarray(drawn.dense() if isinstance(drawn, StructuredOmega) else drawn)
        sketch = design.project(pilot, omega).astype("float64")
        mixing = _whitening(sketch.T @ sketch / len(pilot), 1e-12)
        quicker = xp is np and isinstance(drawn, StructuredOmega) and drawn.beats_dense
        fast = (drawn, mixing.astype(pilot.dtype)) if quicker else None
        return cls(design, (omega @ mixing).astype(pilot.dtype), fast)

    def summarise(self, rows: Rows) -> SketchSums:
        xp, (width, columns) = namespace(rows.x), self.omega.shape
        yty = xp.zeros((columns + 1, columns + 1))
        yta = xp.zeros((columns + 1, width + rows.y.shape[1] + 1))
        for tile, sketch in self.sketches(rows):
            yty[1:, 1:] += sketch.T @ sketch
            yta[1:] += sketch.T @ tile
            yta[0] += tile[:, -1] @ tile
        yty[1:, 0] = yty[0, 1:] = yta[1:, -1]
        yty[0, 0] = yta[0, -1]
        return SketchSums(yty, yta, _target_squares(rows))

    def sketches(self, rows: Rows) -> Iterator[tuple[Array, Array]]:
        """Yield each tile of A with its HΩ."""
        omega = blas.padded(self.omega, rows.y.shape[1] + 1)
        for tile in self.design.tiles(rows):
            if self.fast:
                yield tile, self.fast[0].apply(tile) @ self.fast[1]
            else:
                yield tile, tile[:, : len(omega)] @ omega

    @staticmethod
    def merge(left: SketchSums, right: SketchSums) -> SketchSums:
        squares = left.target_squares + right.target_squares
        return SketchSums(left.yty + right.yty, left.yta + right.yta, squares)

    def factored(self, sums: SketchSums) -> FactoredSketch | None:
        """Give None if Y is so ill-conditioned that the pass must be made again."""
        factor = tsqr.cholesky(sums.yty, sums.yta, self.omega.dtype)
        return FactoredSketch(factor, sums.target_squares) if factor else None

    def remixed(self, sums: SketchSums) -> "Compressive":
        """Mix Ω again, as `conditioned_on` does, by the sums of all rows and not the pilot's."""
        dtype, rows = self.omega.dtype, max(float(sums.yty[0, 0]), 1e-300)
        mixing = _whitening(sums.yty[1:, 1:] / rows, float(np.finfo(dtype).eps))
        fast = self.fast and (self.fast[0], (self.fast[1] @ mixing).astype(dtype))
        return Compressive(self.design, (self.omega @ mixing).astype(dtype), fast)

    def iterated(self, summary: FactoredSketch, pilot: Array) -> "Compressive":
        """Make the solver for one more power iteration, whose Ω spans HᵀQ, which is Bᵀ."""
        spanned = summary.factor.qta[1:, : len(self.omega)].T
        return self.conditioned_on(self.design, namespace(pilot).linalg.qr(spanned)[0], pilot)

    def only(self, summary: FactoredSketch, columns: int) -> tuple["Compressive", FactoredSketch]:
        """Give the solver and summary that a pass with the first columns of Ω would have."""
        factor, size = summary.factor, columns + 1
        factor = tsqr.Factor(factor.r[:size, :size], factor.qta[:size])
        return Compressive(self.design, self.omega[:, :columns]), replace(summary, factor=factor)

    def finish(self, summary: FactoredSketch, with_dual: bool = True) -> Spectrum:
        r, qta = summary.factor.r, summary.factor.qta
        xp, width = namespace(r), len(self.omega)
        rows, mean = float(qta[0, -1]) ** 2, qta[0, :-1] / qta[0, -1]
        eps = float(np.finfo(self.omega.dtype).eps)
        left, singular, right = _wide_svd(qta[1:, :width], eps)
        # No Gram matrix of H was formed, so the error is in D and not in D². But with few rows
        # leverages near 1, and only a penalty as large as the exact solver's keeps their digits.
        noise = 10 * eps / width**0.5 if 2 * len(singular) > rows else (10 * eps) ** 2
        # A sketch with as many columns as H has rows or columns has missed nothing.
        whole = len(singular) >= min(round(rows) - 1, width)
        dual = None
        if with_dual and not whole:
            dual = self.omega @ (xp.linalg.pinv(r[1:, 1:], 1e-12) @ (left * singular))
        return Spectrum(
            rows=rows,
            hidden_mean=mean[:width],
            target_mean=mean[width:],
            target_squares=summary.target_squares - rows * mean[width:] ** 2,
            basis=right.T,
            eigenvalues=singular**2,
            correlation=(left * singular).T @ qta[1:, width:-1],
            dual=dual,
            floor=max(noise, 1e-14) * max(float(singular[0]) ** 2, 1.0),
        )


@dataclass(frozen=True)
class HouseholderSketcher:
    """This summarises the same sketch by Householder's QR, which is slower and suits any Y."""

    sketcher: Compressive

    def summarise(self, rows: Rows) -> FactoredSketch:
        xp, (width, columns) = namespace(rows.x), self.sketcher.omega.shape
        factor = tsqr.Factor(xp.zeros((0, columns + 1)), xp.zeros((0, width + rows.y.shape[1] + 1)))
        for tile, sketch in self.sketcher.sketches(rows):
            y = xp.concatenate([tile[:, -1:], sketch], axis=1)
            factor = tsqr.merge(factor, tsqr.householder(y, tile))
        return FactoredSketch(factor, _target_squares(rows))

    @staticmethod
    def merge(left: FactoredSketch, right: FactoredSketch) -> FactoredSketch:
        factor = tsqr.merge(left.factor, right.factor)
        return FactoredSketch(factor, left.target_squares + right.target_squares)


def _whitening(covariance: Array, rounding: float) -> Array:
    """Find the upper triangular T with Tᵀ C T = I, except where C is lost in rounding."""
    xp = namespace(covariance)
    least = float(xp.linalg.eigvalsh(covariance)[0])
    ridge = max(rounding * max(float(covariance.trace()), 1.0), -2 * least)
    lower = blas.cholesky(covariance + ridge * xp.eye(len(covariance)))
    return xp.triu(xp.linalg.inv(lower).T)


def _target_squares(rows: Rows) -> Array:
    squares = rows.y.astype("float64") ** 2
    return column_sums(squares) if rows.weight is None else rows.weight @ squares


def _wide_svd(b: Array, eps: float) -> tuple[Array, Array, Array]:
    """Take the SVD from BBᵀ, which is far quicker, if that rounds no worse than B itself was."""
    xp = namespace(b)
    squares, left = xp.linalg.eigh(b @ b.T)
    if not float(squares[0]) * eps > 1e-18 * float(squares[-1]):
        return tuple(xp.linalg.svd(b, full_matrices=False))
    singular, left = xp.sqrt(squares[::-1]), xp.ascontiguousarray(left[:, ::-1])
    return left, singular, (left / singular).T @ b
