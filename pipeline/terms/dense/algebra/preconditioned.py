"""Solve ridge regression by block conjugate gradients, preconditioned by a sample's Gram matrix.

A pass multiplies a few directions by HᵀH, at a small multiple of N·M operations. The model is the
best one in the span of all directions so far, and the next ones are its preconditioned residuals.
Keeping the span, in place of the usual short recurrence, lets every penalty use the same passes.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.ridge import Spectrum, best_penalties
from pipeline.terms.dense.algebra.selection import Solution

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
    """This holds what the passes so far have found, and the directions for the next."""

    spread: ClassVar[tuple[float, ...]] = SPREAD

    design: Design
    sample: Spectrum  # scaled up to all rows
    penalties: HostArray
    pooled: bool  # all outputs share one penalty
    pending: Array  # w × c, the directions of the next pass
    span: Array  # w × m, the orthonormal directions of earlier ones
    product: Array  # w × m, the centred HᵀH times those
    sides: Array | None = None  # the columns of AᵀA for y and 1, which the first pass finds
    within: Spectrum | None = None  # of H on the span
    # How far the penalised error is estimated to be above its minimum, as a share of the error.
    excess: float = np.inf

    @classmethod
    def start(cls, step: Fit, design: Design, own: Spectrum, rows: int, pooled: bool) -> Self:
        """Start from the solutions of the sample whose decomposition is `own`."""
        sample = own.repeated(rows / own.rows)
        return cls._from(design, own, sample, selection.penalties(step, sample), pooled)

    @classmethod
    def _from(
        cls, design: Design, own: Spectrum, sample: Spectrum, penalties: HostArray, pooled: bool
    ) -> Self:
        xp = namespace(own.basis)
        best = _best(penalties, own.cross_validated(penalties, own), pooled)
        first = xp.concatenate([sample.solve(best * times)[0] for times in cls.spread], axis=1)
        none = xp.zeros((len(first), 0))
        return cls(design, sample, penalties, pooled, _new(first, none, design), none, none)

    def refined(self, step: Fit, own: Spectrum) -> "Iteration":
        """Go on with a float64 decomposition of the sample, which bears smaller penalties.

        The passes keep their precision. Their rounding is relative to the largest eigenvalue within
        the span, which is far below that of HᵀH.
        """
        sample = own.repeated(self.sample.rows / own.rows)
        eps, within = float(np.finfo(self.design.shift.dtype).eps), self._within()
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

    def after(self, multiplied: Array) -> Self:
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
        return replace(grown, within=grown._decomposed())._aimed()

    def solution(self) -> tuple[list[Candidate], Solution]:
        """Give the best model so far, with the sample's estimates as its singular values."""
        tried, errors = [self._candidate()], self.errors()
        values = to_host(self.sample.eigenvalues) ** 0.5
        return tried, replace(
            selection.choose(tried, [errors], self.pooled), singular_values=values
        )

    def errors(self) -> HostArray:
        """Estimate the leave-one-out errors of the models so far, as penalties × outputs."""
        return self._within().cross_validated(self.penalties, self.sample)

    def _candidate(self) -> Candidate:
        return Candidate(self.design, self._within(), self.penalties)

    def _aims(self, errors: HostArray) -> HostArray:
        """Give the penalties that the next directions are for."""
        return _best(self.penalties, errors, self.pooled)

    def _preconditioned(self, residual: Array, penalty: HostArray) -> Array:
        sample = self.sample
        return sample.basis @ (sample.inverse(penalty) * (sample.basis.T @ residual))

    def _within(self) -> Spectrum:
        assert self.within is not None
        return replace(self.within, floor=self.sample.floor)

    def _centred_sides(self) -> tuple[float, Array, Array]:
        """Give the count of rows, the means of [H | y], and [H | y]ᵀy about those means."""
        assert self.sides is not None
        xp, rows = namespace(self.span), float(self.sides[-1, -1])
        mean = self.sides[:-1, -1] / rows
        return rows, mean, self.sides[:-1, :-1] - rows * xp.outer(mean, mean[len(self.span) :])

    def _decomposed(self) -> Spectrum:
        xp, width = namespace(self.span), len(self.span)
        rows, mean, centred = self._centred_sides()
        small = self.span.T @ self.product
        values, rotation = xp.linalg.eigh((small + small.T) / 2)
        basis = self.span @ rotation[:, ::-1]
        return Spectrum(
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

    def _aimed(self) -> Self:
        xp, spectrum, errors = namespace(self.span), self._within(), self.errors()
        goal, best = self._centred_sides()[2][: len(self.span)], self._aims(errors)
        residuals, directions = [], []
        for times in self.spread:
            beta, _ = spectrum.solve(penalty := best * times)
            residual = goal - self.product @ (self.span.T @ beta) - xp.asarray(penalty) * beta
            directions.append(self._preconditioned(residual, penalty))
            residuals.append(residual)
        above = to_host((residuals[0] * directions[0]).sum(axis=0))
        error = to_host(spectrum.residual_squares(np.broadcast_to(best, above.shape)).diagonal())
        above, error = above[: errors.shape[1]], error[: errors.shape[1]]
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
