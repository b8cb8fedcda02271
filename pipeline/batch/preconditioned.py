"""Solve ridge regression by block conjugate gradients, preconditioned by a sample's Gram matrix.

A pass multiplies a few directions by HᵀH, at a small multiple of N·M operations. The model is the
best one in the span of all directions so far, and the next ones are its preconditioned residuals.
Keeping the span, in place of the usual short recurrence, lets every penalty use the same passes.
"""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.batch import selection
from pipeline.batch.design import Design, Rows
from pipeline.batch.press import Candidate
from pipeline.batch.ridge import Spectrum, best_penalties
from pipeline.batch.selection import Solution
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.settings import Fit

# A pass takes a direction for each output and each of these multiples of its best penalty.
SPREAD = (1, 0.1, 10)
_DEPENDENT = 1e-6


@dataclass(frozen=True)
class GramProduct:
    """One pass computes this product AᵀA @ columns, for A = [H | y | 1], a block at a time."""

    design: Design
    columns: Array

    def summarise(self, rows: Rows) -> Array:
        return self.design.gram_times(rows, self.columns)


@dataclass(frozen=True)
class Iteration:
    design: Design
    sample: Spectrum  # scaled up to all rows
    penalties: HostArray
    pooled: bool  # all outputs share one penalty
    pending: Array  # w × c, the directions of the next pass
    span: Array  # w × m, the orthonormal directions of earlier ones
    product: Array  # w × m, the centred HᵀH times those
    sides: Array | None = None  # the columns of AᵀA for y and 1, which the first pass finds
    # How far the penalised error is estimated to be above its minimum, as a share of the error.
    excess: float = np.inf

    @classmethod
    def start(
        cls, step: Fit, design: Design, own: Spectrum, rows: int, pooled: bool
    ) -> "Iteration":
        """Start from the solutions of the sample whose decomposition is `own`."""
        xp, sample = namespace(own.basis), own.repeated(rows / own.rows)
        penalties = selection.penalties(step, sample)
        best = _best(penalties, own.cross_validated(penalties, own), pooled)
        first = xp.concatenate([sample.solve(best * times)[0] for times in SPREAD], axis=1)
        none = xp.zeros((len(first), 0))
        return cls(design, sample, penalties, pooled, _new(first, none, design), none, none)

    def refined(self, step: Fit, own: Spectrum) -> "Iteration":
        """Go on with a float64 decomposition of the sample, which bears smaller penalties.

        The passes keep their precision. Their rounding is relative to the largest eigenvalue within
        the span, which is far below that of HᵀH.
        """
        sample = own.repeated(self.sample.rows / own.rows)
        eps, within = float(np.finfo(self.design.shift.dtype).eps), self._within_span()[0]
        noise = eps * float(within.eigenvalues[0] + 10 * eps * sample.eigenvalues[0])
        sample = replace(sample, floor=max(sample.floor, 10 * noise))
        return replace(self, sample=sample, penalties=selection.penalties(step, sample))._aimed()

    def next_product(self) -> GramProduct:
        xp, (width, count) = namespace(self.pending), self.pending.shape
        others = len(self.sample.target_mean) + 1
        columns = xp.zeros((width + others, count + others * (self.sides is None)))
        columns[:width, :count] = self.pending
        if self.sides is None:
            columns[width:, count:] = xp.eye(others)
        return GramProduct(self.design, columns.astype(self.design.shift.dtype))

    def after(self, multiplied: Array) -> "Iteration":
        xp, (width, count) = namespace(multiplied), self.pending.shape
        sides = multiplied[:, count:] if self.sides is None else self.sides
        mean = sides[:width, -1] / sides[-1, -1]
        centred = multiplied[:width, :count] - xp.outer(mean, multiplied[-1, :count])
        grown = replace(
            self,
            span=xp.concatenate([self.span, self.pending], axis=1),
            product=xp.concatenate([self.product, centred], axis=1),
            sides=sides,
        )
        return grown._aimed()

    def solution(self) -> tuple[list[Candidate], Solution]:
        """Give the best model so far, with the sample's estimates as its singular values."""
        spectrum, _ = self._within_span()
        tried = [Candidate(self.design, spectrum, self.penalties)]
        errors = spectrum.cross_validated(self.penalties, self.sample)
        values = to_host(self.sample.eigenvalues) ** 0.5
        return tried, replace(
            selection.choose(tried, [errors], self.pooled), singular_values=values
        )

    def _within_span(self) -> tuple[Spectrum, Array]:
        """Decompose H on the span, and give the centred Hᵀy too."""
        assert self.sides is not None
        xp, width, rows = namespace(self.span), len(self.span), float(self.sides[-1, -1])
        mean = self.sides[:-1, -1] / rows
        centred = self.sides[:-1, :-1] - rows * xp.outer(mean, mean[width:])
        small = self.span.T @ self.product
        values, rotation = xp.linalg.eigh((small + small.T) / 2)
        basis = self.span @ rotation[:, ::-1]
        spectrum = Spectrum(
            rows=rows,
            hidden_mean=mean[:width],
            target_mean=mean[width:],
            target_squares=centred[width:].diagonal().copy(),
            basis=basis,
            eigenvalues=xp.maximum(values[::-1], 0),
            correlation=basis.T @ centred[:width],
            dual=None,
            floor=self.sample.floor,
        )
        return spectrum, centred[:width]

    def _aimed(self) -> "Iteration":
        xp, (spectrum, goal), sample = namespace(self.span), self._within_span(), self.sample
        best = _best(self.penalties, spectrum.cross_validated(self.penalties, sample), self.pooled)
        residuals, directions = [], []
        for times in SPREAD:
            beta, _ = spectrum.solve(penalty := best * times)
            residual = goal - self.product @ (self.span.T @ beta) - xp.asarray(penalty) * beta
            directions.append(
                sample.basis @ (sample.inverse(penalty) * (sample.basis.T @ residual))
            )
            residuals.append(residual)
        above = to_host((residuals[0] * directions[0]).sum(axis=0))
        error = to_host(spectrum.residual_squares(np.broadcast_to(best, above.shape)).diagonal())
        if self.pooled:
            above, error = above.sum(keepdims=True), error.sum(keepdims=True)
        shares = np.divide(above, error, out=np.where(above > 0, np.inf, 0), where=error > 0)
        pending = _new(xp.concatenate(directions, axis=1), self.span, self.design)
        return replace(self, pending=pending, excess=float(shares.max()))


def _best(penalties: HostArray, errors: HostArray, pooled: bool) -> HostArray:
    return best_penalties(penalties, errors.sum(axis=1, keepdims=True) if pooled else errors)


def _new(directions: Array, span: Array, design: Design) -> Array:
    """Find an orthonormal basis of what the directions add to the span, rounded for the pass."""
    xp = namespace(directions)
    directions = directions / xp.maximum(xp.sqrt((directions**2).sum(axis=0)), 1e-300)
    for _ in range(3):  # the span is orthonormal only to the precision of the tiles
        directions = directions - span @ (span.T @ directions)
    basis, sizes, _ = xp.linalg.svd(directions, full_matrices=False)
    return basis[:, : int((sizes > _DEPENDENT).sum())].astype(design.shift.dtype).astype("float64")
