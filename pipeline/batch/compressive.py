"""The compressive solver makes Halko's randomised SVD of H in one pass, at 4·N·M·k operations.

A block's summary is the QR factor of Y = [1 | HΩ], with Qᵀ applied to A = [H | y | 1]. The column
of ones comes first, so the other columns of Q span the sketch of the exactly centred H, and their
rows of QᵀH are Halko's B.
"""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.batch import tsqr
from pipeline.batch.design import Design, Rows
from pipeline.batch.ridge import Spectrum
from pipeline.batch.sketches import Structured
from pipeline.numerics.arrays import Array, HostArray, namespace


@dataclass(frozen=True)
class Sketched:
    factor: tsqr.Factor
    target_squares: Array


@dataclass(frozen=True)
class Compressive:
    design: Design
    omega: Array  # width × (rank + oversampling), after mixing
    # The same Ω as a fast transform and the mixing that follows it, where that is quicker.
    fast: tuple[Structured, HostArray] | None = None

    @classmethod
    def conditioned_on(cls, design: Design, drawn: Array, pilot: Array) -> "Compressive":
        """Mix the columns of Ω (a matrix or a Structured) to make the pilot's sketch orthonormal.

        The mixing is triangular, so the first columns of HΩ keep their range, and the result is
        that of Ω itself. But Y is now well conditioned on most blocks, which lets them take the
        cheap Cholesky QR.
        """
        xp = namespace(pilot)
        omega = xp.asarray(drawn.dense() if isinstance(drawn, Structured) else drawn)
        sketch = design.project(pilot, omega).astype("float64")
        covariance = sketch.T @ sketch / len(pilot)
        covariance += 1e-12 * max(float(covariance.trace()), 1.0) * xp.eye(len(covariance))
        mixing = xp.triu(xp.linalg.inv(xp.linalg.cholesky(covariance)).T)
        quicker = xp is np and isinstance(drawn, Structured) and drawn.beats_dense
        fast = (drawn, mixing.astype(pilot.dtype)) if quicker else None
        return cls(design, (omega @ mixing).astype(pilot.dtype), fast)

    def summarise(self, rows: Rows) -> Sketched:
        xp, (width, columns) = namespace(rows.x), self.omega.shape
        yty = xp.zeros((columns + 1, columns + 1))
        yta, target_squares = xp.zeros((columns + 1, width + rows.y.shape[1] + 1)), 0
        for tile in self.design.tiles(rows):
            sketch = self._sketch(tile)
            yty += sketch.T @ sketch
            yta += sketch.T @ tile
            target_squares += (tile[:, width:-1].astype("float64") ** 2).sum(axis=0)
        factor = tsqr.cholesky(yty, yta, rows.x.dtype)
        if factor is None:
            factor = tsqr.Factor(yty[:0], yta[:0])
            for tile in self.design.tiles(rows):
                factor = tsqr.merge(factor, tsqr.householder(self._sketch(tile), tile))
        return Sketched(factor, target_squares)

    def _sketch(self, tile: Array) -> Array:
        if self.fast:
            product = self.fast[0].apply(tile) @ self.fast[1]
        else:
            product = tile[:, : len(self.omega)] @ self.omega
        return namespace(tile).concatenate([tile[:, -1:], product], axis=1)

    @staticmethod
    def merge(left: Sketched, right: Sketched) -> Sketched:
        factor = tsqr.merge(left.factor, right.factor)
        return Sketched(factor, left.target_squares + right.target_squares)

    def iterated(self, summary: Sketched, pilot: Array) -> "Compressive":
        """Make the solver for one more power iteration, whose Ω spans HᵀQ, which is Bᵀ."""
        spanned = summary.factor.qta[1:, : len(self.omega)].T
        return self.conditioned_on(self.design, namespace(pilot).linalg.qr(spanned)[0], pilot)

    def only(self, summary: Sketched, columns: int) -> tuple["Compressive", Sketched]:
        """Give the solver and summary that a pass with the first columns of Ω would have."""
        factor, size = summary.factor, columns + 1
        factor = tsqr.Factor(factor.r[:size, :size], factor.qta[:size])
        return Compressive(self.design, self.omega[:, :columns]), replace(summary, factor=factor)

    def finish(self, summary: Sketched) -> Spectrum:
        r, qta = summary.factor.r, summary.factor.qta
        xp, width = namespace(r), len(self.omega)
        rows, mean = float(qta[0, -1]) ** 2, qta[0, :-1] / qta[0, -1]
        left, singular, right = xp.linalg.svd(qta[1:, :width], full_matrices=False)
        eps = float(np.finfo(self.omega.dtype).eps)
        # No Gram matrix of H was formed, so the error is in D and not in D². But with few rows
        # leverages near 1, and only a penalty as large as the exact solver's keeps their digits.
        noise = 10 * eps / width**0.5 if 2 * len(singular) > rows else (10 * eps) ** 2
        # A sketch with as many columns as H has rows or columns has missed nothing.
        whole = len(singular) >= min(round(rows) - 1, width)
        dual = (
            None if whole else self.omega @ (xp.linalg.pinv(r[1:, 1:], 1e-12) @ (left * singular))
        )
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
