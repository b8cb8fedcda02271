"""Solve ridge regression for every penalty from one decomposition, whichever solver made it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host

_PER_DECADE = 4
# Errors that differ by less than this share cannot be told apart. Rounding alone moves them less.
_TIE = 1e-6


def best_penalties(penalties: HostArray, errors: HostArray) -> HostArray:
    """Choose for each output the largest penalty whose error cannot be told from the least.

    `penalties` rise, and `errors` is penalties × outputs. Where the curve is flat, the place of its
    very least value depends on the processor and on the order of the sums.
    """
    tied = errors <= errors.min(axis=0) * (1 + _TIE)
    best: HostArray = penalties[::-1][tied[::-1].argmax(axis=0)]
    return best


@dataclass(frozen=True)
class Spectrum:
    """A spectrum is H ≈ U D Vᵀ for the centred, weighted hidden matrix, all in float64.

    With w hidden columns, k components and t outputs:
    """

    rows: float  # the sum of the weights
    hidden_mean: Array  # w, of H - shift
    target_mean: Array  # t
    target_squares: Array  # t, yᵀy of the centred targets
    basis: Array  # w × k, V
    eigenvalues: Array  # k, D², largest first
    correlation: Array  # k × t, D Uᵀ y
    # w × k, the P with U D = H P. None where the decomposition is exact, so that P is V.
    dual: Array | None
    # The smallest penalty that outweighs the rounding error in the eigenvalues.
    floor: float

    def leading(self, count: int) -> "Spectrum":
        xp = namespace(self.basis)
        return replace(
            self,
            basis=xp.ascontiguousarray(self.basis[:, :count]),
            eigenvalues=self.eigenvalues[:count],
            correlation=self.correlation[:count],
            dual=None if self.dual is None else xp.ascontiguousarray(self.dual[:, :count]),
        )

    def targets(self, chosen: slice) -> "Spectrum":
        return replace(
            self,
            target_mean=self.target_mean[chosen],
            target_squares=self.target_squares[chosen],
            correlation=self.correlation[:, chosen],
        )

    def repeated(self, times: float) -> "Spectrum":
        """Scale the decomposition as if each row came so many times."""
        return replace(
            self,
            rows=times * self.rows,
            target_squares=times * self.target_squares,
            eigenvalues=times * self.eigenvalues,
            correlation=times * self.correlation,
            floor=times * self.floor,
        )

    @property
    def sound_rank(self) -> int:
        """This many components stand clear of rounding error."""
        return int((self.eigenvalues > self.floor).sum())

    def penalties(self) -> HostArray:
        """Make a logarithmic grid from the floor to where the model is all but a constant."""
        top = max(100 * float(self.eigenvalues[0]), 10 * self.floor)
        first, last = (math.ceil(_PER_DECADE * math.log10(end)) for end in (self.floor, top))
        return 10 ** (np.arange(first, last + 1) / _PER_DECADE)

    def inverse(self, penalties: HostArray) -> Array:
        """Compute 1 / (D² + λ), as k × penalties."""
        return 1 / (self.eigenvalues[:, None] + namespace(self.basis).asarray(penalties))

    def solve(self, penalties: HostArray) -> tuple[Array, Array]:
        """Minimise ‖y - (H - shift) β - b‖² + λ ‖β‖² over β (w × t) and b (t), each with its λ."""
        beta = self.basis @ (self.correlation * self.inverse(penalties))
        return beta, self.target_mean - self.hidden_mean @ beta

    def residual_squares(self, penalties: HostArray) -> Array:
        """Compute ‖y - U D Vᵀ β‖² over all training rows, as penalties × t."""
        inverse = self.inverse(penalties)
        explained = inverse * (2 - self.eigenvalues[:, None] * inverse)
        return self.target_squares - explained.T @ self.correlation**2

    def cross_validated(self, penalties: HostArray, whole: "Spectrum") -> HostArray:
        """Estimate the leave-one-out error as if all rows had one leverage, which is GCV.

        `whole` has every component of H, and gives the degrees of freedom.
        """
        freedom = 1 + to_host(whole.eigenvalues @ whole.inverse(penalties))
        slack = np.maximum(1 - freedom / self.rows, 1e-12)[:, None]
        squares = np.maximum(to_host(self.residual_squares(penalties)), 0)
        errors: HostArray = squares / self.rows / slack**2
        return errors
