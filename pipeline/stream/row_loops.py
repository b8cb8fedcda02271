"""Compile the learners' row-by-row loops, and give the small steps that they share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.compiling import jit
from pipeline.numerics.simd import prefer_wide_vectors

_Function = TypeVar("_Function", bound=Callable[..., object])
# Smaller values are flushed to zero: denormal numbers are many times slower to compute with.
TINY = 1e-20


def loop(function: _Function) -> _Function:
    """Compile a loop over rows, which updates its state arguments in place."""
    return jit(nogil=True, error_model="numpy")(function)


def inlined(function: _Function) -> _Function:
    """Compile a step that is inlined into the loops that call it."""
    return jit(forceinline=True, error_model="numpy")(function)


def vectorised(function: _Function) -> _Function:
    """Compile a step whose sums may be reordered. Full fast-math would hide NaN and infinity."""
    flags = {"reassoc", "contract"}
    return jit(fastmath=flags, forceinline=True)(function)


@vectorised
def dot(a: HostArray, b: HostArray) -> float:
    prefer_wide_vectors()
    total = a.dtype.type(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return float(total)


@vectorised
def add_multiple(total: HostArray, factor: float, h: HostArray) -> None:
    prefer_wide_vectors()
    times = total.dtype.type(factor)
    for j in range(len(h)):
        total[j] += times * h[j]


@inlined
def softmax(scores: HostArray, count: int) -> None:
    """Replace the first `count` scores by their softmax. A NaN or +inf makes them all NaN."""
    top, total = -np.inf, 0.0
    for k in range(count):
        top = max(top, scores[k])
    for k in range(count):
        gap = scores[k] - top
        scores[k] = 1.0 if gap == 0 else 0.0 if -np.inf < gap < -30 else np.exp(gap)
        total += scores[k]
    for k in range(count):
        scores[k] /= total


@inlined
def goal(label: float, output: int, classify: bool) -> float:
    """Give what an output should have been: 1 or 0 for a class, or else the target itself."""
    return 1.0 * (output == label) if classify else label
