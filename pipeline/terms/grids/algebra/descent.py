"""Solve for the coefficients of all cells at once, with one pass over the rows for each step.

It minimises Σ weight · loss + penalty / 2 · ‖β‖² by L-BFGS. For the squared loss that takes the
steps of conjugate gradients; for the others, each pass weighs the rows anew by their curvature.
"""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import HostArray

_REMEMBERED = 4
_REWEIGH_EVERY = 4
# A cell shares its rows with cells of every other grid, so its own curvature understates how far
# the loss moves with it. The preconditioner takes this times √grids of it.
_OVERLAP = 0.3


@dataclass(frozen=True, eq=False)
class PassSums:
    """This holds the loss and its derivatives at one β, summed over the rows of a pass."""

    loss: float
    # Cells × outputs of minus the gradient. Where it was asked for, the curvature lies beside it.
    sums: HostArray

    def __add__(self, other: "PassSums") -> "PassSums":
        return PassSums(self.loss + other.loss, self.sums + other.sums)


@dataclass(frozen=True, eq=False)
class Descent:
    """This is the state of L-BFGS between passes. All arrays are cells × outputs, in float32."""

    penalty: float
    grids: int
    quadratic: bool
    beta: HostArray  # where the next pass looks
    # The lowest point so far, with its objective and gradient.
    lowest: tuple[HostArray, float, HostArray] | None = None
    scale: HostArray | None = None  # the diagonal preconditioner's inverse
    # Recent changes of β and of the gradient, with their inner product.
    changes: tuple[tuple[HostArray, HostArray, float], ...] = ()
    passes: int = 0

    @property
    def wants_curvature(self) -> bool:
        return self.scale is None or (not self.quadratic and self.passes % _REWEIGH_EVERY == 0)

    def after(self, found: PassSums) -> "Descent":
        """Take a step from what the pass found at `beta`."""
        beta, penalty, width = self.beta, np.float32(self.penalty), self.beta.shape[1]
        objective = found.loss + self.penalty / 2 * _dot(beta, beta)
        here, scale = (beta, objective, penalty * beta - found.sums[:, :width]), self.scale
        if scale is None or self.wants_curvature:
            scale = 1 / (penalty + np.float32(_OVERLAP * self.grids**0.5) * found.sums[:, width:])
        changes = self.changes
        if self.lowest:
            moved, turned = beta - self.lowest[0], here[2] - self.lowest[2]
            if (product := _dot(moved, turned)) > 0:
                changes = (*changes[1 - _REMEMBERED :], (moved, turned, product))
            # A step that went too far still tells of the curvature, and is taken back.
            here = here if objective <= self.lowest[1] else self.lowest
        state = replace(self, lowest=here, scale=scale, changes=changes, passes=self.passes + 1)
        return replace(state, beta=here[0] - state._direction(here[2], scale))

    def restarted(self, beta: HostArray) -> "Descent":
        """Go on from `beta` with more rows. What is known of the curvature still roughly holds."""
        return replace(self, beta=beta, lowest=None)

    def _direction(self, gradient: HostArray, scale: HostArray) -> HostArray:
        """Multiply the gradient by the inverse Hessian, as L-BFGS's two loops estimate it."""
        if not self.changes:
            return np.asarray(gradient * scale * np.float32(_OVERLAP / self.grids**0.5))
        direction, shares = gradient.copy(), []
        for moved, turned, product in reversed(self.changes):
            shares.append(_dot(moved, direction) / product)
            direction -= np.float32(shares[-1]) * turned
        _, turned, product = self.changes[-1]
        direction *= scale * np.float32(product / _dot(turned, scale * turned))
        for moved, turned, product in self.changes:
            direction += np.float32(shares.pop() - _dot(turned, direction) / product) * moved
        return direction


def _dot(a: HostArray, b: HostArray) -> float:
    """Not by BLAS, whose rounding would follow its number of threads."""
    return float(np.einsum("ij,ij->", a, b))
