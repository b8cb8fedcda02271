"""Minimise a loss of very many weights by L-BFGS, with a diagonal to start each step from.

SciPy's form would hold some fifty copies of the weights in float64, and takes no such diagonal.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.numerics.arrays import HostArray

_MEMORY = 6  # steps
_SUFFICIENT = 1e-4  # of the fall that the slope promises
# From weights to the loss and its gradient, which is one pass over the rows.
Sloped = Callable[[HostArray], tuple[float, HostArray]]


class Patience(NamedTuple):
    """A descent ends after so many passes, or when three steps gain less than this share."""

    passes: int
    gain: float
    deadline: float  # in seconds from its start, until it has started

    def from_now(self) -> "Patience":
        """Start it, on the clock of this host."""
        return self._replace(deadline=time.perf_counter() + self.deadline)

    @property
    def is_over(self) -> bool:
        return time.perf_counter() > self.deadline


def minimised(
    sloped: Sloped, weights: HostArray, curvature: HostArray, patience: Patience
) -> HostArray:
    """Descend from these weights. `curvature` is about the diagonal of the Hessian."""
    (loss, gradient), inverse = sloped(weights), 1 / curvature
    steps = deque[tuple[HostArray, HostArray, float]](maxlen=_MEMORY)
    losses, direction, length = [loss], -inverse * gradient, 0.1
    for _ in range(patience.passes):
        if (slope := _dot(gradient, direction)) >= 0:
            break
        tried, after = sloped(weights + (step := np.float32(length) * direction))
        if not tried <= loss + _SUFFICIENT * length * slope:
            foot = -slope * length / (2 * (tried - loss - length * slope))  # of the parabola
            length *= foot if foot > 0.05 else 0.05
            continue
        if (bend := _dot(step, change := after - gradient)) > 0:
            steps.append((step, change, bend))
        weights, loss, gradient, losses = weights + step, tried, after, [*losses[-3:], tried]
        has_settled = len(losses) > 3 and losses[0] - loss < patience.gain * abs(loss)
        if has_settled or patience.is_over:
            break
        direction, length = -_newton(gradient, inverse, steps), 1.0
    return weights


def _newton(
    gradient: HostArray, inverse: HostArray, steps: deque[tuple[HostArray, HostArray, float]]
) -> HostArray:
    """Multiply by the inverse Hessian that these steps and their changes of gradient suggest."""
    found, parts = gradient.copy(), []
    for step, change, bend in reversed(steps):
        parts.append(_dot(step, found) / bend)
        found -= parts[-1] * change
    found *= inverse
    if steps:
        _, change, bend = steps[-1]
        found *= bend / _dot(change, inverse * change)
    for step, change, bend in steps:
        found += (parts.pop() - _dot(change, found) / bend) * step
    return found


def _dot(first: HostArray, second: HostArray) -> float:
    """BLAS is not used, as its rounding depends on its threads."""
    return float(np.einsum("ij,ij->", first, second))
